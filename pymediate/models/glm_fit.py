"""Read statsmodels' OLS, WLS, GLM, Logit, Probit and Poisson fits."""

from typing import Any

import numpy as np
from statsmodels.discrete import discrete_model as discrete
from statsmodels.genmod import families as sm_families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from pymediate.arrays import ALL_ROWS, Array
from pymediate.design.formula import read_formula
from pymediate.errors import ModelError
from pymediate.models import families, links
from pymediate.models.base import Covariance, Model
from pymediate.models.glm import GeneralizedLinearModel, not_converged
from pymediate.models.newton import Likelihood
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


class GlmFit:
    """The `Fit` of any of `MODEL_CLASSES`."""

    def __init__(self, fit: Any, role: str) -> None:
        self._fit, self._role, model = fit, role, fit.model
        self.formula = read_formula(model, role)
        self._observed = np.asarray(model.endog, dtype=float)
        self._family, self._link = _family_and_link(model, role)
        self._check_response()
        self._coefficients = np.asarray(fit.params, dtype=float)[self.formula.order]
        ones, kind = np.ones(len(self._observed)), type(model)
        # A GLM's `weights` are its working weights, and OLS keeps weights that it ignores.
        self.weights = ones * (model.weights if kind is WLS else getattr(model, "var_weights", 1))
        self.repeats = ones * (model.freq_weights if kind is GLM else 1)
        self._trials = ones * (model.n_trials if kind is GLM else 1)
        self._offset = np.zeros(len(ones))
        if kind not in (OLS, WLS):
            # statsmodels has already taken the log of an exposure.
            for part in (getattr(model, "offset", None), getattr(model, "exposure", None)):
                self._offset += 0 if part is None else part
        if self.formula.response.models_other_level:
            self._observed, self._link = 1 - self._observed, self._link.mirrored()
            self._coefficients, self._offset = -self._coefficients, -self._offset
        self.covariance = _covariance(fit)

    def on_rows(self, rows: Array, sample: Sample, *, is_mediator: bool) -> Model:
        """Return the model on some of the fit's rows, refitted if any that count are left out."""
        fit, order = self._fit, self.formula.order
        is_whole = np.array_equal(rows, np.arange(len(self._observed)))
        design = self.formula.design if is_whole else self.formula.design.take(rows)
        kept = ALL_ROWS if is_whole else rows
        if is_mediator and self._family.support == "binary":
            self._check_binary()
        is_quasi = type(fit.model) is GLM and fit.scale != 1
        model = GeneralizedLinearModel(
            design,
            Likelihood(self._family, self._link, self._observed[kept]),
            self._coefficients,
            sample,
            offset=self._offset[kept],
            trials=self._trials[kept],
            has_free_scale=self._family.has_dispersion or is_quasi,
            is_least_squares=type(fit.model) in (OLS, WLS),
            is_mediator=is_mediator,
            fitted_covariance=lambda: np.asarray(fit.cov_params())[np.ix_(order, order)],
            needs_refit=len(rows) < int(np.count_nonzero(self.weights * self.repeats)),
        )
        # Last, because the model's own checks name a cause where there is one.
        retvals = getattr(fit, "mle_retvals", None) or {}
        if not retvals.get("converged", getattr(fit, "converged", True)):
            raise not_converged(self._role)
        return model

    def _check_response(self) -> None:
        code, (low, high) = self.formula.response.code, self._family.limits
        if self._observed.ndim > 1:
            raise ModelError(
                f"The response of {self._role}, {code}, is not one numeric column. "
                "Make it numeric, or use a binomial model if it has two values."
            )
        if np.ptp(self._observed) == 0:
            raise ModelError(
                f"The response of {self._role}, {code}, is constant, so nothing affects it. "
                "Check its coding and the rows used."
            )
        if not low <= self._observed.min() <= self._observed.max() <= high:
            raise ModelError(
                f"The response of {self._role}, {code}, runs from {self._observed.min():g} to "
                f"{self._observed.max():g}, but a {self._family.name} model needs values from "
                f"{low:g} to {high:g}. Recode it, or use another family."
            )

    def _check_binary(self) -> None:
        if (self._trials != 1).any() or (self._observed % 1).any():
            raise ModelError(
                f"The response of {self._role}, {self.formula.response.code}, is a proportion or "
                "a count of successes, but a binomial mediator must have two values. Use one row "
                "for each trial, or a Gaussian or Poisson model."
            )


def _family_and_link(model: Any, role: str) -> tuple[families.Family, links.Link]:
    if type(model) is not GLM:
        return _FIXED[type(model)]
    if type(model.family) not in _GLM_FAMILIES:
        raise ModelError(
            f"{role} is a GLM of the {type(model.family).__name__} family, which is not "
            f"supported. Use one of {', '.join(family.__name__ for family in _GLM_FAMILIES)}."
        )
    return _GLM_FAMILIES[type(model.family)], links.read_link(model.family.link, model.endog)


def _covariance(fit: Any) -> Covariance:
    """Say which covariance the fit asks for.

    HC and cluster types are computed again, since outside least squares statsmodels gives HC0
    under every HC name, and other corrections than R's.
    """
    name, options = str(fit.cov_type), getattr(fit, "cov_kwds", None) or {}
    is_rescaled = options.get("scaling_factor") is not None
    if name == "nonrobust":
        scale = getattr(fit.model, "scaletype", None)
        is_default = scale is None or str(scale).lower() == "x2"
        return Covariance("model", "model") if is_default else Covariance("fitted", "fixed scale")
    if name.upper() in ("HC0", "HC1", "HC2", "HC3"):
        return Covariance("fitted" if is_rescaled else name.upper(), name.upper())
    if name.lower() == "cluster":
        groups = np.squeeze(np.asarray(options["groups"]))
        if groups.ndim > 1:
            return Covariance("fitted", "two-way cluster", allows_dependence=True)
        is_standard = options.get("use_correction", True) and not is_rescaled
        return Covariance("cluster" if is_standard else "fitted", "cluster", groups, True)
    name = name.replace("_", " ")
    return Covariance("fitted", name, allows_dependence=name != "fixed scale")
