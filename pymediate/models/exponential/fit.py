"""Read statsmodels' OLS, WLS, GLM, Logit, Probit and Poisson fits."""

from typing import Any

import numpy as np
from statsmodels.discrete import discrete_model as discrete
from statsmodels.genmod import families as sm_families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from pymediate.arrays import Array
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit, Model, Use
from pymediate.models.exponential import families
from pymediate.models.exponential.model import GeneralizedLinearModel, not_converged
from pymediate.models.exponential.newton import Likelihood
from pymediate.sampling import Sample

_FIXED: dict[type, tuple[families.Family, links.Link]] = {
    OLS: (families.Gaussian(), links.Identity()),
    WLS: (families.Gaussian(), links.Identity()),
    discrete.Logit: (families.Binomial(), links.Logit()),
    discrete.Probit: (families.Binomial(), links.Probit()),
    discrete.Poisson: (families.Poisson(), links.Log()),
}
_GLM_FAMILIES = {
    sm_families.Gaussian: families.Gaussian(),
    sm_families.Binomial: families.Binomial(),
    sm_families.Poisson: families.Poisson(),
    sm_families.Gamma: families.Gamma(),
    sm_families.InverseGaussian: families.InverseGaussian(),
}
MODEL_CLASSES = (*_FIXED, GLM)
_ROUNDING = 1e-6


class GlmFit(Fit):
    """The `Fit` of any of `MODEL_CLASSES`."""

    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        model = fit.model
        self._observed = np.asarray(model.endog, dtype=float)
        self._family, self._link = _family_and_link(model, role)
        self._check_response()
        self._coefficients = np.asarray(fit.params, dtype=float)[self.formula.order]
        ones, kind, is_glm = np.ones(len(self._observed)), type(model), isinstance(model, GLM)
        # A GLM's `weights` are its working weights, and OLS keeps weights that it ignores.
        self.weights = ones * (model.weights if kind is WLS else getattr(model, "var_weights", 1))
        self.repeats = ones * (model.freq_weights if is_glm else 1)
        self._trials = ones * (model.n_trials if is_glm else 1)
        self._offset = np.zeros(len(ones)) if kind in (OLS, WLS) else self.read_offset()
        if self.formula.response.models_other_level:
            self._observed, self._link = 1 - self._observed, self._link.mirrored()
            self._coefficients, self._offset = -self._coefficients, -self._offset

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        fit, order = self.fit, self.formula.order
        if use.is_mediator and self._family.support == "binary":
            self._check_binary()
        is_quasi = isinstance(fit.model, GLM) and fit.scale != 1
        model = GeneralizedLinearModel(
            self.formula.design.take(rows),
            Likelihood(self._family, self._link, self._observed[rows]),
            self._coefficients,
            sample,
            offset=self._offset[rows],
            trials=self._trials[rows],
            has_free_scale=self._family.has_dispersion or is_quasi,
            is_least_squares=type(fit.model) in (OLS, WLS),
            is_mediator=use.is_mediator,
            fitted_covariance=lambda: np.asarray(fit.cov_params())[np.ix_(order, order)],
            needs_refit=self.loses_rows(rows),
            penalty=self.penalty(rows),
        )
        # Last, because the model's own checks name a cause where there is one.
        retvals = getattr(fit, "mle_retvals", None) or {}
        # With large counts, rounding keeps IRLS from passing its own test even at the maximum.
        is_converged = getattr(fit, "converged", True) or model.shortfall < _ROUNDING
        if not retvals.get("converged", is_converged):
            raise not_converged(self.role)
        model.units = self._units()
        return model

    def penalty(self, rows: Array) -> Array | None:
        """Return the matrix P, if the fit minimized the deviance plus b'Pb."""
        return None

    def _units(self) -> str:
        response = self.formula.response
        if response.event is not None:
            return f"probability that {response.label} is {response.event}"
        if response.successes is not None:
            return f"probability of {response.successes} in one trial"
        if self._family.support == "binary" and not (self._observed % 1).any():
            return f"probability that {response.label} is 1"
        return f"mean of {response.label}"

    def _check_response(self) -> None:
        code, (low, high) = self.formula.response.code, self._family.limits
        if self._observed.ndim > 1:
            raise ModelError(
                f"The response of {self.role}, {code}, is not one numeric column. "
                "Make it numeric, or use a binomial model if it has two values."
            )
        if np.ptp(self._observed) == 0:
            raise ModelError(
                f"The response of {self.role}, {code}, is constant, so nothing affects it. "
                "Check its coding and the rows used."
            )
        if not low <= self._observed.min() <= self._observed.max() <= high:
            raise ModelError(
                f"The response of {self.role}, {code}, runs from {self._observed.min():g} to "
                f"{self._observed.max():g}, but a {self._family.name} model needs values from "
                f"{low:g} to {high:g}. Recode it, or use another family."
            )

    def _check_binary(self) -> None:
        if (self._trials != 1).any() or (self._observed % 1).any():
            raise ModelError(
                f"The response of {self.role}, {self.formula.response.code}, is a proportion or "
                "a count of successes, but a binomial mediator must have two values. Use one row "
                "for each trial, or a Gaussian or Poisson model."
            )


def _family_and_link(model: Any, role: str) -> tuple[families.Family, links.Link]:
    if not isinstance(model, GLM):
        return _FIXED[type(model)]
    link = links.read_link(model.family.link, model.endog)
    if type(model.family) is sm_families.NegativeBinomial:
        return families.NegativeBinomial(model.family.alpha), link
    if type(model.family) not in _GLM_FAMILIES:
        raise ModelError(
            f"{role} is a GLM of the {type(model.family).__name__} family, which is not "
            f"supported. Use {', '.join(family.__name__ for family in _GLM_FAMILIES)} or "
            "NegativeBinomial."
        )
    return _GLM_FAMILIES[type(model.family)], link
