"""The analyses that are not replayed: those for which R's estimate is wrong, or R has none."""

from collections.abc import Collection
from typing import NoReturn

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Design
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit
from pymediate.models.glm.fit import GlmFit
from pymediate.models.glm.model import GeneralizedLinearModel
from pymediate.r.replaying.columns import has_own_contrasts, is_ordered, source_column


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
        not_covered(f"{fit.role}, which is neither a linear nor a generalized linear model")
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


def check_finite(means: Array) -> None:
    """Raise if some draw has no value."""
    if not np.isfinite(means).all():
        wrong_in_r("some draws give the outcome no finite mean")
