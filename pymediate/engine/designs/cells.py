"""The ACMEs that are functions of cell means. Each gives effects[resample, arm].

A resample that leaves a needed cell empty gives NaN.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pymediate.arrays import Array


@dataclass(frozen=True)
class Ignorable:
    """A single experiment under sequential ignorability (Imai, Keele and Yamamoto 2010).

    Attributes
    ----------
    cell
        Each distinct row's position in a table of [treatment, mediator].
    """

    cell: Array
    outcome: Array
    n_levels: int

    def __call__(self, counts: Array) -> Array:
        sizes = self._totals(counts)
        shares = sizes / sizes.sum(axis=2, keepdims=True)
        shift = (shares[:, 1] - shares[:, 0])[:, None]
        means = self._totals(counts * self._centered) / sizes
        return np.where(shift == 0, 0, means * shift).sum(axis=2)

    def std_errors(self, counts: Array) -> Array:
        """Return the asymptotic standard error in each arm, given the sample's counts[row]."""
        (sizes,), (sums,) = self._totals(counts[None]), self._totals(counts[None] * self._centered)
        means, in_arm = sums / sizes, sizes.sum(axis=1, keepdims=True)
        (squares,) = self._totals(counts[None] * (self._centered - means.ravel()[self.cell]) ** 2)
        own = sizes / in_arm
        other = own[::-1]

        def between(shares: Array) -> Array:
            return shares * (means - (shares * means).sum(axis=1, keepdims=True)) ** 2

        within = other * (other / own - 2) * squares / (sizes - 1)
        overall = (squares + in_arm * between(own)) / (in_arm - 1)
        variance = ((within + overall) / in_arm + between(other) / in_arm[::-1]).sum(axis=1)
        return np.sqrt(variance)

    @cached_property
    def _centered(self) -> Array:
        return self.outcome - np.median(self.outcome)

    @cached_property
    def _members(self) -> sparse.csr_array:
        rows = np.arange(len(self.cell))
        shape = (2 * self.n_levels, len(rows))
        return sparse.csr_array((np.ones(len(rows)), (self.cell, rows)), shape=shape)

    def _totals(self, values: Array) -> Array:
        totals: Array = self._members @ values.T
        return totals.T.reshape(len(values), 2, self.n_levels)


def parallel_effects(counts: Array) -> Array:
    """Assume no interaction. The cells are [manipulated, treatment, mediator, outcome]."""
    natural, assigned = counts.reshape(-1, 2, 2, 2, 2).swapaxes(0, 1)
    total = np.diff(_share_of_ones(natural.sum(axis=2)), axis=1)
    controlled = np.diff(_share_of_ones(assigned), axis=1)[:, 0]
    direct = (_normalized(assigned.sum(axis=(1, 3))) * controlled).sum(axis=1, keepdims=True)
    return np.repeat(total - direct, 2, axis=1)


def crossover_effects(counts: Array) -> Array:
    """Among pliable units. The cells are [treatment, first mediator, encouraged, kept, outcome].

    "Kept" says that the second mediator equals the first. Those first treated are controls in
    the second stage, so they give the ACME under control.
    """
    cells = counts.reshape(-1, 2, 2, 2, 2, 2)
    weights = _normalized(cells.sum(axis=(3, 4, 5)))

    def moved(table: Array) -> Array:
        change = np.diff(_share_of_ones(table), axis=3)[..., 0]
        return np.where(weights == 0, 0, weights * change).sum(axis=2)

    pliable = moved(cells.sum(axis=5))
    ratios = moved(cells.sum(axis=4)) / np.where(np.abs(pliable) < 1e-12, np.nan, pliable)
    return ratios[:, ::-1] * [1, -1]


def crossover_strength(counts: Array) -> Array:
    """Return the F statistic of the share of pliable units, for each first treatment."""
    cells = counts.reshape(2, 2, 2, 2, 2).sum(axis=4)
    weights, kept = _normalized(cells.sum(axis=(2, 3))), _share_of_ones(cells)
    variances = (kept * (1 - kept) / cells.sum(axis=3)).sum(axis=2)
    pliable = np.nansum(weights * np.diff(kept, axis=2)[..., 0], axis=1)
    return np.nan_to_num(pliable**2 / np.nansum(weights**2 * variances, axis=1), posinf=np.inf)


def _normalized(counts: Array) -> Array:
    return counts / counts.sum(axis=-1, keepdims=True)


def _share_of_ones(counts: Array) -> Array:
    return _normalized(counts)[..., 1]
