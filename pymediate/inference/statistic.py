"""The bootstrap of statistics that come from counts of rows, or from refitted parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.inference.base import Means, Plan
from pymediate.inference.blocks import Runner
from pymediate.inference.bootstrap import bootstrap, check_failures
from pymediate.inference.resamples import Bootstrap, Units, blocks_of
from pymediate.models.base import Refitter
from pymediate.sampling import Sample

_NS_PER_ROW = 20


@dataclass(frozen=True)
class Resampling:
    """How many resamples to take, and where."""

    sims: int
    rng: np.random.Generator
    runner: Runner

    def of_counts(self, statistic: Callable[[Array], Array], repeats: Array, cause: str) -> Array:
        """Return statistic(counts[resample, row]), less the resamples that `cause` spoils."""
        sample = Sample(np.ones(len(repeats)), repeats)
        resamples = Bootstrap(Units(sample), self.sims, int(self.rng.integers(2**63)))
        blocks = self.runner.map(
            lambda block: statistic(resamples.counts(block).astype(float)),
            blocks_of(resamples, sample),
            _NS_PER_ROW * len(repeats),
            "Resampling",
        )
        draws = np.vstack(blocks)
        failed = ~np.isfinite(draws).all(axis=1)
        check_failures({cause: failed}, self.sims, "The sample is too sparse for a bootstrap.")
        return draws[~failed]

    def of_refits(
        self, statistics: Means, params: Array, refitters: Mapping[str, Refitter], sample: Sample
    ) -> Array:
        """Return statistics[resample, k], less the resamples that do not determine them."""
        contrasts = _FromZero(statistics)
        plan = Plan(np.empty(0), np.empty(0), contrasts, lambda params, means: None)
        draws = bootstrap(
            lambda params, is_resampled: plan,
            params,
            refitters,
            sample,
            self.sims,
            self.rng,
            self.runner,
            population=True,
            with_jackknife=False,
            remedy="Merge sparse categories, or use fewer terms.",
        )
        return draws.draws[:, 0, 1:]


@dataclass(frozen=True)
class _FromZero:
    """Statistics as the means of scenarios, whose contrasts with the first are the statistics."""

    statistics: Means

    @property
    def cost(self) -> float:
        return self.statistics.cost

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        return np.pad(self.statistics(params, counts), [(0, 0), (1, 0)])[:, None]
