"""Tell the plain linear, probit and logit regressions from every other model."""

from typing import Any

import numpy as np

from pymediate.models import links
from pymediate.models.base import Model
from pymediate.models.exponential.fit import MODEL_CLASSES


def plain_kind(fit: Any, model: Model) -> str:
    """Return "linear", "probit" or "logit", or else what the fit is, in words."""
    inner = getattr(fit, "model", fit)
    name = type(inner).__name__
    if type(inner) not in MODEL_CLASSES:
        return f"of the class {name}"
    has_trials = np.any(getattr(inner, "n_trials", 1) != 1)
    if model.is_probability and (has_trials or (model.observed % 1).any()):
        return "a binomial model of proportions or several trials"
    if model.law.support == "real" and isinstance(model.link, links.Identity):
        return "linear"
    if model.is_probability and isinstance(model.link, links.Probit | links.Logit):
        return type(model.link).__name__.lower()
    family = getattr(inner, "family", None)
    if family is None:
        return f"of the class {name}"
    return f"a {type(family).__name__} GLM with the {type(family.link).__name__} link"
