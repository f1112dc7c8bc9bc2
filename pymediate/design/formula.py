"""Recover the rows, design and response of a statsmodels formula model."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from patsy import DesignInfo, EvalEnvironment, NAAction, dmatrices

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.frame import Frame, as_array, edited_error
from pymediate.design.matrix import Design, Term
from pymediate.design.response import Response, read_response
from pymediate.design.xor import check_no_xor
from pymediate.errors import DataError, ModelError


@dataclass(frozen=True)
class Formula:
    """A fitted formula, checked against the data that it was fitted on.

    Attributes
    ----------
    rows
        The positions in `frame` of the rows that the fit used.
    order
        The position among the fit's coefficients of each column of `design`.
    """

    frame: Frame
    rows: Array
    design: Design
    order: Array
    response: Response


def read_formula(model: Any, role: str) -> Formula:
    """Read the formula of a statsmodels model. Messages call the model `role`."""
    spec = _patsy_spec(model, role)
    missing = np.asarray(getattr(model.data, "missing_row_idx", []), dtype=int)
    frame = Frame(model.data.frame, len(model.exog) + len(missing))
    if len(frame.index) != frame.n_rows:
        raise edited_error(role, f"it had {frame.n_rows} rows and has {len(frame.index)}")
    rows = np.delete(np.arange(frame.n_rows), missing)
    for factor in spec.factor_infos:
        check_no_xor(factor.name(), frame, role)
    used = {factor for term in spec.terms for factor in term.factors}
    factors = {
        factor.name(): Factor.read(info, frame, rows, role)
        for factor, info in spec.factor_infos.items()
        if factor in used
    }
    terms, order = _terms(spec, factors)
    if len(order) != model.exog.shape[1]:
        raise ModelError(
            f"{role} has other columns than its formula gives, as after drop_cols. "
            "Fit it with a formula that has just the terms you want."
        )
    variables = sorted({name for f in factors.values() for name in f.variables}, key=str)
    design = Design(
        role,
        np.asarray(model.exog, dtype=float)[:, order],
        tuple(np.array(spec.column_names)[order].tolist()),
        terms,
        factors,
        {name: _column(name, factors.get(name), frame, rows) for name in variables},
    )
    _check_unedited(design)
    return Formula(frame, rows, design, order, read_response(model, frame, rows, role))


def build_formula(text: str, data: Any, role: str) -> Formula:
    """Read a formula on complete rows, for a model that statsmodels did not fit."""
    response, matrix = dmatrices(
        text, data, EvalEnvironment([{}]), NAAction(NA_types=[]), "dataframe"
    )
    held = SimpleNamespace(frame=data, design_info=matrix.design_info, orig_endog=response)
    return read_formula(SimpleNamespace(formula=text, exog=matrix.to_numpy(), data=held), role)


def _column(name: str, factor: Factor | None, frame: Frame, rows: Array) -> Any:
    """A column of doubles shares the copy that its own factor holds."""
    if factor is not None and factor.is_bare and factor.levels is None:
        column = as_array(frame.column(name))
        if column.ndim == 1 and column.dtype == np.dtype(float):
            return factor.fitted[:, 0]
    return frame.values(name, rows)


def _patsy_spec(model: Any, role: str) -> Any:
    if model.exog is None:
        raise DataError(
            f"{role} holds no data, as after remove_data(). Fit it again and keep its data."
        )
    # statsmodels 0.15 renamed design_info.
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is None or not hasattr(model.data, "frame"):
        raise ModelError(
            f"{role} was fitted from arrays, so the treatment and mediator cannot be set in it. "
            'Fit it from a formula, as in statsmodels.formula.api.ols("m ~ t + x", data).fit().'
        )
    if not isinstance(spec, DesignInfo):
        raise ModelError(
            f"{role} was fitted with the formulaic engine, which is not supported. Set "
            'statsmodels.formula.options.formula_engine = "patsy" and fit it again.'
        )
    return spec


def _terms(spec: Any, factors: dict[str, Factor]) -> tuple[tuple[Term, ...], Array]:
    """Put the terms in the order written, where patsy puts categorical ones first.

    A seed then gives the same draws whether a two-valued column is text, bool or 0/1.
    """

    def as_written(term: Any) -> tuple[int, list[int]]:
        return len(term.factors), [f.origin.start if f.origin else 0 for f in term.factors]

    terms, order = [], list[int]()
    for term in sorted(spec.terms, key=as_written):
        start = len(order)
        order += range(len(spec.column_names))[spec.term_slices[term]]
        for subterm in spec.term_codings[term]:
            parts = tuple((f.name(), _contrast(subterm, f)) for f in subterm.factors)
            variables = frozenset(v for code, _ in parts for v in factors[code].variables)
            terms.append(Term(parts, variables, slice(start, start + subterm.num_columns)))
            start += subterm.num_columns
    return tuple(term for term in terms if term.columns.stop > term.columns.start), np.array(order)


def _contrast(subterm: Any, factor: Any) -> Array | None:
    if factor not in subterm.contrast_matrices:
        return None
    matrix = subterm.contrast_matrices[factor].matrix
    return np.vstack([matrix, np.full(matrix.shape[1], np.nan)])


def _check_unedited(design: Design) -> None:
    values = {code: factor.fitted for code, factor in design.factors.items()}
    for term in design.terms:
        rebuilt, fitted = term.build(values), design.matrix[:, term.columns]
        if rebuilt.shape[1] != fitted.shape[1] or not (
            (rebuilt == fitted).all()
            or np.allclose(rebuilt, fitted, rtol=1e-12, atol=1e-12 * np.abs(fitted).max())
        ):
            name = ":".join(code for code, _ in term.parts)
            raise edited_error(design.role, f"{name} no longer has the values that were fitted")
