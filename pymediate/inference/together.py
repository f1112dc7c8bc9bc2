"""Several plans as one, so that their means share every draw, resample and failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.inference.base import Draws, Means, Plan


@dataclass(frozen=True)
class _AllMeans:
    parts: list[Means]

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        return np.concatenate([part(params, counts) for part in self.parts], axis=-2)


def plan_together(plans: Sequence[Plan]) -> Plan:
    """Return the plan whose outputs are those of each in turn."""
    if len(plans) == 1:
        return plans[0]

    def verify(params: Array, means: Array) -> None:
        for plan, own in zip(plans, np.split(means, len(plans), axis=-2), strict=True):
            plan.verify(params, own)

    return Plan(
        np.vstack([plan.estimate for plan in plans]),
        np.hstack([plan.by_row for plan in plans]),
        _AllMeans([plan.means for plan in plans]),
        verify,
    )


def as_outputs(parts: Sequence[Draws]) -> Draws:
    """Join quasi-Bayesian draws that were made apart, as `plan_together` would have."""
    errors = [part.row_error for part in parts if part.row_error is not None]
    return Draws(
        np.vstack([part.estimate for part in parts]),
        np.hstack([part.draws for part in parts]),
        row_error=np.hstack(errors) if errors else None,
    )


def as_scenarios(means: Draws, count: int) -> Draws:
    """Given the means of `count` plans together, put their scenarios side by side instead."""

    def moved(values: Array) -> Array:
        return np.concatenate(np.split(values, count, axis=-2), axis=-1)

    if (widening := means.widening) is not None:
        scales = np.max(np.split(widening.scales, count, axis=-2), axis=0)
        widening = replace(widening, scales=scales, center=moved(widening.center))
    return replace(
        means,
        widening=widening,
        estimate=moved(means.estimate),
        draws=moved(means.draws),
        jackknife=None if means.jackknife is None else moved(means.jackknife),
        row_error=None if means.row_error is None else moved(means.row_error),
        root=None if means.root is None else moved(means.root),
    )
