"""The counterfactual means to compute, and the models that give them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes
from pymediate.design.scales import Scale
from pymediate.engine.predictor import Predictor
from pymediate.models.base import Model
from pymediate.models.correlation import Correlations
from pymediate.models.laws import Atom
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

    def changes(self, k: int, responses: Array) -> dict[str, Any]:
        """Return the values that the outcome design reads when mediator `k` has these responses."""
        name, model, scale = self.mediators[k]
        changes = {name: scale.column(responses)}
        if isinstance(model.law, Atom):
            is_off = (responses != model.law.value).astype(int)
            changes |= {code: values[is_off] for code, values in self._indicators[k].items()}
        return changes

    @cached_property
    def _indicators(self) -> dict[int, dict[str, Array]]:
        """For a two-part mediator, the factors that say only which part a row is in.

        They keep to that, although a normal amount can stray past the limit.
        """
        found: dict[int, dict[str, Array]] = defaultdict(dict)
        for k, (name, model, _) in enumerate(self.mediators):
            if isinstance(model.law, Atom) and model.law.is_two_part:
                is_off = model.observed != model.law.value
                for factor in self.outcome.design.factors_of(name):
                    if factor.variables == {name} and not np.ptp(factor.fitted[is_off], 0).any():
                        found[k][factor.code] = factor.fitted[[is_off.argmin(), is_off.argmax()]]
        return found

    def outcome_predictor(self, rows: Array) -> Predictor:
        """Return the outcome model's linear predictor, with zeros in `moving_columns`."""
        return Predictor.of(self.outcome, self.starts[-2], self.arms, rows, self.moving_columns)
