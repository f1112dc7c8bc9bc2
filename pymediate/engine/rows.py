"""The rows to average over: identical ones merged, and weighted subsamples of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.problem import Problem


@dataclass(frozen=True)
class WeightedRows:
    """Positions of rows, and their weights, which add up to one."""

    index: Array
    weights: Array

    def subsample(self, size: int, always: Array) -> "WeightedRows":
        """Draw about `size` rows in proportion to weight, keeping the `always` ones as they are.

        The seed is fixed: this is a quadrature rule, whose error gets measured.
        """
        if len(self.index) <= size:
            return self
        others = np.random.default_rng(0).permutation(np.delete(np.arange(len(self.index)), always))
        running = np.cumsum(self.weights[others])
        picks = np.searchsorted(running, (np.arange(size) + 0.5) / size * running[-1])
        weights = np.bincount(others[picks], minlength=len(self.index)) * (running[-1] / size)
        weights[always] = self.weights[always]
        return WeightedRows(self.index[weights > 0], weights[weights > 0])


def distinct_rows(problem: Problem) -> tuple[WeightedRows, Array | None]:
    """Return one of each set of rows that the scenarios cannot tell apart, and each row's set.

    The second is None when merging would not halve the work.
    """
    changed, inputs = {*problem.arms[0], *problem.names}, []
    for model in problem.models:
        inputs += model.design.unchanged_inputs(changed)
        inputs += [model.offset] if model.offset.any() else []
        inputs += [] if model.groups is None else [model.groups]
    shares = problem.mass / problem.mass.sum()
    groups = np.zeros(len(shares), dtype=np.int64)
    for column in inputs:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        groups, distinct = pd.factorize(groups * len(values) + codes)
        if 2 * len(distinct) > len(shares):
            return WeightedRows(np.arange(len(shares)), shares), None
    _, first = np.unique(groups, return_index=True)
    return WeightedRows(first, np.bincount(groups, shares)), groups
