"""The effects and their intervals as functions of rho, and where they vanish."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import optimize

from pymediate.arrays import Array, chunks
from pymediate.engine.confounding import pairs
from pymediate.engine.confounding.covariance import Scores, covariance_root
from pymediate.engine.confounding.expansion import Expansion, linear_gradients, means_by_row
from pymediate.engine.effects import Effects
from pymediate.inference import intervals
from pymediate.inference.allowance import Allowance
from pymediate.inference.normal import describe_normal
from pymediate.inference.quasi_bayes import row_sampling_error, row_sampling_terms
from pymediate.models.covariance import Covariance

# Where an effect keeps its sign on the grid, its zero is sought as far as these.
_BEYOND_GRID = (0.95, 0.99, 0.999)
_DRAWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Curve:
    """The effects as functions of rho. Every rho takes the same normals, so bands are smooth."""

    pair: Callable[[float], pairs.Pair]
    effects: Effects
    covariances: tuple[Covariance, ...]
    level: float
    population: bool
    normals: Array
    allowance: Allowance | None = None

    def estimate(self, rho: float) -> Array:
        """Return each effect."""
        pair = self.pair(rho)
        by_row = means_by_row(pair, pair.fit(), self.effects.scenarios)
        return self.effects(pair.system.shares @ by_row)

    def numbers(self, grid: Array) -> Array:
        """Return the rows of `intervals.describe` at each rho, or NaN if no parameters fit."""
        found = [self.pair(rho) for rho in grid.tolist()]
        if isinstance(found[0], pairs.LinearPair) and self.effects.scale == "difference":
            return self._by_delta_method(found)
        return np.array([self._by_draws(pair) for pair in found])

    def _by_draws(self, pair: pairs.Pair) -> Array:
        effects, system, params = self.effects, pair.system, pair.fit()
        if not np.isfinite(params).all():
            return np.full((5, len(effects.labels)), np.nan)
        by_row = means_by_row(pair, params, effects.scenarios)
        means, root = system.shares @ by_row, self._root(pair, params)
        of_rows = row_sampling_error(by_row, means, system.sample, np.eye(len(means)))
        of_rows *= self.population
        expansion = Expansion.of(pair, params, root, means, effects.scenarios)
        draws = [
            expansion.draw(
                self.normals[block, len(means) :],
                self.normals[block, : len(means)] @ of_rows,
                is_probability=system.outcome.is_binary,
            )
            for block in chunks(len(self.normals), _DRAWS_AT_ONCE)
        ]
        numbers = intervals.describe(
            effects(np.vstack(draws)), effects(means), effects.null, self.level
        )
        # A ratio has no interval where some draw's mean is not positive.
        return np.where(np.isfinite(numbers).all(), numbers, np.nan)

    def _by_delta_method(self, found: list[pairs.Pair]) -> Array:
        """Return R's normal intervals. Proportions are far from normal, and get none."""
        effects, system = self.effects, found[0].system
        contrasts = np.where(effects.is_proportion, np.nan, effects(np.eye(len(effects.scenarios))))
        means, variances = [], []
        for pair in found:
            params = pair.fit()
            by_row = means_by_row(pair, params, effects.scenarios)
            means.append(system.shares @ by_row)
            gradients = linear_gradients(system, params, effects.scenarios)
            of_params = (gradients @ self._root(pair, params)).T @ contrasts
            of_rows = row_sampling_terms(by_row, means[-1], system.sample) @ contrasts
            variances.append(
                np.einsum("ie,ie->e", of_params, of_params)
                + np.einsum("ie,ie->e", of_rows, of_rows) * self.population
            )
        estimate, error = effects(np.array(means)), np.sqrt(variances)
        return describe_normal(estimate, error, self.level, self.allowance).swapaxes(0, 1)

    def _root(self, pair: pairs.Pair, params: Array) -> Array:
        scores = Scores.of(pair, params, pair.system.outcome, self.covariances[1])
        return covariance_root(self._mediator_scores, scores)

    @cached_property
    def _mediator_scores(self) -> Scores:
        """The mediator's own model is the same at every rho."""
        pair = self.pair(0)
        return Scores.of(pair, pair.fit(), pair.system.mediator, self.covariances[0])


def _rho(tilt: float) -> float:
    """Rounded, so that the grid's own points are recognised."""
    return round(float(tilt / np.hypot(1, tilt)), 12)


def zero_crossings(curve: Curve, grid: Array, estimates: Array) -> dict[str, float]:
    """Return the rho nearest zero at which each direct and indirect effect vanishes, or NaN."""
    known = dict(zip(grid.tolist(), estimates, strict=True))
    effects, crossings = curve.effects, {}

    @cache
    def departures(rho: float) -> Array:
        return (known[rho] if rho in known else curve.estimate(rho)) - effects.null

    def root(k: int) -> float:
        points = list(known)
        for edge in (0, *(edge for edge in _BEYOND_GRID if edge > grid[-1])):
            points = [-edge, *points, edge] if edge else points
            values = np.array([departures(rho)[k] for rho in points])
            if len(spans := np.flatnonzero(values[:-1] * values[1:] <= 0)):
                at = min(spans, key=lambda at: abs(points[at] + points[at + 1]))
                if not values[at : at + 2].any():
                    return 0.0
                # Effects are nearly straight in the tilt, where few steps find the root.
                low, high = np.tan(np.arcsin(points[at : at + 2]))
                tilt = optimize.brentq(lambda t: departures(_rho(t))[k], low, high, xtol=1e-9)
                return _rho(tilt)
        return np.nan

    for k, label in enumerate(effects.labels):
        if label.name in ("d0", "d1", "z0", "z1"):
            crossings[label.name] = root(k)
    return crossings
