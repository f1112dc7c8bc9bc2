"""Checks of numbers that both the calls and their results' methods take."""

from numbers import Real
from typing import Any

from pymediate.errors import ArgumentError


def is_within(value: Any, low: float, high: float) -> bool:
    """Whether `value` is a number from `low` to `high`. A truth value is not."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and bool(low <= value <= high)


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """Return an argument that counts something."""
    if not (is_within(value, least, most) and value % 1 == 0):
        raise ArgumentError(
            f"{name} must be a whole number from {least} to {most:,}; got {value!r}."
        )
    return int(value)
