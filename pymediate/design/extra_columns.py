"""Join columns that a model holds as a bare array to its formula's design."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pymediate.arrays import ALL_ROWS, Array, Rows
from pymediate.design.factors import Factor
from pymediate.design.formula import Formula
from pymediate.design.levels import is_numeric
from pymediate.design.matrix import Design, Term
from pymediate.errors import ModelError


def add_columns(formula: Formula, matrix: Array, label: str) -> tuple[Design, Array]:
    """Return the design with each column of `matrix` in it, and their positions.

    A column is recognised by its values as one of the design's, one of the frame's, or the
    indicator of a level, so that it follows the variable that it stands for.
    """
    design, positions = formula.design, []
    for k, column in enumerate(matrix.T):
        same = np.flatnonzero((design.matrix == column[:, None]).all(axis=0))
        positions.append(same[0] if len(same) else design.matrix.shape[1])
        if len(same):
            continue
        if np.ptp(column) == 0:
            design = design.with_column(f"{label}[{k}]", column)
        elif (name := find_column(formula, column)) is not None:
            design = design.with_column(name, column, name)
            design = replace(
                design, data={**design.data, name: formula.frame.values(name, formula.rows)}
            )
        elif (extended := _with_indicator(design, formula, column)) is not None:
            design = extended
        else:
            raise ModelError(
                f"Column {k} of {label} in {design.role} is neither a term of its formula nor a "
                "column of its data, so it cannot follow the treatment, mediator or covariates. "
                "Add the same term to the formula."
            )
    return design, np.array(positions)


def _with_indicator(design: Design, formula: Formula, column: Array) -> Design | None:
    """Append `column` as the indicator of a level of a categorical variable, if it is one."""
    names = sorted(formula.frame.names, key=lambda name: (name not in design.data, str(name)))
    for name in names if np.isin(column, (0, 1)).all() else ():
        values = formula.frame.values(name, formula.rows)
        if values.ndim > 1 or is_numeric(values):
            continue
        codes, levels = pd.factorize(values)
        own = Factor(name, frozenset([name]), tuple(levels.tolist()), codes, frozenset(), None, {})
        factor = design.factors.get(name, own)
        level = factor.fitted[column.argmax()]
        if (
            factor.levels is not None
            and codes.min() >= 0
            and np.array_equal(factor.fitted == level, column)
        ):
            contrast = np.append(np.arange(len(factor.levels)) == level, np.nan)[:, None]
            width = design.matrix.shape[1]
            return replace(
                design,
                matrix=np.column_stack([design.matrix, column]),
                column_names=(*design.column_names, f"{name}[{factor.levels[level]}]"),
                terms=(
                    *design.terms,
                    Term(((name, contrast),), own.variables, slice(width, width + 1)),
                ),
                factors={**design.factors, name: factor},
                data={**design.data, name: values},
            )
    return None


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
