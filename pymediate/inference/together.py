"""Two plans as one, so that their means share every draw, resample and failure."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.inference.base import Means, Plan


@dataclass(frozen=True)
class _BothMeans:
    parts: tuple[Means, Means]

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        return np.hstack([part(params, counts) for part in self.parts])


def plan_together(first: Plan, second: Plan) -> Plan:
    """Return the plan whose outputs are those of the first, and then those of the second."""

    def verify(params: Array, means: Array) -> None:
        for plan, own in zip((first, second), np.split(means, 2, axis=1), strict=True):
            plan.verify(params, own)

    return Plan(
        np.vstack([first.estimate, second.estimate]),
        np.hstack([first.by_row, second.by_row]),
        _BothMeans((first.means, second.means)),
        verify,
    )
