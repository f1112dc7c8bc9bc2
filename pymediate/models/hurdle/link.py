"""The mean of a two-part response. Its first index is the amount's, its second the chance's."""

from dataclasses import dataclass, field, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.design.limits import Limit
from pymediate.models.links import Link, Log, Probit


@dataclass(frozen=True)
class TwoPartMean(Link):
    """A log-normal amount's one extra, the log of its variance, enters the mean."""

    limit: Limit
    chance: Link
    dist: str
    half_variance: Array = field(default_factory=lambda: np.zeros((1, 1), np.float32))
    cost = 2

    @property
    def is_closed_form(self) -> bool:  # type: ignore[override]
        return isinstance(self.chance, Probit)

    @property
    def can_explode(self) -> bool:  # type: ignore[override]
        return self.dist != "normal"

    def bind(self, extras: Array) -> "TwoPartMean":
        return replace(self, half_variance=np.exp(extras) / 2) if self.dist == "lognormal" else self

    def amount(self, eta: Array) -> Array:
        """Return the mean distance from the limit, given that there is one."""
        return eta if self.dist == "normal" else Log().mean(eta + self.half_variance)

    def mean(self, eta: Array) -> Array:
        return self._from_distance(self.amount(eta[0]) * self.chance.mean(eta[1]))

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        covariance = spread[0] * spread[1]
        if self.dist != "normal":
            # Weighting a normal by its exponential only shifts it.
            chance = self.chance.normal_mean(center[1] + covariance, spread[1], nodes)
            return self._from_distance(self.amount(center[0] + spread[0] ** 2 / 2) * chance)
        if not self.is_closed_form:
            return super().normal_mean(center, spread, nodes)
        # By Stein's lemma.
        shrink = 1 / np.sqrt(1 + spread[1] ** 2)
        chance = self.chance.mean(score := center[1] * shrink)
        slope = self.chance.slope(score, chance)
        return self._from_distance(center[0] * chance + covariance * shrink * slope)

    def _from_distance(self, distance: Array) -> Array:
        limit = self.limit
        return distance if limit == Limit(0, 1) else limit.value + limit.sign * distance
