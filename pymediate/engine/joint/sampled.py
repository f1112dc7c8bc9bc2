"""Integration over any mix of mediators, at scrambled Sobol points of their normal scores.

A mean over points that jump between nodes would be rough. So each scenario is reached by moving
one mediator at a time to its other arm, and that difference is summed exactly over the mediator's
nodes, given the other scores. A lone stepped mediator is summed over in every scenario.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Self

import numpy as np
from scipy import special
from scipy.stats import qmc

from pymediate.arrays import Array, chunks
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.joint.margins import Stepped, Straight
from pymediate.engine.joint.products import Products, tabulate
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem, Scenario
from pymediate.models.correlation import Correlations

_LADDER = tuple(2**k for k in range(1, 13))
# Fewer rows than this take more points each.
_ENOUGH_ROWS = 256
_CHUNK_VALUES = 2**18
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
        draws, n_points = _Draws(self, params), self.normals.shape[1]
        width = len(params) * self.n_rows * max(self._sizes) * self.outcome.link.outputs
        totals: list[Array] = [np.zeros((), self.precision)] * len(self.scenarios)
        for part in chunks(n_points, _CHUNK_VALUES // width):
            walk = _Walk(draws, self.normals[:, part].astype(self.precision))
            totals = [t + walk.total(s) for t, s in zip(totals, self.scenarios, strict=True)]
        return (np.divide(total, n_points) for total in totals)

    @property
    def _sizes(self) -> list[int]:
        return [len(margin.responses) for margin in self.margins]


class _Draws:
    """What does not depend on the points. Arrays end in the axes [draw, node, point, row]."""

    def __init__(self, integrand: Sampled, params: Array) -> None:
        outcome, arms = integrand.outcome, range(len(integrand.outcome.matrices))
        self.integrand, self.link = integrand, outcome.link_at(params)
        self.bases = [_spread_out(outcome.at(params, t)) for t in arms]
        self.coefficients = {
            column: _spread_out(outcome.part(params, np.ones((1, 1)), np.array([column])))
            for column in {
                p.column for arm in integrand.products for own in arm.values() for p in own
            }
        }
        root = integrand.correlations.root(params)
        inverse = np.linalg.inv(root).swapaxes(1, 2)
        precisions = np.square(inverse).sum(axis=2, keepdims=True)
        # The scores, and each one's mean given the others in units of its deviation given them.
        maps = [root, root * np.sqrt(precisions) - inverse / np.sqrt(precisions)]
        self.maps = np.stack(maps).astype(integrand.precision)
        self.sharpness = np.sqrt(precisions[..., None, None]).astype(integrand.precision)
        self.places: list[list[Array]] = []
        self.deviations: dict[int, Array] = {}
        for k, margin in enumerate(integrand.margins):
            mediator = integrand.mediators[k]
            if isinstance(margin, Stepped):
                self.places.append(
                    [margin.thresholds(mediator, params, s)[:, :, None] for s in arms]
                )
            else:
                self.places.append(
                    [_spread_out(mediator.mean(params, s) - margin.center) for s in arms]
                )
                variance = margin.law.dispersion(mediator.extras(params))
                self.deviations[k] = _spread_out(np.sqrt(variance))


def _spread_out(values: Array) -> Array:
    return values[..., None, None, :]


class _Walk:
    """The sums over some points, each scenario's from that of a neighbouring one."""

    def __init__(self, draws: _Draws, normals: Array) -> None:
        self._draws, self._products = draws, draws.integrand.products
        mapped = draws.maps @ normals.reshape(len(normals), -1)
        scores, self._given_others = mapped.reshape(2, -1, len(normals), 1, *normals.shape[1:])
        self._values = {
            k: [
                place + draws.deviations[k] * scores[:, k]
                if k in draws.deviations
                else (scores[:, k] > place).sum(axis=1, keepdims=True)
                for place in places
            ]
            for k, places in enumerate(draws.places)
        }
        self._etas: dict[Scenario, Array] = {}
        self._totals: dict[Scenario, Array] = {}
        self._plain_totals: dict[Scenario, Array] = {}
        self._sums: dict[Hashable, Array] = {}
        self._alongs: dict[Hashable, tuple[Array, Array]] = {}
        self._chances: dict[Hashable, Array] = {}
        self._shifts: dict[int, Array] = {}

    def total(self, scenario: Scenario) -> Array:
        """Return the sum over the points, as [draw, row]."""
        if scenario not in self._totals:
            t, arms = scenario
            if len(stepped := self._values.keys() - self._draws.deviations.keys()) == 1:
                total = self._summed(scenario, *stepped)
            elif (step := _last_step(scenario)) is not None:
                total = self.total(step[0]) + self._difference(*step, scenario)
            elif t == 0:
                total = self._plain_total(scenario)
            else:
                before = Scenario(0, arms)
                total = self.total(before) + (
                    self._plain_total(scenario) - self._plain_total(before)
                )
            self._totals[scenario] = total
        return self._totals[scenario]

    def _difference(self, before: Scenario, k: int, after: Scenario) -> Array:
        if k in self._draws.deviations:
            return self._plain_total(after) - self._plain_total(before)
        if k not in self._shifts:
            self._shifts[k] = self._passing(k, 1) - self._passing(k, 0)
        moved = np.einsum("dcji,...dcji->...di", self._shifts[k], self._along(before, k)[1])
        return moved if after.mediator_arms[k] else -moved

    def _summed(self, scenario: Scenario, k: int) -> Array:
        """Sum over the only stepped mediator, which leaves nothing that jumps."""
        t, arms = scenario
        middle, rises = self._along(Scenario(t, (*arms[:k], t, *arms[k + 1 :])), k)
        return middle + np.einsum("dcji,...dcji->...di", self._passing(k, arms[k]), rises)

    def _along(self, scenario: Scenario, k: int) -> tuple[Array, Array]:
        """Return the summed middle of the first and last nodes' means, and each step's rise."""
        if (scenario, k) not in self._alongs:
            rest = self._eta(scenario) - self._part(scenario, k)
            means = self._means(rest, self._part(scenario, k, at_nodes=True))
            middle = (means[..., 0, :, :] + means[..., -1, :, :]).sum(axis=-2) / 2
            self._alongs[scenario, k] = middle, np.diff(means, axis=-3)
        return self._alongs[scenario, k]

    def _passing(self, k: int, arm: int) -> Array:
        """Return the chance of passing each threshold given the other scores, less a half."""
        if (k, arm) not in self._chances:
            thresholds = self._draws.sharpness[:, k] * self._draws.places[k][arm]
            self._chances[k, arm] = _centered_ndtr(self._given_others[:, k] - thresholds)
        return self._chances[k, arm]

    def _plain_total(self, scenario: Scenario) -> Array:
        if scenario not in self._plain_totals:
            eta = self._eta(scenario)
            means = self._draws.link.mean(eta.reshape(*eta.shape[:-3], -1))
            self._plain_totals[scenario] = means.reshape(*means.shape[:-1], *eta.shape[-2:]).sum(-2)
        return self._plain_totals[scenario]

    def _means(self, rest: Array, part: Array) -> Array:
        size = rest.shape[-2:]
        if part.shape[-2:] != (1, 1):
            part = np.broadcast_to(part, part.shape[:-2] + size)
        flat = rest.reshape(*rest.shape[:-3], -1)
        (means,) = self._draws.link.means_at([flat], part.reshape(*part.shape[:-2], -1))
        return means.reshape(means.shape[:-1] + size)

    def _eta(self, scenario: Scenario) -> Array:
        if scenario not in self._etas:
            if (step := _last_step(scenario)) is None:
                eta = self._draws.bases[scenario.outcome_arm] + self._part(scenario)
                eta = np.broadcast_to(eta, eta.shape[:-2] + self._given_others.shape[-2:])
            else:
                eta = self._eta(step[0]) + (self._part(scenario, step[1]) - self._part(*step))
            self._etas[scenario] = eta
        return self._etas[scenario]

    def _part(self, scenario: Scenario, k: int | None = None, *, at_nodes: bool = False) -> Array:
        """Add up the terms that read mediator `k`, or all, with it at every node if asked."""
        t, arms = scenario.outcome_arm % len(self._products), scenario.mediator_arms
        sums = (
            self._sum(t, tuple((j, None if at_nodes and j == k else arms[j]) for j in members))
            for members in self._products[t]
            if k is None or k in members
        )
        return reduce(np.add, sums)

    def _sum(self, t: int, members: tuple[tuple[int, int | None], ...]) -> Array:
        """Add up the terms of some mediators, each in an arm or, for None, at every node."""
        if (t, members) not in self._sums:
            draws, values, size = self._draws, {}, 1
            for k, arm in members:
                if arm is None:
                    size = draws.places[k][0].shape[1] + 1
                values[k] = np.arange(size)[:, None, None] if arm is None else self._values[k][arm]
            parts = (
                draws.coefficients[product.column] * product.at(values)
                for product in self._products[t][tuple(values)]
            )
            self._sums[t, members] = sum(
                parts, np.zeros_like(draws.bases[0][..., :1]).repeat(size, -3)
            )
        return self._sums[t, members]


def _centered_ndtr(x: Array) -> Array:
    """Return the normal distribution function less a half. Page's (1977) is good to 2e-4."""
    if x.dtype != np.float32:
        return special.ndtr(x) - 0.5
    cubic = np.square(x)
    cubic *= 0.0356774
    cubic += 0.7978846
    cubic *= x
    return np.multiply(np.tanh(cubic, out=cubic), 0.5, out=cubic)


@cache
def _last_step(scenario: Scenario) -> tuple[Scenario, int] | None:
    """Return the scenario with one more mediator in the outcome's arm, and which that is.

    The two arms go in opposite orders, so that they pass the same sets of treated mediators.
    """
    t, arms = scenario
    moved = [k for k, s in enumerate(arms) if s != t]
    if not moved:
        return None
    k = moved[0 if t else -1]
    return Scenario(t, (*arms[:k], t, *arms[k + 1 :])), k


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
