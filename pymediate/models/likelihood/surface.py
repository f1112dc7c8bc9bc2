"""The gradient and curvature of a log-likelihood, and its maximum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from pymediate.arrays import Array

_MOST_STEPS = 200
_DIFFERENCE = 1e-5


class Scores:
    """All that a family has to say of its likelihood: its derivatives, row by row."""

    def __call__(self, eta: Array, extras: Array) -> Array:
        """From eta[index, draw, row] and extras[draw], give scores[index or extra, draw, row]."""
        raise NotImplementedError

    def unit(self, extras: Array) -> float:
        """Return a change of a linear index that matters, at one vector of extras."""
        return 1.0


@dataclass(frozen=True)
class Surface:
    """A log-likelihood about a point, as a function of a step from it.

    A step has a part for each index, which `rows` turns into a change of it, and then the extras.
    """

    scores: Scores
    eta: Array
    extras: Array
    rows: Sequence[Array]

    @cached_property
    def parts(self) -> list[slice]:
        """Where each index, and then each extra, lies in a step."""
        widths = [rows.shape[1] for rows in self.rows] + [1] * len(self.extras)
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())]

    @property
    def width(self) -> int:
        """The length of a step."""
        return self.parts[-1].stop

    def at(self, steps: Array) -> tuple[Array, Array]:
        """Return the indices and extras after each of steps[draw]."""
        eta = np.empty((len(self.rows), len(steps), self.eta.shape[1]))
        for k, rows in enumerate(self.rows):
            np.add(steps[:, self.parts[k]] @ rows.T, self.eta[k], out=eta[k])
        return eta, self.extras + steps[:, self.parts[len(self.rows) - 1].stop :]

    def gradient(self, steps: Array, weights: Array) -> Array:
        """Return gradient[draw] under weights[draw, row]."""
        scores = self.scores(*self.at(steps))
        if not np.isfinite(scores.sum()):
            scores[:, weights == 0] = 0
        scores *= weights
        by_index = [score @ rows for score, rows in zip(scores, self.rows, strict=False)]
        return np.hstack([*by_index, scores[len(self.rows) :].sum(axis=2).T])

    def row_gradients(self, step: Array) -> Array:
        """Return each row's own gradient."""
        scores = self.scores(*self.at(step[None]))[:, 0]
        return np.hstack([s[:, None] * rows for s, rows in zip(scores, self._designs, strict=True)])

    def information(self, step: Array, weights: Array) -> Array:
        """Return minus the Hessian, by central differences of each row's few scores."""
        (eta, extras), n_indices = self.at(step[None]), len(self.rows)
        sizes = np.full(len(self.parts), _DIFFERENCE)
        sizes[:n_indices] *= self.scores.unit(extras[0])
        information = np.empty((self.width, self.width))
        for a, size in enumerate(sizes):
            nudge = np.outer([-size, size], np.arange(len(sizes)) == a)
            low, high = self.scores(
                eta + nudge.T[:n_indices, :, None], extras + nudge[:, n_indices:]
            ).swapaxes(0, 1)
            curvature = np.where(weights > 0, weights * (low - high) / (2 * size), 0)
            for b, rows in enumerate(self._designs):
                information[self.parts[a], self.parts[b]] = (
                    self._designs[a].T * curvature[b]
                ) @ rows
        return (information + information.T) / 2

    def maximize(self, weights: Array, tolerance: float) -> tuple[Array, Array]:
        """Take Newton steps until one is under `tolerance` standard errors.

        Returns the whole step, NaN if there is no maximum, and the last part of it.
        """
        total = np.zeros(self.width)
        gradient = self.gradient(total[None], weights[None])[0]
        for _ in range(_MOST_STEPS):
            information = self.information(total, weights)
            if not (np.isfinite(information).all() and np.isfinite(gradient).all()):
                break
            # Far from the maximum the surface may curve upward. Absolute values keep steps uphill.
            scale = np.sqrt(np.abs(np.diag(information))) + 1e-150
            values, vectors = np.linalg.eigh(information / scale / scale[:, None])
            step = vectors @ (gradient / scale @ vectors / (np.abs(values) + 1e-11)) / scale
            gain = step @ gradient
            if gain < tolerance**2:
                return total + step, step
            for _ in range(40):
                gradient = self.gradient((total + step)[None], weights[None])[0]
                if is_sound(step @ gradient, gain) and self._is_modest(total, step):
                    break
                step, gain = step / 2, gain / 2
            total = total + step
        return total * np.nan, total

    def _is_modest(self, start: Array, step: Array) -> bool:
        """Where the surface is flat, a step can go far past the maximum and seem sound."""
        (eta, moved), (extras, moved_extras) = (
            np.split(part, 2, axis=-2) for part in self.at(np.array([start, start + step]))
        )
        typical = np.sqrt(np.mean((moved - eta) ** 2)) / self.scores.unit(extras[0])
        return bool(typical < 4 and (np.abs(moved_extras - extras) < 2).all())

    @cached_property
    def _designs(self) -> list[Array]:
        return [*self.rows, *[np.ones((self.eta.shape[1], 1))] * len(self.extras)]


def is_sound(slope_after: Array, slope_before: Array) -> Array:
    """A step overshot if the likelihood now falls along it nearly as fast as it rose."""
    return slope_after >= -0.7 * slope_before
