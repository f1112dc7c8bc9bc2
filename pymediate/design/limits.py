"""A variable that piles up at a floor or a ceiling, and the formula terms for one."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.errors import ArgumentError, DataError, suggestion

_SIGNS = {"lower": 1.0, "upper": -1.0}


@dataclass(frozen=True)
class Limit:
    """`sign` is 1 for a floor and -1 for a ceiling."""

    value: float
    sign: float

    @classmethod
    def read(cls, limit: Any, side: Any) -> "Limit":
        """Check the user's arguments."""
        if not (isinstance(limit, Real) and np.isfinite(float(limit))):
            raise ArgumentError(f"limit must be one finite number; got {limit!r}.")
        if str(side).casefold() not in _SIGNS:
            raise ArgumentError(f"side={side!r} is not supported. {suggestion(side, _SIGNS)}")
        return cls(float(limit), _SIGNS[side.casefold()])

    def __str__(self) -> str:
        return f"the {'floor' if self.sign > 0 else 'ceiling'} of {self.value:g}"

    def distance(self, values: Any) -> Array:
        """Return how far each value lies off the limit. A value past it is negative."""
        numbers = pd.Series(values).astype("Float64").to_numpy(dtype=float, na_value=np.nan)
        # A single-precision column holds the limit rounded.
        is_at = numbers == float(np.float32(self.value))
        return np.where(is_at, 0, self.sign * (numbers - self.value))

    def check(self, distances: Array, what: str) -> None:
        """Raise if some values lie past the limit."""
        if (past := distances[distances < 0]).size:
            raise DataError(
                f"{what} has {past.size} values past {self}, as far as "
                f"{self.value + self.sign * past.min():g}. Pass the right limit and side, or set "
                "any codes for missing values to NaN."
            )


def positive(values: Any, limit: float = 0, side: str = "lower") -> Array:
    """Return 1 where a value is off the limit, and 0 elsewhere. It is a term for formulas.

    Parameters
    ----------
    values
        A column. Its missing values stay missing.
    limit, side
        The value at which it piles up, and whether that is its "lower" or "upper" end.

    Examples
    --------
    >>> positive([0, 2.5, None])
    array([ 0.,  1., nan])
    """
    return np.heaviside(Limit.read(limit, side).distance(values), 0)


def logpos(values: Any, limit: float = 0, side: str = "lower") -> Array:
    """Return the log of the distance from the limit, or 0 at it. It is a term for formulas.

    Parameters
    ----------
    values
        A column. Its missing values stay missing, and one past the limit is an error.
    limit, side
        The value at which it piles up, and whether that is its "lower" or "upper" end.

    Examples
    --------
    >>> logpos([0, 1, np.e])
    array([0., 0., 1.])
    """
    found = Limit.read(limit, side)
    found.check(distances := found.distance(values), "The argument of logpos")
    return np.log(np.where(distances == 0, 1, distances))
