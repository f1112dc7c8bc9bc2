"""The formula of an R fit. R codes its factors and evaluates its terms, so none is translated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.formula import Formula
from pymediate.design.frame import Frame
from pymediate.design.levels import level_codes
from pymediate.design.matrix import Design, Term
from pymediate.design.response import Response
from pymediate.errors import ModelError
from pymediate.r.embedded import RError, call
from pymediate.r.frames import pack_column, unpack_frame

Described = Mapping[str, Any]


@dataclass(frozen=True)
class _RFactor(Factor):
    """A variable such as `poly(m, 2)`, or a smooth, which an R closure evaluates."""

    closure: Any

    def evaluate(self, data: Mapping[str, Any]) -> Array:
        try:
            columns = [pack_column(column, name) for name, column in data.items()]
            values: Array = call(self.closure, list(data), columns)
        except RError as error:
            raise ModelError(
                f"R cannot evaluate the term {self.code} at counterfactual values ({error}). "
                "Write it with functions that accept any value, one row at a time."
            ) from None
        return values if self.levels is None else values.astype(int)


@dataclass(frozen=True)
class _Coded(Factor):
    """A variable such as `factor(t)`, whose levels are the values of its one column."""

    def evaluate(self, data: Mapping[str, Any]) -> Array:
        (name,) = self.variables
        return level_codes(data[name], self.levels or ())


def read_r_formula(fit: Described) -> tuple[Formula, Array]:
    """Return the formula that `describe_fit` gave in R, and the positions of its random columns.

    The smooths' columns follow the parametric ones, as in R, and the random ones come last.
    """
    data, rows = unpack_frame(fit["data"]), fit["rows"].astype(int)
    frame, described = Frame(data, len(data)), fit["design"]
    smooths = fit["smooths"]
    # The inputs of a smooth are in no term. They let the checks for stored products see them.
    inputs = [variable for smooth in smooths for variable in smooth["inputs"]]
    terms: list[Any] = [
        # The thresholds of an ordered model stand for its intercept.
        *(term for term in described["terms"] if term or fit["kind"] != "polr"),
        *([{"code": smooth["code"], "contrast": None}] for smooth in smooths),
    ]
    design = _design([*described["variables"], *inputs, *smooths], terms, frame, rows)
    width = design.matrix.shape[1]
    _check_predictor(design, fit)
    design = replace(design, column_names=tuple(fit["names"]))
    for random in fit["random"]:
        design = design.beside(_design(random["variables"], random["terms"], frame, rows))
    if fit["random"] and not _is_close(design.matrix[:, width:], fit["details"]["random_matrix"]):
        raise ModelError(
            "The random terms of the R fit cannot be rebuilt. Give their factors default contrasts."
        )
    if names := frozenset(fit["offset_columns"]):
        # An offset keeps its fitted values, so setting a column that it reads must be refused.
        nothing = np.zeros((len(rows), 1))
        offset = Factor("offset()", frozenset(), None, nothing, names, None, {})
        design = replace(design, factors={**design.factors, offset.code: offset})
    response = _response(fit["response"], frame, rows)
    formula = Formula(frame, rows, design, np.arange(width), response)
    return formula, np.arange(width, design.matrix.shape[1])


def _design(
    variables: list[Described], products: list[list[Described]], frame: Frame, rows: Array
) -> Design:
    factors = {variable["code"]: _factor(variable, frame, rows) for variable in variables}
    fitted = {factor.code: factor.fitted for factor in factors.values()}
    terms, names, blocks = [], list[str](), [np.empty((len(rows), 0))]
    for product in products:
        parts = tuple((factors[p["code"]].code, _with_unknown(p["contrast"])) for p in product)
        reads = frozenset(name for part in product for name in factors[part["code"]].variables)
        block = Term(parts, reads, slice(0)).build(fitted)
        blocks.append(np.broadcast_to(block, (len(rows), block.shape[1])))
        terms.append(Term(parts, reads, slice(len(names), len(names) + block.shape[1])))
        names += [":".join(part["code"] for part in product) or "(Intercept)"] * block.shape[1]
    used = sorted({name for factor in factors.values() for name in factor.variables})
    return Design(
        "the R fit",
        np.hstack(blocks),
        tuple(names),
        tuple(terms),
        {factor.code: factor for factor in factors.values()},
        {name: frame.values(name, rows) for name in used},
    )


def _with_unknown(contrast: Array | None) -> Array | None:
    return None if contrast is None else np.pad(contrast, [(0, 1), (0, 0)], constant_values=np.nan)


def _factor(variable: Described, frame: Frame, rows: Array) -> Factor:
    code, names, labels = variable["code"], variable["columns"], variable["levels"]
    reads, outside = frozenset(names), frozenset[str]()
    if labels is None:
        if names == [code]:
            return Factor(code, reads, None, variable["fitted"], outside, None, {})
        fitted = variable["fitted"]
        return _RFactor(code, reads, None, fitted, outside, None, {}, variable["evaluate"])
    codes = variable["fitted"].astype(int)
    if variable["is_coding"] and len(names) == 1:
        column = frame.values(names[0], rows)
        levels = tuple(column[np.unique(codes, return_index=True)[1]].tolist())
        if len(levels) == len(labels) and np.array_equal(level_codes(column, levels), codes):
            # The analysis knows C(t) for a column that is used as categories.
            code = code if names == [code] else f"C({names[0]})"
            return _Coded(code, reads, levels, codes, outside, None, {})
    return _RFactor(code, reads, tuple(labels), codes, outside, None, {}, variable["evaluate"])


def _check_predictor(design: Design, fit: Described) -> None:
    coefficients = fit["coefficients"]
    if design.matrix.shape[1] != len(coefficients) or np.isnan(coefficients).any():
        raise ModelError(
            "The R fit has aliased (collinear) columns, whose coefficients R left out or set to "
            "NA. Remove the redundant term, or merge sparse categories, and fit it again."
        )
    if not _is_close(design.matrix @ coefficients + fit["offset"], fit["predictor"]):
        raise ModelError(
            "The terms of the R fit no longer give its fitted values, as when its data has changed "
            "since. Fit it again."
        )


def _is_close(ours: Array, theirs: Array) -> bool:
    tolerance = 1e-6 * np.ptp(theirs, axis=0) + 1e-9 * np.abs(theirs).max(axis=0)
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= tolerance).all())


def _response(response: Described, frame: Frame, rows: Array) -> Response:
    values, labels, event = response["values"], tuple(response["levels"] or ()), None
    if labels:
        values = np.eye(len(labels))[values[:, 0].astype(int)]
        event = labels[1] if len(labels) == 2 else f"not {labels[0]}"
    return Response(
        response["code"],
        {name: frame.values(name, rows) for name in response["columns"]},
        tuple(response["constants"].tolist()),
        response["is_bare"] and response["columns"] == [response["code"]],
        values,
        labels,
        successes=response["successes"],
        event="True" if response["is_logical"] else event,
    )
