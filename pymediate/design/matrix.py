"""A model's design matrix, rebuilt with some variables set to other values."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from pymediate.arrays import ALL_ROWS, Array, Rows
from pymediate.design.factors import Factor

# New columns by name. Each has one entry for every row asked for, or a single one for them all.
# The code of a factor may stand for a name, to give its values outright.
Changes: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Term:
    """Adjacent columns that are a product of factors.

    `parts` pairs each factor's code with its contrast matrix, if it is categorical. That matrix
    has a last row of NaN, which the code -1 of an unknown category selects.
    """

    parts: tuple[tuple[str, Array | None], ...]
    variables: frozenset[str]
    columns: slice

    def build(self, values: Mapping[str, Array]) -> Array:
        """Multiply out the term from its factors' values."""
        return multiply_out(
            values[code] if contrast is None else contrast[values[code]]
            for code, contrast in self.parts
        )


def multiply_out(blocks: Iterable[Array]) -> Array:
    """Take every product of one column from each block. The first block varies fastest."""
    product, *others = [*blocks] or [np.ones((1, 1))]
    for block in others:
        pairs = block[:, :, None] * product[:, None, :]
        product = pairs.reshape(len(pairs), -1)
    return product


@dataclass(frozen=True)
class Design:
    """The right-hand side of a fitted formula, on the rows of the fit.

    Attributes
    ----------
    role
        What messages call the model.
    data
        The columns that the formula reads.
    """

    role: str
    matrix: Array
    column_names: tuple[str, ...]
    terms: tuple[Term, ...]
    factors: Mapping[str, Factor]
    data: Mapping[str, Any]

    def take(self, rows: Array) -> "Design":
        """Keep some of the rows."""
        if len(rows) == len(self.matrix) and (np.diff(rows) > 0).all():
            return self
        return replace(
            self,
            matrix=self.matrix[rows],
            factors={code: factor.take(rows) for code, factor in self.factors.items()},
            data={name: column[rows] for name, column in self.data.items()},
        )

    def setting(self, changes: Changes, rows: Array) -> "Design":
        """Return the design on some rows, as if its data had the values in `changes`."""
        taken = self.take(rows)
        factors = {
            code: replace(factor, fitted=taken.evaluate(factor, changes))
            for code, factor in taken.factors.items()
        }
        data = {name: changes.get(name, column) for name, column in taken.data.items()}
        return replace(taken, matrix=taken.at(changes), factors=factors, data=data)

    def with_column(self, code: str, values: Array, variable: str | None = None) -> "Design":
        """Append a numeric column, which follows `variable` if it is that column of the data."""
        width, variables = self.matrix.shape[1], frozenset([] if variable is None else [variable])
        is_constant = np.ptp(values) == 0
        factor = Factor(code, variables, None, values[:, None], frozenset(), None, {})
        term = Term(() if is_constant else ((code, None),), variables, slice(width, width + 1))
        return replace(
            self,
            matrix=np.column_stack([self.matrix, values]),
            column_names=(*self.column_names, code),
            terms=(*self.terms, term),
            factors=self.factors if is_constant else {code: factor, **self.factors},
        )

    def beside(self, other: "Design") -> "Design":
        """Append the columns of another design on the same rows."""
        width = self.matrix.shape[1]
        moved = (
            replace(term, columns=slice(term.columns.start + width, term.columns.stop + width))
            for term in other.terms
        )
        return replace(
            self,
            matrix=np.hstack([self.matrix, other.matrix]),
            column_names=self.column_names + other.column_names,
            terms=(*self.terms, *moved),
            factors={**self.factors, **other.factors},
            data={**self.data, **other.data},
        )

    def factors_of(self, name: str) -> list[Factor]:
        """Return the factors that read a variable."""
        return [factor for factor in self.factors.values() if name in factor.variables]

    def columns_of(self, name: str) -> Array:
        """Return the positions of the columns that move with a variable."""
        return np.r_[tuple(term.columns for term in self.terms if name in term.variables)]

    def interacts(self, first: str, second: str) -> bool:
        """Whether some column moves with both variables."""
        return any({first, second} <= term.variables for term in self.terms)

    def joins(self, names: Collection[str]) -> bool:
        """Whether some column moves with several of these variables."""
        return any(len(term.variables.intersection(names)) > 1 for term in self.terms)

    def steps_in(self, name: str) -> bool:
        """Whether a factor compares a variable, or takes far fewer values than it does."""
        return any(
            bool({"<", ">"} & set(factor.code))
            or 2 * len(np.unique(factor.fitted, axis=0)) <= len(set(self.data[name].tolist()))
            for factor in self.factors_of(name)
            if not factor.is_bare
        )

    def at(self, changes: Changes, rows: Rows = ALL_ROWS) -> Array:
        """Return the matrix under `changes`. Only the terms that they touch are evaluated."""
        matrix = np.array(self.matrix[rows])
        terms = [term for term in self.terms if not term.variables.isdisjoint(changes)]
        values = self._factor_values(terms, changes, rows)
        for term in terms:
            matrix[:, term.columns] = term.build(values)
        return matrix

    def moving_at(self, name: str, changes: Changes, rows: Rows = ALL_ROWS) -> Array:
        """Return `columns_of(name)` under `changes`, as one row if all rows are alike."""
        return self.terms_at([t for t in self.terms if name in t.variables], changes, rows)

    def terms_at(self, terms: list[Term], changes: Changes, rows: Rows) -> Array:
        """Return some terms' columns under `changes`, as one row if all rows are alike."""
        values = self._factor_values(terms, changes, rows)
        blocks = [term.build(values) for term in terms]
        height = max(len(block) for block in blocks)
        return np.hstack([b if len(b) == height else b.repeat(height, axis=0) for b in blocks])

    def evaluate(self, factor: Factor, changes: Changes, rows: Rows = ALL_ROWS) -> Array:
        """Return one factor's values under `changes`."""
        if factor.variables.isdisjoint(changes):
            return factor.fitted[rows]
        if factor.code in changes and not factor.is_bare:
            return changes[factor.code]
        data = {
            name: changes[name] if name in changes else self.data[name][rows]
            for name in factor.variables
        }
        height = max(len(column) for column in data.values())
        return factor.evaluate(
            {
                name: column if len(column) == height else column.repeat(height)
                for name, column in data.items()
            }
        )

    def unchanged_inputs(self, changed: Collection[str]) -> list[Any]:
        """Return the columns that tell rows apart once the `changed` variables are set."""
        inputs: list[Any] = []
        for factor in self.factors.values():
            if factor.variables.isdisjoint(changed):
                inputs.append(factor.fitted)
            else:
                inputs += [self.data[name] for name in factor.variables - set(changed)]
        return [part for array in inputs for part in (array.T if array.ndim == 2 else [array])]

    def _factor_values(self, terms: list[Term], changes: Changes, rows: Rows) -> dict[str, Array]:
        codes = {code for term in terms for code, _ in term.parts}
        return {code: self.evaluate(self.factors[code], changes, rows) for code in codes}
