"""Two-valued columns: which value means that the exposure or the event is present."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.frame import as_array
from pymediate.design.levels import observed_levels
from pymediate.errors import ArgumentError, DataError, listing

_ABSENT = re.compile(
    r"(n|false|none|never|absent|controls?|ctrl|placebo|sham|usual care|wait.?list|negative|no|not"
    r"|non)\b.*"
)
# Whole labels, since "no-till" and "negative mood" are treatments.
_CONTROL = re.compile(
    r"((active|attention|matched|wait.?list) )?(controls?|ctrl|placebo|sham|vehicle|saline|tau"
    r"|untreated|(usual|standard) care|(care|treatment) as usual|wait(ing)?.?list|none|never"
    r"|no (treatment|intervention))( (group|arm|condition))?"
)
_NEGATIONS = ("un", "non")


@dataclass(frozen=True)
class Binary:
    """A column's name, and the values that stand for 0 and 1."""

    name: Any
    levels: tuple[Any, Any]

    @classmethod
    def learn(cls, column: "pd.Series[Any]", present: Any = None) -> "Binary":
        """Read a column's two values. Text that does not say which is present is refused."""
        name = column.name
        spellings = {_key(level): level for level in observed_levels(as_array(column))}
        keys = list(spellings)
        levels = [k if isinstance(k, int) else level for k, level in spellings.items()]
        if len(levels) != 2:
            fix = "Recode it as 0 and 1." if len(levels) > 2 else "Pass rows with both values."
            raise DataError(
                f"{name!r} must be binary, and has {len(levels):,} distinct "
                f"value{'s' * (len(levels) > 1)}: {listing(levels)}. {fix}"
            )
        if present is not None:
            is_reversed = cls(name, (levels[0], levels[1])).code(present) == 0
        elif _denies(keys[0], keys[1]) != _denies(keys[1], keys[0]):
            is_reversed = _denies(keys[1], keys[0])
        elif isinstance(column.dtype, pd.CategoricalDtype) or str not in map(type, keys):
            is_reversed = False
        else:
            raise DataError(
                f"{name!r} holds {listing(levels)}, and it is not clear which means present. "
                f"Recode it as 0 and 1, or say which, as in present={{{name!r}: {levels[1]!r}}}."
            )
        return cls(name, (levels[is_reversed], levels[not is_reversed]))

    def code(self, value: Any) -> int:
        """Return 0 or 1 for one of the two values. True and False also do."""
        keys, key = [_key(level) for level in self.levels], _key(value)
        if key in keys:
            return keys.index(key)
        is_labelled = all(isinstance(known, str) for known in keys)
        if isinstance(value, bool | np.bool_) or (is_labelled and key in (0, 1)):
            return int(key)
        raise ArgumentError(
            f"{self.name!r} is never {value!r}. Its values are {listing(self.levels)}."
        )

    def codes(self, column: "pd.Series[Any]") -> Array:
        """Return 0 or 1 for each row, and -1 where the value is missing."""
        positions, distinct = pd.factorize(column)
        lookup: Array = np.array([*map(self.code, distinct.tolist()), -1])
        return lookup[positions]


def without_default_order(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return sorted categories as plain values, since `astype("category")` chose that order."""
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
        return column.astype(object) if column.cat.categories.is_monotonic_increasing else column
    return column


def reads_as_absent(value: Any, other: Any) -> bool:
    """Whether a label means the absence of `other`, as "placebo" and "unexposed" do."""
    first, second = _key(value), _key(other)
    return isinstance(value, str) and _denies(first, second) and not _denies(second, first)


def names_control(value: Any, other: Any) -> bool:
    """Whether a label leaves no doubt that it is the control for `other`."""
    first, second = (re.sub(r"[\s_-]+", " ", str(_key(label))) for label in (value, other))
    negations = [prefix + second for prefix in (*_NEGATIONS, "in", "no ", "non ", "not ")]
    return first in negations or bool(_CONTROL.fullmatch(first) and not _CONTROL.fullmatch(second))


def _key(value: Any) -> Any:
    if isinstance(value, Real | np.bool_):
        return int(float(value)) if float(value).is_integer() else float(value)
    text = str(value).strip().casefold()
    return int(text) if text in ("0", "1") else text


def _denies(key: Any, other: Any) -> bool:
    """Whether `key` reads as the absence of `other`."""
    if not isinstance(key, str):
        return bool(key == 0 and other == 1)
    return (
        _ABSENT.fullmatch(key.replace("_", " ")) is not None
        or any(key == f"{prefix}{other}" for prefix in _NEGATIONS)
        or (key, other) == ("f", "t")
    )
