"""Read-only access to the data that a model was fitted on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.errors import DataError


class Frame:
    """A pandas or polars frame, or a dict of columns. The user's object is never written to."""

    def __init__(self, data: Any, n_rows: int) -> None:
        self._data = data
        self.n_rows = n_rows
        self.names = frozenset(data if isinstance(data, Mapping) else list(data.columns))
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(n_rows)

    def __getitem__(self, name: str) -> Any:
        """Return a copy of a column, in the form that a formula saw it."""
        if name not in self.names:
            raise KeyError(name)
        column = self._data[name]
        return column.to_pandas() if hasattr(column, "to_pandas") else _copy(column)

    def values(self, name: str, rows: Array) -> Any:
        """Return a column at some positions, as a NumPy or pandas array."""
        return as_array(self[name])[rows]


def as_array(column: Any) -> Any:
    """Drop a column's index, and keep a pandas dtype only where NumPy has none like it."""
    if isinstance(column, pd.Series) and not isinstance(column.dtype, np.dtype):
        return column.array
    return column if isinstance(column, pd.Categorical) else np.asarray(column)


def edited_error(role: str, what: str) -> DataError:
    """Return the error for data that no longer reproduces its fit."""
    return DataError(
        f"The data of {role} has changed since it was fitted: {what}. "
        "Fit the model again on the data as it is now, or fit it on a copy that you leave alone."
    )


def _copy(column: Any) -> Any:
    return column.copy() if hasattr(column, "copy") else column
