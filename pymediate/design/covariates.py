"""The matrix of an `adjust` argument: a list of columns, or formula terms in one string."""

import ast
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import (
    EvalEnvironment,
    ModelDesc,
    NAAction,
    PatsyError,
    build_design_matrices,
    builtins,
    dmatrix,
)

from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import dependent_columns
from pymediate.design.frame import as_array
from pymediate.design.levels import is_numeric, level_codes, observed_levels
from pymediate.design.untidy import quantity_note
from pymediate.errors import ArgumentError, DataError, listing

MOST_LEVELS = 500
_FUNCTIONS = {"np": np, "log": np.log, "exp": np.exp, "sqrt": np.sqrt, "factor": builtins.C}


@dataclass(frozen=True)
class Covariates:
    """Turns columns into a matrix, for the fitted rows and for new ones.

    It keeps the fitted rows and not patsy's design, which cannot be pickled.
    """

    fitted: pd.DataFrame
    formula: str | None
    kept: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def learn(cls, table: pd.DataFrame, formula: str | None) -> tuple["Covariates", Array]:
        """Return the covariates of complete rows, and their matrix without redundant columns."""
        for name, column in table.items():
            if not is_numeric(column) and column.nunique() > MOST_LEVELS:
                raise DataError(
                    f"{name!r} has {column.nunique():,} categories, and a covariate can have "
                    f"{MOST_LEVELS}. Convert it to numbers, merge categories or leave it out."
                )
            is_text = formula is None and column.dtype == object
            if is_text and (doubt := quantity_note(name, column.unique().tolist())):
                raise DataError(f"The covariate {doubt[0]}")
        whole = cls(table, formula)
        names, matrix = whole._expand(table)
        redundant = dependent_columns(triangular_root(matrix))
        kept = [k for k in range(len(names)) if k not in redundant]
        learned = replace(whole, kept=tuple(kept), names=tuple(names[k] for k in kept))
        return learned, matrix[:, kept]

    @property
    def variables(self) -> list[Any]:
        """The columns of the data that are read."""
        return list(self.fitted.columns)

    def matrix(self, table: pd.DataFrame) -> Array:
        """Return the matrix for new rows."""
        return self._expand(table)[1][:, list(self.kept)]

    def _expand(self, table: pd.DataFrame) -> tuple[list[str], Array]:
        names, parts = ["Intercept"], [np.ones((len(table), 1))]
        coded = self._coded(table)
        if self.formula is not None:
            design = _evaluate(self.formula, self._coded(self.fitted), coded)
            names, parts = names + design.design_info.column_names, [*parts, np.asarray(design)]
        else:
            for name, column in coded.items():
                if is_numeric(column):
                    names.append(str(name))
                    parts.append(column.to_numpy()[:, None])
                else:
                    levels = column.cat.categories
                    names += [f"{name}[T.{level}]" for level in levels[1:]]
                    parts.append(np.eye(len(levels))[column.cat.codes, 1:])
        matrix = np.hstack(parts)
        if bad := [names[k] for k in np.flatnonzero(~np.isfinite(matrix).all(axis=0))]:
            raise DataError(
                f"In adjust, {listing(bad)} is infinite or undefined in some rows. "
                "Correct those values, or change the term."
            )
        return names, matrix

    def _coded(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give each column the type and the levels that it has in the fitted rows."""
        coded: dict[Any, Any] = {}
        for name, fitted in self.fitted.items():
            column = table[name]
            if is_numeric(fitted):
                coded[name] = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
                is_unknown = np.isnan(coded[name])
            else:
                levels = observed_levels(as_array(fitted))
                codes = level_codes(as_array(column), levels)
                coded[name] = pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))
                is_unknown = codes < 0
            if is_unknown.any():
                raise DataError(
                    f"{name!r} is {listing(column[is_unknown].unique().tolist())} in some rows. "
                    "Pass values of the kind, and categories, that the fitted data has."
                )
        return pd.DataFrame(coded, index=pd.RangeIndex(len(table)))


def formula_variables(formula: str, columns: Collection[Any]) -> list[str]:
    """Return the names that formula terms read, including any that are not among `columns`."""
    try:
        description = ModelDesc.from_formula(formula)
        codes = [factor.code for term in description.rhs_termlist for factor in term.factors]
        nodes = [node for code in codes for node in ast.walk(ast.parse(code))]
    except (PatsyError, SyntaxError) as error:
        raise _unreadable(formula, error) from error
    if description.lhs_termlist:
        raise ArgumentError(f"adjust={formula!r} has a response. Pass only the terms after the ~.")
    known, names = {*_FUNCTIONS, *builtins.__all__, "abs"}, []
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                names.append(name)
            case ast.Name(id=name) if id(node) not in called and (
                name in columns or name not in known
            ):
                names.append(name)
    return names


def _evaluate(formula: str, fitted: pd.DataFrame, table: pd.DataFrame) -> Any:
    keep_all = NAAction(NA_types=[])
    try:
        with np.errstate(all="ignore"):
            design = dmatrix(formula, fitted, EvalEnvironment([_FUNCTIONS]), keep_all)
            return build_design_matrices([design.design_info], table, keep_all)[0]
    except PatsyError as error:
        raise _unreadable(formula, error) from error


def _unreadable(formula: str, error: Exception) -> ArgumentError:
    return ArgumentError(
        f"adjust={formula!r} cannot be evaluated: {str(error).splitlines()[0]}. Write terms such "
        'as "age + np.log(income) + C(site)", or pass a list of column names.'
    )
