"""Integration over a mediator with a few categories: a sum over them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Categories(Integrand):
    """`moving` holds the outcome's moving columns by arm and category."""

    moving: list[list[Array]]

    @property
    def points(self) -> int:
        return len(self.moving[0])

    def values(self, params: Array) -> Iterator[Array]:
        link, coefficients = self.outcome.link_at(params), self.moving_coefficients(params)
        shares = [self.mediator.mean(params, arm) for arm in range(len(self.moving))]
        means = []
        for arm, by_category in enumerate(self.moving):
            base = self.outcome.at(params, arm)
            parts = ((coefficients @ columns.T).astype(base.dtype) for columns in by_category)
            for k, departure in self.moving_departures(params):
                own = [departure * columns[:, k].astype(base.dtype) for columns in by_category]
                parts = (part + more for part, more in zip(parts, own, strict=True))
            means.append([link.mean(base + part) for part in parts])
        for t, s in self.scenarios:
            total = shares[s][0] * means[t][0]
            for share, mean in zip(shares[s][1:], means[t][1:], strict=True):
                total += share * mean
            yield total


def finite_rung(problem: Problem) -> Rung:
    """Return the exact method for a mediator whose link gives each category's probability."""
    responses = np.arange(problem.mediator.link.outputs, dtype=float)[:, None]

    def prepare(rows: Array, draws: Array) -> Integrands:
        integrand = Categories(
            mediator=problem.mediator_predictor(rows),
            outcome=problem.outcome_predictor(rows),
            moving_columns=problem.moving_columns,
            scenarios=problem.scenarios,
            moving=[
                [problem.moving_at(arm, response, rows) for response in responses]
                for arm in range(len(problem.arms))
            ],
        )
        return lambda _: integrand

    return Rung(prepare, can_explode=problem.has_pole)
