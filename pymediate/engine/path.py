"""One mediator's way to the outcome, which is what a method of integration works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymediate.arrays import Array
from pymediate.design.scales import Scale
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem, Scenario
from pymediate.models.base import Model
from pymediate.models.laws import Atom


class _BeyondAtom(Model):
    """A model as if it had only its first linear index. Typical responses replace its atoms."""

    def __init__(self, model: Model, atom: Atom) -> None:
        self.design, self.offset, self.params = model.design, model.offset, model.params
        self.link, self.law, is_atom = atom.link, atom.rest, model.observed == atom.value
        typical = np.quantile(model.observed[~is_atom], 0.5, method="nearest")
        self.observed = np.where(is_atom, typical, model.observed)
        coefficients, extras = model.layout()
        self._layout = coefficients[0], extras

    def layout(self) -> tuple[Array, Array]:
        return self._layout


@dataclass(frozen=True)
class Path:
    """A problem's mediator `index`, and the model at the position `reader` that reads it."""

    problem: Problem
    index: int
    reader: int
    mediator: Model
    scenarios: tuple[Scenario, ...]

    @classmethod
    def of(cls, problem: Problem, index: int = 0, reader: int | None = None) -> "Path":
        """Return the path from a mediator to the outcome, or to another mediator."""
        reader = len(problem.mediators) if reader is None else reader
        return cls(problem, index, reader, problem.model_at(index), problem.scenarios)

    @property
    def name(self) -> str:
        """The mediator's column."""
        return self.problem.mediators[self.index].name

    @property
    def scale(self) -> Scale:
        """The map from the mediator model's response to that column."""
        return self.problem.mediators[self.index].scale

    @property
    def outcome(self) -> Model:
        """The model that reads the mediator."""
        return self.problem.model_at(self.reader)

    @property
    def arms(self) -> range:
        """The numbers of the arms."""
        return range(len(self.problem.arms))

    @cached_property
    def slope_arms(self) -> range:
        """The arms in which the moving columns differ, or else just the first."""
        arms = self.problem.arms
        varied = {name for arm in arms for name in arm if arm[name] is not arms[0][name]}
        differ = any(self.outcome.design.interacts(self.name, name) for name in varied)
        return self.arms if differ else range(1)

    @cached_property
    def moving_columns(self) -> Array:
        """The columns of `outcome_predictor` that move with the mediator."""
        return self.outcome.design.columns_of(self.name)

    @cached_property
    def response_range(self) -> Array:
        """The least and greatest response that the fitted mediator model can reach."""
        model, params = self.mediator, self.problem.params[None]
        predictor = self.mediator_predictor(np.arange(len(model.observed)))
        centers = [model.law.center(predictor.at(params, arm)) for arm in self.arms]
        dispersion = model.law.dispersion(predictor.extras(params)).item()
        limits = model.law.window(np.hstack(centers), dispersion, reach=8)
        reached = np.append(limits, model.observed)
        return np.array([np.nanmin(reached), np.nanmax(reached)])

    def beyond_atom(self, atom: Atom) -> "Path":
        """Return the path of the mediator when it is not at its atom."""
        scenarios = tuple(dict.fromkeys(Scenario(t, s[:1]) for t, s in self.scenarios))
        return replace(self, mediator=_BeyondAtom(self.mediator, atom), scenarios=scenarios)

    def mediator_predictor(self, rows: Array) -> Predictor:
        """Return the mediator model's linear predictor on some rows."""
        return Predictor.of(self.mediator, self.problem.starts[self.index], self.problem.arms, rows)

    def outcome_predictor(self, rows: Array) -> Predictor:
        """Return the outcome model's linear predictor, with zeros in `moving_columns`."""
        return self.problem.outcome_predictor(rows)

    def moving_at(self, arm: int, responses: Array, rows: Array) -> Array:
        """Return `moving_columns` when the mediator model's response takes these values."""
        return self.outcome.design.moving_at(self.name, self.changes(arm, responses), rows)

    def changes(self, arm: int, responses: Array) -> dict[str, Any]:
        """Return an arm's values, and the mediator's at these responses."""
        return {**self.problem.arms[arm], **self.problem.changes(self.index, responses)}

    def on_rows(self, rows: Array) -> dict[str, Any]:
        """Return the fields that every `PathIntegrand` has."""
        return {
            "mediators": (self.mediator_predictor(rows),),
            "outcome": self.outcome_predictor(rows),
            "moving_columns": self.moving_columns,
            "scenarios": self.scenarios,
        }
