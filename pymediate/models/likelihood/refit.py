"""Refit a likelihood on many resamples at once."""

from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.models.information import LITTLE_INFORMATION, Information, free_direction
from pymediate.models.likelihood.surface import Surface, is_sound

_MOST_STEPS = 60
# In standard errors.
_TOLERANCE = 1e-3
_NO_INFORMATION = 1e-10
# In indices times resamples times rows.
_MOST_VALUES = 2**19


class QuasiNewtonRefitter:
    """BFGS from the full-sample fit and its curvature, so that only scores are evaluated.

    Parameters
    ----------
    surface
        The likelihood about the fit. Its `rows` are orthonormal under the sample's weights.
    basis
        Takes a step on it to a change in `params`.
    covariance
        The inverse of its information.
    """

    def __init__(
        self, surface: Surface, params: Array, basis: Array, covariance: Array, weights: Array
    ) -> None:
        self._surface, self._params, self._basis = surface, params, basis
        self._covariance, self._weights = covariance, weights
        self._start = surface.row_gradients(np.zeros(surface.width))
        shared = {id(rows): rows for rows in surface.rows}
        self._designs = {key: Information(rows) for key, rows in shared.items()}
        self._design_of = [id(rows) for rows in surface.rows]

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        return 100.0 * len(self._weights) * len(self._surface.parts)

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Return the refitted parameters and their rivals; see `Refitter`."""
        weights = counts * self._weights
        at_once = _MOST_VALUES // self._surface.eta.size
        steps = np.vstack([self._climb(weights[part]) for part in chunks(len(weights), at_once)])
        slack, is_weak = self._slack(weights)
        # BFGS would stop early along a direction that the resample says little about.
        for k in np.flatnonzero(is_weak | np.isnan(steps[:, 0])):
            steps[k], _ = self._surface.maximize(weights[k], _TOLERANCE)
        params = self._params + steps @ self._basis.T
        return params, params + slack @ self._basis.T

    def _climb(self, weights: Array) -> Array:
        height, width = len(weights), self._surface.width
        result, active = np.full((height, width), np.nan), np.arange(height)
        point, gradient = np.zeros((height, width)), weights @ self._start
        history: list[_Secant] = []
        step = gradient @ self._covariance
        for _ in range(_MOST_STEPS):
            after = self._surface.gradient(point + step, weights)
            sound = is_sound(_dot(step, after), _dot(step, gradient))
            history.append(_Secant.of(step, gradient - after, sound))
            point[sound] += step[sound]
            gradient[sound] = after[sound]
            step = np.where(sound[:, None], self._direction(history, gradient), step / 2)
            done = sound & (_dot(step, gradient) < _TOLERANCE**2)
            result[active[done]] = (point + step)[done]
            if done.all():
                break
            if done.any():
                state: tuple[Array, ...] = (active, weights, point, gradient, step)
                active, weights, point, gradient, step = (a[~done] for a in state)
                history = [_Secant(*(a[~done] for a in secant)) for secant in history]
        return result

    def _direction(self, history: list["_Secant"], gradient: Array) -> Array:
        """Apply the updated inverse information by two loops, so no resample holds a matrix."""
        sizes = []
        for scaled_step, _, fall in reversed(history):
            sizes.append(_dot(scaled_step, gradient)[:, None])
            gradient = gradient - sizes[-1] * fall
        direction = gradient @ self._covariance
        for (scaled_step, step, fall), size in zip(history, reversed(sizes), strict=True):
            direction += size * step - _dot(fall, direction)[:, None] * scaled_step
        return direction

    def _slack(self, weights: Array) -> tuple[Array, Array]:
        """Return a standard error along any undetermined direction, and where one is nearly so."""
        surface, errors = self._surface, np.sqrt(np.diag(self._covariance))
        slack, is_weak = np.zeros((len(weights), surface.width)), np.zeros(len(weights), bool)
        probes = {
            key: design.solve(weights, np.zeros((len(weights), design.rows.shape[1])))[1]
            for key, design in self._designs.items()
        }
        for part, key in zip(surface.parts, self._design_of, strict=False):
            slack[:, part] = free_direction(probes[key], _NO_INFORMATION) * errors[part].mean()
            size = np.linalg.norm(probes[key], axis=1)
            is_weak |= (size > 1 / LITTLE_INFORMATION) & (size <= 1 / _NO_INFORMATION)
        return slack, is_weak


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("dk,dk->d", first, second)


class _Secant(NamedTuple):
    """A step, the gradient's fall over it, and the step over their product.

    They are zero unless the step met a downward curve.
    """

    scaled_step: Array
    step: Array
    fall: Array

    @classmethod
    def of(cls, step: Array, fall: Array, sound: Array) -> "_Secant":
        curvature = _dot(step, fall)[:, None]
        usable = sound[:, None] & (curvature > 0)
        return cls(*(np.where(usable, part, 0) for part in (step / curvature, step, fall)))
