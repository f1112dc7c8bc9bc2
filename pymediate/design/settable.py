"""Check that setting a variable reaches every part of a design that depends on it."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.levels import is_numeric
from pymediate.design.matrix import Design
from pymediate.errors import ModelError

_PROBE_ROWS = 48


def check_settable(design: Design, names: Collection[str]) -> None:
    """Raise if a term would come out wrong once the variables `names` are set."""
    for factor in design.factors.values():
        touched = sorted((factor.variables | factor.reads_outside).intersection(names))
        if touched and not factor.is_bare and not _works_row_by_row(design, factor):
            raise ModelError(
                f"The term {factor.code} in {design.role} depends on other rows or on data from "
                f"outside the frame, so it has no meaning once {touched[0]!r} is set to another "
                "value. Use center() or standardize(), or a fixed number in place of a statistic, "
                "and refer to columns by their bare names."
            )


def _works_row_by_row(design: Design, factor: Factor) -> bool:
    """Evaluate the factor on copies of one extreme row, where any statistic of a column moves."""
    if not factor.variables:
        return False
    tolerance = 1e-6 * np.ptp(factor.fitted, axis=0) if factor.levels is None else 0
    for name in factor.variables:
        column = design.data[name]
        ranks = np.asarray(column, dtype=float) if is_numeric(column) else pd.factorize(column)[0]
        ranks = ranks.reshape(len(ranks), -1)[:, 0]
        for row in (np.nanargmin(ranks), np.nanargmax(ranks)):
            copies = np.full(3, row)
            try:
                values = factor.evaluate({v: design.data[v][copies] for v in factor.variables})
            except ModelError:
                return False
            expected = factor.fitted[copies]
            if values.shape != expected.shape or not (abs(values - expected) <= tolerance).all():
                return False
    return True


def check_no_stored_terms(design: Design, names: Collection[str]) -> None:
    """Raise if a covariate is a stored product, square or log of one of the variables `names`.

    Such a column would keep its observed values while the variable is set.
    """
    numeric = {
        name: np.asarray(column, dtype=float)
        for name, column in design.data.items()
        if column.ndim == 1 and column.dtype.kind in "iufb"
    }
    numeric = {name: column for name, column in numeric.items() if np.isfinite(column).all()}
    covariates = [name for name in numeric if name not in names]
    if not covariates:
        return
    n_rows = len(design.matrix)
    probe = np.linspace(0, n_rows - 1, min(n_rows, _PROBE_ROWS)).astype(int)
    table = np.array([column[probe] for column in numeric.values()])
    is_covariate = np.isin(list(numeric), covariates)
    for name in (name for name in numeric if name in names):
        suspects = _explained(numeric[name][probe], table, table[is_covariate])
        for partner, covariate in np.argwhere(suspects):
            other, stored = list(numeric)[partner], covariates[covariate]
            if stored != other and _explained(
                numeric[name], numeric[other][None], numeric[stored][None]
            ):
                sources = " and ".join(map(repr, dict.fromkeys([name, other])))
                raise ModelError(
                    f"The column {stored!r} in {design.role} was computed from {sources}, and "
                    f"would keep its observed values while {name!r} is set. Write the term in the "
                    "formula instead, as in t:m, I(m**2) or np.log(m)."
                )


def _explained(variable: Array, partners: Array, covariates: Array) -> Array:
    """Say, for each partner u and covariate, whether 1, v, u, vu and log v give it exactly."""

    def standardized(columns: Array) -> Array:
        centered = columns - columns.mean(axis=-1, keepdims=True)
        norms = np.linalg.norm(centered, axis=-1, keepdims=True)
        scaled: Array = centered / np.where(norms > 0, norms, 1)
        return scaled

    logged = np.log(variable) if variable.min() > 0 else variable
    own, partners = standardized(variable), standardized(partners)
    basis = standardized(np.stack(np.broadcast_arrays(own, logged, partners, own * partners), 1))
    covariates = standardized(covariates)
    reach = basis @ covariates.T
    gram = basis @ basis.swapaxes(1, 2) + 1e-13 * np.eye(4)
    unexplained = np.square(covariates).sum(axis=1) - (reach * np.linalg.solve(gram, reach)).sum(1)
    exact: Array = unexplained < 1e-10
    return exact
