"""Find the adapter for a user's fit."""

from collections.abc import Callable
from typing import Any

from pymediate.errors import ModelError
from pymediate.models import glm_fit
from pymediate.models.base import Fit

# By exact class: GEE and GLMGam derive from GLM, and are other models.
ADAPTERS: dict[type, Callable[[Any, str], Fit]] = dict.fromkeys(
    glm_fit.MODEL_CLASSES, glm_fit.GlmFit
)


def read_fit(fit: Any, role: str) -> Fit:
    """Adapt a fitted model. Messages call it `role`."""
    if hasattr(fit, "fit") and hasattr(fit, "endog"):
        raise ModelError(f"{role} has not been fitted. Call .fit() on it and pass the result.")
    # statsmodels' wrapper builds a labelled pandas object on every read.
    fit = getattr(fit, "_results", fit)
    if not (hasattr(fit, "model") and hasattr(fit, "params")):
        raise ModelError(
            f"{role} must be a fitted statsmodels formula model, such as "
            f'statsmodels.formula.api.ols("m ~ t + x", data).fit(); got {type(fit).__name__}.'
        )
    if type(fit.model) not in ADAPTERS:
        raise ModelError(
            f"{role} is a {type(fit.model).__name__} model, which is not supported. "
            f"Use one of {', '.join(kind.__name__ for kind in ADAPTERS)}."
        )
    if any(hasattr(fit, mark) for mark in ("trimmed", "constraints")) or not hasattr(
        fit, "cov_type"
    ):
        raise ModelError(
            f"{role} is a regularized or constrained fit, whose sampling error is not that of "
            "maximum likelihood. Fit it with .fit()."
        )
    return ADAPTERS[type(fit.model)](fit, role)
