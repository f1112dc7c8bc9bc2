"""A chain of straight lines, along which means and normal errors pass in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.affine import NORMAL_LADDER, Line, straight_between
from pymediate.engine.integrand import Integrands, Rung
from pymediate.engine.joint.normal import NormalErrors
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem
from pymediate.models.links import Identity


@dataclass(frozen=True, kw_only=True)
class LinearChain(NormalErrors):
    """`lines` holds each mediator's lines in the mediators that it reads, then the outcome's."""

    lines: list[dict[int, Line]]

    def values(self, params: Array) -> Iterator[Array]:
        predictors, link = (*self.mediators, self.outcome), self.outcome.link_at(params)
        base = cache(lambda j, arm: predictors[j].at(params, arm))
        slope = cache(lambda j, k, arm: self.lines[j][k].slope(predictors[j], params, arm))

        @cache
        def center(arms: tuple[int, ...]) -> Array:
            """The last model's mean, or for the outcome its linear predictor's."""
            j, arm = len(arms) - 1, arms[-1]
            lines = self.lines[j].items()
            moves = (slope(j, k, arm) * (center(arms[: k + 1]) - line.center) for k, line in lines)
            eta = sum(moves, base(j, arm))
            return eta if j == len(self.mediators) else predictors[j].link_at(params).mean(eta)

        for t, governing in self.scenarios:
            arms = (*governing, t)
            if isinstance(link, Identity):
                yield center(arms)
                continue
            # How far each mediator's error moves the outcome's linear predictor, by all routes.
            reach = [
                np.full((len(params), 1), j == len(governing), self.precision)
                for j in range(len(arms))
            ]
            for j in reversed(range(len(arms))):
                for k in self.lines[j]:
                    reach[k] = reach[k] + reach[j] * slope(j, k, arms[j])
            yield link.normal_mean(center(arms), self.spread(params, reach[:-1]), self.nodes)


def linear_chain_rung(problem: Problem) -> Rung | None:
    """Return the closed form, if it applies."""
    size, link = len(problem.mediators), problem.outcome.link
    paths = [Path.of(problem, k, j) for k in range(size) for j in problem.readers(k)]
    if not all(_passes_on(problem, j) for j in range(size + 1)):
        return None
    ends = [straight_between(path) for path in paths]
    if None in ends:
        return None

    def prepare(rows: Array, draws: Array) -> Integrands:
        predictors = [
            Predictor.of(problem.model_at(j), problem.starts[j], problem.arms, rows)
            for j in range(size + 1)
        ]
        lines: list[dict[int, Line]] = [{} for _ in predictors]
        for path, own in zip(paths, ends, strict=True):
            assert own is not None
            lines[path.reader][path.index] = Line.into(predictors[path.reader], path, own, rows)
        return lambda nodes: LinearChain(
            mediators=tuple(predictors[:-1]),
            outcome=predictors[-1],
            scenarios=problem.scenarios,
            lines=lines,
            laws=[mediator.model.law for mediator in problem.mediators],
            correlations=problem.correlations,
            nodes=nodes,
        )

    return Rung(prepare, (1,) if link.is_closed_form else NORMAL_LADDER, problem.has_pole)


def _passes_on(problem: Problem, j: int) -> bool:
    """Whether a model passes on a mean or, for a curved outcome, a normal distribution."""
    model = problem.model_at(j)
    if model.n_indices or model.design.joins(problem.names):
        return False
    if j == len(problem.mediators):
        return True
    if not (isinstance(model.link, Identity) or model.design.data.keys().isdisjoint(problem.names)):
        return False
    if isinstance(problem.outcome.link, Identity):
        return model.law.support != "finite"
    return model.law.support == "real"
