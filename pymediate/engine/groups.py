"""The counterfactual means within each group, beside those of the whole sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand
from pymediate.engine.means import RowAverage
from pymediate.inference.base import Plan, Planner
from pymediate.sampling import group_sums


@dataclass(frozen=True)
class GroupAverages:
    """Means[draw, set, output, scenario] for several sets of rows.

    Each tile comes with the sets that it touches, and its rows' shares[set, row] of those.
    `correction` is as in `RowAverage`.
    """

    tiles: list[tuple[Array, sparse.csc_array, Integrand]]
    correction: Array

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        return sum(tile.cost for *_, tile in self.tiles)

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        """Return the means over each set, and never over a resample."""
        assert counts is None
        n_sets, outputs, n_scenarios = self.correction.shape
        sums = np.zeros((n_scenarios, n_sets, outputs, len(params)))
        for sets, shares, tile in self.tiles:
            own = np.empty((n_scenarios, len(sets), outputs, len(params)))
            for draws in tile.batches(len(params)):
                for k, values in enumerate(tile.values(params[draws])):
                    by_row = np.ascontiguousarray(values.reshape(-1, tile.n_rows).T, dtype=float)
                    own[k, ..., draws] = (shares @ by_row).reshape(len(sets), outputs, -1)
            sums[:, sets] += own
        return sums.transpose(3, 1, 2, 0) + self.correction


def plan_by_group(
    planner: Planner, groupings: Sequence[Array], draws: Array, resampled: bool
) -> Plan:
    """Plan the means of the whole sample, and then of each group of each grouping in turn."""
    plan = planner(draws, resampled)
    whole = plan.means
    assert isinstance(whole, RowAverage)
    sets = [np.zeros_like(groupings[0]), *groupings]
    of_rows = sparse.vstack([group_sums(codes, 1 / np.bincount(codes)[codes]) for codes in sets])
    shares: Any = sparse.csc_array(of_rows if whole.merge is None else of_rows @ whole.merge.T)
    correction = shares @ whole.correction.reshape(len(whole.correction), -1)
    means = GroupAverages(
        [(*_touched(shares[:, rows]), tile) for rows, tile in whole.tiles],
        correction.reshape(-1, *plan.estimate.shape),
    )
    return replace(plan, means=means, verify=lambda params, all: plan.verify(params, all[:, 0]))


def _touched(shares: Any) -> tuple[Array, sparse.csc_array]:
    sets = np.unique(shares.indices)
    return sets, shares[sets]
