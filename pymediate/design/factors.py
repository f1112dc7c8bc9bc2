"""One factor of a formula, such as `x`, `C(f, Sum)` or `bs(m, df=4)`, evaluated on new values."""

import ast
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import PatsyError
from patsy.categorical import _CategoricalBox
from patsy.splines import BS
from scipy.interpolate import BSpline

from pymediate.arrays import Array
from pymediate.design.frame import Frame, as_array, edited_error
from pymediate.design.levels import level_codes
from pymediate.errors import ModelError


@dataclass(frozen=True)
class Factor:
    """A factor with its fitted state.

    Attributes
    ----------
    variables
        The columns of the data that it reads.
    levels
        Its categories, or None if it is numeric.
    fitted
        Its values on the model's rows: category codes, or a matrix.
    reads_outside
        Columns that it names on another frame, as in `df.m`.
    """

    code: str
    variables: frozenset[str]
    levels: tuple[Any, ...] | None
    fitted: Array
    reads_outside: frozenset[str]
    _patsy_factor: Any
    _state: dict[str, Any]

    @classmethod
    def read(cls, info: Any, frame: Frame, rows: Array, role: str) -> "Factor":
        """Evaluate a patsy factor on the whole frame, as the fit did, and keep `rows`."""
        code, state = info.factor.name(), _extrapolating(info.state)
        if code in frame.names and code.isidentifier():
            result = as_array(frame.column(code))
            variables, outside = frozenset([code]), frozenset[str]()
        else:
            recorder = _Recorder(frame)
            try:
                with np.errstate(all="ignore"):
                    result = info.factor.eval(state, recorder)
            except PatsyError as error:
                raise edited_error(role, f"{code} can no longer be evaluated") from error
            variables, outside = frozenset(recorder.used), _named_on_frames(code, state)
        try:
            values = _as_values(result, info.categories)
        except (TypeError, ValueError) as error:
            raise edited_error(role, f"{code} is no longer numeric") from error
        if len(values) != frame.n_rows:
            raise edited_error(role, f"it had {frame.n_rows} rows and has {len(values)}")
        fitted = values.copy() if len(rows) == len(values) else values[rows]
        return cls(code, variables, info.categories, fitted, outside, info.factor, state)

    @property
    def is_bare(self) -> bool:
        """Whether the factor is just a column's name."""
        return self.code in self.variables

    def take(self, rows: Array) -> "Factor":
        """Keep some of the rows."""
        return replace(self, fitted=self.fitted[rows])

    def evaluate(self, data: Mapping[str, Any]) -> Array:
        """Return the factor on new columns. Undefined rows get NaN, or the code -1."""
        if self.is_bare:
            return _as_values(data[self.code], self.levels)
        columns = {
            name: pd.Series(column, copy=True) if column.ndim == 1 else column.copy()
            for name, column in data.items()
        }
        try:
            with np.errstate(all="ignore"):
                return _as_values(self._patsy_factor.eval(self._state, columns), self.levels)
        except PatsyError as error:
            raise ModelError(
                f"The term {self.code} cannot be evaluated at counterfactual values "
                f"({error.__cause__!r}). Write it with NumPy functions that accept any value of "
                f"{' and '.join(sorted(map(str, self.variables)))}, one row at a time."
            ) from error


class _Recorder:
    """A frame that notes which columns are read, which also sees through `Q()`."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self._frame.names:
            raise KeyError(name)
        self.used.add(name)
        # A user's function may work in place.
        return copy(self._frame.column(name))


class _ExtrapolatingSpline:
    """patsy's `bs`, continued past its boundary knots by the end polynomials, as in R."""

    def __init__(self, fitted: Any) -> None:
        knots, degree = fitted._all_knots, fitted._degree
        self._spline = BSpline(knots, np.eye(len(knots) - degree - 1), degree)

    def transform(
        self,
        x: Any,
        df: object = None,
        knots: object = None,
        degree: object = None,
        include_intercept: bool = False,
        *_: object,
        **__: object,
    ) -> Array:
        basis: Array = self._spline(np.asarray(x, dtype=float).ravel())
        return basis if include_intercept else basis[:, 1:]


def _extrapolating(state: dict[str, Any]) -> dict[str, Any]:
    transforms = {
        name: _ExtrapolatingSpline(transform) if isinstance(transform, BS) else transform
        for name, transform in state.get("transforms", {}).items()
    }
    return {**state, "transforms": transforms}


def _named_on_frames(code: str, state: dict[str, Any]) -> frozenset[str]:
    """Find `df.m` and `df["m"]`, which counterfactual values of m would not reach."""
    namespace, names = state["eval_env"].namespace, set()
    for node in ast.walk(ast.parse(code)):
        match node:
            case (
                ast.Attribute(value=ast.Name(id=owner), attr=name)
                | ast.Subscript(value=ast.Name(id=owner), slice=ast.Constant(value=str(name)))
            ) if np.ndim(namespace.get(owner)) == 2 or isinstance(namespace.get(owner), Mapping):
                names.add(name)
    return frozenset(names)


def _as_values(result: Any, levels: tuple[Any, ...] | None) -> Array:
    if levels is not None:
        return level_codes(result.data if isinstance(result, _CategoricalBox) else result, levels)
    values = np.atleast_1d(np.asarray(result, dtype=float))
    return values.reshape(len(values), -1)
