"""R's `lmer`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams

from pymediate.arrays import Array
from pymediate.design.dialect.translation import Translation
from pymediate.design.writing import callers_names
from pymediate.errors import DataError, ModelError
from pymediate.models.base import Use
from pymediate.models.fitters.inputs import from_formula, read_call
from pymediate.models.fitters.linear import identified
from pymediate.models.mixed.linear import LinearMixedFit, LinearMixedModel
from pymediate.sampling import Sample

# Relative to the residual variance. statsmodels takes one under 1e-10 for an infinite one.
_LEAST_VARIANCE = 2e-10


def lmer(formula: str, data: Any, *, reml: bool = True) -> Any:
    """Fit a linear mixed model from an R formula, as `lme4::lmer` does.

    Parameters
    ----------
    formula, data
        In R's dialect, with one grouping factor, as in "y ~ t + (1 + t | school)". Random terms
        are all correlated, or with `||` or one in each pair of brackets all uncorrelated.
    reml
        Whether to maximize the restricted likelihood, or else the likelihood.

    Returns
    -------
    statsmodels' MixedLM result.
    """
    names = callers_names()
    found, _ = read_call(formula, data, names, {}, allowed=["random"])
    random, (fixed, frame) = found.parts.random, found.on_complete_rows()
    terms = sorted((term for own in random for term in own.terms), key=bool)
    group, labels = read_groups(found)
    frame = frame.copy(deep=False)
    frame[group] = labels
    model = from_formula(
        MixedLM, fixed, frame, names, groups=group, re_formula=found.right_side(terms)
    )
    free = None
    if len(random) > 1 or not random[0].is_correlated:
        is_mixed = any(own.is_correlated and len(own.terms) > 1 for own in random)
        if is_mixed or model.k_re != len(terms) or len(set(terms)) < len(terms):
            raise ModelError(
                "The random terms must be all correlated, as in (1 + t + x | g), or distinct, "
                "numeric and all uncorrelated, as in (1 + t + x || g)."
            )
        free = MixedLMParams.from_components(np.ones(model.k_fe), np.eye(model.k_re))
    return _fit(identified(model), reml, free)


def read_groups(found: Translation) -> tuple[str, Any]:
    """Return the grouping column's name, and its labels on the complete rows."""
    (name,), labels = found.parts.random[0].group.names, pd.Series(found.groups).iloc[found.rows]
    column = found.frame[name].iloc[found.rows]
    if not np.array_equal(pd.factorize(column)[0], pd.factorize(labels)[0]):
        raise ModelError("The group of a random term must be a column. Store it as one.")
    if not 2 <= column.nunique() < len(column):
        raise DataError(f"{name!r} must have at least two groups, and fewer groups than rows.")
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return name, (column.cat.remove_unused_categories() if is_categorical else column).array


def _fit(model: Any, reml: bool, free: Any) -> Any:
    """statsmodels' optimizers stop short near a zero variance, so it is handed the maximum."""

    def at(relative_covariance: Array) -> Any:
        start = MixedLMParams.from_components(np.zeros(model.k_fe), relative_covariance)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return model.fit(start, reml=reml, free=free, method="bfgs", gtol=np.inf)

    unit, ones = np.diag(1 / np.square(model.exog_re).mean(axis=0)), np.ones(len(model.endog))
    with np.errstate(all="ignore"):
        adapter = LinearMixedFit(at(unit)._results, "The model")
        rows, use = np.arange(len(ones)), Use(is_mediator=False)
        best = LinearMixedModel(adapter, rows, Sample(ones, ones), use)
    values, vectors = np.linalg.eigh(best.relative_covariance)
    added = (vectors * np.maximum(_LEAST_VARIANCE - values, 0)) @ vectors.T
    if np.trace(added / np.diag(unit)) > 1e-4:
        raise ModelError(
            "A random slope's variance is too small for statsmodels to hold, in its units. "
            "Rescale that column to a size near one."
        )
    return at(best.relative_covariance + added)
