"""Fit a linear mixed model to many resamples at once, from each group's cross-products.

The fixed coefficients and the residual variance are profiled out, which leaves the root of the
random coefficients' relative covariance. Small matrices lie as [j, k, fit, group].
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.models.mixed import search, small

_NULL = 1e-10


class Solution(NamedTuple):
    """Minus twice the log-likelihood, and the estimates, for each fit.

    `inverse` is each group's conditional covariance in units of `root`, and `shrink` the same in
    units of z. Both are relative to `variance`. `covariance` is that of the fixed coefficients.
    """

    deviance: Array
    residual: Array
    variance: Array
    covariance: Array
    root: Array
    inverse: Array
    shrink: Array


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
    with_roots
        Whether the parameters end with each group's conditional root.
    """

    zz: Array
    zx: Array
    xx: Array
    sizes: Array
    first_rows: Array
    free: search.Free
    start: Array
    is_reml: bool
    origin: Array
    basis: Array
    z_scale: Array
    is_mediator: bool
    with_roots: bool = False
    counts_at_once = search.COUNTS_AT_ONCE

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        return 200.0 * self.zz.size

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Refit once for each row of `counts`; see `Refitter`."""
        totals = self.totals(counts[:, self.first_rows].astype(float))
        params = self.params(self.evaluate(self.solve(totals, search.RESAMPLE_TOLERANCE), totals))
        rivals = params.copy()
        shift = totals.null[:, :-1, :-1] @ np.cos(np.arange(1, self.basis.shape[1] + 1))
        rivals[:, : len(self.basis)] += shift @ self.basis.T * self.xx[:, -1, -1].sum() ** 0.5
        return params, rivals

    def params(self, solution: Solution) -> Array:
        """Return the estimates in the order of `MixedModel.params`."""
        parts = [small.apply(solution.shrink, solution.residual @ self.zx.transpose(1, 2, 0))]
        parts[0] /= self.z_scale[:, None, None]
        if self.with_roots:
            spread = solution.root * solution.variance[:, None, None] ** 0.5 / self.z_scale[:, None]
            parts.append(small.times(small.by_fit(spread), small.cholesky(solution.inverse)))
        return np.hstack(
            [
                self.origin - solution.residual[:, :-1] @ self.basis.T,
                np.log(solution.variance)[:, None][:, : int(self.is_mediator)],
                *map(small.flatten, parts),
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

    def solve(self, totals: _Totals, tolerance: float) -> Array:
        """Return the best free entries for each fit, or NaN if it fails."""

        def objective(theta: Array, fits: Array) -> tuple[Array, Array, Array]:
            chosen = totals.take(fits)
            solution = self.evaluate(theta, chosen)
            return solution.deviance, *self._derivatives(solution, chosen)

        return search.minimize(objective, self.start, len(totals.df), tolerance)

    def evaluate(self, theta: Array, totals: _Totals) -> Solution:
        """Return the profiled fit at theta[fit or 1, entry]. It is NaN where theta is."""
        is_valid = np.isfinite(theta.sum(axis=1))
        root = search.root_of(np.where(is_valid[:, None], theta, 0), self.free)
        n_fits = len(totals.df)
        inverse, log_det = small.invert_precision(root, self._zz)
        shrink = small.between(root, inverse)
        pairs, entries, outer = self._outer
        explained = small.flatten(shrink[pairs] * totals.counts) @ outer
        gram = totals.gram + totals.null - explained[:, entries]
        covariance = np.linalg.inv(gram[:, :-1, :-1])
        coefficients = (covariance @ gram[:, :-1, -1:])[..., 0]
        residual = np.column_stack([-coefficients, np.ones(n_fits)])
        variance = np.where(is_valid, (gram[:, -1] * residual).sum(axis=1) / totals.df, np.nan)
        deviance = (log_det * totals.counts).sum(axis=1) + totals.df * np.log(variance)
        if self.is_reml:
            deviance += np.linalg.slogdet(gram[:, :-1, :-1])[1]
        residual = np.where(is_valid[:, None], residual, np.nan)
        return Solution(deviance, residual, variance, covariance, root, inverse, shrink)

    def _derivatives(self, solution: Solution, totals: _Totals) -> tuple[Array, Array]:
        residual, (n_groups, size, width) = solution.residual, self.zx.shape
        kernel = residual[:, :, None] * residual[:, None] / solution.variance[:, None, None]
        if self.is_reml:
            kernel[:, :-1, :-1] += solution.covariance
        pairs, _, outer = self._outer
        first, second = np.triu_indices(width)
        packed = kernel[:, first, second] * np.where(first == second, 0.5, 1)
        halves = (packed @ outer.T).reshape(len(kernel), -1, n_groups).swapaxes(0, 1)
        seen = np.empty((size, size, len(kernel), n_groups))
        for j, k, half in zip(*pairs, halves, strict=True):
            seen[j, k] = seen[k, j] = 2 * half if j == k else half
        left = np.eye(size)[..., None, None] - small.times(self._zz, solution.shrink)
        expected = small.times(left, self._zz)
        observed = small.times(left, small.times(seen, left.swapaxes(0, 1)))
        return search.variance_derivatives(
            solution.root, self.free, expected, observed, totals.counts, totals.df
        )

    @cached_property
    def _zz(self) -> Array:
        return np.ascontiguousarray(self.zz.transpose(1, 2, 0))[:, :, None]

    @cached_property
    def _outer(self) -> tuple[tuple[Array, ...], Array, Array]:
        """The symmetric products of two rows of `zx`, with each pair of rows or columns once.

        Returns those pairs of rows, where each pair of columns lies, and
        products[pair of rows and group, pair of columns].
        """
        pairs, (first, second) = (np.triu_indices(n) for n in self.zx.shape[1:])
        entries = np.empty((self.zx.shape[2],) * 2, dtype=int)
        entries[first, second] = entries[second, first] = np.arange(len(first))
        left, right = (self.zx.swapaxes(0, 1)[rows] for rows in pairs)
        outer = left[..., first] * right[..., second] + left[..., second] * right[..., first]
        outer[pairs[0] == pairs[1]] /= 2
        return pairs, entries, np.ascontiguousarray(outer.reshape(-1, len(first)))
