"""A mediator that belongs to groups, modelled on one row for each."""

from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.models.base import Fit, Model, Refitter, Use
from pymediate.sampling import Sample


class GroupLevelModel(Model):
    """A model of groups, seen from their members. `rows` holds each member's row of the fit."""

    def __init__(self, fit: Fit, rows: Array) -> None:
        own, self._members, spread = np.unique(rows, return_index=True, return_inverse=True)
        self._sample = Sample(fit.weights[own] / fit.weights[own].mean(), np.ones(len(own)))
        model = self.of_groups = fit.on_rows(own, self._sample, Use(True))
        self.design = model.design.take(spread)
        self.offset, self.observed = model.offset[spread], model.observed[spread]
        self.params, self.link, self.law = model.params, model.link, model.law
        self.n_indices, self.notes = model.n_indices, model.notes

    def check_law(self) -> None:
        self.of_groups.check_law()

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        clusters = None if sample.clusters is None else sample.clusters[self._members]
        return self.of_groups.covariance_root(kind, replace(self._sample, clusters=clusters))

    def refitter(self) -> Refitter:
        return _OnGroups(self.of_groups.refitter(), self._members)


@dataclass(frozen=True)
class _OnGroups:
    refitter: Refitter
    members: Array

    @property
    def cost(self) -> float:
        return self.refitter.cost

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        return self.refitter(counts.take(self.members, axis=1))
