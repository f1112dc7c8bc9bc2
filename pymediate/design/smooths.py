"""Join a smooth, whose variable a model holds as a bare array, to its formula's design."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.extra_columns import find_columns
from pymediate.design.factors import Factor
from pymediate.design.formula import Formula
from pymediate.design.levels import level_codes
from pymediate.design.matrix import Term
from pymediate.errors import ModelError, listing

_MOST_ARMS = 20


@dataclass(frozen=True)
class Smooth:
    """A fitted basis of one variable.

    Attributes
    ----------
    label
        What the user called the variable.
    values, columns
        The variable and the basis, on the model's rows.
    basis, slopes
        Give the columns, and their derivatives, at values within `limits`. A periodic basis has
        no limits, and needs no slopes.
    """

    label: str
    values: Array
    columns: Array
    basis: Callable[[Array], Array]
    slopes: Callable[[Array], Array] | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    def at(self, values: Array) -> Array:
        """Return the columns, continued as straight lines past `limits`, as in mgcv."""
        inside = values.clip(*self.limits)
        columns, is_outside = self.basis(inside), values != inside
        if self.slopes is not None and is_outside.any():
            beyond = (values - inside)[is_outside]
            columns[is_outside] += beyond[:, None] * self.slopes(inside[is_outside])
        return columns


@dataclass(frozen=True)
class _Arm:
    """The rows in which the column `name` has the first of its `levels`."""

    name: str
    levels: list[Any]


@dataclass(frozen=True)
class _SmoothFactor(Factor):
    """A smooth of the column `name`, or of that column times the indicator of an `arm`."""

    smooth: Smooth
    name: str
    arm: _Arm | None

    def evaluate(self, data: Mapping[str, Any]) -> Array:
        values = np.asarray(data[self.name], dtype=float)
        if self.arm is None:
            return self.smooth.at(values)
        codes = level_codes(data[self.arm.name], self.arm.levels)
        columns = np.repeat(self.smooth.basis(np.zeros(1)), len(values), axis=0)
        if (codes == 0).any():
            columns[codes == 0] = self.smooth.at(values[codes == 0])
        columns[codes < 0] = np.nan
        return columns


def add_smooth(formula: Formula, smooth: Smooth) -> Formula:
    """Return the formula with the smooth's columns last, following the variables they stand for."""
    design, (name, arm) = formula.design, _recognise(formula, smooth)
    names = [name] if arm is None else [name, arm.name]
    data = {v: formula.frame.values(v, formula.rows) for v in names}
    values, code = np.asarray(data[name], dtype=float), f"s({name})"
    if arm is not None:
        code = f"s({name}, {arm.name} = {arm.levels[0]})"
        if smooth.slopes is not None:
            # The other arms' zeros stretch the basis over values that the variable never takes.
            low, high = np.clip(smooth.limits, values.min(), values.max())
            smooth = replace(smooth, limits=(low, high))
    while code in design.factors:
        code += "'"
    variables, nothing = frozenset(names), frozenset[str]()
    factor = _SmoothFactor(
        code, variables, None, smooth.columns, nothing, None, {}, smooth, name, arm
    )
    if not np.allclose(factor.evaluate(data), smooth.columns, rtol=0, atol=1e-9):
        raise ModelError(
            f"The smooth of {smooth.label!r} in {design.role} cannot be rebuilt from its knots, "
            "as when many of them coincide. Give it distinct knots through knot_kwds."
        )
    # No term uses this factor. It lets the checks for stored products see the column itself.
    bare = Factor(name, frozenset([name]), None, values[:, None], nothing, None, {})
    start, width = design.matrix.shape[1], smooth.columns.shape[1]
    design = replace(
        design,
        matrix=np.column_stack([design.matrix, smooth.columns]),
        column_names=(*design.column_names, *(f"{code}[{k}]" for k in range(width))),
        terms=(*design.terms, Term(((code, None),), variables, slice(start, start + width))),
        factors={name: bare, **design.factors, code: factor},
        data={**design.data, **data},
    )
    return replace(formula, design=design, order=np.r_[formula.order, start : start + width])


def _recognise(formula: Formula, smooth: Smooth) -> tuple[str, _Arm | None]:
    """Find the variable by its values. A product comes first, since the frame may store it too."""
    whole, role = find_columns(formula, smooth.values), formula.design.role
    found: list[tuple[str, _Arm | None]] = []
    if not any(name in formula.design.data for name in whole):
        found += [pair for pair in _products(formula, smooth.values) if pair[0] not in whole]
    found = found or [(name, None) for name in whole]
    found = [pair for pair in found if pair[0] == smooth.label] or found
    if not found:
        raise ModelError(
            f"The variable {smooth.label!r} of a smooth in {role} is neither a column of its data, "
            "nor one times the indicator of an arm that is in its formula. Build the smoother "
            "from such columns, on the same rows and in the same order as the data."
        )
    if len(found) > 1:
        raise ModelError(
            f"The variable {smooth.label!r} of a smooth in {role} could stand for any of "
            f"{listing(name for name, _ in found)}. Give the smoother the column's own name in "
            "variable_names, or drop the copies from the data."
        )
    return found[0]


def _products(formula: Formula, values: Array) -> Iterator[tuple[str, _Arm]]:
    """Yield each column and arm whose product is `values`."""
    if values.all() or not values.any():
        return
    for by, column in formula.design.data.items():
        if column.ndim > 1:
            continue
        codes, distinct = pd.factorize(column)
        own, *others = np.unique(codes[values != 0])
        if not others and 1 < len(distinct) <= _MOST_ARMS:
            levels = distinct.tolist()
            arm = _Arm(by, [levels.pop(own), *levels])
            yield from ((name, arm) for name in find_columns(formula, values, codes == own))
