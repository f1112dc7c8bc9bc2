"""Average the integrands of all the rows, for a batch of draws."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand


@dataclass(frozen=True)
class RowAverage:
    """The `Means` of a set of rows, held as tiles that each cover a slice of them.

    Attributes
    ----------
    correction
        By row, the exact means at the fitted parameters less what the tiles give there. The
        tiles then only have to be right about how a draw departs from the fit.
    sampling_weights
        The weights by which a resample's counts are multiplied.
    merge
        Sums the sample's rows into those of the tiles, if identical ones were merged.
    """

    tiles: list[tuple[slice, Integrand]]
    weights: Array
    correction: Array
    sampling_weights: Array | None = None
    merge: sparse.csr_array | None = None

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        return sum(tile.cost for _, tile in self.tiles)

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        """Return means[draw, output, scenario] over the sample, or each draw's resample."""
        weights = self.weights if counts is None else counts.astype(float)
        if counts is not None and self.sampling_weights is not None:
            weights = weights * self.sampling_weights
        if counts is not None and self.merge is not None:
            weights = np.ascontiguousarray((self.merge @ weights.T).T)
        sums = sum(tile.total(params, weights[..., rows]) for rows, tile in self.tiles)
        sums = sums + np.tensordot(weights, self.correction, 1)
        return sums / weights.sum(axis=-1)[..., None, None]


@dataclass(frozen=True)
class SubsampleAverage:
    """The `Means` of a subsample, plus the linear part of what it misses of the whole sample."""

    subsample: RowAverage
    fitted: Array
    intercept: Array
    gradient: Array

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        return self.subsample.cost

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        """Return means[draw, output, scenario] over the sample, and never a resample."""
        assert counts is None
        means: Array = self.subsample(params) + np.tensordot(params - self.fitted, self.gradient, 1)
        return means + self.intercept
