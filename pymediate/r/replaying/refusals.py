"""The analyses that are not replayed: those for which R's estimate is wrong, or R has none."""

import re
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.levels import is_numeric, observed_levels
from pymediate.design.matrix import Design
from pymediate.design.scales import Scale
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit
from pymediate.models.exponential.fit import GlmFit
from pymediate.models.exponential.model import GeneralizedLinearModel
from pymediate.r.replaying.columns import has_own_contrasts, is_ordered, source_column

# Calls whose value in one row depends on the other rows.
_LEARNS = re.compile(
    r"\b(mean|median|sd|std|var|min|max|sum|quantile|percentile|rank"
    r"|scale|center|standardize|poly|ns|bs|cr)\("
)


def wrong_in_r(cause: str) -> NoReturn:
    """Raise, since R prints a wrong estimate or stops."""
    raise ModelError(
        f"R's estimate is wrong here, or it has none, so it is not replayed: {cause}. "
        "Use pymediate.mediate(), which gives the right one."
    )


def not_covered(what: str, remedy: str = "Use pymediate.mediate().") -> NoReturn:
    """Raise, since R's draws for this are not reproduced."""
    raise ModelError(f"replay() does not cover {what}. {remedy}")


def check_fit(fit: Fit, *, has_own_covariance: bool) -> None:
    """Raise unless R would hold the fit as an `lm` or a `glm`."""
    if type(fit) is not GlmFit:
        not_covered(
            f"{fit.role}, which is not a linear or generalized linear model fitted in Python"
        )
    if (fit.repeats != 1).any():
        not_covered(f"the freq_weights of {fit.role}", "Pass R's weights as var_weights.")
    if not fit.weights.all():
        not_covered(f"the zero weights of {fit.role}")
    if fit.covariance.kind != "model" and not has_own_covariance:
        not_covered(
            f"the {fit.covariance.name} covariance of {fit.role}, since R's fits hold none",
            "Pass the robust_se or cluster of the R call, or fit it without cov_type.",
        )


def check_model(model: GeneralizedLinearModel, *, is_mediator: bool) -> None:
    """Raise for an offset, or a family or link whose draws are not reproduced."""
    role, family = model.design.role, model.family
    if model.offset.any():
        wrong_in_r(f"R drops the offset of {role}")
    if isinstance(model.link, links.Mirrored):
        not_covered(
            f"the link of {role}, which R lacks",
            "If statsmodels modelled the first level, fit it with pymediate.models.glm().",
        )
    is_quasi = model.has_free_scale and not family.has_dispersion
    if family.name == "negative binomial" or (
        is_mediator and (is_quasi or family.support == "positive")
    ):
        not_covered(f"{role}, whose family is {'quasi-' * is_quasi}{family.name}")


def check_drawn_terms(design: Design, names: Collection[str], stand_in: str | None) -> None:
    """Raise if R's quasi-Bayesian method would rebuild the design wrongly once `names` are set."""
    for code, factor in design.factors.items():
        touched = sorted(factor.variables.intersection(names))
        if has_own_contrasts(design, factor):
            wrong_in_r(f"R pairs the coefficients of {code} with its default contrasts")
        if touched and code != stand_in and source_column(design, factor) is None:
            wrong_in_r(f"R keeps {code} at its observed values while it sets {touched[0]!r}")
        if touched and factor.levels is not None and is_ordered(design, factor):
            wrong_in_r(f"R sets the ordered factor {code} as if it were unordered")


def check_resampled_terms(design: Design, names: Collection[str], stand_in: str | None) -> None:
    """Raise if R's bootstrap cannot set `names`, which it must find as terms of their own."""
    for name in names:
        factors = design.factors_of(name)
        is_term = (f.code == stand_in or source_column(design, f) is not None for f in factors)
        if factors and not any(is_term):
            wrong_in_r(f"R cannot set {name!r}, which {design.role} has only in {factors[0].code}")


def check_refitted_terms(design: Design, sources: Collection[Design]) -> None:
    """Raise if R, fitting again from the terms of `sources`, would work a term out afresh.

    Without its columns among those terms R stops, and the term is replayed as a stored column.
    """
    at_hand = {name for own in sources for f in own.factors.values() for name in _named(own, f)}
    for code, factor in design.factors.items():
        if _LEARNS.search(code) and factor.variables <= at_hand and not _named(design, factor):
            not_covered(
                f"{code}, which R works out afresh whenever it fits {design.role} on other rows",
                "Store it as a column in both languages, or use pymediate.mediate().",
            )


def _named(design: Design, factor: Factor) -> frozenset[str]:
    return frozenset() if source_column(design, factor) is None else factor.variables


def check_binary_coding(name: str, scale: Scale, column: Any) -> None:
    """Raise unless a failure is 0 or the first level, and a success 1 or the second."""
    drawn, in_r = scale.column(np.arange(2)).tolist(), observed_levels(column)
    if drawn != ([0, 1] if is_numeric(column) else in_r):
        wrong_in_r(f"R takes its draws of 0 and 1 for {name!r}, whose values they code as {drawn}")


def check_clusters(cluster: Any, fit: Fit) -> None:
    """Raise if R would give the rows that the fit kept the labels of other rows."""
    frame, rows = fit.formula.frame, fit.formula.rows
    labels = frame.column(cluster) if isinstance(cluster, str) else cluster
    if len(labels) == len(rows):
        return
    codes = pd.factorize(pd.Series(np.asarray(labels)))[0]
    if not np.array_equal(pd.factorize(codes[rows])[0], codes[: len(rows)]):
        wrong_in_r(
            f"{fit.role} dropped rows, and R gives the rest the first {len(rows)} cluster labels "
            "(if the script passed the labels of the complete rows, pass those)"
        )


def check_finite(means: Array) -> None:
    """Raise if some draw has no value."""
    if not np.isfinite(means).all():
        wrong_in_r("some draws give the outcome no finite mean")
