"""Place a mixed model's random columns in its design, so that they follow what gets set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.formula import Formula
from pymediate.design.frame import as_array
from pymediate.design.levels import is_numeric, level_codes, observed_levels
from pymediate.design.matrix import Design, Term
from pymediate.errors import ModelError

_COLON_OUTSIDE_BRACKETS = re.compile(r":(?![^\[(]*[\])])")
_WITH_LEVEL = re.compile(r"(.+)\[(?:T\.)?(.+)\]")
_AS_CATEGORIES = re.compile(r"""C\((?:(?P<bare>\w+)|Q\(['"](?P<quoted>.+)['"]\))\)""")


@dataclass(frozen=True)
class _Column:
    """Stands in for the patsy factor `C(name)`."""

    name: str

    def eval(self, state: object, data: Mapping[str, Any]) -> Any:
        return as_array(data[self.name])


def add_random_columns(formula: Formula, names: list[str], matrix: Array) -> tuple[Formula, Array]:
    """Return the formula with each column of `matrix` in its design, and their positions.

    statsmodels keeps only the names of these columns, so each is rebuilt from its name, and
    must then give the values that were fitted.
    """
    positions = []
    for name, column in zip(names, matrix.T, strict=True):
        design = formula.design
        is_intercept = bool((column == 1).all())
        wanted = "Intercept" if is_intercept else name
        if wanted not in design.column_names:
            design = design.with_column(wanted, column) if is_intercept else _add(formula, name)
        position = design.column_names.index(wanted)
        if not np.allclose(design.matrix[:, position], column, rtol=1e-10, atol=0):
            raise _unreadable(design, name)
        formula = replace(formula, design=design)
        positions.append(position)
    return formula, np.array(positions)


def _add(formula: Formula, name: str) -> Design:
    design = formula.design
    factors, data = dict(design.factors), dict(design.data)
    parts: list[tuple[str, Array | None]] = []
    for part in _COLON_OUTSIDE_BRACKETS.split(name):
        match = _WITH_LEVEL.fullmatch(part)
        code, level = match.groups() if match else (part, None)
        if code not in factors:
            wrapped = _AS_CATEGORIES.fullmatch(code) if level is not None else None
            variable = code if wrapped is None else wrapped["bare"] or wrapped["quoted"]
            if variable not in formula.frame.names:
                raise _unreadable(design, name)
            column = data[variable] = formula.frame.values(variable, formula.rows)
            factors[code] = _factor(code, variable, column, is_categorical=level is not None)
        levels = factors[code].levels
        if levels is not None and level is not None:
            parts.append((code, np.array([*(str(x) == level for x in levels), np.nan])[:, None]))
        elif levels is None and level is None:
            parts.append((code, None))
        else:
            raise _unreadable(design, name)
    width = design.matrix.shape[1]
    variables = frozenset(v for code, _ in parts for v in factors[code].variables)
    term = Term(tuple(parts), variables, slice(width, width + 1))
    column = term.build({code: factor.fitted for code, factor in factors.items()})
    return Design(
        design.role,
        np.hstack([design.matrix, column]),
        (*design.column_names, name),
        (*design.terms, term),
        factors,
        data,
    )


def _factor(code: str, name: str, column: Array, *, is_categorical: bool) -> Factor:
    if is_categorical or not is_numeric(column):
        levels = tuple(observed_levels(column))
        codes = level_codes(column, levels)
        return Factor(code, frozenset([name]), levels, codes, frozenset(), _Column(name), {})
    values = np.asarray(column, dtype=float)[:, None]
    return Factor(code, frozenset([name]), None, values, frozenset(), None, {})


def _unreadable(design: Design, name: str) -> ModelError:
    return ModelError(
        f"The random term {name} of {design.role} cannot be rebuilt from its data. Put the same "
        "term in the fixed formula too, and do not change the data after fitting."
    )
