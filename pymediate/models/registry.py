"""Find the adapter for a user's fit."""

from typing import Any

from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.gam.generalized_additive_model import GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.mixed_linear_model import MixedLM
from statsmodels.regression.quantile_regression import QuantReg

from pymediate.errors import ModelError
from pymediate.models import counts
from pymediate.models.additive import AalenFit
from pymediate.models.base import Fit
from pymediate.models.censored import SurvregFit, TobitFit
from pymediate.models.cox import CoxFit
from pymediate.models.exponential import fit as glm
from pymediate.models.exponential.gam import GamFit
from pymediate.models.fitters.aalen import Aalen
from pymediate.models.fitters.censored import Survreg, Tobit
from pymediate.models.foreign import ForeignFit
from pymediate.models.hurdle.fit import TwoPart, TwoPartFit
from pymediate.models.mixed.generalized import GeneralizedMixedFit, is_mixedlm_fit
from pymediate.models.mixed.linear import LinearMixedFit
from pymediate.models.nominal import NominalFit
from pymediate.models.ordered import OrderedFit
from pymediate.models.quantile.model import QuantileFit

# By exact class: GEE and GLMGam derive from GLM, and are other models.
ADAPTERS: dict[type, type[Fit]] = {
    **dict.fromkeys(glm.MODEL_CLASSES, glm.GlmFit),
    **dict.fromkeys(counts.MODEL_CLASSES, counts.CountFit),
    OrderedModel: OrderedFit,
    MNLogit: NominalFit,
    MixedLM: LinearMixedFit,
    Tobit: TobitFit,
    Survreg: SurvregFit,
    TwoPart: TwoPartFit,
    PHReg: CoxFit,
    Aalen: AalenFit,
    QuantReg: QuantileFit,
    GLMGam: GamFit,
}


def read_fit(fit: Any, role: str) -> Fit:
    """Adapt a fitted model. Messages call it `role`."""
    if isinstance(fit, ForeignFit):
        return fit.adapt(role)
    if type(fit).__module__.startswith("rpy2."):
        raise ModelError(f"{role} is an R object. Pass pymediate.r.from_r({role}) instead.")
    if hasattr(fit, "fit") and hasattr(fit, "endog"):
        raise ModelError(f"{role} has not been fitted. Call .fit() on it and pass the result.")
    if is_mixedlm_fit(fit):
        return GeneralizedMixedFit(fit, role)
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
    is_restricted = any(hasattr(fit, mark) for mark in ("trimmed", "constraints"))
    if is_restricted or not hasattr(fit, "cov_params"):
        raise ModelError(
            f"{role} is a regularized or constrained fit, whose sampling error is not that of "
            "maximum likelihood. Fit it with .fit()."
        )
    return ADAPTERS[type(fit.model)](fit, role)
