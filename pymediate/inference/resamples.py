"""Resamples of rows or clusters, as counts of how often each row is drawn."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.sampling import Sample

_MOST_LEFT_OUT_ALONE = 2000
_JACKKNIFE_GROUPS = 1000
_MOST_REMEMBERED_COUNTS = 2**23
_COUNT = np.float32


class Resamples(Protocol):
    """A sequence of resamples. Asking for a block twice gives the same counts."""

    @property
    def size(self) -> int:
        """The number of resamples."""

    def counts(self, block: slice) -> Array:
        """Return counts[resample, row]."""


def blocks_of(resamples: Resamples, sample: Sample) -> list[slice]:
    """Cut resamples into blocks that fit the cache or, when rows are many, bound the memory."""
    n_rows = len(sample.repeats)
    return chunks(resamples.size, min(max(2**17 // n_rows, 16), 2**22 // n_rows, 512))


@dataclass(frozen=True)
class Units:
    """What gets resampled: clusters, or rows with their repeats."""

    sample: Sample

    @property
    def copies(self) -> Array:
        """How many copies of each unit the sample holds."""
        n_clusters = self.sample.n_clusters
        return self.sample.repeats if n_clusters is None else np.ones(n_clusters)

    def draw(self, rng: np.random.Generator, height: int, size: int) -> Array:
        """Count the units in each of `height` draws of `size` with replacement."""
        copies = self.copies
        n_units, total = len(copies), int(copies.sum())
        if size > 16 * n_units or total > 2**24:
            return rng.multinomial(size, copies / total, height).astype(_COUNT)
        drawn = rng.integers(total, size=(height, size), dtype=np.min_scalar_type(total + 256))
        if total != n_units:
            drawn = np.repeat(np.arange(n_units), copies.astype(int))[drawn]
        cells = drawn + n_units * np.arange(height)[:, None]
        counts = np.bincount(cells.ravel(), minlength=height * n_units)
        return counts.reshape(height, n_units).astype(_COUNT)

    def to_rows(self, counts: Array) -> Array:
        """Turn counts of units into counts of rows."""
        clusters = self.sample.clusters
        return counts if clusters is None else counts.take(clusters, axis=1) * self.sample.repeats


@dataclass(frozen=True)
class Bootstrap:
    """Resamples with replacement. Each block has its own random stream."""

    units: Units
    size: int
    seed: int
    _remembered: dict[int, Array] = field(default_factory=dict)

    def counts(self, block: slice) -> Array:
        """Return counts[resample, row]."""
        if block.start in self._remembered:
            return self._remembered[block.start]
        rng = np.random.default_rng([self.seed, block.start])
        total = int(self.units.copies.sum())
        counts = self.units.to_rows(self.units.draw(rng, block.stop - block.start, total))
        if self.size * counts.shape[1] <= _MOST_REMEMBERED_COUNTS:
            self._remembered[block.start] = counts
        return counts


@dataclass(frozen=True)
class Jackknife:
    """The sample less one unit or, so that the cost stays linear in many units, less a few."""

    units: Units

    @property
    def size(self) -> int:
        """The number of resamples."""
        n_units = len(self.units.copies)
        return n_units if n_units <= _MOST_LEFT_OUT_ALONE else _JACKKNIFE_GROUPS

    @property
    def weights(self) -> Array:
        """How many such deletions each resample stands for in the whole sample."""
        copies = self.units.copies
        return copies if self.size == len(copies) else np.ones(self.size)

    def counts(self, block: slice) -> Array:
        """Return counts[resample, row]."""
        copies, height = self.units.copies, block.stop - block.start
        if self.size == len(copies):
            left_out = np.eye(height, len(copies), block.start)
        else:
            rng = np.random.default_rng(block.start)
            left_out = self.units.draw(rng, height, round(copies.sum() / self.size))
        return self.units.to_rows(np.maximum(copies - left_out, 0))
