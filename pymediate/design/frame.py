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
        if not (isinstance(data, pd.DataFrame | Mapping) or _is_polars(data)):
            raise DataError(
                f"The models were fitted on a {type(data).__name__}, which is not supported. "
                "Fit them on a pandas or polars frame."
            )
        self._data = data
        self._columns: dict[str, Any] = {}
        self.n_rows = n_rows
        self.names = frozenset(
            data if isinstance(data, Mapping) else np.asarray(data.columns, dtype=object).tolist()
        )
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(n_rows)

    def column(self, name: str) -> Any:
        """Return a column in the form that a formula saw it. It must not be written to."""
        if name not in self._columns:
            column = self._data[name]
            self._columns[name] = _from_polars(column) if _is_polars(column) else column
        return self._columns[name]

    def values(self, name: str, rows: Array) -> Any:
        """Return a copy of a column at some positions, as a NumPy or pandas array."""
        return as_array(self.column(name))[rows]

    def is_same_object(self, other: "Frame") -> bool:
        """Whether both hold the very same data."""
        return self._data is other._data


def _is_polars(value: object) -> bool:
    return type(value).__module__.startswith("polars.")


def _from_polars(column: Any) -> Any:
    """A polars Categorical sorts as text. Its conversion has levels in order of appearance."""
    is_categorical = str(column.dtype).startswith("Categorical")
    return (column.cast(str) if is_categorical else column).to_pandas()


def as_array(column: Any) -> Any:
    """Drop a column's index, and keep a pandas dtype only where NumPy has none as good."""
    if isinstance(column, pd.Series):
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
        return column.to_numpy() if is_plain else column.array
    return column if isinstance(column, pd.Categorical) else np.asarray(column)


def edited_error(role: str, what: str) -> DataError:
    """Return the error for data that no longer reproduces its fit."""
    return DataError(
        f"The data of {role} has changed since it was fitted: {what}. "
        "Fit the model again on the data as it is now, or fit it on a copy that you leave alone."
    )
