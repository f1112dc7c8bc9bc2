"""Check that each factor gives the right values once a variable in it is set."""

from collections.abc import Collection
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.levels import is_numeric
from pymediate.design.matrix import Design
from pymediate.errors import ModelError

_MOST_CORNERS = 32
_BULK_ROWS = 200


def check_settable(design: Design, names: Collection[str]) -> None:
    """Raise if a term would come out wrong once the variables `names` are set."""
    for factor in design.factors.values():
        touched = [name for name in names if name in factor.variables | factor.reads_outside]
        if factor.is_bare or not touched:
            continue
        if not _works_row_by_row(design, factor):
            raise ModelError(
                f"The term {factor.code} in {design.role} depends on other rows or on data from "
                f"outside the frame, so it has no meaning once {touched[0]!r} is set to another "
                "value. Use center() or standardize(), or a fixed number in place of a statistic, "
                "and refer to columns by their bare names."
            )
        _check_no_overflow(design, factor)


def _works_row_by_row(design: Design, factor: Factor) -> bool:
    """Evaluate each combination of extreme values among other rows, and then alone.

    Any statistic of a column differs between the two, and no zero factor can hide it in all.
    """
    names, n_rows = list(factor.variables), len(design.matrix)
    if not names:
        return False
    corners = np.array(
        list(islice(product(*(_ends(design.data[v]) for v in names)), _MOST_CORNERS))
    )
    bulk = np.linspace(0, n_rows - 1, min(n_rows, _BULK_ROWS)).astype(int)

    def at(positions: Array) -> Array:
        return factor.evaluate({v: design.data[v][positions[:, k]] for k, v in enumerate(names)})

    try:
        together = at(np.vstack([corners, bulk[:, None].repeat(len(names), axis=1)]))
        alone = np.concatenate([at(corner[None].repeat(3, axis=0))[:1] for corner in corners])
    except ModelError:
        return False
    return _agree(together, np.concatenate([alone, factor.fitted[bulk]]), factor)


def _ends(column: Any) -> tuple[int, int]:
    ranks = np.asarray(column, dtype=float) if is_numeric(column) else pd.factorize(column)[0]
    ranks = ranks.reshape(len(ranks), -1)[:, 0]
    return int(np.nanargmin(ranks)), int(np.nanargmax(ranks))


def _check_no_overflow(design: Design, factor: Factor) -> None:
    """Counterfactual values are 64-bit, so they would not wrap around as the fitted ones did."""
    data = {name: design.data[name] for name in factor.variables}
    narrow = {
        name: np.asarray(column, dtype=np.int64)
        for name, column in data.items()
        if column.dtype.kind in "iu" and column.dtype.itemsize < 8
    }
    # NumPy takes the log of an 8-bit integer in half precision.
    if narrow and not _agree(factor.evaluate(data | narrow), factor.fitted, factor, 1e-2):
        name = next(iter(narrow))
        raise ModelError(
            f"The term {factor.code} in {design.role} overflowed, because {name!r} is held as "
            f"{data[name].dtype}. Convert it with astype(float) and fit the model again."
        )


def _agree(first: Array, second: Array, factor: Factor, share: float = 1e-6) -> bool:
    tolerance = share * np.ptp(factor.fitted, axis=0) if factor.levels is None else 0
    return first.shape == second.shape and bool(
        np.isclose(first, second, rtol=0, atol=tolerance, equal_nan=True).all()
    )
