"""Fit a binomial or Poisson mixed model to many resamples at once, by Laplace's approximation.

As in lme4, the fixed coefficients and the variances are searched together, and the determinant
uses the expected information. A point holds a change in the former, then the root's free entries.
Rows' values lie as [row, fit], and groups' as [..., fit, group].
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymediate.arrays import Array, spread_evenly
from pymediate.models.glm.newton import Likelihood
from pymediate.models.information import LITTLE_INFORMATION
from pymediate.models.mixed import search, small
from pymediate.models.mixed.model import Grouping
from pymediate.models.mixed.search import Free

_MOST_MODE_STEPS = 50


class _ByGroup:
    """Some columns, set apart for each group."""

    def __init__(self, columns: Array, codes: Array) -> None:
        self._shape, self._n_groups = columns.shape[1:], int(codes.max()) + 1
        flat = columns.reshape(len(codes), -1)
        n_rows, width = flat.shape
        places = codes[:, None] + self._n_groups * np.arange(width)
        self._matrix: Any = sparse.csr_array(
            (flat.ravel(), places.ravel(), width * np.arange(n_rows + 1))
        )
        self._transposed = self._matrix.T.tocsr()

    def sums(self, weights: Array) -> Array:
        """Return each group's sums of the columns, by weights[row, fit]."""
        sums = (self._transposed @ weights).reshape(*self._shape, self._n_groups, -1)
        return np.ascontiguousarray(sums.swapaxes(-1, -2))

    def combine(self, coefficients: Array) -> Array:
        """Return each row's sum of the columns, times its group's coefficients."""
        return self._matrix @ coefficients.swapaxes(-1, -2).reshape(-1, coefficients.shape[-2])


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
    x, z
        The fixed and random columns, scaled so that a coefficient of one is large.
    eta
        The fixed part of the linear predictor at `origin`.
    modes
        Where the search for the groups' modes starts, as [random column, 1, group].
    origin, basis, z_basis
        Take coefficients back to those of the design.
    with_roots
        Whether the parameters end with each group's conditional root.
    """

    likelihood: Likelihood
    grouping: Grouping
    x: Array
    z: Array
    eta: Array
    free: Free
    start: Array
    modes: Array
    origin: Array
    basis: Array
    z_basis: Array
    is_mediator: bool
    with_roots: bool = False

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        return 20.0 * self.x.size * self.z.shape[1]

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Refit once for each row of `counts`; see `Refitter`."""
        counts = counts[:, self.grouping.first_rows].astype(float)
        point, found = self.solve(counts, search.RESAMPLE_TOLERANCE)
        inverse = small.invert_precision(found.root, self._zz.sums(found.weights))[0]
        covariance = small.between(found.root, inverse)
        departures = found.departures + self.mode_to_mean(found.eta, covariance)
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
        return self.origin + point[:, : self.x.shape[1]] @ self.basis.T

    def solve(self, counts: Array, tolerance: float) -> tuple[Array, _Modes]:
        """Return the best point for counts[fit, group], or NaN, and the groups' modes there."""
        guesses, precision = self.modes.repeat(len(counts), axis=1), tolerance**0.5 / 2

        def objective(point: Array, fits: Array) -> tuple[Array, Array, Array]:
            found = self._find_modes(point, guesses[:, fits[: len(point)]], counts[fits], precision)
            guesses[:, fits] = np.where(found.is_found, found.departures, guesses[:, fits])
            return self._derivatives(found, counts[fits])

        point = search.minimize(objective, self.start, len(counts), tolerance)
        safe = np.where(np.isfinite(point), point, self.start)
        found = self._find_modes(safe, guesses, counts, precision)
        point[(~found.is_found & (counts > 0)).any(axis=1)] = np.nan
        return point, found

    def deviance(self, point: Array) -> float:
        """Return the whole sample's deviance, up to a constant."""
        counts = np.ones(self.modes.shape[1:])
        found = self._find_modes(point[None], self.modes, counts, 1e-5)
        return float(self._derivatives(found, counts)[0].item())

    def starting_at(self, point: Array, modes: Array) -> "LaplaceRefitter":
        """Return the refitter that starts near a point."""
        change, theta = np.split(point, [self.x.shape[1]])
        start = np.append(change, search.off_the_boundary(theta, self.free))
        return replace(self, start=start, modes=modes)

    def mode_to_mean(self, eta: Array, covariance: Array) -> Array:
        """Return the first-order distance from each group's conditional mode to its mean.

        A normal law about the mode would overstate a count or a rare event, however many groups.
        """
        score, weights = self._likelihood.derivatives(eta)
        if self._is_canonical:
            third = -self._weight_slope(eta, score, weights)
        else:
            low, high = (self._likelihood.derivatives(eta + h)[0] for h in (-1e-3, 1e-3))
            third = (low - 2 * score + high) / 1e-6
        return small.apply(covariance, self._z.sums(third * self._zz.combine(covariance))) / 2

    def _find_modes(self, point: Array, guess: Array, counts: Array, precision: float) -> _Modes:
        """Take Newton steps until the drawn groups' are under `precision` standard deviations."""
        width = self.x.shape[1]
        root = search.root_of(point[:, width:], self.free)
        spread, fixed = small.by_fit(root), self.x @ point[:, :width].T
        fixed += self.eta[:, None]
        # The guess's coordinates under this root, or zeros along what it cannot reach.
        gram = root.swapaxes(1, 2) @ root + 1e-6 * np.eye(root.shape[1])
        modes = small.apply(small.by_fit(np.linalg.solve(gram, root.swapaxes(1, 2))), guess)
        for k in range(_MOST_MODE_STEPS):
            eta = self._z.combine(small.apply(spread, modes))
            eta += fixed
            score, weights = self._likelihood.derivatives(eta)
            curvature = weights
            if not self._is_canonical:
                curvature = (score - self._likelihood.derivatives(eta + 1e-7)[0]) / 1e-7
            sums = self._z.sums(score), self._zz.sums(curvature)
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

    def _derivatives(self, found: _Modes, counts: Array) -> tuple[Array, Array, Array]:
        """Return the deviance and its gradient, to first order in the step left, and a Hessian."""
        root, modes, spread = found.root, found.modes, small.by_fit(found.root)
        information = found.group_curvature if self._is_canonical else self._zz.sums(found.weights)
        inverse, log_det = small.invert_precision(root, information)
        covariance = small.between(root, inverse)
        # How the determinant pulls on each row's predictor, and through that on the modes.
        pull = self._weight_slope(found.eta, found.score, found.weights)
        pull *= self._zz.combine(covariance / -2)
        group_pull = self._z.sums(pull)
        on_modes = small.apply(spread.swapaxes(0, 1), group_pull)
        shift = small.apply(found.inverse, on_modes) + found.step
        moved = small.apply(spread, shift)
        pull += found.score
        pull -= found.curvature * self._z.combine(moved)
        group_pull += found.group_score - small.apply(found.group_curvature, moved)
        by_root = group_pull[:, None] * modes + found.group_score[:, None] * shift
        by_root -= small.times(information, small.times(spread, inverse))
        slope = small.apply(spread.swapaxes(0, 1), found.group_score) - modes
        deviance = log_det + (modes**2 - (slope + 2 * on_modes) * found.step).sum(axis=0)
        deviance -= 2 * self._ones.sums(self._log_likelihood(found.eta, found.score))
        deviance = np.where(found.is_found, deviance, np.nan)
        gradient = np.hstack(
            [self._over_rows(pull, counts, self.x), _over_groups(by_root[self.free], counts)]
        )
        hessian = self._hessian(found, information, covariance, counts)
        return _over_groups(deviance[None], counts)[:, 0], -2 * gradient, hessian

    def _hessian(self, found: _Modes, information: Array, covariance: Array, counts: Array) -> Array:
        """Return that of the linear mixed model with the current working weights."""
        root, (width, size) = found.root, (self.x.shape[1], self.z.shape[1])
        left = np.eye(size)[..., None, None] - small.times(information, covariance)
        score = found.group_score - small.apply(
            found.group_curvature, small.apply(small.by_fit(root), found.step)
        )
        left, score, information, covariance, zx = (
            part if found.is_found.all() else np.where(found.is_found, part, 0)
            for part in (left, score, information, covariance, self._zx.sums(found.weights))
        )
        expected, observed = small.times(left, information), score[:, None] * score
        own = search.variance_derivatives(root, self.free, expected, observed, counts, None)[1]
        # Each column of zx, against what it explains of x and of a change in the covariance.
        moves = left.swapaxes(0, 1)[:, :, None] * score
        sides = np.hstack([small.times(covariance, zx), moves.reshape(size, -1, *score.shape[1:])])
        products = ((zx * counts).swapaxes(1, 2) @ sides.transpose(0, 2, 3, 1)).sum(axis=0)
        fixed = self._information(found.weights, counts) - products[..., :width]
        cross = products[..., width:] @ search.covariance_moves(root, self.free).swapaxes(1, 2)
        return np.block([[2 * fixed, 2 * cross], [2 * cross.swapaxes(1, 2), own]])

    def _undetermined(self, weights: Array, counts: Array) -> Array:
        """Return a move along whatever a resample says next to nothing of, or else zeros."""
        values, vectors = np.linalg.eigh(np.nan_to_num(self._information(weights, counts)))
        is_free = values < LITTLE_INFORMATION * self._whole_information
        move = (0.5 + spread_evenly(self.x.shape[1])) / self._whole_information**0.5
        return np.einsum("fjk,fk->fj", vectors, is_free * (move @ vectors))

    def _information(self, weights: Array, counts: Array) -> Array:
        width = self.x.shape[1]
        upper = np.triu_indices(width)
        packed = self._over_rows(weights, counts, self._xx)
        information = np.empty((len(counts), width, width))
        information[:, upper[0], upper[1]] = information[:, upper[1], upper[0]] = packed
        return information

    def _over_rows(self, values: Array, counts: Array, columns: Array) -> Array:
        """Return sums[fit, column]. A row that was not drawn may have an impossible mean."""
        by_row = np.ascontiguousarray(counts.T).take(self.grouping.codes, axis=0)
        sums = (by_row * values).T @ columns
        is_finite = np.isfinite(sums).all()
        return sums if is_finite else np.where(by_row > 0, by_row * values, 0).T @ columns

    def _weight_slope(self, eta: Array, score: Array, weights: Array) -> Array:
        if not self._is_canonical:
            return (self._likelihood.derivatives(eta + 1e-7)[1] - weights) / 1e-7
        if self.likelihood.family.support == "binary":
            return weights * (2 * score + (1 - 2 * self._likelihood.observed))
        return weights.copy()

    def _log_likelihood(self, eta: Array, score: Array) -> Array:
        y = self._likelihood.observed
        mean = y - score if self._is_canonical else self.likelihood.link.mean(eta)
        if self.likelihood.family.support == "binary":
            return np.log(np.abs(1 - y - mean))
        return y * np.log(np.maximum(mean, 1e-300) / np.maximum(y, 1)) + (y - mean)

    @property
    def _is_canonical(self) -> bool:
        return type(self.likelihood.link) is self.likelihood.family.canonical_link

    @cached_property
    def _likelihood(self) -> Likelihood:
        return replace(self.likelihood, observed=self.likelihood.observed[:, None])

    @cached_property
    def _whole_information(self) -> float:
        """That of any direction of `x` in the whole sample, as its columns are whitened."""
        eta = self.eta[:, None] + self._z.combine(self.modes)
        return float(self.x[:, 0] ** 2 @ self._likelihood.derivatives(eta)[1][:, 0])

    @cached_property
    def _xx(self) -> Array:
        first, second = np.triu_indices(self.x.shape[1])
        return self.x[:, first] * self.x[:, second]

    @cached_property
    def _ones(self) -> _ByGroup:
        return _ByGroup(np.ones(len(self.z)), self.grouping.codes)

    @cached_property
    def _z(self) -> _ByGroup:
        return _ByGroup(self.z, self.grouping.codes)

    @cached_property
    def _zz(self) -> _ByGroup:
        return _ByGroup(self.z[:, :, None] * self.z[:, None], self.grouping.codes)

    @cached_property
    def _zx(self) -> _ByGroup:
        return _ByGroup(self.z[:, :, None] * self.x[:, None], self.grouping.codes)


def _over_groups(values: Array, counts: Array) -> Array:
    """Sum values[k, fit, group] over the groups that were drawn, as [fit, k]."""
    return np.where(counts > 0, values * counts, 0).sum(axis=2).T
