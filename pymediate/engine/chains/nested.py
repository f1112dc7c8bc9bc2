"""Any chain: the first mediator goes on fixed nodes, and the rest is a problem on more rows.

Each row is repeated once for each node, which the later models then read as data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes
from pymediate.engine.affine import NORMAL_LADDER
from pymediate.engine.chains.folded import Appender, folding
from pymediate.engine.grid import check_not_two_valued
from pymediate.engine.integrand import Change, Integrand, Integrands, Rung
from pymediate.engine.joint.margins import Stepped
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem, Scenario
from pymediate.errors import ModelError, listing
from pymediate.models.base import Model
from pymediate.models.correlation import Correlations

_LADDER = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
# The most that one row may be repeated, and all the rows of a problem.
_MOST_COPIES, _MOST_ROWS = 1024, 2**23
_TYPICAL_NODES = 16
# Enough draws to show how far the later mediators' nodes must reach.
_MOST_APPENDED = 256


class _Repeated(Model):
    """A model on repeats of some of its rows, with some variables set."""

    def __init__(self, model: Model, rows: Array, changes: Changes) -> None:
        self.design, self._model, self._rows = model.design.setting(changes, rows), model, rows
        self.offset, self.params = model.offset[rows], model.params
        self.link, self.n_indices = model.link, model.n_indices

    @property
    def groups(self) -> Array | None:
        return None if self._model.groups is None else self._model.groups[self._rows]

    def layout(self) -> tuple[Array, Array]:
        return self._model.layout()

    def departures(self, rows: Array) -> list[tuple[int, Array]]:
        return self._model.departures(self._rows[rows])


class _RepeatedMediator(_Repeated):
    def __init__(self, model: Model, rows: Array, changes: Changes) -> None:
        super().__init__(model, rows, changes)
        self.law, self.observed = model.law, model.observed[rows]

    def check_law(self) -> None:
        self._model.check_law()


@dataclass(frozen=True, kw_only=True)
class Nested(Integrand):
    """`rest` has a row for each node of `margin` and each row here, with the nodes outermost."""

    margin: Stepped
    rest: Integrand
    append: Appender

    @property
    def points(self) -> int:
        return self.rest.points * len(self.margin.responses)

    @property
    def cost(self) -> float:
        return 1.3 * self.rest.cost

    def changed(self, mediator: Change, outcome: Change) -> Self:
        rest = self.rest.changed(mediator, outcome)
        return replace(super().changed(mediator, outcome), rest=rest)

    def in_precision(self, precision: type[np.floating]) -> Self:
        margin, rest = self.margin.astype(precision), self.rest.in_precision(precision)
        return replace(super().in_precision(precision), margin=margin, rest=rest)

    def undefined(self, params: Array) -> Array:
        first = self.mediators[0]
        later = self.rest.undefined(self.append(params[None])[0]).reshape(-1, self.n_rows)
        shares = [
            self.margin.undefined(first, params, arm)
            + (self.margin.shares(first, params[None], arm)[0] * later).sum(axis=0)
            for arm in range(len(first.matrices))
        ]
        return np.max(shares, axis=0)

    def values(self, params: Array) -> Iterator[Array]:
        first = self.mediators[0]
        shares = [self.margin.shares(first, params, arm) for arm in range(len(first.matrices))]
        given = dict(zip(self.rest.scenarios, self.rest.values(self.append(params)), strict=True))
        for t, (arm, *later) in self.scenarios:
            means = given[Scenario(t, tuple(later))]
            means = means.reshape(*means.shape[:-1], -1, self.n_rows)
            yield np.einsum("dci,...dci->...di", shares[arm], means)


def nested_rung(problem: Problem, choose: Callable[[Problem], Rung]) -> Rung:
    """Return the method that puts the first mediator on nodes, and leaves the rest to `choose`."""
    first = Path.of(problem)
    paths = [Path.of(problem, 0, j) for j in problem.readers(0)] or [first]
    first.mediator.check_law()
    for path in paths:
        check_not_two_valued(path)
    fold = folding(problem)

    def prepare(rows: Array, draws: Array) -> Integrands:
        mediators = tuple(
            Path.of(problem, k).mediator_predictor(rows) for k in range(len(problem.names))
        )
        outcome = problem.outcome_predictor(rows)
        folded, append = fold(rows)
        appended = append(draws[:_MOST_APPENDED]) if append.parts else draws

        def integrand(count: int) -> Nested:
            margin = Stepped.of(paths, rows, draws, count)
            rest = _given_first(folded, margin.defined_responses(len(rows)), rows)
            rung = choose(rest)
            nodes = count // 2 if rung.ladder == NORMAL_LADDER else count
            prepared = rung.prepare(np.arange(len(rest.mass)), appended)(nodes)
            return Nested(
                mediators=mediators,
                outcome=outcome,
                scenarios=problem.scenarios,
                margin=margin,
                rest=prepared,
                append=append,
            )

        return integrand

    is_curved = any(model.link.can_explode for model in problem.models[1:])
    return Rung(prepare, _ladder(problem), is_curved or problem.has_pole)


def _ladder(problem: Problem) -> tuple[int, ...]:
    """Return the nodes that every mediator but the last can afford."""

    def copies(count: int) -> float:
        models = (mediator.model for mediator in problem.mediators[:-1])
        sizes = {"binary": 2, "finite": 0}
        return float(np.prod([sizes.get(m.law.support, count) or m.link.outputs for m in models]))

    is_large = copies(_TYPICAL_NODES) * len(problem.mass) > _MOST_ROWS
    if is_large or copies(2 * _TYPICAL_NODES) > _MOST_COPIES:
        raise ModelError(
            f"The chain {listing(dict.fromkeys(problem.names))} is too long to integrate over"
            f"{' on so many rows' * is_large}. Use linear models with straight lines in the "
            "mediators, which have no limit, or take the mediators as parallel for their joint "
            "effect, by leaving them out of each other's models."
        )
    return tuple(count for count in _LADDER if copies(count) <= _MOST_COPIES)


def _given_first(problem: Problem, responses: Array, rows: Array) -> Problem:
    """Return the problem of the later mediators, where the first has responses[node, row]."""
    repeated, readers = np.tile(rows, len(responses)), problem.readers(0)
    changes = problem.changes(0, responses.ravel())
    own = [changes if j in readers else {} for j in range(len(problem.mediators) + 1)]
    return Problem(
        tuple(
            mediator._replace(model=_RepeatedMediator(mediator.model, repeated, own[k]))
            for k, mediator in enumerate(problem.mediators[1:], 1)
        ),
        _Repeated(problem.outcome, repeated, own[-1]),
        problem.arms,
        tuple(dict.fromkeys(Scenario(t, arms[1:]) for t, arms in problem.scenarios)),
        problem.mass[repeated],
        Correlations(len(problem.mediators) - 1),
        placed=(problem.params, problem.starts[1:]),
    )
