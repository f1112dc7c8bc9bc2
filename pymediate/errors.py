"""The errors that pymediate raises. Each message gives the cause and the fix."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")

_MOST_LISTED = 12


class MediationError(ValueError):
    """The root of every error that pymediate raises."""


class ArgumentError(MediationError):
    """An argument has a value that cannot be used."""


class ModelError(MediationError):
    """A model is unsupported, badly fitted, or does not go with the other one."""


class DataError(MediationError):
    """The data behind the fits is missing, has changed, or differs between the two."""


class EstimationError(MediationError):
    """The models are valid, but the effects or their intervals cannot be computed."""


def listing(values: Iterable[object]) -> str:
    """Quote `values` for a message, cutting a long list short."""
    quoted = [repr(value) for value in values]
    rest = len(quoted) - _MOST_LISTED
    return ", ".join(quoted[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def suggestion(given: object, choices: Iterable[object]) -> str:
    """Name the choice nearest to `given`, if one is near, and list them all."""
    choices = list(choices)
    by_text = {str(choice).casefold(): choice for choice in choices}
    nearest = get_close_matches(str(given).casefold(), by_text, n=1)
    guess = f"Did you mean {by_text[nearest[0]]!r}? " if nearest else ""
    return f"{guess}The choices are {listing(choices)}."


def look_up(argument: str, value: object, choices: Mapping[str, T]) -> T:
    """Return what an argument's value stands for."""
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{argument}={value!r} is not supported. {suggestion(value, choices)}")
    return choices[value]
