"""Normal mediators that each add a straight line, which leaves the linear predictor normal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.affine import NORMAL_LADDER, Line
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem
from pymediate.models.correlation import Correlations
from pymediate.models.laws import Law


@dataclass(frozen=True, kw_only=True)
class NormalErrors(Integrand):
    """Mediators whose errors add up to one normal error of the linear predictor."""

    laws: list[Law]
    correlations: Correlations
    nodes: int

    @property
    def cost(self) -> float:
        return (
            (6.0 + self.nodes / 2) * self.n_rows * len(self.scenarios) * self.outcome.link.outputs
        )

    def spread(self, params: Array, slopes: list[Array]) -> Array:
        """Return the standard deviation, as [draw, row or 1], given its slope in each error."""
        loadings = [
            slope * np.sqrt(law.dispersion(mediator.extras(params)))
            if law.support == "real"
            else 0 * slope
            for slope, law, mediator in zip(slopes, self.laws, self.mediators, strict=True)
        ]
        stacked = np.stack(np.broadcast_arrays(*loadings), axis=1)
        matrix = self.correlations.matrix(params).astype(self.precision)
        return np.sqrt(np.maximum((matrix @ stacked * stacked).sum(axis=1), 0))


@dataclass(frozen=True, kw_only=True)
class JointNormal(NormalErrors):
    """`outcome` holds the design with every mediator at the center of its line."""

    lines: list[Line]

    def values(self, params: Array) -> Iterator[Array]:
        link, arms = self.outcome.link_at(params), range(len(self.outcome.matrices))
        pairs = list(zip(self.lines, self.mediators, strict=True))
        means = [[mediator.mean(params, s) - line.center for s in arms] for line, mediator in pairs]
        slopes = [[line.slope(self.outcome, params, t) for line in self.lines] for t in arms]
        spreads = [self.spread(params, own) for own in slopes]
        centers = [
            sum(
                (g * m[t] for g, m in zip(slopes[t], means, strict=True)),
                self.outcome.at(params, t),
            )
            for t in arms
        ]
        for t, governing in self.scenarios:
            moved = (
                slopes[t][k] * (means[k][s] - means[k][t])
                for k, s in enumerate(governing)
                if s != t
            )
            yield link.normal_mean(sum(moved, centers[t]), spreads[t], self.nodes)


def normal_rung(problem: Problem, paths: list[Path], ends: list[tuple[float, float]]) -> Rung:
    """Return the method for mediators whose lines are fixed by the responses `ends`."""

    def prepare(rows: Array, draws: Array) -> Integrands:
        outcome = problem.outcome_predictor(rows)
        lines = [Line.into(outcome, path, e, rows) for path, e in zip(paths, ends, strict=True)]
        mediators = tuple(path.mediator_predictor(rows) for path in paths)
        return lambda nodes: JointNormal(
            mediators=mediators,
            outcome=outcome,
            scenarios=problem.scenarios,
            lines=lines,
            laws=[path.mediator.law for path in paths],
            correlations=problem.correlations,
            nodes=nodes,
        )

    ladder = (1,) if problem.outcome.link.is_closed_form else NORMAL_LADDER
    return Rung(prepare, ladder, problem.has_pole)
