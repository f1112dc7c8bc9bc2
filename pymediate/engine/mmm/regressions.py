"""The least-squares fits that debiasing starts from."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.mmm.work import BLOCK, run_blocks
from pymediate.inference.blocks import Runner
from pymediate.models.penalized.descent import Predictors
from pymediate.models.penalized.selection import Span, refit, select

T = TypeVar("T")

# With this many rows for each predictor, least squares costs little and assumes no sparsity.
ROWS_FOR_LEAST_SQUARES = 4


class Regressions:
    """Least squares on one set of predictors: on all of them, or on those that are selected."""

    def __init__(
        self, x: Array, threshold: float, dof: int, takes_all: bool, runner: Runner
    ) -> None:
        self._predictors, self._runner = Predictors(x), runner
        self._threshold, self._dof, self._takes_all = threshold, dof, takes_all
        self._used = np.flatnonzero(x.any(axis=0))
        is_narrow = takes_all or len(self._used) * ROWS_FOR_LEAST_SQUARES <= dof
        self._whole = Span.of(x, self._used) if is_narrow else None

    def fit(self, y: Array, label: str) -> tuple[Array, Array]:
        """Return coefficients and residuals."""
        if self._takes_all and self._whole is not None:
            coefficients = np.zeros((self._predictors.x.shape[1], y.shape[1]))
            coefficients[self._whole.columns] = self._whole.coefficients(y)
            return coefficients, self._whole.residuals(y)
        parts = self._in_blocks(lambda block: self._refit(y[:, block]), y.shape[1], label)
        return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])

    def own_parts(self, targets: Array, label: str) -> Array:
        """Return what the other predictors leave unexplained of each target."""
        x = self._predictors.x
        if not len(targets):
            return x[:, targets]
        if self._whole is not None:
            return _exact_own_parts(x, self._whole)[:, targets]

        def residuals(block: slice) -> Array:
            return self._refit(x[:, targets[block]], targets[block])[1]

        return np.hstack(self._in_blocks(residuals, len(targets), label))

    def span_for(self, y: Array, expected: Array) -> Span:
        """Return the predictors of `y`: all if they are few, else `expected` if those are."""
        if self._whole is not None:
            return self._whole
        if len(expected) > self._dof // 2:
            (expected,) = select(self._predictors, y[:, None], self._threshold, self._dof)
        return Span.of(self._predictors.x, expected)

    def _refit(self, y: Array, barred: Array | None = None) -> tuple[Array, Array]:
        chosen = select(self._predictors, y, self._threshold, self._dof, barred)
        return refit(self._predictors.x, y, chosen)

    def _in_blocks(self, task: Callable[[slice], T], total: int, label: str) -> list[T]:
        return run_blocks(self._runner, task, total, 4 * BLOCK, self._predictors.x.shape, label)


def _exact_own_parts(x: Array, whole: Span) -> Array:
    parts, dual = np.zeros_like(x), whole.dual()
    parts[:, whole.columns] = dual / (dual**2).sum(axis=0)
    # A column that helps to make up a dependent one has no part of its own either.
    dependent = np.delete(x, whole.columns, axis=1)
    parts[:, whole.columns[(np.abs(whole.coefficients(dependent)) > 1e-6).any(axis=1)]] = 0
    return parts
