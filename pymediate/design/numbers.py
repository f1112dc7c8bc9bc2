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
    matrix = np.empty((len(table), len(names)), order="F")
    for k, name in enumerate(names):
        matrix[:, k] = as_numbers(table[name])
    if huge := [names[k] for k in np.flatnonzero((np.abs(matrix) > _LARGEST).any(axis=0))]:
        raise DataError(f"{listing(huge)} has values beyond {_LARGEST:g}. Correct or rescale them.")
    return matrix
