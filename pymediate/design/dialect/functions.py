"""The functions that an R formula may call, and R's rules for truth values and missing ones."""

import math
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from patsy import builtins
from scipy import special

from pymediate.design.dialect import bases
from pymediate.design.dialect.bases import numbers
from pymediate.design.dialect.comparisons import compare, is_in, joined, known

_LONGEST_SEQUENCE = 1_000_000


def number(x: Any) -> Any:
    """Return truth values and all numbers as doubles, which neither saturate nor overflow."""
    if isinstance(x, list):
        x = np.asarray(x)
    if getattr(getattr(x, "dtype", None), "kind", "") not in ("b", "i", "u", "f"):
        return x
    return _like(numbers(x), x)


def logical(x: Any) -> Any:
    """Return truth values that can be missing."""
    if np.ndim(x) == 0:
        return np.bool_(x)
    column = pd.Series(x)
    return column.astype("boolean") if column.dtype.kind in "bO" else known(column != 0, column)


def _like(values: Any, x: Any) -> Any:
    return pd.Series(values, x.index) if isinstance(x, pd.Series) else values


def _log(x: Any, base: Any = math.e) -> Any:
    exact = {2: np.log2, 10: np.log10}.get(base) if np.ndim(base) == 0 else None
    return exact(number(x)) if exact else np.log(number(x)) / np.log(base)


def _round(x: Any, digits: int = 0) -> Any:
    """Take the nearer neighbour as doubles hold them, so that 0.15 gives 0.1, and else the even."""
    size, unit = np.abs(numbers(x)), 10.0**digits
    below = np.floor(size * unit)
    low, high = below / unit, np.ceil(size * unit) / unit
    excess = (size - low) - (high - size)
    is_up = (excess > 0) | ((excess == 0) & (below % 2 == 1))
    return _like(np.copysign(np.where(is_up, high, low), numbers(x)), x)


def _as_numeric(x: Any) -> Any:
    """A factor gives the positions of its levels, from 1."""
    column = pd.Series(x)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return (column.cat.codes + 1.0).where(column.notna())
    return number(column) if column.dtype.kind in "biuf" else number(pd.to_numeric(column))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    test = logical(test)
    chosen = np.where(test.to_numpy(bool, na_value=False), _as_choice(yes), _as_choice(no))
    return pd.Series(chosen, test.index).mask(test.isna().to_numpy()).infer_objects()


def _as_choice(x: Any) -> Any:
    if isinstance(getattr(x, "dtype", None), pd.CategoricalDtype):
        return _as_numeric(x)
    return np.array(x, dtype=object) if isinstance(x, str) else number(x)


def _cut(
    x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True
) -> Any:
    if np.ndim(breaks) == 0:
        raise ValueError("cut() needs the breaks themselves, as in c(0, 30, 60)")
    edges, values = np.sort(breaks), numbers(x)
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    pattern = "({:g},{:g}]" if right else "[{:g},{:g})"
    names = list(map(pattern.format, edges[:-1], edges[1:])) if labels is None else labels
    if np.shape(names) != (len(edges) - 1,):
        raise ValueError("cut() needs one label for each interval")
    codes[codes >= len(names)] = -1
    return _like(pd.Categorical.from_codes(codes, pd.Index(names)), x)


def _sequence(first: float, last: float) -> list[float]:
    if abs(last - first) > _LONGEST_SEQUENCE:
        raise ValueError(f"a sequence takes up to {_LONGEST_SEQUENCE:,} steps; use < and > instead")
    step = 1 if last >= first else -1
    return np.arange(first, last + step * 1e-10, step).astype(type(first)).tolist()


def _of_numbers(function: Any) -> Any:
    return lambda x: function(number(x))


_ELEMENTWISE = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt")},
    **{name: getattr(np, name) for name in ("abs", "sign", "floor", "sin", "cos", "tan", "tanh")},
    "ceiling": np.ceil,
    "asinh": np.arcsinh,
    "qlogis": special.logit,
    "plogis": special.expit,
    "qnorm": special.ndtri,
    "pnorm": special.ndtr,
}
# By R's names, with underscores for dots.
FUNCTIONS: dict[str, Any] = {
    **{name: _of_numbers(function) for name, function in _ELEMENTWISE.items()},
    "I": builtins.I,
    "Q": builtins.Q,
    "C": builtins.C,
    "log": _log,
    "round": _round,
    "pmin": lambda *columns: reduce(np.minimum, map(number, columns)),
    "pmax": lambda *columns: reduce(np.maximum, map(number, columns)),
    "ifelse": _ifelse,
    "is_na": pd.isna,
    "is_in": is_in,
    "seq": _sequence,
    "cut": _cut,
    "as_numeric": _as_numeric,
    "as_integer": lambda x: np.trunc(_as_numeric(x)),
    "as_logical": logical,
    "factor": bases.Levels,
    "as_factor": bases.KeptLevels,
    "ordered": bases.OrderedLevels,
    "as_ordered": bases.OrderedLevels,
    "relevel": bases.Releveled,
    "scale": bases.Scale,
    "poly": bases.Polynomials,
    "bs": bases.Splines,
    "ns": bases.NaturalSplines,
    "mean": bases.Mean,
    "median": bases.Median,
    "sd": bases.Deviation,
    "min": bases.Least,
    "max": bases.Greatest,
}
# What the translation calls them by, so that a column named `log` or `scale` hides nothing.
PREFIX = "_r_"
NAMESPACE = {
    PREFIX + name: function
    for name, function in {
        **FUNCTIONS,
        "number": number,
        "logical": logical,
        "compare": compare,
        "joined": joined,
    }.items()
}
