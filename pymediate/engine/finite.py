"""Integration over a mediator with a few categories: a sum over them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrands, PathIntegrand, Rung
from pymediate.engine.path import Path


@dataclass(frozen=True, kw_only=True)
class Categories(PathIntegrand):
    """`moving` holds the outcome's moving columns by arm and category."""

    moving: list[list[Array]]

    @property
    def points(self) -> int:
        return len(self.moving[0])

    def values(self, params: Array) -> Iterator[Array]:
        link = self.outcome.link_at(params)
        shares = [self.mediator.mean(params, arm) for arm in range(len(self.moving))]
        means = []
        for arm, by_category in enumerate(self.moving):
            base = self.outcome.at(params, arm)
            parts = (self.moving_part(params, columns.T) for columns in by_category)
            means.append([link.mean(base + part) for part in parts])
        for t, (s,) in self.scenarios:
            total = shares[s][0] * means[t][0]
            for share, mean in zip(shares[s][1:], means[t][1:], strict=True):
                total += share * mean
            yield total


def finite_rung(path: Path) -> Rung:
    """Return the exact method for a mediator whose link gives each category's probability."""
    responses = np.arange(path.mediator.link.outputs, dtype=float)[:, None]

    def prepare(rows: Array, draws: Array) -> Integrands:
        moving = [[path.moving_at(arm, value, rows) for value in responses] for arm in path.arms]
        integrand = Categories(**path.on_rows(rows), moving=moving)
        return lambda _: integrand

    return Rung(prepare, can_explode=path.problem.has_pole)
