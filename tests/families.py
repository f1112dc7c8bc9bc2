"""Each family as the contract tests see it: how to simulate it, fit it and predict from it.

The predictions and distributions come from statsmodels and SciPy, and share no code with the
package's engine.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import models
from tests.kinds import LOGIT, OLS, POISSON, glm
from tests.support import distribution

# Bounded, so that every pair of families has a finite mean.
TERM = "np.tanh(m / 3)"
SCHOOLS = 50
SCORES = np.array([0, 1, 3])
_PROBABILITIES = special.expit(np.linspace(-16, 16, 65))
_DENSITY = _PROBABILITIES * (1 - _PROBABILITIES)


@dataclass(frozen=True)
class Family:
    """`law` gives a mediator's values and weights for each row, and `predict` an outcome's mean.

    `summarize` gives the true quantity from the signal and the responses, if it is not their mean.
    `roles` and `in_r` say where it can stand, and where another test compares it with R.
    A family without `law` or `predict` is checked by its own tests there.
    """

    name: str
    simulate: Callable
    fitter: Callable
    law: Callable | None = None
    predict: Callable | None = lambda fit, rows: fit.predict(rows)
    options: dict = field(default_factory=dict)
    summarize: Callable | None = None
    roles: str = "my"
    in_r: str = ""
    takes_every_option: bool = True
    n_rows: int = 5000
    term: str = TERM

    def __str__(self):
        return self.name

    def fit(self, formula, rows):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.fitter(formula, rows)


def _quantiles(law):
    return law.ppf(_PROBABILITIES), _DENSITY / _DENSITY.sum()


def _counts(law, inflation=0):
    values = np.arange(int(law.isf(1e-9).max()) + 1)
    return values, (1 - inflation) * law.pmf(values) + inflation * (values == 0)


def _glm_law(fit, rows):
    law = distribution(fit, np.asarray(fit.predict(rows))[:, None])
    return _counts(law) if hasattr(law, "pmf") else _quantiles(law)


def _category_law(fit, rows):
    return SCORES, np.asarray(fit.predict(rows))


def _negative_binomial(mean, alpha):
    return stats.nbinom(1 / alpha, 1 / (1 + alpha * np.asarray(mean)[:, None]))


def _inflated_law(fit, rows):
    mean = np.asarray(fit.predict(rows, exog_infl=np.ones((len(rows), 1)), which="mean-main"))
    has_alpha = "alpha" in fit.params
    law = (
        _negative_binomial(mean, fit.params["alpha"]) if has_alpha else stats.poisson(mean[:, None])
    )
    return _counts(law, special.expit(fit.params.iloc[0]))


def _inflated_mean(fit, rows):
    return fit.predict(rows, exog_infl=np.ones((len(rows), 1)))


def duration(fit, rows):
    """The fitted distribution of the time."""
    eta, scale = np.asarray(fit.predict(rows, which="linear"))[:, None], fit.scale_estimate
    if fit.model.dist == "gaussian":
        return stats.norm(eta, scale)
    if fit.model.dist == "lognormal":
        return stats.lognorm(scale, scale=np.exp(eta))
    shape = stats.fisk if fit.model.dist == "loglogistic" else stats.weibull_min
    return shape(1 / scale, scale=np.exp(eta))


def _tobit_mean(fit, rows):
    eta, scale = np.asarray(fit.predict(rows, which="linear")), fit.scale_estimate
    low, high = (0 - eta) / scale, (2 - eta) / scale
    inside = stats.norm.cdf(high) - stats.norm.cdf(low)
    return (
        2 * stats.norm.sf(high)
        + eta * inside
        + scale * (stats.norm.pdf(low) - stats.norm.pdf(high))
    )


def _tightly(model):
    return model.fit(method="bfgs", maxiter=500, gtol=1e-9, disp=0)


def _ordered(distr, noise):
    return Family(
        f"ordered {distr}",
        lambda eta, rng: SCORES[np.digitize(eta + getattr(rng, noise)(size=len(eta)), [-0.3, 0.8])],
        lambda formula, rows: _tightly(OrderedModel.from_formula(formula, rows, distr=distr)),
        _category_law,
        in_r="my" * (distr == "probit"),
    )


def _survreg(name, dist, noise):
    def simulate(eta, rng):
        latent = eta + noise(rng, len(eta))
        return 5 + latent if dist == "gaussian" else np.exp(latent)

    return Family(
        name,
        simulate,
        lambda formula, rows: models.survreg(formula, rows, dist=dist),
        lambda fit, rows: _quantiles(duration(fit, rows)),
        lambda fit, rows: duration(fit, rows).mean(),
        in_r="my",
    )


def _nominal(eta, rng):
    return SCORES[(np.outer(eta, [0, 1.5, 0.5]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)]


def _overdispersed(eta, rng):
    return rng.poisson(np.exp(0.7 + eta) * rng.gamma(4, 1 / 4, len(eta)))


def _inflate(simulate):
    return lambda eta, rng: simulate(eta + 0.7, rng) * (rng.uniform(size=len(eta)) < 0.7)


def _poisson(eta, rng):
    return rng.poisson(np.exp(0.7 + eta))


def _cox_survival(fit, rows):
    """Breslow's estimate of the chance of passing time 1."""
    times, risks = fit.model.endog, np.exp(fit.model.exog @ fit.params)
    hazard = sum(1 / risks[times >= time].sum() for time in times[times <= 1])
    design = patsy.dmatrix(fit.model.formula.split("~")[1], rows, return_type="dataframe")
    return np.exp(-hazard * np.exp(design[fit.model.exog_names] @ fit.params))


def _gam(formula, rows):
    smoother = BSplines(rows[["x"]].loc[rows.notna().all(axis=1) | ("z" not in formula)], [6], [3])
    return GLMGam.from_formula(
        formula.replace(" + x", ""), rows, smoother=smoother, alpha=[1]
    ).fit()


def _two_part_law(fit, rows):
    chance, mean = (np.asarray(fit.predict(rows, which))[:, None] for which in ("prob", "amount"))
    values, weights = _quantiles(
        stats.lognorm(fit.amount.scale**0.5, scale=mean / np.exp(fit.amount.scale / 2))
    )
    return np.hstack([0 * mean, values]), np.hstack([1 - chance, chance * weights])


def _glmer(formula, rows, family):
    return models.glmer(f"{formula} + (1 | school)", rows, family)


def _mixed(name, family, fitter):
    def simulate(eta, rng):
        intercepts = 0.5 * special.ndtri((np.arange(SCHOOLS) + 0.5) / SCHOOLS)
        return family.simulate(eta + np.resize(rng.permutation(intercepts), len(eta)), rng)

    # mixedlm's formulas take no functions.
    term, in_r = (TERM, "my") if family is LINEAR else ("m", "")
    return Family(
        f"{name} mixed",
        simulate,
        fitter,
        predict=None,
        takes_every_option=False,
        n_rows=1000,
        term=term,
        in_r=in_r,
    )


LINEAR = Family(
    "linear", lambda eta, rng: eta + rng.normal(size=len(eta)), OLS.fit, _glm_law, in_r="my"
)
GLMS = [
    LINEAR,
    Family(
        "binomial",
        lambda eta, rng: rng.binomial(1, special.expit(eta)),
        LOGIT.fit,
        _glm_law,
        in_r="my",
    ),
    Family("Poisson", _poisson, POISSON.fit, _glm_law, in_r="my"),
    Family(
        "Gamma",
        lambda eta, rng: rng.gamma(8, np.exp(eta) / 8),
        glm("Gamma", "log").fit,
        _glm_law,
        in_r="my",
    ),
    Family(
        "inverse Gaussian",
        lambda eta, rng: rng.wald(np.exp(eta), 12),
        glm("inverse.gaussian", "log").fit,
        _glm_law,
        in_r="my",
    ),
]
FAMILIES = [
    *GLMS,
    Family(
        "quasi-Poisson",
        lambda eta, rng: 2 * _poisson(eta, rng),
        lambda formula, rows: smf.glm(formula, rows, family=sm.families.Poisson()).fit(scale="X2"),
        roles="y",
    ),
    _ordered("logit", "logistic"),
    _ordered("probit", "normal"),
    Family("nominal", _nominal, lambda f, rows: smf.mnlogit(f, rows).fit(disp=0), _category_law),
    Family(
        "negative binomial",
        _overdispersed,
        lambda formula, rows: _tightly(smf.negativebinomial(formula, rows)),
        lambda fit, rows: _counts(_negative_binomial(fit.predict(rows), fit.params["alpha"])),
    ),
    Family(
        "negative binomial GLM",
        _overdispersed,
        lambda f, rows: smf.glm(f, rows, family=sm.families.NegativeBinomial(alpha=0.25)).fit(),
        lambda fit, rows: _counts(_negative_binomial(fit.predict(rows), 0.25)),
    ),
    Family(
        "zero-inflated Poisson",
        _inflate(_poisson),
        lambda formula, rows: _tightly(sm.ZeroInflatedPoisson.from_formula(formula, rows)),
        _inflated_law,
        _inflated_mean,
    ),
    Family(
        "zero-inflated negative binomial",
        _inflate(_overdispersed),
        lambda f, rows: _tightly(sm.ZeroInflatedNegativeBinomialP.from_formula(f, rows)),
        _inflated_law,
        _inflated_mean,
    ),
    Family(
        "tobit",
        lambda eta, rng: (eta + rng.normal(size=len(eta))).clip(0, 2),
        lambda formula, rows: models.tobit(formula, rows, upper=2),
        predict=_tobit_mean,
        roles="y",
    ),
    Family(
        "two-part",
        lambda eta, rng: (rng.normal(size=len(eta)) < 0.4 + eta) * rng.lognormal(eta, 0.5),
        models.two_part,
        _two_part_law,
    ),
    _survreg("Weibull", "weibull", lambda rng, n: -0.5 * rng.gumbel(size=n)),
    _survreg("exponential", "exponential", lambda rng, n: -rng.gumbel(size=n)),
    _survreg("log-normal", "lognormal", lambda rng, n: 0.5 * rng.normal(size=n)),
    _survreg("log-logistic", "loglogistic", lambda rng, n: 0.2 * rng.logistic(size=n)),
    _survreg("Gaussian duration", "gaussian", lambda rng, n: rng.normal(size=n)),
    Family(
        "Cox",
        lambda eta, rng: rng.exponential(np.exp(-eta)),
        lambda formula, rows: smf.phreg(formula, rows, status=np.ones(len(rows))).fit(),
        predict=_cox_survival,
        options={"quantity": "survival", "time": 1},
        summarize=lambda eta, y: np.mean(y > 1),
        roles="y",
    ),
    Family(
        "additive hazards",
        lambda eta, rng: rng.exponential(1 / (2.5 + eta)),
        lambda formula, rows: models.aalen(formula, rows, event=np.ones(len(rows))),
        summarize=lambda eta, y: eta.mean(),
        roles="y",
    ),
    Family("GAM", LINEAR.simulate, _gam, predict=None, in_r="my", n_rows=1000),
    Family(
        "quantile",
        LINEAR.simulate,
        lambda formula, rows: smf.quantreg(formula, rows).fit(),
        predict=None,
        roles="y",
        in_r="y",
    ),
    Family(
        "quantile process",
        LINEAR.simulate,
        lambda formula, rows: smf.quantreg(formula, rows).fit(),
        options={"boot": True, "sims": 30},
        roles="m",
        in_r="m",
        takes_every_option=False,
        n_rows=500,
    ),
    _mixed("linear", LINEAR, lambda f, rows: smf.mixedlm(f, rows, groups="school").fit()),
    _mixed("binomial", GLMS[1], lambda f, rows: _glmer(f, rows, "binomial")),
    _mixed("Poisson", GLMS[2], lambda f, rows: _glmer(f, rows, "poisson")),
]
MEDIATORS = [family for family in FAMILIES if "m" in family.roles]
OUTCOMES = [family for family in FAMILIES if "y" in family.roles]


def outcome_signal(outcome, t, m, x):
    return 0.3 * t + (np.tanh(m / 3) - 0.4 if outcome.term == TERM else 0.4 - 0.2 * m) + 0.2 * x


def mediator_signal(t, x):
    return 0.6 * t + 0.25 * x - 0.2


def simulate_pair(mediator, outcome, n, seed=0):
    rng = np.random.default_rng(seed)
    t, x = rng.integers(2, size=n), rng.uniform(-1.5, 1.5, n)
    m = mediator.simulate(mediator_signal(t, x), rng)
    y = outcome.simulate(outcome_signal(outcome, t, m, x), rng)
    return pd.DataFrame({"t": t, "x": x, "m": m, "y": y, "school": np.arange(n) % SCHOOLS})
