"""The values that a column takes, and their order."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.frame import as_array


def is_numeric(column: Any) -> bool:
    """Whether a column holds numbers, as opposed to labels or truth values."""
    return bool(column.dtype.kind in "iuf")


def observed_levels(column: Any) -> list[Any]:
    """Return the distinct values of a column, in the order of R's `factor`."""
    distinct = pd.unique(column)
    if isinstance(distinct, pd.Categorical):
        return list(distinct.remove_unused_categories().categories.tolist())
    if is_numeric(distinct):
        return list(np.sort(np.asarray(distinct[~pd.isna(distinct)])).tolist())
    values = [value for value in distinct.tolist() if not pd.isna(value)]
    if all(isinstance(value, str) for value in values):
        return sorted(values, key=dictionary_order)
    return sorted(values, key=lambda value: (isinstance(value, str), value))


def declares_levels(code: str) -> bool:
    """Whether a factor states its own order, as `C(t, levels=[...])` does."""
    return re.search(r"[(,]\s*(levels|categories)\s*=|^relevel\(", code) is not None


def takes_levels(code: str) -> bool:
    """Whether a factor is patsy's `C(...)`, or one of R's calls that make categories."""
    return re.match(r"(C|relevel|(as_)?(factor|ordered))\(", code) is not None


def dictionary_order(text: str) -> tuple[str, str]:
    """Sort key that puts "no" before "Yes", as R does and code points do not."""
    letters = unicodedata.normalize("NFD", text.casefold())
    return "".join(c for c in letters if not unicodedata.combining(c)), text.swapcase()


def same_text(first: object, second: object) -> bool:
    """Whether two values are spelt alike, however their accents are encoded."""
    return unicodedata.normalize("NFC", str(first)) == unicodedata.normalize("NFC", str(second))


def level_codes(values: Any, levels: Sequence[Any]) -> Array:
    """Return each value's position in `levels`, or -1 where it has none."""
    values = values if hasattr(values, "dtype") else np.asarray(values, dtype=object)
    if isinstance(values, pd.Categorical):
        codes, distinct = values.codes, np.asarray(values.categories, dtype=object)
    else:
        codes, distinct = pd.factorize(values)
    position = {level: k for k, level in enumerate(levels)}
    lookup: Array = np.array([*(position.get(value, -1) for value in distinct.tolist()), -1])
    return lookup[codes]


def filled_like(column: Any, value: Any) -> Any:
    """Return a one-row column that holds `value`, in `column`'s dtype unless that changes it."""
    if not is_numeric(column):
        return as_array(pd.Series([value], dtype=column.dtype))
    whole = column.dtype.kind in "iu" and float(value).is_integer() and abs(value) < 2**53
    return np.array([value], dtype=np.int64 if whole else float)


def same_values(first: Any, second: Any) -> bool:
    """Whether two columns agree row by row, whatever their dtypes."""
    if is_numeric(first) and is_numeric(second):
        first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
        return np.array_equal(first, second) or np.allclose(
            first, second, rtol=1e-6, atol=0, equal_nan=True
        )
    codes, distinct = pd.factorize(first)
    return np.array_equal(codes, level_codes(second, distinct.tolist()))
