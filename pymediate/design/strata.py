"""Join strata, which a model holds as a bare array, to its formula's design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.formula import Formula
from pymediate.design.levels import level_codes
from pymediate.design.matrix import Design, Term
from pymediate.errors import ModelError, listing
from pymediate.sampling import is_within

_MOST_GROUPED_VALUES = 20


@dataclass(frozen=True)
class _Strata(Factor):
    """`cells` holds each combination of the columns' `values`, and `strata` its stratum."""

    values: dict[str, list[Any]]
    cells: pd.MultiIndex
    strata: Array

    def evaluate(self, data: Mapping[str, Any]) -> Array:
        codes = [level_codes(data[name], levels) for name, levels in self.values.items()]
        cells = self.cells.get_indexer(pd.MultiIndex.from_arrays(codes))
        return np.where(cells < 0, -1, self.strata[cells])


def add_strata(formula: Formula, labels: Array) -> Formula:
    """Return the formula with a factor of the strata, which follows the columns that give it."""
    design, (strata, levels) = formula.design, pd.factorize(labels)
    data = {
        name: formula.frame.values(name, formula.rows)
        for name in _recognise(formula, strata, labels)
    }
    coded = {name: pd.factorize(column) for name, column in data.items()}
    cells = pd.MultiIndex.from_arrays([codes for codes, _ in coded.values()] or [strata])
    is_first = ~cells.duplicated()
    factor = _Strata(
        f"strata({', '.join(data)})",
        frozenset(data),
        tuple(levels.tolist()),
        strata,
        frozenset(),
        None,
        {},
        {name: values.tolist() for name, (_, values) in coded.items()},
        cells[is_first],
        strata[is_first],
    )
    factors, data = {**design.factors, factor.code: factor}, {**design.data, **data}
    return replace(formula, design=replace(design, factors=factors, data=data))


def read_strata(design: Design) -> tuple[Array, list[Any]]:
    """Return each row's stratum, and their labels. Without strata, there is one."""
    if (factor := _factor(design)) is None:
        return np.zeros(len(design.matrix), dtype=int), [None]
    strata, present = pd.factorize(factor.fitted)
    return strata, np.array(factor.levels, dtype=object)[present].tolist()


def with_intercepts(design: Design) -> Design:
    """Append a column for each of `read_strata`."""
    if (factor := _factor(design)) is None:
        return design.with_column("Intercept", np.ones(len(design.matrix)))
    (strata, labels), width = read_strata(design), design.matrix.shape[1]
    contrast = np.full((len(factor.levels or ()) + 1, len(labels)), np.nan)
    contrast[pd.unique(factor.fitted)] = np.eye(len(labels))
    term = Term(((factor.code, contrast),), factor.variables, slice(width, width + len(labels)))
    return replace(
        design,
        matrix=np.hstack([design.matrix, np.eye(len(labels))[strata]]),
        column_names=(*design.column_names, *(f"{factor.code}[{label}]" for label in labels)),
        terms=(*design.terms, term),
    )


def _factor(design: Design) -> _Strata | None:
    return next((f for f in design.factors.values() if isinstance(f, _Strata)), None)


def _recognise(formula: Formula, strata: Array, labels: Array) -> list[str]:
    """Return the columns whose values give the stratum, with any of the formula's that it fixes.

    Coarse columns come first, so that a stored crossing of two resolves into both.
    """
    used, codes, is_copy = formula.design.data, {}, {}
    for name in sorted(formula.frame.names, key=str):
        column = formula.frame.values(name, formula.rows)
        if isinstance(name, str) and column.ndim == 1 and pd.api.types.is_hashable(column[0]):
            own = pd.factorize(column)[0]
            if own.min() < 0 or own.max() == 0:
                continue
            if is_within(strata, own):
                codes[name], is_copy[name] = own, list(column) == list(labels)
            elif name in used and own.max() < _MOST_GROUPED_VALUES and is_within(own, strata):
                return [name]

    def n_cells(names: list[str]) -> int:
        return len(pd.MultiIndex.from_arrays([codes[n] for n in names]).unique()) if names else 1

    chosen = sorted(name for name in codes if name in used)
    for name in sorted(codes, key=lambda name: (codes[name].max(), not is_copy[name], name)):
        chosen += [name] * (n_cells([*chosen, name]) > n_cells(chosen))
    for name in [name for name in chosen if name not in used]:
        if n_cells(others := [other for other in chosen if other != name]) == n_cells(chosen):
            chosen = others
    if n_cells(chosen) > strata.max():
        return chosen
    if fixed := [name for name in chosen if name in used]:
        raise ModelError(
            f"The strata of {formula.design.role} depend on {listing(fixed)} and on something that "
            "is not in its data. Store each stratifying variable as a column, and fit it again."
        )
    return []
