"""Named columns as centred and scaled numbers, for the fitted rows and for new ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.binary import Binary
from pymediate.design.columns import as_frame, as_numbers, read_table
from pymediate.design.covariates import Covariates
from pymediate.design.levels import is_numeric
from pymediate.errors import DataError, listing

# A smaller spread than this, beside the values themselves, is rounding error.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Scaling:
    """Each column's mean and SD, whether it has two values, and whether those are one apart."""

    centres: Array
    scales: Array
    is_two_valued: Array
    is_indicator: Array

    @classmethod
    def learn(cls, matrix: Array, names: list[Any]) -> "Scaling":
        """Read the columns, and refuse a constant one."""
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        gaps = high - low
        if (constant := np.flatnonzero(gaps <= _ROUNDING * np.abs(high))).size:
            raise DataError(
                f"{listing(names[k] for k in constant)} is constant in the {len(matrix):,} "
                "complete rows, so nothing can be learnt about it. Leave it out, or add rows."
            )
        is_two_valued = ((matrix == low) | (matrix == high)).all(axis=0)
        # Dividing by the gap first keeps the squares from overflowing.
        scales = gaps * (matrix / gaps).std(axis=0, ddof=1)
        return cls(matrix.mean(axis=0), scales, is_two_valued, is_two_valued & np.isclose(gaps, 1))

    def apply(self, matrix: Array) -> Array:
        """Centre and scale the first columns, as many as `matrix` has."""
        return (matrix - self.centres[: matrix.shape[1]]) / self.scales[: matrix.shape[1]]


def learn_labels(table: pd.DataFrame, present: Mapping[Any, Any]) -> dict[Any, Binary]:
    """Return the coding of each column that holds two labels, or that `present` names."""
    labels = {}
    for name, column in table.items():
        if name not in present and is_numeric(column):
            continue
        values = pd.Series(column.unique(), dtype=object)
        words = values[pd.to_numeric(values, errors="coerce").isna()]
        if name not in present and column.dtype == object and words.empty:
            continue
        if len({str(value).strip().casefold() for value in values}) > 2:
            raise DataError(
                f"{name!r} must hold numbers or two categories, and has {len(values):,} values "
                f"such as {listing(values if words.empty else words)}. Convert it to numbers with "
                "NaN for missing values, or to 0/1 columns with pandas.get_dummies."
            )
        labels[name] = Binary.learn(column, present.get(name))
    return labels


def as_matrix(table: pd.DataFrame, labels: Mapping[Any, Binary]) -> Array:
    """Return the columns of a table without missing values, with 0 and 1 for their labels."""
    columns = [labels[k].codes(c) if k in labels else as_numbers(c) for k, c in table.items()]
    return np.array(columns, dtype=float).T


@dataclass(frozen=True)
class Predictors:
    """Turns new data into rows of an intercept, the scaled covariates and the scaled exposures."""

    covariates: Covariates
    exposures: list[Any]
    labels: Mapping[Any, Binary]
    scaling: Scaling

    def rows(self, data: Any) -> tuple[Array, "pd.Index[Any]"]:
        """Return the rows and their index. A dict may hold single values."""
        if isinstance(data, pd.Series):
            data = data.to_dict()
        if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
            data = {name: [value] for name, value in data.items()}
        frame, names = as_frame(data), [*self.exposures, *self.covariates.variables]
        table = read_table(frame, {"new_data": [name for name in names if name in frame.names]})
        lacking = [name for name in names if name not in table or table[name].isna().any()]
        if lacking or table.empty:
            raise DataError(
                f"new_data lacks values of {listing(lacking or names)}. "
                "Give every exposure and covariate a value in every row."
            )
        covariates = self.covariates.matrix(table)
        others = np.hstack([covariates[:, 1:], as_matrix(table[self.exposures], self.labels)])
        return np.hstack([covariates[:, :1], self.scaling.apply(others)]), frame.index
