"""Sparse least-squares fits, on the predictors that a lasso finds above the level of noise.

Cross-validation keeps many predictors that fit noise, so its residuals are too small for
standard errors. This is the iterated post-lasso of Belloni, Chernozhukov and Hansen.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pymediate.arrays import Array
from pymediate.models.penalized.descent import ROUGH, Descent, Predictors

_MOST_ROUNDS, _SETTLED, _DEPENDENT = 10, 0.95, 1e-7


@dataclass(frozen=True)
class Span:
    """The QR factors of some predictors, without any that the others determine."""

    columns: Array
    basis: Array
    root: Array

    @classmethod
    def of(cls, x: Array, columns: Array) -> "Span":
        """Factor the `columns` of `x`, none of which may be all zero."""
        if not len(columns):
            return cls(columns, np.empty((len(x), 0)), np.empty((0, 0)))
        norms = np.linalg.norm(x[:, columns], axis=0)
        basis, root, order = linalg.qr(x[:, columns] / norms, mode="economic", pivoting=True)
        rank = np.count_nonzero(np.abs(np.diag(root)) > _DEPENDENT)
        kept = order[:rank]
        return cls(columns[kept], basis[:, :rank], root[:rank, :rank] * norms[kept])

    def coefficients(self, y: Array) -> Array:
        """Return the least-squares coefficients of `columns`."""
        return np.linalg.solve(self.root, self.basis.T @ y)

    def residuals(self, y: Array) -> Array:
        """Return what the columns leave unexplained."""
        return y - self.basis @ (self.basis.T @ y)

    def dual(self) -> Array:
        """Return the weights[row, column] that give each coefficient from a response."""
        return np.linalg.solve(self.root, self.basis.T).T


def select(
    predictors: Predictors, y: Array, threshold: float, dof: int, barred: Array | None = None
) -> list[Array]:
    """Return each response's predictors: those that stand `threshold` standard errors out.

    The predictors must have a mean square of one or zero. At most half of `dof` are taken.
    """
    x, descent = predictors.x, Descent(predictors, y, 1.0, barred=barred)
    noise = np.linalg.norm(y, axis=0) / np.sqrt(dof)
    chosen = [np.empty(0, dtype=int) for _ in descent.units]
    units = np.flatnonzero(descent.emptying_strength() > threshold * noise / np.sqrt(len(x)))
    for _ in range(_MOST_ROUNDS):
        descent.solve(threshold * noise / np.sqrt(len(x)), units, ROUGH)
        before = noise.copy()
        for unit in units:
            span = Span.of(x, np.flatnonzero(descent.coefficients[:, unit]))
            if len(span.columns) <= dof // 2:
                chosen[unit] = span.columns
                left = np.linalg.norm(span.residuals(y[:, unit])) / np.sqrt(dof - len(span.columns))
                noise[unit] = max(left, noise[unit] / 2)
        units = units[noise[units] < _SETTLED * before[units]]
    return chosen


def refit(x: Array, y: Array, chosen: list[Array]) -> tuple[Array, Array]:
    """Return the least-squares coefficients of each response on its predictors, and residuals."""
    coefficients, residuals = np.zeros((x.shape[1], y.shape[1])), np.array(y, order="F")
    for k, columns in enumerate(chosen):
        span = Span.of(x, columns)
        coefficients[span.columns, k] = span.coefficients(y[:, k])
        residuals[:, k] = span.residuals(y[:, k])
    return coefficients, residuals
