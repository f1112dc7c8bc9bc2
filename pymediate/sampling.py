"""How the rows were sampled: their weights, repeats and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pymediate.arrays import Array


@dataclass(frozen=True)
class Sample:
    """The rows of an analysis.

    Attributes
    ----------
    weights
        Sampling weights, with mean one.
    repeats
        How many identical rows each row stands for.
    clusters
        Each row's cluster as 0, 1, 2, ..., or None when rows are independent.
    """

    weights: Array
    repeats: Array
    clusters: Array | None = None

    @cached_property
    def size(self) -> int:
        """The number of rows, repeats included."""
        return int(self.repeats.sum())

    @cached_property
    def mass(self) -> Array:
        """Each row's weight in a sum over the sample."""
        mass: Array = self.weights * self.repeats
        return mass

    @property
    def is_weighted(self) -> bool:
        """Whether the sampling weights differ between rows."""
        return bool(np.ptp(self.weights) > 1e-12)

    @property
    def n_clusters(self) -> int | None:
        """The number of clusters, if there are any."""
        return None if self.clusters is None else int(self.clusters.max()) + 1

    def independent_terms(self, terms: Array) -> Array:
        """Return T such that T'T estimates the covariance of the total of per-row `terms`.

        Clusters carry the factor G / (G - 1) of R's sandwich package.
        """
        if self.clusters is None or self.n_clusters is None:
            scaled: Array = terms * np.sqrt(self.repeats)[:, None]
            return scaled
        totals: Array = group_sums(self.clusters, self.repeats) @ terms
        totals *= np.sqrt(self.n_clusters / (self.n_clusters - 1))
        return totals


def group_sums(groups: Array, weights: Array) -> sparse.csr_array:
    """Return the groups-by-rows matrix that takes weighted sums within each group."""
    shape = (int(groups.max()) + 1, len(groups))
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))), shape=shape)


def is_within(inner: Array, outer: Array) -> bool:
    """Whether all the rows of each inner group lie in one outer group."""
    of_group = np.empty(inner.max() + 1, dtype=int)
    of_group[inner] = outer
    return np.array_equal(of_group[inner], outer)
