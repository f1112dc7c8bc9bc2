"""From the scale that a mediator was fitted on back to the values in its column."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.design.levels import is_numeric
from pymediate.design.response import Response
from pymediate.errors import ModelError

# Each transform with its inverse, and the least value that it takes.
_TRANSFORMS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array], float]] = {
    "identity": (np.positive, np.positive, -np.inf),
    "log": (np.log, np.exp, -np.inf),
    "sqrt": (np.sqrt, np.square, 0.0),
    "cbrt": (np.cbrt, lambda values: values**3, -np.inf),
    "arcsinh": (np.arcsinh, np.sinh, -np.inf),
    "logit": (special.logit, special.expit, -np.inf),
}


class Scale(Protocol):
    """A map from a mediator model's response to the mediator's column."""

    @property
    def is_affine(self) -> bool:
        """Whether the map is a straight line."""

    def column(self, responses: Array) -> Any:
        """Return the mediator's values at these responses."""

    def clip(self, responses: Array) -> Array:
        """Move responses into the range that the transform takes."""


@dataclass(frozen=True)
class Listed:
    """The values of a binary or categorical mediator at the responses 0, 1, ..."""

    values: Any
    is_affine: bool = True

    def column(self, responses: Array) -> Any:
        """Return the mediator's values at these responses."""
        return self.values[responses.astype(int)]

    def clip(self, responses: Array) -> Array:
        """Return the responses as they are."""
        return responses


@dataclass(frozen=True)
class Transformed:
    """A response that is `intercept + slope * transform(unit * mediator + shift)`."""

    transform: str = "identity"
    shift: float = 0.0
    intercept: float = 0.0
    slope: float = 1.0
    unit: float = 1.0

    @property
    def is_affine(self) -> bool:
        """Whether the map is a straight line."""
        return self.transform == "identity"

    def column(self, responses: Array) -> Array:
        """Return the mediator's values at these responses."""
        if self == Transformed():
            return responses
        _, inverse, _ = _TRANSFORMS[self.transform]
        return (inverse((responses - self.intercept) / self.slope) - self.shift) / self.unit

    def clip(self, responses: Array) -> Array:
        """Move responses into the range that the transform takes."""
        _, _, least = _TRANSFORMS[self.transform]
        edge = self.intercept + self.slope * least
        return np.maximum(responses, edge) if self.slope > 0 else np.minimum(responses, edge)


def find_scale(response: Response, name: str, fitted: Array) -> Transformed:
    """Find the transform that takes the column `name` to the `fitted` response.

    It is recognised by its values, so any spelling of it works, a user's own function included.
    """
    column = response.data[name]
    if response.is_bare:
        return Transformed()
    if is_numeric(column):
        tolerance = (1e-5 if column.dtype.itemsize == 4 else 1e-9) * np.abs(fitted).max()
        values = np.asarray(column, dtype=float)
        for scale, transformed in _candidates(values, fitted, response.constants):
            if np.abs(scale.intercept + scale.slope * transformed - fitted).max() <= tolerance:
                return scale
    raise ModelError(
        f"The response of model_m, {response.code}, cannot be turned back into {name!r}. The "
        f"transforms that can are {', '.join(list(_TRANSFORMS)[1:])}, with a shift or a change of "
        "units. For any other, store the transformed mediator as a column for both models."
    )


def _candidates(
    values: Array, fitted: Array, constants: tuple[float, ...]
) -> Iterator[tuple[Transformed, Array]]:
    """Yield plain transforms before rescaled ones, any of which would fit two distinct values."""
    shifts = dict.fromkeys([0.0, 1.0, *constants, *(-c for c in constants), 1 - values.min()])
    for rescale in (False, True):
        for shift in shifts:
            for name, (transform, _, _) in _TRANSFORMS.items():
                transformed = transform(values + shift)
                low, high = transformed.argmin(), transformed.argmax()
                if not np.isfinite(transformed).all() or low == high:
                    continue
                slope = (fitted[high] - fitted[low]) / (transformed[high] - transformed[low])
                line = (fitted[low] - slope * transformed[low], slope) if rescale else (0.0, 1.0)
                yield Transformed(name, shift, *line), transformed
    # A shift or unit that is not written as one number is solved for.
    low, high = values.argmin(), values.argmax()
    for slope in (1.0, 1 / np.log(10), 1 / np.log(2)):
        for name, (transform, inverse, _) in _TRANSFORMS.items():
            inner = inverse(fitted[[low, high]] / slope)
            unit = (inner[1] - inner[0]) / (values[high] - values[low])
            shift = inner[0] - unit * values[low]
            yield Transformed(name, shift, 0.0, slope, unit), transform(unit * values + shift)
