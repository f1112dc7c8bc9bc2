"""Named columns of a data frame as numbers, on the rows where all of them are present."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.frame import Frame, as_array
from pymediate.design.levels import level_codes, observed_levels
from pymediate.errors import ArgumentError, DataError, listing

_TRUTH = {"no": 0, "false": 0, "0": 0, "yes": 1, "true": 1, "1": 1}
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")


def read_frame(data: Any) -> Frame:
    """Return access to the `data` argument."""
    if not (isinstance(data, Mapping) or (hasattr(data, "shape") and hasattr(data, "columns"))):
        raise ArgumentError(
            f"data must be a pandas or polars DataFrame, or a dict of columns; got "
            f"{type(data).__name__}."
        )
    return Frame(data, 0)


class CodedColumns:
    """CodedColumns on their complete rows. A row with a `weight` of zero is dropped as well.

    Attributes
    ----------
    codings
        How each column of labels that was read became numbers, in words.
    """

    def __init__(self, frame: Frame, names: Sequence[str], weight: str | None = None) -> None:
        columns = {name: _plain(frame.column(name), name) for name in names}
        if len({len(column) for column in columns.values()}) > 1:
            raise DataError("The columns of data differ in length. Give each a value for each row.")
        is_used = np.all([column.notna().to_numpy() for column in columns.values()], axis=0)
        if weight is not None:
            is_used &= (columns[weight] != 0).to_numpy(bool, na_value=False)
        if not is_used.any():
            raise DataError(f"No row has all of {listing(names)}. Check for missing values.")
        self._columns = {name: _plain(column[is_used], name) for name, column in columns.items()}
        self.size, self.n_dropped = int(is_used.sum()), int((~is_used).sum())
        self.codings: dict[str, str] = {}

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers or truth values, in any dtype."""
        column = self._columns[name]
        values = column.cat.categories if column.dtype == "category" else column
        return pd.api.types.infer_dtype(values) in _NUMBER_KINDS

    def is_categorical(self, name: str) -> bool:
        """Whether a column has a categorical dtype."""
        return bool(self._columns[name].dtype == "category")

    def levels(self, name: str) -> tuple[Array, list[Any]]:
        """Return each row's level from zero, and the levels."""
        column = as_array(self._columns[name])
        levels = observed_levels(column)
        return level_codes(column, levels), levels

    def numbers(self, name: str) -> Array:
        """Return a numeric column, or one of two labels as 0 and 1."""
        if self.is_numeric(name):
            values = self._columns[name].to_numpy(float)
            if not np.isfinite(values).all():
                raise DataError(f"{name!r} has infinite values. Drop or recode those rows.")
            return values
        codes, levels = self.levels(name)
        if len(levels) > 2:
            raise DataError(
                f"{name!r} has the labels {listing(levels)}, and must be numeric or have two "
                "values. Recode it."
            )
        if truth := _truth_values(levels):
            return np.array(truth, dtype=float)[codes]
        self._note_coding(name, levels)
        return codes.astype(float)

    def scores(self, name: str) -> Array:
        """Return `numbers`, or the positions from zero of a categorical column's labels."""
        if self.is_numeric(name) or not self.is_categorical(name) or len(self.levels(name)[1]) < 3:
            return self.numbers(name)
        self._note_coding(name, self._columns[name].cat.categories.tolist())
        return self._columns[name].cat.codes.to_numpy(float)

    def binary(self, name: str) -> Array:
        """Return a column that takes 0 and 1, or two labels of which the first counts as 0."""
        levels = self.levels(name)[1]
        if len(levels) != 2 or (self.is_numeric(name) and set(levels) != {0, 1}):
            raise DataError(
                f"{name!r} must be binary, taking both 0 and 1 and nothing else, but in the rows "
                f"used it takes {listing(levels)}. Recode it."
            )
        return self.numbers(name).astype(int)

    def indicator(self, name: str, meaning: str) -> Array:
        """Return a binary column whose labels leave no doubt about which is 1."""
        values = self.binary(name)
        if name in self.codings:
            raise DataError(
                f"{name!r} has the labels {listing(self.levels(name)[1])}, which do not say in "
                f"which rows {meaning}. Recode it as 1 in those and 0 in the others."
            )
        return values

    def _note_coding(self, name: str, levels: Sequence[Any]) -> None:
        self.codings[name] = ", ".join(f"{level} = {k}" for k, level in enumerate(levels))


def _plain(column: Any, name: str) -> "pd.Series[Any]":
    """Return a series in which NaN counts as missing, as it does not in an Arrow column."""
    if np.ndim(column) != 1:
        raise DataError(f"{name!r} must be one column of data. Give each column its own name.")
    series = pd.Series(column).reset_index(drop=True)
    if series.dtype.kind in "mMc":
        raise DataError(
            f"{name!r} is held as {series.dtype}. Convert it to real numbers or labels."
        )
    if series.dtype.kind == "f":
        return pd.Series(series.to_numpy(float, na_value=np.nan))
    return series


def _truth_values(levels: Sequence[Any]) -> list[int] | None:
    values = [_TRUTH.get(str(level).strip().casefold(), -1) for level in levels]
    return None if -1 in values else values
