"""Read `given`: a dict of what was observed, or a frame with a row for each person."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar

from pymediate.arrays import Array
from pymediate.design.columns import as_frame, as_numbers, read_table
from pymediate.errors import ArgumentError, listing, suggestion
from pymediate.models.attribution.queries import Evidence
from pymediate.models.attribution.rows import Rows
from pymediate.results.attribution.variables import Variables

# In the secondary outcome's standard units. Squares of more than this lose every digit.
_FARTHEST = 1e6


def read_evidence(
    given: Any, variables: Variables, rows: Rows
) -> tuple[Evidence, "pd.Index[Any] | None"]:
    """Return the evidence and, if it is a frame, that frame's index."""
    if given is None or isinstance(given, Mapping | pd.Series):
        return _from_mapping({} if given is None else dict(given), variables, rows), None
    if not hasattr(given, "columns"):
        raise ArgumentError(
            f"given must be a dict such as {{{variables.outcome.name!r}: 1}}, or a frame; "
            f"got a {type(given).__name__}."
        )
    frame = as_frame(given)
    names = [name for name in variables.names if name in frame.names]
    if not names or not frame.n_rows:
        raise ArgumentError(
            f"given needs rows, and some of the columns {listing(variables.names)}."
        )
    table = read_table(frame, {"given": names})
    return _from_table(table, None, variables, rows, is_group=False), frame.index


def describe(given: Any) -> str:
    """Write a dict of evidence as text."""
    items = {} if given is None else dict(given)
    return ", ".join(
        f"{name} in {tuple(value)}" if is_list_like(value) else f"{name}={value}"
        for name, value in items.items()
    )


def _from_mapping(given: dict[Any, Any], variables: Variables, rows: Rows) -> Evidence:
    ends = None
    for name, value in list(given.items()):
        if name not in variables.names:
            raise ArgumentError(
                f"given names {name!r}, which the analysis does not use. "
                f"{suggestion(name, variables.names)}"
            )
        if name == variables.secondary and is_list_like(value):
            ends = _read_range(name, given.pop(name))
        elif not is_scalar(value) or pd.isna(value):
            raise ArgumentError(
                f"given needs one value for {name!r}; got {value!r}. Leave out what is unknown, "
                "and pass a frame for several people."
            )
    frame = as_frame(pd.DataFrame({name: [value] for name, value in given.items()}, index=[0]))
    is_group = not set(given) & set(variables.covariates.variables)
    return _from_table(read_table(frame, {"given": list(given)}), ends, variables, rows, is_group)


def _read_range(name: Any, pair: Any) -> Array:
    ends = list(pair)
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        low, high = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
        if low < high or (low == high and np.isfinite(low)):
            return np.array([[low], [high]], dtype=float)
    raise ArgumentError(
        f"A range of {name!r} must be (low, high), with None for an open end; got {pair!r}."
    )


def _from_table(
    table: pd.DataFrame, ends: Array | None, variables: Variables, rows: Rows, is_group: bool
) -> Evidence:
    """An absent column or a missing value is unknown, except for a person's covariates."""
    blank = pd.Series(np.nan, index=table.index)
    first, second, outcome = (c.codes(table.get(c.name, blank)) for c in variables.binary)
    if ends is None:
        values = as_numbers(table.get(variables.secondary, blank))
        ends = np.where(np.isnan(values), [[-np.inf], [np.inf]], values)
    low, high = np.sort((ends - rows.centre) / rows.scale, axis=0)
    if (low > _FARTHEST).any() or (high < -_FARTHEST).any():
        raise ArgumentError(
            f"given has a value of {variables.secondary!r} far beyond the data. Check its units."
        )
    if is_group:
        return Evidence(first, second, outcome, low, high, None)
    needed = variables.covariates.variables
    if lacking := [name for name in needed if table.get(name, blank).isna().any()]:
        raise ArgumentError(
            f"A person's probabilities depend on all the covariates, and given lacks values of "
            f"{listing(lacking)}. Add them, or pass a dict without covariates for the average."
        )
    x = rows.standardize(variables.covariates.matrix(table))
    return Evidence(first, second, outcome, low, high, x)
