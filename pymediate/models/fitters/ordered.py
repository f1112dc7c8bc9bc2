"""R's `polr`."""

import warnings
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import stats
from statsmodels.base.model import Model
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate.design.writing import callers_names
from pymediate.errors import DataError, ModelError
from pymediate.models.categorical import MOST_CATEGORIES
from pymediate.models.fitters.inputs import choose, from_formula, read_call
from pymediate.models.fitters.linear import identified
from pymediate.models.fitters.offsets import asking_for_offset
from pymediate.models.ordered import OrderedFit

METHODS = {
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
    return ordered_regression(formula, data, choose("method", method, METHODS), callers_names())


def ordered_regression(formula: str, data: Any, method: str, names: Mapping[str, Any]) -> Any:
    """Return the fit of `polr`, for a formula that sees `names`."""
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
    model = OrderedModel(codes, built.data.orig_exog, offset, METHODS[method], hasconst=False)
    model.formula, model.labels = found.formula, np.array(levels, dtype=object)
    for name in ("frame", "formula", "orig_endog", "missing_row_idx", "model_spec", "design_info"):
        if hasattr(built.data, name):
            setattr(model.data, name, getattr(built.data, name))
    model.data.ynames = found.formula.response[0].shown
    model.data.xnames[1 - len(levels) :] = map("{}/{}".format, levels, levels[1:])
    fit = _fit_ordered(model)
    return asking_for_offset(fit) if vectors else fit


def _fit_ordered(model: Any) -> Any:
    """Return an OrderedModel's result at the maximum, which its own optimizers are slow to find."""
    adapter = OrderedFit(SimpleNamespace(model=model, params=model.start_params), "The model")
    best, sample = adapter.alone()
    root = adapter.to_ours.T @ best.covariance_root("model", sample)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = model.fit(best.params @ adapter.to_ours, "bfgs", 0, disp=False, skip_hessian=True)
    fit._results.normalized_cov_params = root @ root.T
    fit.mle_retvals.update(converged=True, warnflag=0)
    return fit
