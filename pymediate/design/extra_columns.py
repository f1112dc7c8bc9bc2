"""Join columns that a model holds as a bare array to its formula's design."""

from dataclasses import replace

import numpy as np

from pymediate.arrays import ALL_ROWS, Array, Rows
from pymediate.design.formula import Formula
from pymediate.design.matrix import Design


def add_columns(formula: Formula, matrix: Array, label: str) -> tuple[Design, Array]:
    """Return the design with each column of `matrix` in it, and their positions.

    A column is recognised by its values as one of the design's, or else of the frame's, so that
    it follows the treatment, mediator or covariate that it stands for.
    """
    design, positions = formula.design, []
    for k, column in enumerate(matrix.T):
        same = np.flatnonzero((design.matrix == column[:, None]).all(axis=0))
        if not len(same):
            name = find_column(formula, column)
            design = design.with_column(f"{label}[{k}]" if name is None else name, column, name)
            if name is not None:
                values = formula.frame.values(name, formula.rows)
                design = replace(design, data={**design.data, name: values})
        positions.append(same[0] if len(same) else design.matrix.shape[1] - 1)
    return design, np.array(positions)


def find_column(formula: Formula, values: Array) -> str | None:
    """Return the name of the frame's numeric column that holds `values`, unless constant."""
    return next(iter(find_columns(formula, values)), None) if np.ptp(values) > 0 else None


def find_columns(formula: Formula, values: Array, among: Rows = ALL_ROWS) -> list[str]:
    """Return the names of the frame's numeric columns that equal `values` `among` some rows."""
    found = []
    for name in sorted(formula.frame.names, key=str):
        column = formula.frame.values(name, formula.rows[among])
        if column.ndim == 1 and column.dtype.kind in "iufb":
            found += (
                [name] if np.array_equal(np.asarray(column, dtype=float), values[among]) else []
            )
    return found
