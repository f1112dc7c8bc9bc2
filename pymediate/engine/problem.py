"""The counterfactual means to compute, and the two models' designs in each arm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes, Design
from pymediate.design.scales import Scale
from pymediate.errors import ArgumentError, listing
from pymediate.models.base import Model
from pymediate.models.links import Link
from pymediate.models.mixed.model import MixedModel


class Scenario(NamedTuple):
    """E Y(t, M(s)): the arm t of the outcome model, and the arm s that governs the mediator."""

    outcome_arm: int
    mediator_arm: int


class Varying(NamedTuple):
    """The columns whose coefficients vary by group, each row's group, and the departures' place."""

    columns: Array
    groups: Array
    position: slice

    def departures(self, params: Array, k: int, dtype: np.dtype[np.floating]) -> Array:
        """Return departure[draw, row] from the common coefficient of `columns[k]`."""
        by_group = params[:, self.position].reshape(len(params), len(self.columns), -1)[:, k]
        return by_group.astype(dtype).take(self.groups, axis=1)


@dataclass(frozen=True)
class Predictor:
    """A model's linear predictor on some rows, in each arm.

    `position` and `extra_position` say where its coefficients and its extras lie in a vector of
    both models' parameters. Several linear indices lie along a first axis.
    """

    matrices: list[Array]
    offset: Array | None
    link: Link
    position: slice
    extra_position: slice
    n_indices: int | None
    varying: Varying | None = None

    def coefficients(self, params: Array) -> Array:
        """Return coefficients[draw, column]."""
        flat = params[:, self.position]
        if self.n_indices is None:
            return flat
        return flat.reshape(len(flat), self.n_indices, -1).swapaxes(0, 1)

    def extras(self, params: Array) -> Array:
        """Return extras[draw, extra]."""
        return params[:, self.extra_position].astype(self.matrices[0].dtype)

    def at(self, params: Array, arm: int) -> Array:
        """Return eta[draw, row]."""
        matrix = self.matrices[arm]
        eta = self.coefficients(params).astype(matrix.dtype, copy=False) @ matrix.T
        if self.offset is not None:
            eta[... if self.n_indices is None else 0] += self.offset
        if self.varying is not None:
            for k, column in enumerate(self.varying.columns):
                eta += self.varying.departures(params, k, matrix.dtype) * matrix[:, column]
        return eta

    def link_at(self, params: Array) -> Link:
        """Return the link with each draw's extras."""
        return self.link.bind(self.extras(params))

    def mean(self, params: Array, arm: int) -> Array:
        """Return mean[draw, row]."""
        return self.link_at(params).mean(self.at(params, arm))

    def astype(self, dtype: type[np.floating]) -> "Predictor":
        """Return the same predictor in another precision."""
        matrices = [np.asfortranarray(matrix, dtype=dtype) for matrix in self.matrices]
        offset = None if self.offset is None else self.offset.astype(dtype)
        return replace(self, matrices=matrices, offset=offset)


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
    def is_mixed(self) -> tuple[bool, bool]:
        """Whether the mediator's model, and the outcome's, has coefficients that vary by group."""
        return isinstance(self.mediator, MixedModel), isinstance(self.outcome, MixedModel)

    @property
    def has_pole(self) -> bool:
        """Whether either link is capped near a pole."""
        return any(m.link.with_lower_cap() is not m.link for m in (self.mediator, self.outcome))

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
        centers = [model.law.center(predictor.at(params, arm)) for arm in range(len(self.arms))]
        dispersion = model.law.dispersion(predictor.extras(params)).item()
        limits = model.law.window(np.hstack(centers), dispersion, reach=8)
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
        stop = start + matrices[0].shape[1] * (model.n_indices or 1)
        end, varying = start + len(model.params), None
        if isinstance(model, MixedModel):
            position = slice(end - model.n_departures, end)
            varying = Varying(model.random_columns, model.grouping.codes[rows], position)
        return Predictor(
            matrices,
            offset if offset.any() else None,
            model.link,
            slice(start, stop),
            slice(stop, end if varying is None else varying.position.start),
            model.n_indices,
            varying,
        )


def _check_finite(matrix: Array, design: Design) -> None:
    if not np.isfinite(matrix).all():
        names = np.array(design.column_names)[~np.isfinite(matrix).all(axis=0)].tolist()
        raise ArgumentError(
            f"{listing(names)} in {design.role} is undefined at the values that the treatment "
            "and covariates are set to. Pass control_value, treat_value and covariates that "
            "lie within the data."
        )
