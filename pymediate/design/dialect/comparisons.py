"""R's comparisons, which keep missing values, and match numbers with text by spelling."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from pymediate.design.levels import dictionary_order

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}


def spelling(value: Any) -> str:
    """Return a value as R's text, in which 1.0 is "1"."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float | np.floating) else str(value)


def joined(*parts: Any) -> list[Any]:
    """`c`."""
    return [value for part in parts for value in (part if is_list_like(part) else [part])]


def known(result: Any, *operands: Any) -> Any:
    """Make a comparison missing wherever one of its operands is."""
    is_missing = reduce(np.logical_or, (np.asarray(pd.isna(x)) for x in operands))
    return pd.Series(result).astype("boolean").mask(is_missing) if is_missing.any() else result


def compare(name: str, left: Any, right: Any) -> Any:
    """Apply the comparison that Python's syntax tree calls `name`."""
    sides = [left, right]
    if _are_text(left, right):
        sides = _ranks(sides, is_ordering=name not in ("Eq", "NotEq"))
    return known(_OPERATORS[name](*sides), left, right)


def is_in(x: Any, values: Any) -> Any:
    """`%in%`, which is never missing."""
    column, table = pd.Series(x), pd.Series(joined(values))
    if _are_text(column, table):
        column, table = _ranks([column, table], is_ordering=False)
    elif column.dtype.kind in "biuf":
        column, table = column.astype(float), table.astype(float)
    return column.isin(table)


def _are_text(*sides: Any) -> bool:
    kinds = {infer_dtype(side if np.ndim(side) else [side]) for side in sides}
    return bool(kinds & {"string", "categorical"}) and "datetime64" not in kinds


def _ranks(sides: list[Any], *, is_ordering: bool) -> list[Any]:
    """Return each value's place among the spellings of both sides, or -1 if it is missing."""
    columns = [pd.Series(side) for side in sides]
    coded = [pd.factorize(column) for column in columns]
    texts = [list(map(spelling, distinct)) for _, distinct in coded]
    order = sorted({text for own in texts for text in own}, key=dictionary_order)
    for column in columns:
        if is_ordering and isinstance(column.dtype, pd.CategoricalDtype):
            order, met = list(map(spelling, column.cat.categories)), set(order)
            if not column.cat.ordered or not met.issubset(order):
                raise ValueError("< and > compare a factor only if it is ordered, with its levels")
    place = {text: k for k, text in enumerate(order)}
    ranks = (
        pd.Series(np.array([*(place[text] for text in own), -1])[codes], column.index)
        for own, (codes, _), column in zip(texts, coded, columns, strict=True)
    )
    return [own if np.ndim(side) else own.iloc[0] for own, side in zip(ranks, sides, strict=True)]
