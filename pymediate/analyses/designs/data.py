"""From the names that a design is given to its columns and its cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.variables import find_name
from pymediate.arrays import Array
from pymediate.design.coded import CodedColumns, read_frame
from pymediate.errors import ArgumentError, DataError
from pymediate.inference.statistic import Resampling


def read_columns(data: Any, given: Mapping[str, Any]) -> tuple[CodedColumns, dict[str, str]]:
    """Return the complete rows of the columns, and the column that each argument names."""
    frame, names = read_frame(data), dict[str, str]()
    for argument, value in given.items():
        name = find_name(argument, value, frame.names, "a column of data")
        for other in (other for other, taken in names.items() if taken == name):
            raise ArgumentError(f"{other} and {argument} both name {name!r}. Give each its own.")
        names[argument] = name
    return CodedColumns(frame, list(names.values()), names.get("weight")), names


def read_resampling(sims: Any, rng: Any, n_jobs: Any, progress: Any) -> Resampling:
    """Return the settings of a bootstrap."""
    runner = options.read_runner(n_jobs, progress)
    return Resampling(options.read_sims(sims), options.read_rng(rng), runner)


def count_cells(codes: Sequence[Array], shape: Sequence[int]) -> Array:
    """Return the number of rows with each combination of codes."""
    cells = np.ravel_multi_index(tuple(codes), tuple(shape))
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(float)


def check_filled(is_empty: Array, levels: Mapping[str, Sequence[Any]], remedy: str = "") -> None:
    """Raise if a cell that the design needs has no rows. `levels` names the cells' axes."""
    for cell in np.argwhere(is_empty):
        pairs = zip(levels.items(), cell, strict=True)
        where = " and ".join(f"{name} = {values[k]}" for (name, values), k in pairs)
        raise DataError(
            f"No row has {where}, and the design needs that cell. "
            + (remedy or "Check the columns' coding, and that data holds the whole experiment.")
        )


def sample_fields(columns: CodedColumns, facts: Mapping[str, str]) -> dict[str, Any]:
    """Return what every result says of its data."""
    codings = {f"Coding of {name}": coding for name, coding in columns.codings.items()}
    return {"nobs": columns.size, "n_dropped": columns.n_dropped, "_facts": {**facts, **codings}}
