"""From an R formula and a frame to what a fitter needs: R's rows, levels and response."""

import ast
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from patsy.categorical import _CategoricalBox

from pymediate.arrays import Array
from pymediate.design.columns import as_frame
from pymediate.design.dialect.algebra import MOST_COLUMNS, Terms, check_margins
from pymediate.design.dialect.bases import numbers
from pymediate.design.dialect.expressions import Expression, Scope
from pymediate.design.dialect.syntax import call
from pymediate.design.dialect.terms import Parts, parse
from pymediate.design.dialect.variables import Translated, Variable
from pymediate.design.frame import as_array
from pymediate.design.levels import is_numeric, observed_levels
from pymediate.design.writing import reading
from pymediate.errors import DataError, ModelError, listing

Kind = Literal["number", "event", "levels", "time"]
# Up to this many columns, the fitter is left to name those that are aliased.
_SMALL_DESIGN = 100
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Translation:
    """A formula on a frame.

    Attributes
    ----------
    rows
        The positions of the complete rows. `formula` has no response in the others.
    offset, status, groups
        For every row: the sum of the offsets, the second argument of `Surv`, and the labels of
        the first random term.
    """

    formula: Translated
    frame: pd.DataFrame
    rows: Array
    parts: Parts
    variables: dict[str, Variable]
    offset: Array | None
    status: Any
    groups: Any

    def on_complete_rows(self) -> tuple[Translated, pd.DataFrame]:
        """Return the formula and the frame for a fitter that cannot drop rows."""
        response = [replace(v, dropped=self.rows[:0]) for v in self.formula.response]
        formula = Translated.of(response, self.parts.terms, self.variables)
        return formula, self.frame.iloc[self.rows]

    def right_side(self, terms: Terms) -> Translated:
        """Return a formula of other terms in the same variables."""
        return Translated.of([], terms, self.variables)


def translate(
    formula: str,
    data: Any,
    names: Mapping[str, Any],
    *,
    response: Kind = "number",
    vectors: Sequence[Array | None] = (),
    allowed: Collection[str] = (),
    is_polynomial: bool = True,
) -> Translation:
    """Translate a formula. As in R, terms are computed on all rows, and then some are dropped.

    Parameters
    ----------
    response
        "event" takes any level but the first for a success, and "time" allows `Surv`.
    vectors
        Weights and the like, whose missing values drop rows too.
    allowed
        Which of "offset" and "random" the fitter takes.
    is_polynomial
        Whether ordered factors get R's polynomial contrasts.
    """
    frame = as_pandas(data)
    if not len(frame):
        raise DataError("The data has no rows. Check any filter that was applied to it.")
    parts = parse(formula, Scope(dict.fromkeys(frame.columns), names))
    _check_allowed(parts, allowed)
    counts = parts.response.arguments_of("cbind") if response == "event" else []
    timed = parts.response.arguments_of("Surv") if response == "time" else []
    if len(counts) not in (0, 2) or len(timed) > 2:
        raise ModelError(
            f"The response {parts.response.shown} is not supported. Write cbind(successes, "
            "failures), or Surv(time, event) for a time that is censored on the right."
        )
    left, groups = counts or timed[:1] or [parts.response], [term.group for term in parts.random]
    sources = [*left, *timed[1:], *parts.variables.values(), *parts.offsets, *groups]
    frame = _with_plain_numbers(frame, {name for source in sources for name in source.names})

    def learn(source: Expression) -> tuple[Variable, Any]:
        with reading(formula):
            variable, values = Variable.learn(source, frame, names)
        if np.shape(_unboxed(values))[:1] != (len(frame),):
            raise ModelError(f"The term {source.shown} does not give one value for each row.")
        return variable, values

    found = {source.shown: learn(source) for source in sources}
    is_complete = np.ones(len(frame), dtype=bool)
    for values in (*(values for _, values in found.values()), *vectors):
        if values is not None:
            is_complete &= ~np.asarray(pd.isna(_unboxed(values))).reshape(len(frame), -1).any(
                axis=1
            )
    rows, dropped = np.flatnonzero(is_complete), np.flatnonzero(~is_complete)
    if not len(rows):
        raise DataError(f"No row has all of {listing(found)}. Pass complete rows.")
    terms = [*parts.terms, *(term for own in parts.random for term in own.terms)]
    used = {name for term in terms for name in term}
    variables = {
        name: _with_levels(*found[name], rows, is_polynomial)
        for name in parts.variables
        if name in used
    }
    _check_width(parts.terms, {name: _width(found[name][1], rows) for name in variables}, len(rows))
    boxed = {name for name in variables if isinstance(found[name][1], _CategoricalBox)}
    check_margins(parts.terms, boxed | {name for name, v in variables.items() if v.levels})
    trials = [numbers(found[source.shown][1])[rows] for source in counts]
    if trials and (empty := np.count_nonzero(trials[0] + trials[1] == 0)):
        raise DataError(f"{parts.response.shown} has {empty} rows with no trials. Leave them out.")
    responses = []
    for source in left:
        variable, values = found[source.shown]
        if response == "levels":
            variable = replace(variable, levels=observed_levels(as_array(values)[rows]))
        elif not is_numeric(as_array(values)):
            variable, _ = learn(_as_event(source, as_array(values)[rows], response == "event"))
        else:
            _check_finite(source.shown, as_array(values)[rows])
        responses.append(replace(variable, dropped=dropped))
    offsets = [numbers(found[source.shown][1]).ravel() for source in parts.offsets]
    for source, values in zip(parts.offsets, offsets, strict=True):
        _check_finite(source.shown, values[rows])
    return Translation(
        Translated.of(responses, parts.terms, variables),
        frame,
        rows,
        parts,
        variables,
        np.sum(offsets, axis=0) if offsets else None,
        found[timed[1].shown][1] if timed[1:] else None,
        found[groups[0].shown][1] if groups else None,
    )


def as_pandas(data: Any) -> pd.DataFrame:
    """Return a pandas frame as it is, or the columns of any other kind as one."""
    if isinstance(data, pd.DataFrame):
        return data
    frame = as_frame(data)
    return pd.DataFrame({name: frame.column(name) for name in getattr(data, "columns", data)})


def _with_plain_numbers(frame: pd.DataFrame, names: set[Any]) -> pd.DataFrame:
    """Return the frame, or a copy if some numbers are held as nullable or Python ones."""
    original = frame
    for name in names.intersection(frame.columns):
        column = frame[name]
        if column.ndim > 1:
            raise DataError(f"The data has several columns named {name!r}. Keep or rename one.")
        is_nullable = is_numeric(column) and not isinstance(column.dtype, np.dtype)
        if is_nullable or (column.dtype == object and infer_dtype(column) in _NUMBERS):
            frame = frame.copy(deep=False) if frame is original else frame
            is_whole = column.dtype.kind in "iu" and not column.hasnans
            frame[name] = column.to_numpy(dtype=np.int64) if is_whole else numbers(column)
    return frame


def _check_allowed(parts: Parts, allowed: Collection[str]) -> None:
    if parts.offsets and "offset" not in allowed:
        raise ModelError("This fitter takes no offset(). Subtract it from the response instead.")
    if parts.random and "random" not in allowed:
        raise ModelError("The formula has a random term. Fit it with lmer() or glmer().")
    if "random" in allowed and not parts.random:
        raise ModelError("A mixed model needs a random term, as in (1 | school). Add one.")
    groups = [term.group for term in parts.random]
    if len({group.code for group in groups}) > 1 or any(len(g.names) != 1 for g in groups):
        raise ModelError(
            "The formula has several grouping factors, or a nested one. As in R's mediate(), a "
            "model can have one. Keep the one that matters most."
        )


def _width(values: Any, rows: Array) -> int:
    """Return the fewest columns that a variable takes in a term."""
    column = as_array(_unboxed(values))
    if column.ndim > 1:
        return int(column.shape[1])
    is_number = is_numeric(column) and not isinstance(values, _CategoricalBox)
    return 1 if is_number else len(pd.unique(column[rows])) - 1


def _check_width(terms: Terms, widths: Mapping[str, int], n_rows: int) -> None:
    """Raise before a design is built that could not be fitted, as one with a column of names."""
    sizes = {":".join(term): math.prod(widths[name] for name in term) for term in terms}
    if (total := sum(sizes.values())) > min(MOST_COLUMNS, max(n_rows, _SMALL_DESIGN)):
        widest = max(sizes, key=sizes.__getitem__)
        raise ModelError(
            f"The formula needs {total:,} coefficients, of which {sizes[widest]:,} are for "
            f"{widest}. It can have up to {MOST_COLUMNS:,}, and no more than its {n_rows:,} "
            "complete rows. Convert numbers stored as text, merge categories or drop terms."
        )


def _unboxed(values: Any) -> Any:
    return values.data if isinstance(values, _CategoricalBox) else values


def _with_levels(variable: Variable, values: Any, rows: Array, is_polynomial: bool) -> Variable:
    """patsy's own C() keeps the contrasts that it is given, and the order of its levels."""
    is_boxed = isinstance(values, _CategoricalBox)
    column = as_array(_unboxed(values))[rows]
    if is_boxed and values.contrast is not None:
        return variable
    if not is_boxed and (is_numeric(column) or column.ndim > 1):
        _check_finite(variable.shown, column)
        return variable
    if column.dtype.kind in "mM" and not is_boxed:
        raise DataError(f"{variable.shown} holds {column.dtype} values. Convert it to numbers.")
    levels = observed_levels(column)
    if is_boxed and values.levels is not None:
        if strays := [level for level in levels if level not in list(values.levels)]:
            raise DataError(f"{variable.shown} lacks the levels {listing(strays)}. Add them.")
        levels = [level for level in values.levels if level in levels]
    if len(levels) < 2:
        raise DataError(
            f"{variable.shown} has the one level {levels[0]!r} in the complete rows, and a factor "
            "needs two. Leave it out of the formula."
        )
    is_ordered = bool(getattr(column, "ordered", False)) and not is_boxed
    return replace(variable, levels=levels, is_polynomial=is_ordered and is_polynomial)


def _check_finite(shown: str, values: Array) -> None:
    if count := int(np.isinf(np.asarray(values, dtype=float)).sum()):
        raise DataError(f"{shown} has {count} infinite values. Correct them or set them to NaN.")


def _as_event(source: Expression, column: Any, takes_levels: bool) -> Expression:
    """Return the comparison that is 1 for a success: TRUE, or any level but the first."""
    levels = observed_levels(column)
    if all(isinstance(level, bool) for level in levels):
        levels = [False, True]
    elif not takes_levels:
        raise ModelError(
            f"The response {source.shown} must be numeric, and holds {listing(levels)}. Recode "
            'it, or use glm(family="binomial") or polr().'
        )
    operator, level = (ast.Eq(), levels[1]) if len(levels) == 2 else (ast.NotEq(), levels[0])
    compared = ast.Compare(source.tree, [operator], [ast.Constant(level)])
    return Expression(call("I", compared), source.is_r)
