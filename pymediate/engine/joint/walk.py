"""The sums over some Sobol points, in every scenario.

A mean over points that jump between nodes would be rough. So each scenario is reached by moving
one mediator at a time to its other arm, and that difference is summed exactly over the mediator's
nodes, given the other scores. A lone stepped mediator is summed over in every scenario.
"""

from collections.abc import Hashable
from functools import cache, reduce
from typing import TYPE_CHECKING

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.joint.margins import Stepped
from pymediate.engine.joint.scores import centered_ndtr
from pymediate.engine.problem import Scenario

if TYPE_CHECKING:
    from pymediate.engine.joint.sampled import Sampled


class Draws:
    """What does not depend on the points. Arrays end in the axes [draw, node, point, row]."""

    def __init__(self, integrand: "Sampled", params: Array) -> None:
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


class Walk:
    """The sums over some points, each scenario's from that of a neighbouring one."""

    def __init__(self, draws: Draws, normals: Array) -> None:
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
            self._chances[k, arm] = centered_ndtr(self._given_others[:, k] - thresholds)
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
