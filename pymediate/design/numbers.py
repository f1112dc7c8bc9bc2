"""Many numeric columns as one matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.columns import as_numbers
from pymediate.errors import DataError, listing

# Sums of squares of larger numbers overflow.
_LARGEST = 1e100


def as_matrix(table: pd.DataFrame, names: Sequence[Any]) -> Array:
    """Return columns of a table from `read_table` as floats, with NaN where they are missing."""
    part = table.loc[:, list(names)]
    is_float = (part.dtypes == np.dtype(float)).to_numpy()
    matrix = np.empty(part.shape, order="F")
    matrix[:, is_float] = part.loc[:, is_float].to_numpy()
    for k in np.flatnonzero(~is_float).tolist():
        matrix[:, k] = as_numbers(part.iloc[:, k])
    if huge := part.columns[np.flatnonzero((np.abs(matrix) > _LARGEST).any(axis=0))].tolist():
        raise DataError(
            f"{listing(huge)} has values that are infinite or beyond {_LARGEST:g}. Correct them "
            "or set them to NaN."
        )
    return matrix
