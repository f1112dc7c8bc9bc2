"""Integration over any mix of mediators, at scrambled Sobol points of their normal scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.stats import qmc

from pymediate.arrays import Array, chunks
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.joint.margins import Stepped, Straight
from pymediate.engine.joint.products import Products, tabulate
from pymediate.engine.joint.walk import Draws, Walk
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem
from pymediate.models.correlation import Correlations

_LADDER = tuple(2**k for k in range(1, 13))
# Fewer rows than this take more points each.
_ENOUGH_ROWS = 256
# Over all the mediators, since a walk keeps some arrays for each.
_CHUNK_VALUES = 2**19
_TAIL = 2e-3


@dataclass(frozen=True, kw_only=True)
class Sampled(Integrand):
    """`normals` is [mediator, point, row], and `products` has those of each arm, or of all."""

    margins: list[Straight | Stepped]
    products: list[Products]
    correlations: Correlations
    normals: Array

    @property
    def points(self) -> int:
        return min(self.normals.shape[1], 4) * max(self._sizes)

    @property
    def cost(self) -> float:
        per_point = 12.0 * sum(self._sizes) * self.outcome.link.outputs * self.outcome.link.cost
        return per_point * self.normals[0].size

    def in_precision(self, precision: type[np.floating]) -> Self:
        return replace(
            super().in_precision(precision),
            margins=[m.astype(precision) if isinstance(m, Stepped) else m for m in self.margins],
            products=[
                {key: [p.astype(precision) for p in own] for key, own in of_arm.items()}
                for of_arm in self.products
            ],
        )

    def undefined(self, params: Array) -> Array:
        shares = [
            margin.undefined(mediator, params, arm)
            for margin, mediator in zip(self.margins, self.mediators, strict=True)
            for arm in range(len(self.outcome.matrices))
            if isinstance(margin, Stepped)
        ]
        return np.max([np.zeros(self.n_rows), *shares], axis=0)

    def values(self, params: Array) -> Iterator[Array]:
        draws, n_points = Draws(self, params), self.normals.shape[1]
        width = len(params) * self.n_rows * max(self._sizes) * self.outcome.link.outputs
        totals: list[Array] = [np.zeros((), self.precision)] * len(self.scenarios)
        for part in chunks(n_points, _CHUNK_VALUES // (width * len(self.margins))):
            walk = Walk(draws, self.normals[:, part].astype(self.precision))
            totals = [t + walk.total(s) for t, s in zip(totals, self.scenarios, strict=True)]
        return (np.divide(total, n_points) for total in totals)

    @property
    def _sizes(self) -> list[int]:
        return [len(margin.responses) for margin in self.margins]


def sampled_rung(
    problem: Problem, paths: list[Path], ends: list[tuple[float, float] | None]
) -> Rung:
    """Return the method that applies to any design. A straight mediator comes with its `ends`."""

    def prepare(rows: Array, draws: Array) -> Integrands:
        mediators = tuple(path.mediator_predictor(rows) for path in paths)
        outcome, typical = problem.outcome_predictor(rows), draws[:4]

        def integrand(points: int) -> Sampled:
            nodes = 12 + 6 * (points.bit_length() - 1)
            margins = [
                Stepped.of([path], rows, draws, nodes).trimmed(mediator, typical, _TAIL / points**2)
                if own is None
                else Straight(path.mediator.law, own, float(path.mediator.observed.mean()))
                for path, mediator, own in zip(paths, mediators, ends, strict=True)
            ]
            return Sampled(
                mediators=mediators,
                outcome=outcome,
                scenarios=problem.scenarios,
                margins=margins,
                products=[
                    tabulate(problem, margins, arm, rows)
                    for arm in max((path.slope_arms for path in paths), key=len)
                ],
                correlations=problem.correlations,
                normals=_normals(len(paths), points, rows),
            )

        return integrand

    is_bounded = all(path.mediator.law.support in ("binary", "finite") for path in paths)
    can_explode = (problem.outcome.link.can_explode and not is_bounded) or problem.has_pole
    return Rung(prepare, _LADDER, can_explode, is_random=True)


def _normals(n_mediators: int, points: int, rows: Array) -> Array:
    """Give each row its own run of one Sobol sequence, and the mirror image of that run."""
    half = points // 2 * 2 ** ((_ENOUGH_ROWS - 1) // len(rows)).bit_length()
    sobol = qmc.Sobol(n_mediators, bits=32, seed=int(rows[0]) + points)
    uniforms = sobol.random_base2((half * len(rows) - 1).bit_length())[: half * len(rows)]
    normals = special.ndtri(uniforms + 2.0**-33).astype(np.float32).reshape(len(rows), half, -1).T
    return np.concatenate([normals, -normals], axis=1)
