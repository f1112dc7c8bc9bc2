"""The counterfactual means to compute, and the models that give them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes
from pymediate.design.scales import Listed, Scale
from pymediate.engine.predictor import Predictor
from pymediate.models.base import Model
from pymediate.models.constant import Constant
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

    A mediator's model may read earlier mediators. Where a name is repeated, the latest counts.

    Attributes
    ----------
    arms
        For each arm, the values of the treatment and of any fixed covariates.
    mass
        Each row's weight in an average.
    correlations
        Those of the mediators' normal scores.
    placed
        The `params` and `starts` of a larger problem, if these models are some of its own.
    """

    mediators: tuple[Mediator, ...]
    outcome: Model
    arms: tuple[Changes, ...]
    scenarios: tuple[Scenario, ...]
    mass: Array
    correlations: Correlations = field(default_factory=Correlations)
    placed: tuple[Array, list[int]] | None = None

    @property
    def models(self) -> list[Model]:
        """The mediators' models, once each, and then the outcome's."""
        return [*dict.fromkeys(mediator.model for mediator in self.mediators), self.outcome]

    def model_at(self, position: int) -> Model:
        """Return a mediator's model or, one past the last, the outcome's."""
        return self.outcome if position == len(self.mediators) else self.mediators[position].model

    def readers(self, k: int) -> list[int]:
        """Return the positions of the models that read mediator `k`."""
        name, *later = self.names[k:]
        last = k + later.index(name) if name in later else len(self.mediators)
        return [j for j in range(k + 1, last + 1) if name in self.model_at(j).design.data]

    @cached_property
    def is_chain(self) -> bool:
        """Whether a mediator is read by any model but the outcome's, or by none."""
        size = len(self.mediators)
        return any(self.readers(k) != [size] for k in range(size))

    @property
    def names(self) -> list[str]:
        """The mediators' columns."""
        return [mediator.name for mediator in self.mediators]

    @cached_property
    def params(self) -> Array:
        """The fitted parameters of `models`, end to end, and then the correlations'."""
        if self.placed is not None:
            return self.placed[0]
        return np.concatenate([*(model.params for model in self.models), self.correlations.params])

    @cached_property
    def starts(self) -> list[int]:
        """Where the parameters of each mediator's model begin, and then the outcome's."""
        if self.placed is not None:
            return self.placed[1]
        ends = np.cumsum([0, *(len(model.params) for model in self.models[:-1])]).tolist()
        start_of = dict(zip(self.models, ends, strict=True))
        return [start_of[self.model_at(j)] for j in range(len(self.mediators) + 1)]

    @cached_property
    def moving_columns(self) -> Array:
        """The columns of the outcome design that move with any mediator."""
        return np.unique(np.hstack([self.outcome.design.columns_of(name) for name in self.names]))

    @property
    def is_sum(self) -> bool:
        """Whether the outcome's mean is a sum of one part for each mediator."""
        is_linear = isinstance(self.outcome.link, Identity) and not self.is_chain
        return is_linear and not self.outcome.design.joins(self.names)

    @property
    def is_mixed(self) -> bool:
        """Whether any model has coefficients that vary by group."""
        return any(model.groups is not None for model in self.models)

    @property
    def has_pole(self) -> bool:
        """Whether any link is capped near a pole."""
        return any(model.link.with_lower_cap() is not model.link for model in self.models)

    def changes(self, k: int, responses: Array) -> dict[str, Any]:
        """Return the values that the designs read when mediator `k` has these responses."""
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
                designs = (self.model_at(j).design for j in self.readers(k))
                for factor in (f for design in designs for f in design.factors_of(name)):
                    if factor.variables == {name} and not np.ptp(factor.fitted[is_off], 0).any():
                        found[k][factor.code] = factor.fitted[[is_off.argmin(), is_off.argmax()]]
        return found

    def holding(self, values: Changes) -> "Problem":
        """Return the problem in which some mediators each keep the one value of a column.

        They become fixed covariates, and any mediator that only they read goes with them.
        """
        kept = [len(self.mediators)]
        for k in reversed(range(len(self.mediators))):
            if self.names[k] not in values and set(self.readers(k)) & set(kept):
                kept.insert(0, k)
        mediators, places = tuple(self.mediators[k] for k in kept[:-1]), kept[:-1] or [0]
        if not mediators:
            name, model, _ = self.mediators[0]
            mediators = (Mediator(name, Constant(model), Listed(values[name].repeat(2))),)
        return Problem(
            mediators,
            self.outcome,
            tuple({**arm, **values} for arm in self.arms),
            tuple(Scenario(t, tuple(arms[k] for k in places)) for t, arms in self.scenarios),
            self.mass,
            replace(self.correlations, kept=tuple(places)),
            placed=(self.params, [self.starts[k] for k in (*places, -1)]),
        )

    def with_copies(self, count: int) -> "Problem":
        """Repeat the first mediators at the end, so that the outcome reads independent copies."""
        correlations = replace(self.correlations, n_copies=count)
        return replace(
            self, mediators=self.mediators + self.mediators[:count], correlations=correlations
        )

    def outcome_predictor(self, rows: Array) -> Predictor:
        """Return the outcome model's linear predictor, with zeros in `moving_columns`."""
        return Predictor.of(self.outcome, self.starts[-1], self.arms, rows, self.moving_columns)
