"""An outcome mean that is a sum of one part for each mediator, so their dependence is moot."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Change, Integrand, Integrands, Rung
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem, Scenario

_PAIRS = tuple(Scenario(t, (s,)) for t in (0, 1) for s in (0, 1))


class _Share(Path):
    """A path whose outcome has only the columns that move with its mediator."""

    @cached_property
    def moving_columns(self) -> Array:
        return np.arange(len(self.outcome.design.columns_of(self.name)))

    def outcome_predictor(self, rows: Array) -> Predictor:
        whole = Predictor.of(self.outcome, self.problem.starts[-1], [], rows)
        own = whole.on_columns(self.outcome.design.columns_of(self.name))
        matrices = [np.zeros((len(rows), len(self.moving_columns))) for _ in self.arms]
        return replace(own, matrices=matrices)


@dataclass(frozen=True, kw_only=True)
class Sum(Integrand):
    """Each of `parts` has the scenarios `_PAIRS`. The first also holds the other columns."""

    parts: list[Integrand]

    @property
    def points(self) -> int:
        return max(part.points for part in self.parts)

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    @property
    def sums_rows_first(self) -> bool:
        return all(part.sums_rows_first for part in self.parts)

    def changed(self, mediator: Change, outcome: Change) -> Self:
        return replace(self, parts=[part.changed(mediator, outcome) for part in self.parts])

    def in_precision(self, precision: type[np.floating]) -> Self:
        return replace(self, parts=[part.in_precision(precision) for part in self.parts])

    def undefined(self, params: Array) -> Array:
        return np.max([part.undefined(params) for part in self.parts], axis=0)

    def values(self, params: Array) -> Iterator[Array]:
        return self._combine([list(part.values(params)) for part in self.parts])

    def total(self, params: Array, weights: Array) -> Array:
        totals = [list(np.moveaxis(part.total(params, weights), -1, 0)) for part in self.parts]
        return np.stack(list(self._combine(totals)), axis=-1)

    def _combine(self, by_part: list[list[Array]]) -> Iterator[Array]:
        """Start from every mediator in the outcome's arm, and exchange those that are not."""
        together = [np.sum([means[3 * t] for means in by_part], 0, float) for t in (0, 1)]
        for t, arms in self.scenarios:
            moved = (m[2 * t + s] - m[3 * t] for m, s in zip(by_part, arms, strict=True) if s != t)
            yield sum(moved, together[t])


def sum_rung(problem: Problem, choose: Callable[[Path], Rung]) -> Rung:
    """Return the method that integrates each mediator alone, in the way that `choose` gives."""
    rungs = [
        choose(replace((_Share if k else Path).of(problem, k), scenarios=_PAIRS))
        for k in range(len(problem.mediators))
    ]

    def prepare(rows: Array, draws: Array) -> Integrands:
        prepared = [rung.prepare(rows, draws) for rung in rungs]

        def integrand(nodes: int) -> Sum:
            parts = [part(nodes) for part in prepared]
            mediators, outcome = tuple(part.mediators[0] for part in parts), parts[0].outcome
            return Sum(
                mediators=mediators, outcome=outcome, scenarios=problem.scenarios, parts=parts
            )

        return integrand

    ladder = max((rung.ladder for rung in rungs), key=len)
    return Rung(prepare, ladder, any(rung.can_explode for rung in rungs))
