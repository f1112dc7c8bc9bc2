"""Every supported kind of model, with its twin in R."""

import warnings
from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

from r_reference.reference import RModel

_links = sm.families.links
LINKS = {
    "identity": _links.Identity,
    "log": _links.Log,
    "inverse": _links.InversePower,
    "sqrt": _links.Sqrt,
    "1/mu^2": _links.InverseSquared,
    "logit": _links.Logit,
    "probit": _links.Probit,
    "cloglog": _links.CLogLog,
    "cauchit": _links.Cauchy,
    "loglog": _links.LogLog,
    "logc": _links.LogC,
}
FAMILIES = {
    "gaussian": (sm.families.Gaussian, "real", ["identity", "log", "inverse"]),
    "binomial": (
        sm.families.Binomial,
        "binary",
        ["logit", "probit", "cloglog", "cauchit", "log", "identity", "loglog", "logc"],
    ),
    "poisson": (sm.families.Poisson, "counts", ["log", "identity", "sqrt"]),
    "Gamma": (sm.families.Gamma, "positive", ["inverse", "log", "identity"]),
    "inverse.gaussian": (
        sm.families.InverseGaussian,
        "positive",
        ["1/mu^2", "inverse", "log", "identity"],
    ),
}


@dataclass(frozen=True)
class Kind:
    fitter: str
    family: str
    link: str

    def __str__(self):
        return f"{self.family}({self.link})" if self.fitter == "glm" else self.fitter

    @property
    def support(self):
        return FAMILIES[self.family][1]

    def fit(self, formula, data, weights=None, **arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self.fitter == "glm":
                family = FAMILIES[self.family][0](LINKS[self.link]())
                model = smf.glm(formula, data, family=family, var_weights=weights, **arguments)
                # From a constant mean, which is in range under every link.
                start = np.zeros(model.exog.shape[1])
                start[0] = family.link(model.endog.mean())
                return model.fit(start, tol_criterion="params", tol=1e-11, maxiter=500)
            if self.fitter == "ols":
                is_plain = weights is None
                return (
                    smf.ols(formula, data) if is_plain else smf.wls(formula, data, weights=weights)
                ).fit()
            return getattr(smf, self.fitter)(formula, data, **arguments).fit(disp=0)

    def in_r(self, formula, weights=""):
        if self.fitter == "ols":
            return RModel(formula, weights=weights)
        return RModel(formula, self.family, self.link, weights)


def glm(family, link):
    return Kind("glm", family, link)


OLS = Kind("ols", "gaussian", "identity")
LOGIT = Kind("logit", "binomial", "logit")
PROBIT = Kind("probit", "binomial", "probit")
POISSON = Kind("poisson", "poisson", "log")
GLMS = [glm(family, link) for family, (_, _, links) in FAMILIES.items() for link in links]
KINDS = [OLS, LOGIT, PROBIT, POISSON, *GLMS]
IN_R = [kind for kind in KINDS if kind.link not in ("loglog", "logc")]
ONE_OF_EACH = [OLS, LOGIT, POISSON, glm("Gamma", "log"), glm("inverse.gaussian", "log")]


def formulas(kind_m, kind_y, join="+"):
    """The two formulas for the simulated data that R shares."""
    m = f"m_{kind_m.support}"
    return f"{m} ~ t + x", f"y_{kind_y.support}_{kind_m.support} ~ t {join} {m} + x"
