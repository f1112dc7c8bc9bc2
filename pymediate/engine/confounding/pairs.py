"""Each pair of models when their errors have the correlation rho: its fit, moments and means.

The outcome's error is u + k z. Here z is the mediator's standard normal error, u is independent
of it and has the distribution that the outcome model assumes, and k = SD(u) rho / sqrt(1 - rho^2).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pymediate.arrays import Array
from pymediate.engine.confounding.latent import LatentError, truncated_moments
from pymediate.engine.confounding.system import System

_STEP = 1e-3
_MOST_STEPS, _MOST_HALVINGS = 30, 10
# In squared standard errors.
_CONVERGED = 1e-8
# Owen's formula is exact to 1e-16 at best, which leaves a smaller likelihood no digits to fit on.
_LEAST_LIKELY = 1e-13


class Moments(NamedTuple):
    """A response's residual and variance by row. A binary one counts what was seen as the event."""

    residual: Array
    variance: Array


def _of_event(probability: Array) -> Moments:
    return Moments(1 - probability, probability * np.maximum(1 - probability, 1e-12))


@dataclass(frozen=True)
class Pair:
    """What all pairs share. `values` are those of `System.indices`."""

    system: System
    rho: float

    @property
    def tilt(self) -> float:
        """k / SD(u)."""
        return float(self.rho / np.sqrt(1 - self.rho**2))

    def fit(self) -> Array:
        """Return the parameters, which are NaN if none fit the data."""
        raise NotImplementedError

    def mean(self, eta: Array, log_variance: Array, base: Array, slope: Array) -> Array:
        """Return a row's counterfactual mean, from the mediator's model and the outcome's line."""
        raise NotImplementedError

    def outcome_moments(self, values: list[Array]) -> Moments:
        """Return the moments of the outcome, given the mediator."""
        raise NotImplementedError

    def mediator_moments(self, values: list[Array]) -> Moments:
        """Return the moments of the mediator."""
        mediator, (eta, log_variance, *_) = self.system.mediator, values
        if mediator.is_binary:
            return _of_event(special.ndtr((2 * mediator.observed - 1) * eta))
        return Moments(mediator.observed - eta, np.exp(log_variance))

    def mediator_error(self, values: list[Array]) -> tuple[Array, Array]:
        """Return the mean and variance of z, given the mediator."""
        mediator, (eta, log_variance, *_) = self.system.mediator, values
        if mediator.is_binary:
            return truncated_moments(eta, mediator.observed)
        return (mediator.observed - eta) * np.exp(-log_variance / 2), np.zeros_like(eta)


class LinearOutcome(Pair):
    """A linear outcome, whose variance parameter is that of u."""

    def mean(self, eta: Array, log_variance: Array, base: Array, slope: Array) -> Array:
        return base + slope * (special.ndtr(eta) if self.system.mediator.is_binary else eta)

    def outcome_moments(self, values: list[Array]) -> Moments:
        (error, spread), (*_, eta, log_variance) = self.mediator_error(values), values
        variance = np.exp(log_variance)
        residual = self.system.outcome.observed - eta - self.tilt * np.sqrt(variance) * error
        return Moments(residual, variance * (1 + self.tilt**2 * spread))


class LinearPair(LinearOutcome):
    """Two linear models, fitted together by generalized least squares."""

    def fit(self) -> Array:
        """The coefficients depend on the two errors' SDs only by their ratio, which is a root."""
        system, rho, mass = self.system, self.rho, self.system.sample.mass
        parts = system.mediator, system.outcome
        x_m, x_y = (part.eta.matrix for part in parts)
        e_m, e_y = (part.observed - part.eta.at(system.fitted) for part in parts)
        sizes = np.sqrt([mass @ e_m**2, mass @ e_y**2])
        overlap = system.overlap
        pull_m, pull_y = (mass * e_y) @ x_m / sizes[1], (mass * e_m) @ x_y / sizes[0]
        inverse = np.linalg.inv(np.eye(len(overlap)) - rho**2 * overlap @ overlap.T)
        by_ratio, fixed = -rho * inverse @ pull_m, -(rho**2) * inverse @ overlap @ pull_y

        def moves(ratio: float) -> tuple[Array, Array]:
            move_m = by_ratio / ratio + fixed
            return move_m, -rho * ratio * (pull_y - move_m @ overlap)

        def gap(ratio: float) -> float:
            move_m, move_y = moves(ratio)
            return float(ratio**2 * (1 + move_m @ move_m) - 1 - move_y @ move_y)

        bound = 2 / np.sqrt(1 - rho**2)
        ratio, params = optimize.brentq(gap, 1 / bound, bound, xtol=1e-14), system.fitted.copy()
        for part, move, size, own in zip(parts, moves(ratio), sizes, (1, 1 - rho**2), strict=True):
            params[part.eta.block] += size * move
            # R's divisor, so that the intervals are R's where rho is zero.
            variance = size**2 * (1 + move @ move) / (system.sample.size - 1)
            params[part.log_variance.block] = np.log(own * variance)
        return params


class ProbitToLinear(LinearOutcome):
    """A probit mediator and a linear outcome, fitted in two steps as by Heckman."""

    def fit(self) -> Array:
        """The variance that reproduces itself in the weighted fit solves a quadratic."""
        system, outcome, params = self.system, self.system.outcome, self.system.fitted.copy()
        error, spread = self.mediator_error(system.values(params))
        precision = 1 / (1 + self.tilt**2 * spread)
        matrix, weighted = outcome.eta.matrix, outcome.eta.matrix.T * system.shares * precision
        targets = np.column_stack([outcome.observed - outcome.eta.at(params), self.tilt * error])
        slopes = np.linalg.solve(weighted @ matrix, weighted @ targets)
        rest, size = targets - matrix @ slopes, system.sample.size
        (a, b), (_, c) = (rest.T * system.shares * precision) @ rest * size / (size - len(slopes))
        deviation = a / (b + np.sqrt(b**2 + a * (1 - c)))
        params[outcome.eta.block] += slopes @ [1, -deviation]
        params[outcome.log_variance.block] = 2 * np.log(deviation)
        return params


@dataclass(frozen=True)
class BinaryOutcome(Pair):
    """A probit or logit outcome, fitted by its likelihood given the mediator."""

    error: LatentError

    @property
    def loading(self) -> float:
        """k."""
        return self.tilt * self.error.deviation

    def mean(self, eta: Array, log_variance: Array, base: Array, slope: Array) -> Array:
        error, loading = self.error, self.loading
        if self.system.mediator.is_binary:
            at_zero = error.below_and_past(base, -loading, -eta)
            return at_zero + error.below_and_past(base + slope, loading, eta)
        return error.below(base + slope * eta, slope * np.exp(log_variance / 2) + loading)

    def outcome_moments(self, values: list[Array]) -> Moments:
        return _of_event(self._likelihoods(values))

    def fit(self) -> Array:
        """Newton's method, from a start that is exact if the outcome's terms span z."""
        system, index, params = self.system, self.system.outcome.eta, self.system.fitted.copy()
        values, matrix, mass = system.values(params), index.matrix, system.sample.mass
        error, spread = self.mediator_error(values)
        stretch = np.sqrt(1 + self.tilt**2 * system.shares @ spread)
        start = stretch * params[index.block] - self.loading * (mass * error) @ matrix

        def logs(coefficients: Array) -> Array:
            eta = matrix @ coefficients + index.offset + np.array([[-_STEP], [0], [_STEP]])
            return np.log(self._likelihoods([*values[:2], eta, values[3]]))

        coefficients, (below, at, above) = start, logs(start)
        for _ in range(_MOST_STEPS):
            gradient = (mass * (above - below) / (2 * _STEP)) @ matrix
            curvature = np.maximum((2 * at - above - below) / _STEP**2, 1e-7)
            step = np.linalg.solve((matrix.T * mass * curvature) @ matrix, gradient)
            if step @ gradient < _CONVERGED:
                params[index.block] = coefficients + step
                is_lost = system.mediator.is_binary and at.min() < np.log(_LEAST_LIKELY)
                return params * np.nan if is_lost else params
            for _ in range(_MOST_HALVINGS):
                if mass @ ((tried := logs(coefficients + step))[1] - at) > -1e-6:
                    break
                step /= 2
            else:
                break
            coefficients, (below, at, above) = coefficients + step, tried
        return params * np.nan

    def _likelihoods(self, values: list[Array]) -> Array:
        """Return the probability of each row's outcome, given its mediator."""
        sign, mediator = 2 * self.system.outcome.observed - 1, self.system.mediator
        if not mediator.is_binary:
            eta = values[2] + self.loading * self.mediator_error(values)[0]
            return np.maximum(self.error.link.mean(sign * eta), 1e-300)
        side = 2 * mediator.observed - 1
        cut = side * values[0]
        joint = self.error.below_and_past(sign * values[2], sign * side * self.loading, cut)
        return np.clip(joint / special.ndtr(cut), 1e-15, 1)
