"""A fit's design in the columns that R's `model.matrix` gives.

Other columns would span the same model, but a seed would draw other coefficients for them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.dialect.bases import polynomial_contrasts
from pymediate.design.factors import Factor
from pymediate.design.levels import declares_levels, dictionary_order, level_codes
from pymediate.design.matrix import Design, Term
from pymediate.design.writing import written_terms


def in_r_columns(design: Design, formula: Any) -> Design:
    """Return the design with R's order of terms, and its coding and order of levels."""
    written, appearance = written_terms(formula)
    written = sorted(written, key=len)
    values = {code: factor.fitted for code, factor in design.factors.items()}
    terms, blocks, names, start = [], [], list[str](), 0
    has_constant = () in written
    for k, codes in enumerate(written):
        parts: list[tuple[str, Array | None]] = []
        for code in sorted(codes, key=appearance.index):
            factor, margin = design.factors[code], set(codes) - {code}
            if factor.levels is None:
                parts.append((code, None))
                continue
            # A factor loses a column if the term without it is already in the model.
            is_reduced = any(margin <= set(t) for t in written[:k]) if margin else has_constant
            has_constant |= not margin
            parts.append((code, _coding(design, factor, is_reduced=is_reduced)))
        variables = frozenset(v for code in codes for v in design.factors[code].variables)
        block = Term(tuple(parts), variables, slice(0)).build(values)
        terms.append(Term(tuple(parts), variables, slice(start, start := start + block.shape[1])))
        blocks.append(np.broadcast_to(block, (len(design.matrix), block.shape[1])))
        names += [":".join(codes) or "Intercept"] * block.shape[1]
    return replace(design, matrix=np.hstack(blocks), column_names=tuple(names), terms=tuple(terms))


def is_ordered(design: Design, factor: Factor) -> bool:
    """Whether R would hold the factor as an ordered one, with polynomial contrasts."""
    if (own := _fitted_contrast(design, factor)) is not None and _reference(own) is None:
        return bool(np.allclose(own, polynomial_contrasts(len(own))))
    column = source_column(design, factor)
    is_held_ordered = isinstance(column, pd.Categorical) and bool(column.ordered)
    return is_held_ordered and not _names_reference(factor) and "ordered=" not in factor.code


def has_own_contrasts(design: Design, factor: Factor) -> bool:
    """Whether the factor was coded neither against a reference level nor by polynomials."""
    own = _fitted_contrast(design, factor)
    return own is not None and _reference(own) is None and not is_ordered(design, factor)


def source_column(design: Design, factor: Factor) -> Any:
    """Return the column that a factor just names or takes the levels of, or else None."""
    if len(factor.variables) != 1:
        return None
    (name,) = factor.variables
    if factor.levels is None:
        is_same = factor.code in (name, f"Q({name!r})", f'Q("{name}")')
    else:
        is_same = np.array_equal(level_codes(design.data[name], factor.levels), factor.fitted)
    return design.data[name] if is_same else None


def _coding(design: Design, factor: Factor, *, is_reduced: bool) -> Array:
    """Return a row for each of the factor's levels, and NaN for those that no row has."""
    assert factor.levels is not None
    levels, order = factor.levels, np.unique(factor.fitted).tolist()
    is_sorted_text = all(isinstance(x, str) for x in levels) and list(levels) == sorted(levels)
    is_declared = declares_levels(factor.code) or isinstance(
        source_column(design, factor), pd.Categorical
    )
    # R's own functions have already put their levels in R's order.
    if is_sorted_text and not is_declared and (factor.is_bare or factor.code[:2] in ("C(", "Q(")):
        order.sort(key=lambda k: dictionary_order(levels[k]))
    own = _fitted_contrast(design, factor)
    if own is not None and _names_reference(factor) and (reference := _reference(own)) in order:
        order.sort(key=lambda k: k != reference)
    rows = np.eye(len(order))
    if is_reduced:
        rows = polynomial_contrasts(len(order)) if is_ordered(design, factor) else rows[:, 1:]
    coding = np.full((len(levels) + 1, rows.shape[1]), np.nan)
    coding[order] = rows
    return coding


def _names_reference(factor: Factor) -> bool:
    return factor.code.startswith("relevel(") or "Treatment(" in factor.code


def _fitted_contrast(design: Design, factor: Factor) -> Array | None:
    """Return the contrasts that the fit used, if it ever dropped a column of the factor."""
    found = (m for term in design.terms for code, m in term.parts if code == factor.code)
    return next((m[:-1] for m in found if m is not None and m.shape[1] == len(m) - 2), None)


def _reference(contrast: Array) -> int | None:
    """Return the level that the others are compared with, if these are treatment contrasts."""
    level = int(np.abs(contrast).sum(axis=1).argmin())
    return level if np.array_equal(np.delete(np.eye(len(contrast)), level, 1), contrast) else None
