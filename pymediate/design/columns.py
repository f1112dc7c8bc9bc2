"""From a user's frame, column names and `adjust` to clean arrays.

This is for the calls that take data and fit their own models.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from pymediate.arrays import Array
from pymediate.design.covariates import Covariates, formula_variables
from pymediate.design.frame import Frame, as_array
from pymediate.errors import ArgumentError, DataError, listing, suggestion

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


@dataclass(frozen=True)
class Columns:
    """The complete rows of the columns that an analysis uses.

    Attributes
    ----------
    table
        Numbers and truth values as floats, and anything else as categories or objects.
    matrix
        An intercept, then the independent columns that `covariates` gives for `table`.
    n_dropped
        How many rows had a missing value.
    """

    table: pd.DataFrame
    covariates: Covariates
    matrix: Array
    n_dropped: int


def read_columns(
    data: Any, roles: Mapping[str, Sequence[Any]], adjust: Any = None, counts: Any = None
) -> Columns:
    """Read the columns that each argument in `roles` names, and the covariates.

    `counts` names one of those columns. Rows where it is zero stand for nobody, and are left out.
    """
    frame = as_frame(data)
    is_formula = isinstance(adjust, str) and adjust not in frame.names
    variables = formula_variables(adjust, frame.names) if is_formula else as_names(adjust)
    table = read_table(frame, {**roles, "adjust": list(dict.fromkeys(variables))})
    if counts is not None:
        table = table[as_numbers(table[counts]) != 0]
    complete = table.dropna()
    if complete.empty:
        empty = [name for name, column in table.items() if len(column) and column.isna().all()]
        cause = f" {listing(empty)} has no values." if empty else ""
        raise DataError(f"No row has all of {listing(table.columns)}.{cause} Pass complete rows.")
    used = complete[list(dict.fromkeys(variables))]
    covariates, matrix = Covariates.learn(used, adjust if is_formula else None)
    return Columns(complete, covariates, matrix, len(table) - len(complete))


def as_frame(data: Any) -> Frame:
    """Wrap a pandas or polars frame, or a dict of columns."""
    try:
        data = pd.DataFrame(data) if isinstance(data, Mapping) else data
        return Frame(data, len(data))
    except (TypeError, ValueError) as error:
        raise DataError(
            "The data must be a pandas or polars frame, or a dict of columns of one length; "
            f"got a {type(data).__name__} that is none of these."
        ) from error


def as_names(given: Any) -> list[Any]:
    """Return one name, several or none as a list."""
    return [] if given is None else list(given) if is_list_like(given) else [given]


def read_table(frame: Frame, roles: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Return a copy of the named columns, indexed by position, with their missing values."""
    role_of: dict[Any, str] = {}
    for role, names in roles.items():
        for name in names:
            if not isinstance(name, Hashable):
                raise ArgumentError(f"{role} takes column names; got a {type(name).__name__}.")
            if name not in frame.names:
                raise ArgumentError(
                    f"{role} names {name!r}, which is not a column of the data. "
                    f"{suggestion(name, sorted(frame.names, key=str))}"
                )
            if name in role_of:
                raise ArgumentError(
                    f"{name!r} is used in {role_of[name]} and again in {role}. Use a column once."
                )
            role_of[name] = role
    columns = {name: _cleaned(frame.column(name), name) for name in role_of}
    return pd.DataFrame(columns, index=pd.RangeIndex(frame.n_rows))


def as_numbers(column: "pd.Series[Any]") -> Array:
    """Return a column of a table as floats, with NaN where it is missing."""
    try:
        values: Array = column.astype(float).to_numpy()
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{column.name!r} must hold numbers, and holds {listing(column.dropna().unique())}. "
            "Recode it, with NaN for missing values."
        ) from error
    if np.isinf(values).any():
        raise DataError(f"{column.name!r} has infinite values. Correct them or set them to NaN.")
    return values


def _cleaned(column: Any, name: Any) -> "pd.Series[Any] | Array":
    if column.ndim != 1:
        raise DataError(f"The data has several columns named {name!r}. Keep or rename one.")
    if column.dtype.kind in "mMc":
        raise DataError(f"{name!r} holds {column.dtype} values. Convert it to real numbers.")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.array(column.to_numpy(), dtype=float)
    values = pd.Series(as_array(column), name=name, copy=True)
    if values.dtype.kind in "biuf":
        return pd.Series(values.to_numpy(dtype=float, na_value=np.nan), name=name)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).where(values.notna(), np.nan)
        if infer_dtype(values) in _NUMBERS:
            return values.astype(float)
    blanks = [value for value in values.unique() if isinstance(value, str) and not value.strip()]
    return values.mask(values.isin(blanks))
