"""Integration for any formula: fixed nodes for each row, weighted by each draw's density.

The design is evaluated at the nodes once. A draw moves the weights and not the nodes, so it
needs no formula code, and the mean stays smooth in the parameters even across a threshold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrands, PathIntegrand, Rung
from pymediate.engine.nodes import Nodes, center_span, find_jumps, place_nodes, widest_dispersion
from pymediate.engine.path import Path
from pymediate.errors import ModelError
from pymediate.models.laws import Law
from pymediate.models.links import Identity, Link

_LADDER = tuple(size * 2**k for k in range(13) for size in (4, 6))
# Arms share their nodes if that widens no row's window by more than this.
_SHARED_WIDENING = 1.4
_ENOUGH_PHASES = 128


@dataclass(frozen=True, kw_only=True)
class Grid(PathIntegrand):
    """A weighted sum over each row's nodes."""

    law: Law
    node_sets: list[Nodes]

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
        for t, (s,) in self.scenarios:
            sums = np.einsum("dji,...dji->...di", weights[s], means[s % len(means)][t])
            yield sums / totals[s] + (bases[t] if isinstance(link, Identity) else 0)

    def undefined(self, params: Array) -> Array:
        shares = []
        for arm in range(len(self.outcome.matrices)):
            weights = self._weights(params[None], arm)[0]
            shares.append(weights.sum(axis=0, where=~self._nodes(arm).is_defined) / weights.sum(0))
        return np.max(shares, axis=0)

    def _means(self, link: Link, bases: list[Array], params: Array, nodes: Nodes) -> list[Array]:
        """Return each arm's mean at the nodes, less its base under an identity link."""
        parts = [self.moving_part(params, columns) for columns in nodes.moving]
        if isinstance(link, Identity):
            return parts * (len(bases) // len(parts))
        if len(parts) == 1:
            return list(link.means_at(bases, parts[0]))
        return [next(link.means_at([base], part)) for base, part in zip(bases, parts, strict=True)]

    def _nodes(self, arm: int) -> Nodes:
        return self.node_sets[arm % len(self.node_sets)]

    def _weights(self, params: Array, arm: int) -> Array:
        """Return weights[draw, node, row] in proportion to each draw's density."""
        eta, dispersion = (
            self.mediator.at(params, arm),
            self.law.dispersion(self.mediator.extras(params)),
        )
        return self.law.weights(self._nodes(arm).statistics, eta, dispersion)


def grid_rung(path: Path) -> Rung:
    """Return the method that applies to every design."""
    law, jumps = path.mediator.law, find_jumps(path)

    def prepare(rows: Array, draws: Array) -> Integrands:
        fields = path.on_rows(rows)
        (mediator,), arms = fields["mediators"], path.arms
        spans = np.array([center_span(path, mediator, draws, arm) for arm in arms])
        widest = widest_dispersion(law, mediator, draws)
        low, high = law.window(spans[:, 0], widest, reach=4)
        if (high.max(0) - low.min(0) <= _SHARED_WIDENING * (high - low).max(0)).all():
            spans = np.array([[spans[:, 0].mean(0), spans[:, 1].min(0), spans[:, 2].max(0)]])

        def integrand(count: int) -> Grid:
            # A few rows cannot cancel their errors at a kink, and can afford more nodes.
            more = max(_ENOUGH_PHASES // len(rows), 1)
            placed = [place_nodes(law, span[1:], widest, count, jumps, more) for span in spans]
            return Grid(
                **fields,
                law=law,
                node_sets=[
                    Nodes.at(path, rows, span[0], *nodes)
                    for span, nodes in zip(spans, placed, strict=True)
                ],
            )

        return integrand

    can_explode = path.outcome.link.can_explode or path.problem.has_pole
    return Rung(prepare, _LADDER, can_explode)


def check_not_two_valued(path: Path) -> None:
    """Two values say nothing of the curve between them, which a continuous law would average."""
    model, factors = path.mediator, path.outcome.design.factors_of(path.name)
    bent = [factor.code for factor in factors if not factor.is_bare]
    if bent and model.law.support in ("real", "positive") and len(np.unique(model.observed)) == 2:
        raise ModelError(
            f"{path.name!r} has two values, but model_m makes it continuous, and model_y has "
            f"{bent[0]}. Use a binomial model_m, or enter the mediator in model_y as it is."
        )
