"""Fit a two-part model, for a response that piles up at a floor or a ceiling."""

import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS

from pymediate.arrays import Array
from pymediate.design.dialect.terms import sides
from pymediate.design.dialect.translation import translate
from pymediate.design.limits import Limit
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError
from pymediate.models import links
from pymediate.models.fitters.inputs import choose, from_formula, read_labels, read_weights
from pymediate.models.hurdle.fit import TwoPart, TwoPartFit
from pymediate.models.hurdle.link import TwoPartMean
from pymediate.models.hurdle.results import TwoPartResults

DISTRIBUTIONS = ("lognormal", "normal", "gamma")
_LINKS = {
    "probit": (links.Probit(), families.links.Probit),
    "logit": (links.Logit(), families.links.Logit),
}


def two_part(
    formula: str,
    data: Any,
    *,
    zero_formula: str | None = None,
    link: str = "probit",
    dist: str = "lognormal",
    limit: float = 0,
    side: str = "lower",
    weights: Any = None,
    cluster: Any = None,
    eval_env: dict[str, Any] | None = None,
) -> TwoPartResults:
    """Model whether a response is off its limit, and apart from that how far.

    Parameters
    ----------
    formula, data
        In R's dialect or patsy's. Rows with a missing value in either formula are dropped.
    zero_formula
        The terms for being off the limit, as in "~ t + x". By default, those of `formula`.
    link
        "probit" or "logit", for being off the limit.
    dist
        "lognormal", "normal" or "gamma" (with a log link), for the distance from the limit.
    limit, side
        The value that the response piles up at, and whether it is the "lower" or "upper" one.
    weights, cluster
        Sampling weights and cluster labels, each a column's name or a vector.
    eval_env
        The names that the formulas see. By default, the caller's.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> fit = two_part("mdvis ~ idp + disea", sm.datasets.randhie.load_pandas().data)
    >>> round(float(fit.params["zero:idp"]), 3)
    -0.236
    """
    link = choose("link", link, _LINKS)
    mean = TwoPartMean(
        Limit.read(limit, side), _LINKS[link][0], choose("dist", dist, DISTRIBUTIONS)
    )
    texts = [formula, *([] if zero_formula is None else [_with_response(formula, zero_formula)])]
    given = None if weights is None else read_weights(weights, data)
    parts, rows = _on_shared_rows(texts, data, given, eval_env or callers_names())
    model = parts[0]
    model.zero, model.link = parts[-1], mean
    model.weights = np.ones(len(rows)) if given is None else given[rows]
    model.clusters = None if cluster is None else read_labels("cluster", cluster, data, rows)
    adapter = TwoPartFit(SimpleNamespace(model=model), "the model")
    adapter.check_counts(np.flatnonzero(model.weights))
    results = TwoPartResults(model, *_fit_parts(model, adapter.distances, _LINKS[link][1]()))
    # This checks for separation.
    results.cov_params()
    return results


def _with_response(formula: str, zero_formula: Any) -> str:
    if not isinstance(zero_formula, str):
        raise ArgumentError(f'zero_formula must be text, such as "~ t + x"; got {zero_formula!r}.')
    return f"{sides(formula)[0]}~ {sides(zero_formula)[1]}"


def _on_shared_rows(
    texts: list[str], data: Any, weights: Array | None, names: Any
) -> tuple[list[TwoPart], Array]:
    """Build each formula on the rows that are complete in all, and return their positions."""
    kept = weights
    for _ in texts:
        found = [translate(t, data, names, vectors=[kept], is_polynomial=False) for t in texts]
        if np.array_equal(found[0].rows, found[-1].rows):
            break
        kept = np.full(len(found[0].frame), np.nan)
        kept[np.intersect1d(found[0].rows, found[-1].rows)] = 1
    return [from_formula(TwoPart, own.formula, own.frame, names) for own in found], found[0].rows


def _fit_parts(model: TwoPart, distances: Array, link: Any) -> tuple[Any, Any]:
    is_used, dist = model.weights > 0, model.link.dist
    is_off, name = is_used & (distances > 0), model.endog_names
    zero, amount = model.zero.data.orig_exog[is_used], model.data.orig_exog[is_off]
    response = pd.Series(distances[is_off], amount.index, name=name)
    with warnings.catch_warnings():
        # Separation, and a failure to converge, become errors afterwards.
        warnings.simplefilter("ignore")
        indicator = pd.Series(1.0 * is_off[is_used], zero.index, name=f"positive({name})")
        chance = GLM(indicator, zero, families.Binomial(link), var_weights=model.weights[is_used])
        if dist == "gamma":
            family = families.Gamma(families.links.Log())
            size = GLM(response, amount, family, var_weights=model.weights[is_off]).fit(tol=1e-12)
        else:
            logged = np.log(response) if dist == "lognormal" else response
            size = WLS(logged, amount, model.weights[is_off]).fit()
        return chance.fit(tol=1e-12), size
