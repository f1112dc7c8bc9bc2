"""A model's linear predictor as plain arrays, which a worker can evaluate at any parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Changes, Design
from pymediate.errors import ArgumentError, listing
from pymediate.models.base import Model
from pymediate.models.links import Link


@dataclass(frozen=True)
class Predictor:
    """A model's linear predictor on some rows, in each arm.

    Positions are those in a vector of all the models' parameters.

    Attributes
    ----------
    position
        That of each column's coefficient, as [column], or [index, column] for several indices.
    varying
        Each column whose coefficient varies by group, with the position of each row's departure.
    """

    matrices: list[Array]
    offset: Array | None
    link: Link
    position: Array
    extra_position: Array
    varying: Sequence[tuple[int, Array]] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        start: int,
        arms: Sequence[Changes],
        rows: Array,
        zeroed: Array | Sequence[int] = (),
    ) -> "Predictor":
        """Build it for a model whose parameters begin at `start`, with zeros in some columns."""
        matrices = [model.design.at(arm, rows) for arm in arms]
        for matrix in matrices:
            matrix[:, list(zeroed)] = 0
            _check_finite(matrix, model.design)
        coefficients, extras = model.layout()
        offset = model.offset[rows]
        return cls(
            matrices,
            offset if offset.any() else None,
            model.link,
            start + coefficients,
            start + extras,
            [(column, start + at) for column, at in model.departures(rows)],
        )

    @property
    def n_indices(self) -> int | None:
        """The number of linear indices, if they have an axis of their own, which is the first."""
        return len(self.position) if self.position.ndim == 2 else None

    @property
    def precision(self) -> np.dtype[np.floating]:
        """The dtype of the arithmetic."""
        return self.matrices[0].dtype

    def coefficients(self, params: Array) -> Array:
        """Return coefficients[draw, column]."""
        taken = params.take(self.position, axis=1)
        return taken if self.n_indices is None else taken.swapaxes(0, 1)

    def extras(self, params: Array) -> Array:
        """Return extras[draw, extra]."""
        return params.take(self.extra_position, axis=1).astype(self.precision)

    def at(self, params: Array, arm: int) -> Array:
        """Return eta[draw, row]."""
        eta = self.part(params, self.matrices[arm].T)
        if self.offset is not None:
            eta[... if self.n_indices is None else 0] += self.offset
        return eta

    def part(self, params: Array, values: Array, columns: Array | None = None) -> Array:
        """Return what some columns add to eta, as [draw, ..., row].

        They take values[column, ..., row], where one row stands for all if they are alike.
        """
        coefficients = self.coefficients(params)
        if columns is not None:
            coefficients = coefficients[..., columns]
        if values.dtype == self.precision:
            coefficients = coefficients.astype(self.precision, copy=False)
        flat = coefficients @ values.reshape(len(values), int(np.prod(values.shape[1:])))
        part = flat.reshape(*flat.shape[:-1], *values.shape[1:]).astype(self.precision, copy=False)
        for k, departure in self.departures(params, columns):
            departure = departure.reshape(len(params), *[1] * (values.ndim - 2), -1)
            part = part + departure * values[k].astype(self.precision, copy=False)
        return part

    def departures(self, params: Array, columns: Array | None) -> list[tuple[int, Array]]:
        """Return which of `columns` vary by group, each with its departure[draw, row]."""
        return [
            (k, params.take(at, axis=1).astype(self.precision, copy=False))
            for k, at in self._varying_among(columns)
        ]

    def link_at(self, params: Array) -> Link:
        """Return the link with each draw's extras."""
        return self.link.bind(self.extras(params))

    def mean(self, params: Array, arm: int) -> Array:
        """Return mean[draw, row]."""
        return self.link_at(params).mean(self.at(params, arm))

    def span(self, draws: Array, arm: int) -> Array:
        """Return each row's least and greatest linear predictor over some draws."""
        size = max(2**17 // (len(self.matrices[0]) * (self.n_indices or 1)), 1)
        blocks = (self.at(draws[k : k + size], arm) for k in range(0, len(draws), size))
        lows, highs = zip(*((eta.min(axis=-2), eta.max(axis=-2)) for eta in blocks), strict=True)
        return np.array([np.min(lows, axis=0), np.max(highs, axis=0)])

    def on_columns(self, columns: Array) -> "Predictor":
        """Return the part of the predictor that some columns make."""
        return replace(
            self,
            matrices=[matrix[:, columns] for matrix in self.matrices],
            offset=None,
            position=self.position[..., columns],
            varying=self._varying_among(columns),
        )

    def astype(self, dtype: type[np.floating]) -> "Predictor":
        """Return the same predictor in another precision."""
        matrices = [np.asfortranarray(matrix, dtype=dtype) for matrix in self.matrices]
        offset = None if self.offset is None else self.offset.astype(dtype)
        return replace(self, matrices=matrices, offset=offset)

    def _varying_among(self, columns: Array | None) -> Sequence[tuple[int, Array]]:
        if columns is None:
            return self.varying
        return [
            (k, at)
            for column, at in self.varying
            for k in np.flatnonzero(columns == column).tolist()
        ]


def _check_finite(matrix: Array, design: Design) -> None:
    if not np.isfinite(matrix).all():
        names = np.array(design.column_names)[~np.isfinite(matrix).all(axis=0)].tolist()
        raise ArgumentError(
            f"{listing(names)} in {design.role} is undefined at the values that the treatment "
            "and covariates are set to. Pass control_value, treat_value and covariates that "
            "lie within the data."
        )
