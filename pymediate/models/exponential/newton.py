"""Refit a generalized linear model on many resamples at once."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.models.exponential.families import Family, Gaussian
from pymediate.models.information import Information, free_direction
from pymediate.models.likelihood.surface import is_sound
from pymediate.models.links import Identity, Link

_MOST_STEPS = 60
# In standard errors. The step that passes this test is still taken.
_STEP_TOLERANCE = 1e-3
_TINY = 1e-16


@dataclass(frozen=True)
class Likelihood:
    """The response of a generalized linear model, and how it depends on the linear predictor."""

    family: Family
    link: Link
    observed: Array

    @property
    def is_linear(self) -> bool:
        """Whether one Newton step reaches the maximum."""
        return isinstance(self.family, Gaussian) and isinstance(self.link, Identity)

    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        """Return each row's score and expected information, or NaN at an impossible mean."""
        mean = self.link.mean(eta)
        variance = self.family.variance(mean)
        if type(self.link) is self.family.canonical_link:
            return self.observed - mean, variance
        low, high = self.family.limits
        if self.family.support == "binary":
            variance = np.maximum(variance, _TINY)
        slope = self.link.slope(eta, mean)
        ratio = np.where((mean < low) | (mean > high), np.nan, slope / variance)
        return (self.observed - mean) * ratio, slope * ratio


@dataclass(frozen=True)
class Penalty:
    """The derivatives of half a quadratic penalty at the fit, in the whitened coordinates."""

    curvature: Array
    slope: Array

    @property
    def effective_width(self) -> float:
        """The effective number of coefficients."""
        return len(self.slope) - float(np.trace(self.curvature))


class NewtonRefitter:
    """Fisher scoring from the full-sample fit, in coordinates that whiten its information.

    Parameters
    ----------
    rows
        The design times `basis`.
    basis
        Takes a step in those coordinates to a change in the coefficients.
    prior
        Each row's weight in the likelihood.
    dispersion
        The full-sample dispersion, which sets the size of a standard error.
    is_mediator
        Whether the parameters end with the log of the dispersion.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        coefficients: Array,
        eta: Array,
        rows: Array,
        basis: Array,
        prior: Array,
        dispersion: float,
        *,
        is_mediator: bool,
        penalty: Penalty | None = None,
    ) -> None:
        self._penalty = penalty
        self._likelihood, self._coefficients, self._eta = likelihood, coefficients, eta
        self._rows, self._basis, self._prior = rows, basis, prior
        self._dispersion, self._is_mediator = dispersion, is_mediator
        score, information = likelihood.derivatives(eta)
        self._start_scores = rows * (prior * score)[:, None]
        self._start_information = (prior * information).astype(np.float32)
        self._start_misfit = prior * score**2
        self._information = Information(rows)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        n_rows, width = self._rows.shape
        return n_rows * (width**2 / 80 + 3 if self._likelihood.is_linear else width**2 / 20 + 40)

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Return the refitted parameters and their rivals; see `Refitter`."""
        tolerance = None if self._likelihood.is_linear else _STEP_TOLERANCE
        steps, slack, gain = self.solve(counts, tolerance)
        params = self._coefficients + steps @ self._basis.T
        rivals = params + slack @ self._basis.T
        if not self._is_mediator:
            return params, rivals
        log_dispersion = self._log_dispersion(counts, steps, gain)[:, None]
        return np.hstack([params, log_dispersion]), np.hstack([rivals, log_dispersion])

    def solve(self, counts: Array, tolerance: float | None) -> tuple[Array, Array, Array]:
        """Return each fit's total step, a direction it leaves free, and its last step's gain.

        With no `tolerance`, one step is taken.
        """
        score = counts @ self._start_scores
        if self._penalty is not None:
            score -= self._penalty.slope
        step, slack = self._step(counts * self._start_information, score)
        total, gain = step.copy(), np.einsum("dk,dk->d", step, score)
        if tolerance is None:
            return total, slack, gain
        active, weights = np.arange(len(counts)), counts * self._prior
        for _ in range(_MOST_STEPS):
            eta = total[active] @ self._rows.T
            eta += self._eta
            residual, information = self._likelihood.derivatives(eta)
            score = (weights * residual) @ self._rows
            if not np.isfinite(score).all():
                # A row that was not drawn is free to have an impossible mean.
                residual[weights == 0] = information[weights == 0] = 0
                score = (weights * residual) @ self._rows
            if self._penalty is not None:
                score -= self._penalty.slope + total[active] @ self._penalty.curvature
            sound = is_sound(np.einsum("dk,dk->d", step[active], score), gain[active])
            sound |= np.isfinite(score).all(axis=1) & (gain[active] < 1e-20 * self._dispersion)
            back, ahead = active[~sound], active[sound]
            step[back] /= 2
            gain[back] /= 2
            total[back] -= step[back]
            information = (weights * information).astype(np.float32)
            if len(back):
                information, score = information[sound], score[sound]
            step[ahead], slack[ahead] = self._step(information, score)
            gain[ahead] = np.einsum("dk,dk->d", step[ahead], score)
            total[ahead] += step[ahead]
            going = ~(sound & (gain[active] < tolerance**2 * self._dispersion))
            if not going.all():
                active, weights = active[going], weights[going]
            if not len(active):
                break
        total[active] = np.nan
        return total, slack, gain

    def _step(self, weights: Array, score: Array) -> tuple[Array, Array]:
        """Return the step, and one standard error along any direction that has no information."""
        extra = None if self._penalty is None else self._penalty.curvature
        step, probe = self._information.solve(weights, score, extra)
        return step, self._dispersion**0.5 * free_direction(probe)

    def _log_dispersion(self, counts: Array, steps: Array, gain: Array) -> Array:
        likelihood, family = self._likelihood, self._likelihood.family
        if not family.has_dispersion:
            return np.zeros(len(counts))
        if likelihood.is_linear and self._penalty is None:
            misfit = counts @ self._start_misfit - gain
        else:
            mean = likelihood.link.mean(self._eta + steps @ self._rows.T)
            misfits = np.where(counts > 0, family.misfit(likelihood.observed, mean), 0)
            misfit = (counts * misfits) @ self._prior
        size = counts.sum(axis=1)
        width = steps.shape[1] if self._penalty is None else self._penalty.effective_width
        n_over_df = size / (size - width)
        return np.log(family.dispersion(misfit / (counts @ self._prior), n_over_df))
