"""A mediator model and an outcome model, as linear indices in one vector of parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import independent_columns
from pymediate.engine.path import Path
from pymediate.models.base import Model
from pymediate.sampling import Sample


@dataclass(frozen=True)
class Index:
    """One number a row, which is linear in a block of the parameters."""

    matrix: Array
    offset: Array
    block: slice

    def at(self, params: Array) -> Array:
        """Return its values."""
        return self.matrix.dot(params[self.block]) + self.offset


class Equation(NamedTuple):
    """A model's response, linear predictor and log variance, which is zero if it is binary.

    The columns of `eta` are orthonormal under the rows' masses, and `basis` takes the design's
    own to them.
    """

    observed: Array
    eta: Index
    log_variance: Index
    basis: Array

    @property
    def is_binary(self) -> bool:
        """Whether the response is 0 or 1."""
        return self.log_variance.matrix.shape[1] == 0


@dataclass(frozen=True)
class System:
    """Both equations, and their indices under each arm.

    Attributes
    ----------
    fitted
        The parameters when the errors are uncorrelated.
    governing
        The mediator's linear predictor in each arm.
    lines
        The outcome's in each arm: its value where the mediator's response is zero, and its slope.
    """

    mediator: Equation
    outcome: Equation
    sample: Sample
    fitted: Array
    governing: list[Index]
    lines: list[tuple[Index, Index]]

    @classmethod
    def of(cls, path: Path, ends: tuple[float, float], sample: Sample) -> "System":
        """Lay out a path whose outcome design is a straight line through two responses."""
        model_m, model_y, arms = path.mediator, path.outcome, path.problem.arms
        center = 0.0 if model_m.is_probability else float(model_m.observed.mean())
        mediator, fitted_m = _equation(model_m, sample, 0, center)
        outcome, fitted_y = _equation(model_y, sample, len(fitted_m), 0.0)
        rows, lines = np.arange(len(model_y.observed)), []
        for arm in path.arms:
            start, stop = (path.moving_at(arm, np.array([end]), rows) for end in ends)
            slope, base = (stop - start) / (ends[1] - ends[0]), model_y.design.at(arms[arm])
            base[:, path.moving_columns] = start + slope * (center - ends[0])
            slope = slope @ outcome.basis[path.moving_columns]
            slope = np.broadcast_to(slope, outcome.eta.matrix.shape).copy()
            lines.append(
                (
                    replace(outcome.eta, matrix=base @ outcome.basis),
                    Index(slope, np.zeros(len(rows)), outcome.eta.block),
                )
            )
        governing = [
            replace(mediator.eta, matrix=model_m.design.at(arm) @ mediator.basis) for arm in arms
        ]
        return cls(mediator, outcome, sample, np.append(fitted_m, fitted_y), governing, lines)

    @cached_property
    def indices(self) -> list[Index]:
        """The linear predictor and log variance of the mediator, and then of the outcome."""
        return [i for part in (self.mediator, self.outcome) for i in (part.eta, part.log_variance)]

    @cached_property
    def shares(self) -> Array:
        """The rows' weights in an average."""
        return self.sample.mass / self.sample.mass.sum()

    @cached_property
    def overlap(self) -> Array:
        """The inner products of the mediator's columns with the outcome's."""
        return (self.mediator.eta.matrix.T * self.sample.mass) @ self.outcome.eta.matrix

    def values(self, params: Array) -> list[Array]:
        """Return the values of `indices`."""
        return [index.at(params) for index in self.indices]


def _equation(model: Model, sample: Sample, start: int, center: float) -> tuple[Equation, Array]:
    """Return a model's equation for its response less `center`, and its fitted parameters."""
    matrix, mass = model.design.matrix, sample.mass
    columns, _ = independent_columns(model.design)
    basis = np.zeros((matrix.shape[1], len(columns)))
    basis[columns] = np.linalg.inv(triangular_root(matrix[:, columns], mass))
    whitened, linear = np.asfortranarray(matrix @ basis), matrix @ model.params[: matrix.shape[1]]
    params, middle = (mass * linear) @ whitened, start + len(columns)
    if not model.is_probability:
        squares = np.average((model.observed - linear - model.offset) ** 2, weights=mass)
        params = np.append(params, np.log(squares * sample.size / (sample.size - len(columns))))
    ones = np.ones((len(matrix), len(params) - len(columns)))
    eta = Index(whitened, model.offset - center, slice(start, middle))
    log_variance = Index(ones, np.zeros(len(matrix)), slice(middle, start + len(params)))
    return Equation(model.observed - center, eta, log_variance, basis), params
