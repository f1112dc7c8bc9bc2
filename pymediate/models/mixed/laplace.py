"""Fit a binomial or Poisson mixed model to many resamples at once, by Laplace's approximation.

As in lme4, the fixed coefficients and the variances are searched together, and the determinant
uses the expected information. A point holds a change in the former, then the root's free entries.
Rows' values lie as [row, fit], and groups' as [..., fit, group].
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array, spread_evenly
from pymediate.models.information import LITTLE_INFORMATION
from pymediate.models.mixed import search, small
from pymediate.models.mixed.rows import GroupedRows
from pymediate.models.mixed.search import Free

_MOST_MODE_STEPS = 50


class _Working(NamedTuple):
    """Each group's score as a straight line in the coefficients, which predicts its next mode."""

    at_zero: Array
    zz: Array
    zx: Array


class _Modes(NamedTuple):
    """The groups close to their modes, and the Newton `step` that is left.

    `modes` and `step` are in units of `root`. `inverse` is that of the observed curvature.
    """

    root: Array
    modes: Array
    step: Array
    inverse: Array
    eta: Array
    score: Array
    weights: Array
    curvature: Array
    group_score: Array
    group_curvature: Array
    is_found: Array

    @property
    def departures(self) -> Array:
        """The modes, as coefficients of z."""
        return small.apply(small.by_fit(self.root), self.modes + self.step)


@dataclass(frozen=True)
class LaplaceRefitter:
    """The `Refitter` of a binomial or Poisson mixed model, for resamples of whole groups.

    Attributes
    ----------
    rows
        Its columns are scaled so that a coefficient of one is large, and `x` is whitened.
    information
        What the whole sample holds on any direction of `x`, given the groups' coefficients.
    eta
        The fixed part of the linear predictor at `origin`.
    modes
        The groups' modes at `start`, as [term, 1, group].
    origin, basis, z_basis
        Take coefficients back to those of the design.
    with_roots
        Whether the parameters end with each group's conditional root.
    """

    rows: GroupedRows
    first_rows: Array
    information: float
    eta: Array
    free: Free
    start: Array
    modes: Array
    origin: Array
    basis: Array
    z_basis: Array
    is_mediator: bool
    with_roots: bool = False
    counts_at_once = search.COUNTS_AT_ONCE

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        return 20.0 * self.rows.x.size * len(self.modes)

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Refit once for each row of `counts`; see `Refitter`."""
        counts = counts[:, self.first_rows].astype(float)
        point, found = self.solve(counts, search.RESAMPLE_TOLERANCE)
        inverse = small.invert_precision(found.root, self.rows.zz.sums(found.weights))[0]
        covariance = small.between(found.root, inverse)
        shift = self.rows.mode_to_mean(found.eta, found.score, found.weights, covariance)
        departures = found.departures + shift
        # A group that was not drawn counts for nothing, and its mode may not have been found.
        parts = [np.tensordot(self.z_basis, np.where(counts > 0, departures, self.modes), 1)]
        if self.with_roots:
            spread = small.by_fit(self.z_basis @ found.root)
            parts.append(np.where(counts > 0, small.times(spread, small.cholesky(inverse)), 0))
        extras = np.zeros((len(counts), int(self.is_mediator)))
        params = np.hstack([self.coefficients(point), extras, *map(small.flatten, parts)])
        rivals = params.copy()
        rivals[:, : len(self.basis)] += self._undetermined(found.weights, counts) @ self.basis.T
        return params, rivals

    def coefficients(self, point: Array) -> Array:
        """Return the fixed coefficients of the design."""
        return self.origin + point[:, : self._width] @ self.basis.T

    def solve(self, counts: Array, tolerance: float) -> tuple[Array, _Modes]:
        """Return the best point for counts[fit, group], or NaN, and the groups' modes there."""
        precision, first = tolerance**0.5, self._first_working()
        working = _Working(*(part.repeat(len(counts), axis=-2) for part in first))

        def objective(point: Array, fits: Array) -> tuple[Array, Array, Array]:
            own = _Working(*(part[..., fits[: len(point)], :] for part in working))
            found = self._find_modes(point, own, counts[fits], precision)
            new = self._working(point, found)
            for kept, old, part in zip(working, own, new, strict=True):
                kept[..., fits, :] = np.where(found.is_found, part, old)
            return self._derivatives(found, new.zx, counts[fits])

        point = search.minimize(objective, self.start, len(counts), tolerance)
        safe = np.where(np.isfinite(point), point, self.start)
        found = self._find_modes(safe, working, counts, precision)
        point[(~found.is_found & (counts > 0)).any(axis=1)] = np.nan
        return point, found

    def deviance(self, point: Array) -> float:
        """Return the whole sample's deviance, up to a constant."""
        counts, working = np.ones(self.modes.shape[1:]), self._first_working()
        found = self._find_modes(point[None], working, counts, 1e-5)
        return float(self._derivatives(found, working.zx, counts)[0].item())

    def starting_at(self, point: Array, modes: Array) -> "LaplaceRefitter":
        """Return the refitter that starts near a point."""
        change, theta = np.split(point, [self._width])
        start = np.append(change, search.off_the_boundary(theta, self.free))
        return replace(self, start=start, modes=modes)

    def _first_working(self) -> _Working:
        rows, change = self.rows, self.start[: self._width]
        eta = (self.eta + rows.x @ change)[:, None] + rows.z.combine(self.modes)
        score, weights = rows.derivatives(eta)
        at_zero = rows.z.sums(score + weights * (eta - self.eta[:, None]))
        return _Working(at_zero, rows.zz.sums(weights), rows.zx.sums(weights))

    def _working(self, point: Array, found: _Modes) -> _Working:
        zz, zx = found.group_curvature, self.rows.zx.sums(found.curvature)
        own = small.apply(zz, small.apply(small.by_fit(found.root), found.modes))
        fixed = small.apply(zx, point[:, : self._width].T[..., None])
        return _Working(found.group_score + own + fixed, zz, zx)

    def _find_modes(self, point: Array, last: _Working, counts: Array, precision: float) -> _Modes:
        """Take Newton steps until the drawn groups' are under `precision` standard deviations."""
        width = self._width
        root = search.root_of(point[:, width:], self.free)
        spread, fixed = small.by_fit(root), self.rows.x @ point[:, :width].T
        fixed += self.eta[:, None]
        predicted = last.at_zero - small.apply(last.zx, point[:, :width].T[..., None])
        inverse = small.invert_precision(root, last.zz)[0]
        modes = small.apply(inverse, small.apply(spread.swapaxes(0, 1), predicted))
        for k in range(_MOST_MODE_STEPS):
            eta = self.rows.z.combine(small.apply(spread, modes))
            eta += fixed
            score, weights = self.rows.derivatives(eta)
            curvature = self.rows.curvature(eta, score, weights)
            sums = self.rows.z.sums(score), self.rows.zz.sums(curvature)
            inverse = small.invert_precision(root, sums[1])[0]
            slope = small.apply(spread.swapaxes(0, 1), sums[0]) - modes
            step = small.apply(inverse, slope)
            gain = (step * slope).sum(axis=0)
            is_last = k == _MOST_MODE_STEPS - 1
            if is_last or not ((gain > precision**2) & (counts > 0)).any():
                break
            # Newton's method overshoots from afar, and a shrinking limit breaks any cycle.
            length = np.abs(small.apply(spread, step)).sum(axis=0)
            modes = modes + step / np.maximum(1, length * (0.5 + k / 10))
        is_found = gain <= precision**2
        return _Modes(root, modes, step, inverse, eta, score, weights, curvature, *sums, is_found)

    def _derivatives(self, found: _Modes, zx: Array, counts: Array) -> tuple[Array, Array, Array]:
        """Return the deviance and its gradient, to first order in the step left, and a Hessian."""
        root, modes, spread = found.root, found.modes, small.by_fit(found.root)
        information = (
            found.group_curvature if self.rows.is_canonical else self.rows.zz.sums(found.weights)
        )
        inverse, log_det = small.invert_precision(root, information)
        covariance = small.between(root, inverse)
        # How the determinant pulls on each row's predictor, and through that on the modes.
        pull = self.rows.zz.combine(covariance / -2)
        pull *= self.rows.weight_slope(found.eta, found.score, found.weights)
        group_pull = self.rows.z.sums(pull)
        on_modes = small.apply(spread.swapaxes(0, 1), group_pull)
        shift = small.apply(found.inverse, on_modes) + found.step
        moved = small.apply(spread, shift)
        pull += found.score
        pull -= found.curvature * self.rows.z.combine(moved)
        group_pull += found.group_score - small.apply(found.group_curvature, moved)
        by_root = group_pull[:, None] * modes + found.group_score[:, None] * shift
        by_root -= small.times(information, small.times(spread, inverse))
        slope = small.apply(spread.swapaxes(0, 1), found.group_score) - modes
        deviance = log_det + (modes**2 - (slope + 2 * on_modes) * found.step).sum(axis=0)
        deviance -= 2 * self.rows.log_likelihood(found.eta, found.score)
        deviance = np.where(found.is_found, deviance, np.nan)
        by_row = self.rows.counted(counts)
        gradient = np.hstack(
            [self.rows.gradient(pull, by_row), _over_groups(by_root[self.free], counts)]
        )
        if not self.rows.is_canonical:
            covariance = small.between(root, found.inverse)
        hessian = self._hessian(found, zx, covariance, counts)
        hessian[:, : self._width, : self._width] += 2 * self.rows.information(
            found.curvature, by_row
        )
        return _over_groups(deviance[None], counts)[:, 0], -2 * gradient, hessian

    def _hessian(self, found: _Modes, zx: Array, covariance: Array, counts: Array) -> Array:
        """Return that of the linear mixed model with the current weights, less its x'Wx."""
        root, information, (size, width) = found.root, found.group_curvature, zx.shape[:2]
        left = np.eye(size)[..., None, None] - small.times(information, covariance)
        score = found.group_score - small.apply(
            found.group_curvature, small.apply(small.by_fit(root), found.step)
        )
        if not found.is_found.all():
            left, score, information, covariance, zx = (
                np.where(found.is_found, x, 0) for x in (left, score, information, covariance, zx)
            )
        expected, observed = small.times(left, information), score[:, None] * score
        own = search.variance_derivatives(root, self.free, expected, observed, counts, None)[1]
        # Each column of zx, against what it explains of x and of a change in the covariance.
        moves = left.swapaxes(0, 1)[:, :, None] * score
        sides = np.hstack([small.times(covariance, zx), moves.reshape(size, -1, *score.shape[1:])])
        products = ((zx * counts).swapaxes(1, 2) @ sides.transpose(0, 2, 3, 1)).sum(axis=0)
        cross = products[..., width:] @ search.covariance_moves(root, self.free).swapaxes(1, 2)
        return np.block([[-2 * products[..., :width], 2 * cross], [2 * cross.swapaxes(1, 2), own]])

    def _undetermined(self, weights: Array, counts: Array) -> Array:
        """Return a move along whatever a resample says next to nothing of, or else zeros."""
        information = self.rows.information(weights, self.rows.counted(counts))
        values, vectors = np.linalg.eigh(np.nan_to_num(information))
        is_free = values < LITTLE_INFORMATION * self.information
        move = (0.5 + spread_evenly(self._width)) / self.information**0.5
        return np.einsum("fjk,fk->fj", vectors, is_free * (move @ vectors))

    @property
    def _width(self) -> int:
        return self.basis.shape[1]


def _over_groups(values: Array, counts: Array) -> Array:
    """Sum values[k, fit, group] over the groups that were drawn, as [fit, k]."""
    return np.where(counts > 0, values * counts, 0).sum(axis=2).T
