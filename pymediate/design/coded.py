"""The columns of an experiment as numbers, with a record of how labels were coded."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.binary import Binary
from pymediate.design.columns import Columns, as_numbers
from pymediate.design.frame import as_array
from pymediate.design.levels import is_numeric, level_codes, observed_levels
from pymediate.errors import DataError, listing


class CodedColumns:
    """Complete rows, read as binary, discrete or numeric.

    Attributes
    ----------
    adjustment
        The intercept and the covariates' columns.
    codings
        How each column of labels that was read became numbers, in words.
    by_order
        Those of the codings that rest on the labels' order and not on their meaning.
    """

    def __init__(self, columns: Columns) -> None:
        self._table, self.adjustment = columns.table, columns.matrix
        self.size, self.n_dropped = len(columns.table), columns.n_dropped
        self.codings: dict[str, str] = {}
        self.by_order: dict[str, str] = {}

    def levels(self, name: str) -> tuple[Array, list[Any]]:
        """Return each row's level from zero, and the levels."""
        column = as_array(self._table[name])
        levels = observed_levels(column)
        return level_codes(column, levels), levels

    def numbers(self, name: str) -> Array:
        """Return a numeric column, or one of two labels as 0 and 1."""
        column = self._table[name]
        if self._holds_numbers(name):
            return as_numbers(column)
        # Labels such as "no" and "yes" say which is 1. Others go by their order.
        with suppress(DataError):
            binary = Binary.learn(column.astype(object))
            self.codings[name] = _in_words(binary.levels)
            return binary.codes(column).astype(float)
        codes, levels = self.levels(name)
        if len(levels) > 2:
            raise DataError(
                f"{name!r} has the labels {listing(levels)}, and must be numeric or have two "
                "values. Recode it."
            )
        self.codings[name] = self.by_order[name] = _in_words(levels)
        return codes.astype(float)

    def scores(self, name: str) -> Array:
        """Return `numbers`, or the positions from zero of a categorical column's labels."""
        column = self._table[name]
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if self._holds_numbers(name) or not is_categorical or column.nunique() < 3:
            return self.numbers(name)
        self.codings[name] = self.by_order[name] = _in_words(column.cat.categories.tolist())
        return column.cat.codes.to_numpy(float)

    def binary(self, name: str) -> Array:
        """Return a column that takes 0 and 1, or two labels."""
        with suppress(DataError):
            values = self.numbers(name)
            if np.array_equal(np.unique(values), [0, 1]):
                return values.astype(int)
        raise DataError(
            f"{name!r} must be binary, taking both 0 and 1 and nothing else, but in the rows "
            f"used it takes {listing(self.levels(name)[1])}. Recode it."
        )

    def indicator(self, name: str, meaning: str) -> Array:
        """Return a binary column whose labels leave no doubt about which is 1."""
        values = self.binary(name)
        if name in self.by_order:
            raise DataError(
                f"{name!r} has the labels {listing(self.levels(name)[1])}, which do not say in "
                f"which rows {meaning}. Recode it as 1 in those and 0 in the others."
            )
        return values

    def _holds_numbers(self, name: str) -> bool:
        column = self._table[name]
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        return is_numeric(column.cat.categories if is_categorical else column)


def _in_words(levels: Sequence[Any]) -> str:
    return ", ".join(f"{level} = {k}" for k, level in enumerate(levels))
