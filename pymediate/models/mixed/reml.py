"""Fit a linear mixed model to many resamples at once, from each group's cross-products.

The fixed coefficients and the residual variance are profiled out, which leaves the free entries
of a triangular root of the random coefficients' relative covariance. A variance of zero is an
ordinary point on that scale. Small matrices lie along the first two axes, as [j, k, fit, group].
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array

_MOST_STEPS, _MOST_HALVINGS = 60, 25
_NULL = 1e-10
# In deviance: the gain of a last step, which is still taken.
_RESAMPLE_TOLERANCE = 1e-3


class Solution(NamedTuple):
    """Minus twice the log-likelihood with its derivatives, and the estimates, for each fit."""

    deviance: Array
    gradient: Array
    hessian: Array
    coefficients: Array
    variance: Array
    departures: Array


class _Totals(NamedTuple):
    """What stays the same for a resample. `null` projects on what it leaves undetermined."""

    counts: Array
    gram: Array
    null: Array
    df: Array

    def take(self, fits: Array) -> "_Totals":
        return _Totals(*(part[fits] for part in self))


@dataclass(frozen=True)
class LinearMixedRefitter:
    """The `Refitter` of a linear mixed model, for resamples of whole groups.

    Attributes
    ----------
    zz, zx, xx
        Each group's cross-products. z has columns of unit size, and x orthonormal columns and
        then the least-squares residual.
    free
        The rows and columns of the root's free entries.
    origin, basis, z_scale
        Take coefficients back to those of the design.
    """

    zz: Array
    zx: Array
    xx: Array
    sizes: Array
    first_rows: Array
    free: tuple[Array, ...]
    start: Array
    is_reml: bool
    origin: Array
    basis: Array
    z_scale: Array
    is_mediator: bool

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        return 200.0 * self.zz.size

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Refit once for each row of `counts`; see `Refitter`."""
        totals = self.totals(counts[:, self.first_rows].astype(float))
        params = self.params(self.evaluate(self.solve(totals, _RESAMPLE_TOLERANCE), totals))
        rivals = params.copy()
        shift = totals.null[:, :-1, :-1] @ np.cos(np.arange(1, self.basis.shape[1] + 1))
        rivals[:, : len(self.basis)] += shift @ self.basis.T * self.xx[:, -1, -1].sum() ** 0.5
        return params, rivals

    def params(self, solution: Solution) -> Array:
        """Return the estimates in the order of `MixedModel.params`."""
        departures = (solution.departures / self.z_scale[:, None, None]).swapaxes(0, 1)
        return np.hstack(
            [
                self.origin + solution.coefficients @ self.basis.T,
                np.log(solution.variance)[:, None][:, : int(self.is_mediator)],
                departures.reshape(len(departures), -1),
            ]
        )

    def totals(self, counts: Array) -> _Totals:
        """Sum the groups by counts[fit, group]."""
        gram = np.tensordot(counts, self.xx, 1)
        values, vectors = np.linalg.eigh(gram[:, :-1, :-1])
        null = np.zeros_like(gram)
        null[:, :-1, :-1] = (vectors * (values < _NULL)[:, None]) @ vectors.swapaxes(1, 2)
        df = counts @ self.sizes - self.is_reml * (values >= _NULL).sum(axis=1)
        return _Totals(counts, gram, null, df)

    def root(self, theta: Array) -> Array:
        """Return root[fit, j, k] from its free entries."""
        root = np.zeros((len(theta), *self.zz.shape[1:]))
        root[:, self.free[0], self.free[1]] = theta
        return root

    def solve(self, totals: _Totals, tolerance: float) -> Array:
        """Return the best free entries for each fit by Newton's method, or NaN if it fails."""
        theta = np.tile(self.start, (len(totals.df), 1))
        found, active = np.full_like(theta, np.nan), np.arange(len(theta))
        deviance, gradient, hessian = self.evaluate(theta, totals)[:3]
        for _ in range(_MOST_STEPS):
            step, is_last = _step(theta, gradient, hessian, tolerance)
            found[active[is_last]] = (theta + step)[is_last]
            waiting, has_moved = np.flatnonzero(~is_last), np.zeros(len(theta), dtype=bool)
            for _ in range(_MOST_HALVINGS):
                if not len(waiting):
                    break
                trial = self.evaluate(theta[waiting] + step[waiting], totals.take(waiting))
                is_better = trial.deviance < deviance[waiting]
                moved, waiting = waiting[is_better], waiting[~is_better]
                theta[moved] += step[moved]
                for kept, new in zip((deviance, gradient, hessian), trial, strict=False):
                    kept[moved] = new[is_better]
                has_moved[moved] = True
                step /= 2
            # No step gains on a ridge of equally good fits, as when a variance is zero.
            flat = waiting[np.abs(gradient[waiting]).max(axis=1) < 1e-2]
            found[active[flat]] = theta[flat]
            if not has_moved.any():
                break
            active, theta, deviance, gradient, hessian = (
                part[has_moved] for part in (active, theta, deviance, gradient, hessian)
            )
            totals = totals.take(has_moved)
        return found

    def evaluate(self, theta: Array, totals: _Totals) -> Solution:
        """Return the profiled fit at theta[fit, entry]. It is NaN where theta is."""
        is_valid = np.isfinite(theta.sum(axis=1))
        root = self.root(np.where(is_valid[:, None], theta, 0))
        n_fits, size, width = len(root), *self.zx.shape[1:]
        identity = np.eye(size)[..., None, None]
        zz = np.ascontiguousarray(self.zz.transpose(1, 2, 0))[:, :, None]
        inverse, log_det = _invert(_between(root.swapaxes(1, 2), zz) + identity)
        shrink = _between(root, inverse)
        explained = (shrink * totals.counts).reshape(size**2, n_fits, -1) @ self._outer
        gram = totals.gram + totals.null - explained.sum(axis=0).reshape(n_fits, width, width)
        covariance = np.linalg.inv(gram[:, :-1, :-1])
        coefficients = (covariance @ gram[:, :-1, -1:])[..., 0]
        residual = np.column_stack([-coefficients, np.ones(n_fits)])
        variance = np.where(is_valid, (gram[:, -1] * residual).sum(axis=1) / totals.df, np.nan)
        deviance = (log_det * totals.counts).sum(axis=1) + totals.df * np.log(variance)
        kernel = residual[:, :, None] * residual[:, None] / variance[:, None, None]
        if self.is_reml:
            deviance += np.linalg.slogdet(gram[:, :-1, :-1])[1]
            kernel[:, :-1, :-1] += covariance
        seen = kernel.reshape(n_fits, -1) @ self._outer.swapaxes(1, 2)
        left = identity - _times(zz, shrink)
        expected = _times(left, zz)
        observed = _times(left, _times(seen.reshape(shrink.shape), left.swapaxes(0, 1)))
        gradient, hessian = self._derivatives(root, expected, observed, totals)
        departures = (shrink * (residual @ self.zx.transpose(1, 2, 0))).sum(axis=1)
        return Solution(deviance, gradient, hessian, coefficients, variance, departures)

    def _derivatives(
        self, root: Array, expected: Array, observed: Array, totals: _Totals
    ) -> tuple[Array, Array]:
        """Differentiate the deviance, given each group's expected and observed squared score.

        The Hessian leaves out the links between groups through the fixed coefficients. They are
        small, and affect only the number of steps.
        """
        (rows, columns), (n_fits, size, _) = self.free, root.shape
        expected, observed = (
            part.reshape(size**2, n_fits, -1).swapaxes(0, 1) for part in (expected, observed)
        )
        counts = totals.counts[:, :, None]
        slope = ((expected - observed) @ counts).reshape(root.shape)
        # How the covariance moves with each free entry.
        moves = np.eye(size)[rows][:, :, None] * root[:, :, columns].swapaxes(1, 2)[:, :, None]
        moves = (moves + moves.swapaxes(2, 3)).reshape(n_fits, len(rows), -1)
        pairs = (2 * observed - expected) @ (expected.swapaxes(1, 2) * counts)
        pairs = pairs.reshape(n_fits, *[size] * 4).swapaxes(2, 3).reshape(pairs.shape)
        total = observed @ counts
        pairs -= total * total.swapaxes(1, 2) / totals.df[:, None, None]
        hessian = moves @ pairs @ moves.swapaxes(1, 2)
        hessian += 2 * slope[:, rows[:, None], rows] * (columns[:, None] == columns)
        return 2 * (slope @ root)[:, rows, columns], np.nan_to_num(hessian)

    @cached_property
    def _outer(self) -> Array:
        """The products of two rows of `zx`, as [pair of rows, group, pair of columns]."""
        outer = np.einsum("gja,gkb->jkgab", self.zx, self.zx)
        return np.ascontiguousarray(outer).reshape(self.zz[0].size, len(self.zx), -1)


def _step(theta: Array, gradient: Array, hessian: Array, tolerance: float) -> tuple[Array, Array]:
    """Return a step downhill, and whether it reaches a minimum."""
    values, vectors = np.linalg.eigh((hessian + hessian.swapaxes(1, 2)) / 2)
    slopes = np.einsum("fjk,fj->fk", vectors, gradient)
    lengths = np.abs(slopes) / np.maximum(np.abs(values), 1e-8)
    # The gradient vanishes at a variance of zero even where that is a saddle.
    is_saddle = values < -1e-2
    lengths = np.maximum(lengths, 0.05 * is_saddle)
    lengths = np.minimum(lengths, 0.5 + np.abs(theta).max(axis=1, keepdims=True) / 2)
    is_last = ((lengths * np.abs(slopes)).sum(axis=1) < tolerance) & ~is_saddle.any(axis=1)
    lengths[is_last[:, None] & (lengths > 0.02)] = 0
    return np.einsum("fjk,fk->fj", vectors, -np.copysign(lengths, slopes)), is_last


def _times(left: Array, right: Array) -> Array:
    return np.einsum("jk...,kl...->jl...", left, right, order="C")


def _between(outer: Array, inner: Array) -> Array:
    """Return A B A' for A = outer[fit, j, k] and B = inner[j, k, fit, group]."""
    (n_fits, size, _), n_groups = outer.shape, inner.shape[-1]
    both = (outer[:, :, None, :, None] * outer[:, None, :, None, :]).reshape(n_fits, size**2, -1)
    product = both @ inner.reshape(size**2, -1, n_groups).swapaxes(0, 1)
    return np.ascontiguousarray(product.swapaxes(0, 1)).reshape(size, size, n_fits, n_groups)


def _invert(matrix: Array) -> tuple[Array, Array]:
    """Invert positive definite matrices in place, and return their log determinants too."""
    determinant = np.ones(matrix.shape[2:])
    for k in range(len(matrix)):
        pivot = matrix[k, k].copy()
        determinant *= pivot
        matrix[k, k] = 1
        matrix[k] /= pivot
        for j in (j for j in range(len(matrix)) if j != k):
            factor = matrix[j, k].copy()
            matrix[j, k] = 0
            matrix[j] -= factor * matrix[k]
    return matrix, np.log(determinant)
