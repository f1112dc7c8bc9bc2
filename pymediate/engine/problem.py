"""The counterfactual means to compute, and the two models' designs in each arm."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes, Design
from pymediate.design.scales import Scale
from pymediate.errors import ArgumentError, listing
from pymediate.models.base import Model
from pymediate.models.links import Link


class Scenario(NamedTuple):
    """E Y(t, M(s)): the arm t of the outcome model, and the arm s that governs the mediator."""

    outcome_arm: int
    mediator_arm: int


@dataclass(frozen=True)
class Predictor:
    """A model's linear predictor on some rows, in each arm.

    `position` says where its coefficients lie in a vector of both models' parameters.
    """

    matrices: list[Array]
    offset: Array | None
    link: Link
    position: slice

    def at(self, params: Array, arm: int) -> Array:
        """Return eta[draw, row]."""
        matrix = self.matrices[arm]
        eta = params[:, self.position].astype(matrix.dtype, copy=False) @ matrix.T
        if self.offset is not None:
            eta += self.offset
        return eta

    def astype(self, dtype: type[np.floating]) -> "Predictor":
        """Return the same predictor in another precision."""
        matrices = [np.asfortranarray(matrix, dtype=dtype) for matrix in self.matrices]
        offset = None if self.offset is None else self.offset.astype(dtype)
        return Predictor(matrices, offset, self.link, self.position)

    def dispersion(self, params: Array) -> Array:
        """Return a mediator's dispersion[draw, 1], whose log follows its coefficients."""
        return np.exp(params[:, self.position.stop, None])


@dataclass(frozen=True)
class Problem:
    """Two models on the same rows, and the scenarios to average them in.

    Attributes
    ----------
    name
        The mediator's column.
    scale
        Takes the mediator model's response to that column's values.
    arms
        For each arm, the values of the treatment and of any fixed covariates.
    mass
        Each row's weight in an average.
    """

    mediator: Model
    outcome: Model
    name: str
    scale: Scale
    arms: tuple[Changes, ...]
    scenarios: tuple[Scenario, ...]
    mass: Array

    @cached_property
    def params(self) -> Array:
        """The fitted parameters: the mediator model's, then the outcome model's."""
        return np.concatenate([self.mediator.params, self.outcome.params])

    @cached_property
    def moving_columns(self) -> Array:
        """The columns of the outcome design that move with the mediator."""
        return self.outcome.design.columns_of(self.name)

    @property
    def moving_params(self) -> Array:
        """Where their coefficients lie in `params`."""
        return self.moving_columns + len(self.mediator.params)

    @cached_property
    def arms_share_slopes(self) -> bool:
        """Whether those columns are the same in every arm."""
        first = self.arms[0]
        varied = {name for arm in self.arms for name in arm if arm[name] is not first[name]}
        return not any(self.outcome.design.interacts(self.name, name) for name in varied)

    @cached_property
    def response_range(self) -> Array:
        """The least and greatest response that the fitted mediator model can reach."""
        model, params = self.mediator, self.params[None]
        predictor = self.mediator_predictor(np.arange(len(model.observed)))
        means = [predictor.link.mean(predictor.at(params, arm)) for arm in range(len(self.arms))]
        limits = model.law.window(np.hstack(means), predictor.dispersion(params).item(), reach=8)
        reached = np.append(limits, model.observed)
        return np.array([np.nanmin(reached), np.nanmax(reached)])

    def mediator_predictor(self, rows: Array) -> Predictor:
        """Return the mediator model's linear predictor on some rows."""
        return self._predictor(self.mediator, rows, 0, [])

    def outcome_predictor(self, rows: Array) -> Predictor:
        """Return the outcome model's linear predictor, with zeros in `moving_columns`."""
        return self._predictor(self.outcome, rows, len(self.mediator.params), self.moving_columns)

    def moving_at(self, arm: int, responses: Array, rows: Array) -> Array:
        """Return `moving_columns` when the mediator model's response takes these values."""
        changes = {**self.arms[arm], self.name: self.scale.column(responses)}
        return self.outcome.design.moving_at(self.name, changes, rows)

    def _predictor(
        self, model: Model, rows: Array, start: int, zeroed: Array | list[int]
    ) -> Predictor:
        matrices = [model.design.at(arm, rows) for arm in self.arms]
        for matrix in matrices:
            matrix[:, zeroed] = 0
            _check_finite(matrix, model.design)
        offset = model.offset[rows]
        position = slice(start, start + matrices[0].shape[1])
        return Predictor(matrices, offset if offset.any() else None, model.link, position)


def _check_finite(matrix: Array, design: Design) -> None:
    if not np.isfinite(matrix).all():
        names = np.array(design.column_names)[~np.isfinite(matrix).all(axis=0)].tolist()
        raise ArgumentError(
            f"{listing(names)} in {design.role} is undefined at the values that the treatment "
            "and covariates are set to. Pass control_value, treat_value and covariates that "
            "lie within the data."
        )
