"""Coefficients that are unbiased whether or not their predictor was selected, and their errors."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pymediate.arrays import Array
from pymediate.models.penalized.selection import Span

_NO_INFORMATION = 1e-10


def debiasing_weights(x: Array, own_parts: Array, targets: Array, span: Span) -> Array:
    """Return weights[row, target], whose product with a response is a debiased coefficient.

    A target's own part is what the other predictors leave of it. Freed also of the response's
    other selected predictors, it is the target's instrument. With all predictors selected, that
    gives least squares. A target that the others determine gets NaN.
    """
    weights = span.residuals(own_parts)
    information = np.einsum("ij,ij->j", weights, x[:, targets])
    _, selected, positions = np.intersect1d(targets, span.columns, return_indices=True)
    dual = span.dual()[:, positions]
    share = np.einsum("ij,ij->j", dual, own_parts[:, selected]) / (dual**2).sum(axis=0)
    weights[:, selected] += dual * share
    information[selected] = share
    return weights / np.where(np.abs(information) > _NO_INFORMATION * len(x), information, np.nan)


def balanced(
    x: Array, weights: Array, wanted: Array, first: int, threshold: float, most: int
) -> Array:
    """Return `weights` changed so that their products with the columns of `x` are near `wanted`.

    A gap, times a coefficient that selection missed, is a bias. Each coefficient's weights leave
    small gaps, but those add up in a sum of many coefficients. This closes the gap of column
    `first`, and then the widest while it stands `threshold` standard errors out, `most` in all.
    """
    basis, column = x[:, :0], first
    for _ in range(most):
        own = x[:, column] - basis @ (basis.T @ x[:, column])
        if own @ own <= _NO_INFORMATION * len(x):
            break
        weights = weights + own * (wanted[column] - weights @ x[:, column]) / (own @ own)
        basis = np.column_stack([basis, own / np.linalg.norm(own)])
        gaps = np.abs(wanted - weights @ x)
        column = int(gaps.argmax())
        if gaps[column] <= threshold * np.linalg.norm(weights):
            break
    return weights


def design_effect(x: Array, y: Array, groups: Array) -> float:
    """Return Moulton's factor: how much groups raise the variance of a typical coefficient.

    The predictors are regressed on each other too, so their own likeness is a floor for `y`'s.
    """
    of_x = _likeness(x, groups)
    return 1 + _companions(groups) * of_x * max(of_x, _likeness(y, groups))


def _companions(groups: Array) -> float:
    return float(np.bincount(groups)[groups].mean() - 1)


def _likeness(columns: Array, groups: Array) -> float:
    """Return the correlation between two rows of a group, for centred columns."""
    total, others = (columns**2).sum(), _companions(groups)
    if not (total and others):
        return 0.0
    excess = ((_membership(groups) @ columns) ** 2).sum() / total - 1
    return float(np.clip(excess / others, 0, 1))


def _membership(groups: Array) -> "sparse.csr_array":
    rows, shape = np.arange(len(groups)), (int(groups.max()) + 1, len(groups))
    return sparse.csr_array((np.ones(len(rows)), (groups, rows)), shape=shape)


@dataclass(frozen=True)
class Variance:
    """Estimated variances, with their degrees of freedom."""

    value: Array
    dof: Array

    def __add__(self, other: "Variance") -> "Variance":
        """Add independent parts, with Welch's degrees of freedom."""
        total = self.value + other.value
        spread = self.value**2 / self.dof + other.value**2 / other.dof
        return Variance(total, np.where(spread > 0, total**2 / spread, np.inf))


@dataclass(frozen=True)
class Errors:
    """A response's residuals, and an orthonormal basis of the columns that it was fitted on."""

    residuals: Array
    basis: Array

    @property
    def dof(self) -> int:
        """The residual degrees of freedom."""
        return len(self.basis) - self.basis.shape[1]

    def classical(self, weights: Array) -> Variance:
        """Return the variance of each weighted sum, for independent errors of equal spread."""
        value = (weights**2).sum(axis=0) * (self.residuals @ self.residuals) / self.dof
        return Variance(value, np.full(len(value), float(self.dof)))

    def robust(self, weights: Array, groups: Array) -> Variance:
        """Return the sandwich variance (HC2, or CR2), for errors independent between groups.

        Its degrees of freedom count the groups that carry the weight, such as the few
        carriers of a rare variant. Their residuals can all be near zero by chance, so it is
        at least the variance for errors that are alike in all groups.
        """
        by_group = _membership(groups)
        errors = self._restored(by_group)
        sums, mass = by_group @ (weights * errors[:, None]), by_group @ weights**2
        count = np.nan_to_num(mass.sum(axis=0) ** 2 / (mass**2).sum(axis=0), nan=np.inf)
        shared = _likeness(self.residuals, groups)
        pooled = (1 - shared) * self.classical(weights).value
        pooled += shared * self.classical(by_group @ weights).value
        return Variance(np.maximum((sums**2).sum(axis=0), pooled), np.clip(count - 1, 1, self.dof))

    def _restored(self, by_group: "sparse.csr_array") -> Array:
        """Undo how the fit shrinks each group's residuals (Bell and McCaffrey 2002)."""
        errors, sizes = self.residuals.copy(), np.diff(by_group.indptr)
        for size in np.unique(sizes):
            rows = by_group.indices[by_group.indptr[:-1][sizes == size, None] + np.arange(size)]
            directions, roots, _ = np.linalg.svd(self.basis[rows], full_matrices=False)
            left = 1 - roots**2
            stretch = np.where(left > _NO_INFORMATION, left, 1) ** -0.5 - 1
            along = np.einsum("gij,gi->gj", directions, errors[rows])
            errors[rows] += np.einsum("gij,gj->gi", directions, stretch * along)
        return errors
