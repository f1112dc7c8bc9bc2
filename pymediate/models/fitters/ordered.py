"""R's `polr`."""

import warnings
from typing import Any

import numpy as np
from scipy import stats
from scipy.linalg import block_diag
from statsmodels.base.model import Model
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate.arrays import triangular_root
from pymediate.design.writing import callers_names
from pymediate.errors import DataError, ModelError
from pymediate.models.categorical import MOST_CATEGORIES
from pymediate.models.fitters.inputs import choose, from_formula, read_call
from pymediate.models.fitters.linear import identified

_DISTRIBUTIONS = {
    "logistic": stats.logistic,
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
}


class _Columns(Model):  # type: ignore[misc]
    """Builds the columns, since OrderedModel's own formulas take only a bare, ordered response."""

    _formula_max_endog = None


def polr(formula: str, data: Any, *, method: str = "logistic") -> Any:
    """Fit an ordered logit or probit model from an R formula, as `MASS::polr` does.

    Parameters
    ----------
    formula, data
        In R's dialect. The response's levels are in the order of its categories, or else sorted.
    method
        "logistic", "probit", "cloglog" or "loglog".

    Returns
    -------
    statsmodels' OrderedModel result. R's `zeta` is
    `fit.model.transform_threshold_params(fit.params)[1:-1]`.
    """
    distribution, names = _DISTRIBUTIONS[choose("method", method, _DISTRIBUTIONS)], callers_names()
    found, vectors = read_call(formula, data, names, {}, response="levels", allowed=["offset"])
    levels = found.formula.response[0].levels or []
    if not 2 <= len(levels) <= MOST_CATEGORIES:
        raise DataError(
            f"The response has {len(levels)} levels, and from 2 to {MOST_CATEGORIES} are "
            "supported. Merge some, or use lm()."
        )
    if () not in found.parts.terms or len(found.parts.terms) < 2:
        raise ModelError("An ordered model needs a term, and keeps its intercept. Change them.")
    identified(from_formula(_Columns, found.formula, found.frame, names))
    built = from_formula(_Columns, found.formula, found.frame, names, drop_cols=["Intercept"])
    codes = built.data.orig_endog @ np.arange(len(levels))
    offset = vectors["offset"][found.rows] if vectors else None
    model = OrderedModel(codes, built.data.orig_exog, offset, distribution)
    model.formula, model.labels = found.formula, np.array(levels, dtype=object)
    for name in ("frame", "formula", "orig_endog", "missing_row_idx", "model_spec", "design_info"):
        if hasattr(built.data, name):
            setattr(model.data, name, getattr(built.data, name))
    model.data.ynames = found.formula.response[0].shown
    model.data.xnames[1 - len(levels) :] = map("{}/{}".format, levels, levels[1:])
    return _fit(model)


def _fit(model: Any) -> Any:
    """statsmodels takes derivatives by differences, which are accurate on whitened columns."""
    center, width = model.exog.mean(axis=0), model.exog.shape[1]
    basis = np.linalg.inv(triangular_root(model.exog - center)) * len(model.exog) ** 0.5
    whitened = OrderedModel(model.endog, (model.exog - center) @ basis, model.offset, model.distr)
    change = block_diag(basis, np.eye(model.k_levels - 1))
    change[width, :width] = center @ basis
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        best = whitened.fit(method="bfgs", gtol=1e-8, maxiter=500, disp=False)
        fit = model.fit(change @ best.params, "bfgs", maxiter=0, disp=False, skip_hessian=True)
    if not (np.abs(best.mle_retvals["gopt"]).max() < 1e-6 and np.isfinite(best.bse).all()):
        raise ModelError(
            "The ordered model did not converge. Remove any term that predicts the response "
            "perfectly, or merge sparse levels."
        )
    fit._results.normalized_cov_params = change @ best.cov_params() @ change.T
    fit.mle_retvals.update(converged=True, warnflag=0)
    return fit
