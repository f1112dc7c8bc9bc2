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
from pymediate.errors import ModelError
from pymediate.models.laws import Law, Statistics
from pymediate.models.links import Identity, Link

_LADDER = tuple(size * 2**k for k in range(13) for size in (4, 6))
# Arms share their nodes if that widens no row's window by more than this.
_SHARED_WIDENING = 1.4


@dataclass(frozen=True)
class _Nodes:
    """The nodes of one arm, or of all.

    Attributes
    ----------
    moving
        The moving columns of each outcome arm, or of all of them, as [column, node * row], or
        as [column, node] if all rows share them.
    is_defined
        Where the outcome design has a value. Other nodes get no weight.
    """

    statistics: Statistics
    moving: list[Array]
    is_defined: Array

    def astype(self, dtype: type[np.floating]) -> "_Nodes":
        return replace(
            self,
            statistics=tuple(
                a.astype(dtype) if a.dtype.kind == "f" else a for a in self.statistics
            ),
            moving=[columns.astype(dtype, copy=False) for columns in self.moving],
        )


@dataclass(frozen=True, kw_only=True)
class Grid(Integrand):
    """A weighted sum over each row's nodes."""

    law: Law
    node_sets: list[_Nodes]

    @property
    def points(self) -> int:
        return len(self.node_sets[0].is_defined)

    def in_precision(self, precision: type[np.floating]) -> Self:
        node_sets = [nodes.astype(precision) for nodes in self.node_sets]
        return replace(super().in_precision(precision), node_sets=node_sets)

    def values(self, params: Array) -> Iterator[Array]:
        link, arms = self.outcome.link_at(params), range(len(self.outcome.matrices))
        bases = [self.outcome.at(params, arm) for arm in arms]
        weights = [self._weights(params, arm) for arm in arms]
        for arm, weight in enumerate(weights):
            if not (is_defined := self._nodes(arm).is_defined).all():
                weight *= is_defined
        totals = [weight.sum(axis=1) for weight in weights]

        means = [self._means(link, bases, params, nodes) for nodes in self.node_sets]
        for t, s in self.scenarios:
            sums = np.einsum("dji,...dji->...di", weights[s], means[s % len(means)][t])
            yield sums / totals[s] + (bases[t] if isinstance(link, Identity) else 0)

    def undefined(self, params: Array) -> Array:
        shares = []
        for arm in range(len(self.outcome.matrices)):
            weights = self._weights(params[None], arm)[0]
            shares.append(weights.sum(axis=0, where=~self._nodes(arm).is_defined) / weights.sum(0))
        return np.max(shares, axis=0)

    def _means(self, link: Link, bases: list[Array], params: Array, nodes: _Nodes) -> list[Array]:
        """Return each arm's mean at the nodes, less its base under an identity link."""
        coefficients = self.moving_coefficients(params).astype(self.precision)
        shape = (*coefficients.shape[:-1], self.points, -1)
        parts = [(coefficients @ columns).reshape(shape) for columns in nodes.moving]
        for k, departure in self.moving_departures(params):
            own = [departure[:, None] * c[k].reshape(self.points, -1) for c in nodes.moving]
            parts = [part + more for part, more in zip(parts, own, strict=True)]
        if isinstance(link, Identity):
            return parts * (len(bases) // len(parts))
        if len(parts) == 1:
            return list(link.means_at(bases, parts[0]))
        return [next(link.means_at([base], part)) for base, part in zip(bases, parts, strict=True)]

    def _nodes(self, arm: int) -> _Nodes:
        return self.node_sets[arm % len(self.node_sets)]

    def _weights(self, params: Array, arm: int) -> Array:
        """Return weights[draw, node, row] in proportion to each draw's density."""
        eta, dispersion = (
            self.mediator.at(params, arm),
            self.law.dispersion(self.mediator.extras(params)),
        )
        return self.law.weights(self._nodes(arm).statistics, eta, dispersion)


def grid_rung(problem: Problem) -> Rung:
    """Return the method that applies to every design."""
    _check_not_two_valued(problem)
    law, jumps = problem.mediator.law, find_jumps(problem)

    def prepare(rows: Array, draws: Array) -> Integrands:
        mediator, outcome = problem.mediator_predictor(rows), problem.outcome_predictor(rows)
        arms = range(len(problem.arms))
        spans = np.array([_span(law, mediator, problem.params, draws, arm) for arm in arms])
        widest = float(np.quantile(law.dispersion(mediator.extras(draws)), 0.9))
        low, high = law.window(spans[:, 0], widest, reach=4)
        if (high.max(0) - low.min(0) <= _SHARED_WIDENING * (high - low).max(0)).all():
            spans = np.array([[spans[:, 0].mean(0), spans[:, 1].min(0), spans[:, 2].max(0)]])

        def integrand(count: int) -> Grid:
            placed = [place_nodes(law, span[1:], widest, count, jumps) for span in spans]
            return Grid(
                mediator=mediator,
                outcome=outcome,
                moving_columns=problem.moving_columns,
                scenarios=problem.scenarios,
                law=law,
                node_sets=[
                    _evaluate(problem, rows, span[0], *nodes)
                    for span, nodes in zip(spans, placed, strict=True)
                ],
            )

        return integrand

    can_explode = problem.outcome.link.can_explode or problem.has_pole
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


def _span(law: Law, mediator: Predictor, fitted: Array, draws: Array, arm: int) -> Array:
    """Return each row's fitted center, then its least and greatest over the draws."""
    low = high = center = law.center(mediator.at(fitted[None], arm))[0]
    for part in chunks(len(draws), 2**16 // len(center)):
        centers = law.center(mediator.at(draws[part], arm))
        low, high = np.minimum(low, centers.min(axis=0)), np.maximum(high, centers.max(axis=0))
    return np.array([center, low, high])


def _evaluate(problem: Problem, rows: Array, center: Array, points: Array, widths: Array) -> _Nodes:
    """Evaluate the outcome design at the nodes."""
    law, shape = problem.mediator.law, points.shape
    moving = [
        np.ascontiguousarray(problem.moving_at(arm, points.ravel(), np.tile(rows, shape[0])).T)
        for arm in range(1 if problem.arms_share_slopes else len(problem.arms))
    ]
    is_defined = np.all([np.isfinite(columns).all(axis=0) for columns in moving], axis=0)
    for columns in moving:
        columns[:, ~is_defined] = 0
    by_row = [columns.reshape(len(columns), *shape) for columns in moving]
    if all((columns == columns[..., :1]).all() for columns in by_row):
        moving = [np.ascontiguousarray(columns[..., 0]) for columns in by_row]
    statistics = law.statistics(points, np.log(widths), center)
    return _Nodes(statistics, moving, is_defined.reshape(shape))
