"""The counterfactual means to compute, and the models that give them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes
from pymediate.design.scales import Scale
from pymediate.engine.predictor import Predictor
from pymediate.models.base import Model
from pymediate.models.correlation import Correlations
from pymediate.models.links import Identity


class Scenario(NamedTuple):
    """E Y(t, M(s)): the arm t of the outcome model, and the arm s that governs each mediator."""

    outcome_arm: int
    mediator_arms: tuple[int, ...]


class Mediator(NamedTuple):
    """A mediator's column, its model, and the map from that model's response to the column."""

    name: str
    model: Model
    scale: Scale


@dataclass(frozen=True)
class Problem:
    """Models on the same rows, and the scenarios to average them in.

    Attributes
    ----------
    arms
        For each arm, the values of the treatment and of any fixed covariates.
    mass
        Each row's weight in an average.
    correlations
        Those of the mediators' normal scores.
    """

    mediators: tuple[Mediator, ...]
    outcome: Model
    arms: tuple[Changes, ...]
    scenarios: tuple[Scenario, ...]
    mass: Array
    correlations: Correlations = field(default_factory=Correlations)

    @property
    def models(self) -> list[Model]:
        """The mediators' models, and then the outcome's."""
        return [*(mediator.model for mediator in self.mediators), self.outcome]

    @property
    def names(self) -> list[str]:
        """The mediators' columns."""
        return [mediator.name for mediator in self.mediators]

    @cached_property
    def params(self) -> Array:
        """The fitted parameters of `models`, end to end, and then the correlations'."""
        return np.concatenate([*(model.params for model in self.models), self.correlations.params])

    @cached_property
    def starts(self) -> list[int]:
        """Where each model's parameters begin in `params`, and where the last one's end."""
        return np.cumsum([0, *(len(model.params) for model in self.models)]).tolist()

    @cached_property
    def moving_columns(self) -> Array:
        """The columns of the outcome design that move with any mediator."""
        return np.unique(np.hstack([self.outcome.design.columns_of(name) for name in self.names]))

    @property
    def mediators_interact(self) -> bool:
        """Whether some column of the outcome design moves with several mediators."""
        return any(len(t.variables.intersection(self.names)) > 1 for t in self.outcome.design.terms)

    @property
    def is_sum(self) -> bool:
        """Whether the outcome's mean is a sum of one part for each mediator."""
        return isinstance(self.outcome.link, Identity) and not self.mediators_interact

    @property
    def is_mixed(self) -> bool:
        """Whether any model has coefficients that vary by group."""
        return any(model.groups is not None for model in self.models)

    @property
    def has_pole(self) -> bool:
        """Whether any link is capped near a pole."""
        return any(model.link.with_lower_cap() is not model.link for model in self.models)

    def outcome_predictor(self, rows: Array) -> Predictor:
        """Return the outcome model's linear predictor, with zeros in `moving_columns`."""
        return Predictor.of(self.outcome, self.starts[-2], self.arms, rows, self.moving_columns)
