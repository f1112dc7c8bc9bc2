"""Integration for any formula: fixed nodes for each row, weighted by each draw's density.

The design is evaluated at the nodes once. A draw moves the weights and not the nodes, so it
needs no formula code, and the mean stays smooth in the parameters even across a threshold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.nodes import find_jumps, place_nodes
from pymediate.engine.problem import Predictor, Problem
from pymediate.errors import ModelError
from pymediate.models.base import Law
from pymediate.models.links import Identity

_LADDER = tuple(size * 2**k for k in range(12) for size in (8, 12))
# In standard deviations: arms whose means are this close in every row share their nodes.
_CLOSE = 3


@dataclass(frozen=True)
class _Nodes:
    """The nodes of one arm, or of all. Arrays are [node, row], taken about a fitted mean.

    Attributes
    ----------
    moving
        The moving columns of each outcome arm, or of all of them, as [column, node * row].
    is_defined
        Where the outcome design has a value. Other nodes get no weight.
    """

    canonical: Array
    log_base: Array
    departure: Array
    half_deviance: Array
    moving: list[Array]
    is_defined: Array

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
    node_sets: list[_Nodes]

    @property
    def points(self) -> int:
        return len(self.node_sets[0].departure)

    def in_precision(self, precision: type[np.floating]) -> Self:
        node_sets = [nodes.astype(precision) for nodes in self.node_sets]
        return replace(super().in_precision(precision), node_sets=node_sets)

    def values(self, params: Array) -> Iterator[Array]:
        link, arms = self.outcome.link, range(len(self.outcome.matrices))
        coefficients = params[:, self.moving_params].astype(self.precision)
        bases = [self.outcome.at(params, arm) for arm in arms]
        weights = [self._weights(params, arm) for arm in arms]
        for arm, weight in enumerate(weights):
            if not (is_defined := self._nodes(arm).is_defined).all():
                weight *= is_defined
        totals = [weight.sum(axis=1) for weight in weights]

        @cache
        def part(node_set: int, arm: int) -> Array:
            return (coefficients @ self.node_sets[node_set].moving[arm]).reshape(weights[0].shape)

        @cache
        def mean(node_set: int, t: int) -> Array:
            moving = part(node_set, t % len(self.node_sets[0].moving))
            return moving if isinstance(link, Identity) else link.mean(moving + bases[t][:, None])

        for t, s in self.scenarios:
            sums = np.einsum("dji,dji->di", weights[s], mean(s % len(self.node_sets), t))
            yield sums / totals[s] + (bases[t] if isinstance(link, Identity) else 0)

    def undefined(self, params: Array) -> Array:
        shares = []
        for arm in range(len(self.outcome.matrices)):
            weights = self._weights(params[None], arm)[0]
            shares.append(weights.sum(axis=0, where=~self._nodes(arm).is_defined) / weights.sum(0))
        return np.max(shares, axis=0)

    def _nodes(self, arm: int) -> _Nodes:
        return self.node_sets[arm % len(self.node_sets)]

    def _weights(self, params: Array, arm: int) -> Array:
        """Return weights[draw, node, row] in proportion to each draw's density."""
        nodes, mediator = self._nodes(arm), self.mediator
        mean = np.maximum(mediator.link.mean(mediator.at(params, arm)), self.least_mean)
        weights = (self.law.canonical(mean) - nodes.canonical)[:, None] * nodes.departure
        weights -= nodes.half_deviance
        weights *= (1 / mediator.dispersion(params)).astype(self.precision)[:, None]
        weights += nodes.log_base
        weights -= weights.max(axis=1, keepdims=True)
        return np.exp(weights, out=weights)


def grid_rung(problem: Problem) -> Rung:
    """Return the method that applies to every design."""
    _check_not_two_valued(problem)
    law, jumps = problem.mediator.law, find_jumps(problem)
    least_mean = (
        -np.inf if law.support == "real" else 1e-4 * float(problem.mediator.observed.mean())
    )

    def prepare(rows: Array, draws: Array) -> Integrands:
        mediator, outcome = problem.mediator_predictor(rows), problem.outcome_predictor(rows)
        arms = range(len(problem.arms))
        spans = np.array([_mean_span(mediator, problem.params, draws, arm) for arm in arms])
        spans = np.maximum(spans, least_mean)
        widest = float(np.quantile(mediator.dispersion(draws), 0.9))
        if law.deviance(spans[:, 0], spans[0, 0]).max() < _CLOSE**2 * widest:
            spans = np.array([[spans[:, 0].mean(0), spans[:, 1].min(0), spans[:, 2].max(0)]])

        def integrand(count: int) -> Grid:
            placed = [place_nodes(law, span[1:], widest, count, jumps) for span in spans]
            return Grid(
                mediator=mediator,
                outcome=outcome,
                moving_params=problem.moving_params,
                scenarios=problem.scenarios,
                law=law,
                least_mean=least_mean,
                node_sets=[
                    _evaluate(problem, rows, span[0], *nodes)
                    for span, nodes in zip(spans, placed, strict=True)
                ],
            )

        return integrand

    can_explode = problem.outcome.link.can_explode or problem.mediator.link.floor > 0
    return Rung(prepare, _LADDER, can_explode)


def _check_not_two_valued(problem: Problem) -> None:
    """Two values say nothing of the curve between them, which a continuous law would average."""
    model, factors = problem.mediator, problem.outcome.design.factors_of(problem.name)
    bent = [factor.code for factor in factors if not factor.is_bare]
    if bent and model.law.support != "counts" and len(np.unique(model.observed)) == 2:
        raise ModelError(
            f"{problem.name!r} has two values, but model_m makes it continuous, and model_y has "
            f"{bent[0]}. Use a binomial model_m, or enter the mediator in model_y as it is."
        )


def _mean_span(mediator: Predictor, fitted: Array, draws: Array, arm: int) -> Array:
    """Return each row's fitted mean, then its least and greatest over the draws."""
    low = high = center = mediator.at(fitted[None], arm)[0]
    for part in chunks(len(draws), 2**16 // len(center)):
        eta = mediator.at(draws[part], arm)
        low, high = np.minimum(low, eta.min(axis=0)), np.maximum(high, eta.max(axis=0))
    means = mediator.link.mean(np.array([center, low, high]))
    return np.array([means[0], means.min(axis=0), means.max(axis=0)])


def _evaluate(problem: Problem, rows: Array, mean: Array, points: Array, widths: Array) -> _Nodes:
    """Evaluate the outcome design at the nodes."""
    law, shape = problem.mediator.law, points.shape
    moving = [
        np.ascontiguousarray(problem.moving_at(arm, points.ravel(), np.tile(rows, shape[0])).T)
        for arm in range(1 if problem.arms_share_slopes else len(problem.arms))
    ]
    is_defined = np.all([np.isfinite(columns).all(axis=0) for columns in moving], axis=0)
    for columns in moving:
        columns[:, ~is_defined] = 0
    log_base = law.log_base(points) + np.log(widths)
    return _Nodes(
        canonical=law.canonical(mean),
        log_base=log_base - log_base.max(axis=0),
        departure=points - mean,
        half_deviance=law.deviance(points, mean) / 2,
        moving=moving,
        is_defined=is_defined.reshape(shape),
    )
