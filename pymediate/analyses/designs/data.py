"""From the names that a design is given to its columns and its cells."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.variables import find_name
from pymediate.arrays import Array
from pymediate.design.coded import CodedColumns
from pymediate.design.columns import as_frame, read_columns
from pymediate.errors import DataError
from pymediate.inference.statistic import Resampling


def read_design(
    data: Any, given: Mapping[str, Any], covariates: Sequence[Any] = ()
) -> tuple[CodedColumns, dict[str, str]]:
    """Return the complete rows of the columns, and the column that each argument names."""
    find = partial(find_name, names=as_frame(data).names, among="a column of data")
    names = {argument: find(argument, name) for argument, name in given.items()}
    adjust = [find("covariates", name) for name in covariates]
    roles = {argument: [name] for argument, name in names.items()}
    return CodedColumns(read_columns(data, roles, adjust, names.get("weight"))), names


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
