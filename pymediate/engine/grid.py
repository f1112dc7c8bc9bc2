"""Integration for any formula: fixed nodes for each row, weighted by each draw's density.

The design is evaluated at the nodes once. A draw moves the weights and not the nodes, so it
needs no formula code, and the mean stays smooth in the parameters even across a threshold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.nodes import find_jumps, place_nodes
from pymediate.engine.problem import Predictor, Problem
from pymediate.models.base import Law
from pymediate.models.links import Identity

_LADDER = tuple(size * 2**k for k in range(12) for size in (8, 12))


@dataclass(frozen=True)
class _Nodes:
    """One arm's nodes. Arrays are [node, row], and are taken about the fitted mean.

    Attributes
    ----------
    moving
        The moving columns of each outcome arm, or of all of them, as [column, node * row].
    undefined
        Each row's chance of a mediator value at which the outcome design is undefined.
    """

    canonical: Array
    log_base: Array
    departure: Array
    half_deviance: Array
    moving: list[Array]
    undefined: Array

    def astype(self, dtype: type[np.floating]) -> "_Nodes":
        return replace(
            self,
            log_base=self.log_base.astype(dtype, copy=False),
            departure=self.departure.astype(dtype, copy=False),
            half_deviance=self.half_deviance.astype(dtype, copy=False),
            canonical=self.canonical.astype(dtype, copy=False),
            moving=[columns.astype(dtype, copy=False) for columns in self.moving],
        )


@dataclass(frozen=True, kw_only=True)
class Grid(Integrand):
    """A weighted sum over each row's nodes. A draw's mean is held above `least_mean`."""

    law: Law
    least_mean: float
    arms: list[_Nodes]

    @property
    def points(self) -> int:
        return len(self.arms[0].departure)

    @property
    def undefined(self) -> Array:
        return np.max([nodes.undefined for nodes in self.arms], axis=0)

    def in_precision(self, precision: type[np.floating]) -> Self:
        arms = [nodes.astype(precision) for nodes in self.arms]
        return replace(super().in_precision(precision), arms=arms)

    def values(self, params: Array) -> Iterator[Array]:
        link, arms = self.outcome.link, range(len(self.arms))
        coefficients = params[:, self.moving_params].astype(self.precision)
        bases = [self.outcome.at(params, arm) for arm in arms]
        weights = [self._weights(params, arm) for arm in arms]
        totals = [weight.sum(axis=1) for weight in weights]
        parts = [
            [(coefficients @ columns).reshape(weights[0].shape) for columns in nodes.moving]
            for nodes in self.arms
        ]
        for t, s in self.scenarios:
            part = parts[s][t if len(parts[s]) > 1 else 0]
            if isinstance(link, Identity):
                yield bases[t] + np.einsum("dji,dji->di", weights[s], part) / totals[s]
            else:
                means = link.mean(part + bases[t][:, None])
                yield np.einsum("dji,dji->di", weights[s], means) / totals[s]

    def _weights(self, params: Array, arm: int) -> Array:
        """Return weights[draw, node, row] in proportion to each draw's density."""
        nodes, mediator = self.arms[arm], self.mediator
        mean = np.maximum(mediator.link.mean(mediator.at(params, arm)), self.least_mean)
        weights = (self.law.canonical(mean) - nodes.canonical)[:, None] * nodes.departure
        weights -= nodes.half_deviance
        weights *= (1 / mediator.dispersion(params)).astype(self.precision)[:, None]
        weights += nodes.log_base
        weights -= weights.max(axis=1, keepdims=True)
        return np.exp(weights, out=weights)


def grid_rung(problem: Problem) -> Rung:
    """Return the method that applies to every design."""
    law, jumps = problem.mediator.law, find_jumps(problem)
    least_mean = (
        -np.inf if law.support == "real" else 1e-4 * float(problem.mediator.observed.mean())
    )

    def prepare(rows: Array, draws: Array) -> Integrands:
        mediator, outcome = problem.mediator_predictor(rows), problem.outcome_predictor(rows)
        spans = [
            np.maximum(_mean_span(mediator, problem.params, draws, arm), least_mean)
            for arm in range(len(problem.arms))
        ]
        widest = float(np.quantile(mediator.dispersion(draws), 0.9))

        def integrand(count: int) -> Grid:
            placed = [place_nodes(law, span[1:], widest, count, jumps) for span in spans]
            return Grid(
                mediator=mediator,
                outcome=outcome,
                moving_params=problem.moving_params,
                scenarios=problem.scenarios,
                law=law,
                least_mean=least_mean,
                arms=[
                    _evaluate(problem, rows, span[0], *nodes)
                    for span, nodes in zip(spans, placed, strict=True)
                ],
            )

        return integrand

    return Rung(prepare, _LADDER)


def _mean_span(mediator: Predictor, fitted: Array, draws: Array, arm: int) -> Array:
    """Return each row's fitted mean, then its least and greatest over the draws."""
    low = high = center = mediator.at(fitted[None], arm)[0]
    for part in chunks(len(draws), 2**16 // len(center)):
        eta = mediator.at(draws[part], arm)
        low, high = np.minimum(low, eta.min(axis=0)), np.maximum(high, eta.max(axis=0))
    means = mediator.link.mean(np.array([center, low, high]))
    return np.array([means[0], means.min(axis=0), means.max(axis=0)])


def _evaluate(problem: Problem, rows: Array, mean: Array, points: Array, widths: Array) -> _Nodes:
    """Evaluate the outcome design at the nodes, and give no weight to those where it fails."""
    law, shape = problem.mediator.law, points.shape
    moving = [
        np.ascontiguousarray(problem.moving_at(arm, points.ravel(), np.tile(rows, shape[0])).T)
        for arm in range(1 if problem.arms_share_slopes else len(problem.arms))
    ]
    is_defined = np.all([np.isfinite(columns).all(axis=0) for columns in moving], axis=0)
    for columns in moving:
        columns[:, ~is_defined] = 0
    is_defined = is_defined.reshape(shape)
    log_base, deviance = law.log_base(points) + np.log(widths), law.deviance(points, mean)
    log_base -= log_base.max(axis=0)
    undefined = np.zeros(len(rows))
    if not is_defined.all():
        log_density = log_base - deviance / (2 * np.exp(problem.mediator.params[-1]))
        density = np.exp(log_density - log_density.max(axis=0))
        undefined = np.sum(density * ~is_defined, axis=0) / density.sum(axis=0)
        log_base[~is_defined] = -np.inf
    return _Nodes(law.canonical(mean), log_base, points - mean, deviance / 2, moving, undefined)
