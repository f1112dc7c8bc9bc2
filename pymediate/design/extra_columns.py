"""Join columns that a model holds as a bare array to its formula's design."""

from dataclasses import replace

import numpy as np

from pymediate.arrays import Array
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
    for name in sorted(formula.frame.names, key=str) if np.ptp(values) > 0 else ():
        column = formula.frame.values(name, formula.rows)
        if column.ndim == 1 and column.dtype.kind in "iufb" and (column == values).all():
            return name
    return None
