"""How each family is simulated and fitted. Draws and means share no code with the package."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import logpos, models, positive  # noqa: F401 (formulas use them)

CUTS, SLOPES = np.array([-0.3, 0.9]), np.array([0, 1.2, 0.6])
FOLLOW_UP = 3
_BRIEFLY = {"method": "bfgs", "maxiter": 1, "disp": False}


@dataclass(frozen=True)
class Family:
    """`draw(eta, rng)` gives responses, and `mean(eta)` the quantity that effects are on.

    A censored family draws a time and whether its event was seen. A categorical one has a column
    of means for each category. `options` are what `mediate` needs for such an outcome.
    """

    draw: Callable
    mean: Callable
    fit: Callable
    options: dict = field(default_factory=dict)


def _identity(eta):
    return eta


def _normal(eta, rng):
    return eta + rng.normal(size=len(eta))


def _censored(times, rng):
    end = rng.uniform(0, 2 * FOLLOW_UP, len(times)).clip(max=FOLLOW_UP)
    return np.minimum(times, end), times < end


def _discrete(model):
    return lambda formula, rows: model(formula, rows).fit(disp=False)


def _likelihood(model):
    # mediate() finishes the search and takes its own Hessian, both much sooner.
    return lambda formula, rows: model(formula, rows).fit(
        method="bfgs", maxiter=3, skip_hessian=True, disp=False
    )


def _gam(formula, rows, smoothed):
    smoother = BSplines(rows[smoothed][:, None], df=[8], degree=[3])
    return GLMGam.from_formula(formula, rows, smoother=smoother, alpha=[1.0]).fit()


def gam(smoothed: str) -> Family:
    return Family(_normal, _identity, partial(_gam, smoothed=smoothed))


def lmer(random: str) -> Family:
    def fit(formula, rows):
        # mediate() finishes this search too.
        model = smf.mixedlm(formula, pd.DataFrame(rows), groups="g", re_formula=random)
        return model.fit(method="nm", maxiter=1)

    return Family(_normal, _identity, fit)


def glmer(family: Family, name: str) -> Family:
    return Family(
        family.draw,
        family.mean,
        lambda f, rows: models.glmer(f"{f} + (1 | g)", pd.DataFrame(rows), name, method="SLSQP"),
    )


NORMAL = Family(_normal, _identity, lambda formula, rows: smf.ols(formula, rows).fit())
LOGIT = Family(
    lambda eta, rng: 1 * (rng.logistic(size=len(eta)) < eta), special.expit, _discrete(smf.logit)
)
PROBIT = Family(lambda eta, rng: 1 * (_normal(eta, rng) > 0), special.ndtr, _discrete(smf.probit))
POISSON = Family(lambda eta, rng: rng.poisson(np.exp(eta)), np.exp, _discrete(smf.poisson))
GAMMA = Family(
    lambda eta, rng: rng.gamma(4, np.exp(eta) / 4),
    np.exp,
    lambda f, rows: smf.glm(f, rows, family=sm.families.Gamma(sm.families.links.Log())).fit(),
)
NEGATIVE_BINOMIAL = Family(
    lambda eta, rng: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    np.exp,
    _likelihood(smf.negativebinomial),
)
ZERO_INFLATED = Family(
    lambda eta, rng: rng.poisson(np.exp(0.8 + eta)) * (rng.uniform(size=len(eta)) < 0.7),
    lambda eta: 0.7 * np.exp(0.8 + eta),
    _likelihood(sm.ZeroInflatedPoisson.from_formula),
)
ORDERED = Family(
    lambda eta, rng: np.digitize(_normal(eta, rng), CUTS),
    lambda eta: np.diff(special.ndtr(CUTS - eta[:, None]), prepend=0, append=1),
    _likelihood(OrderedModel.from_formula),
)
NOMINAL = Family(
    lambda eta, rng: (np.outer(eta, SLOPES) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1),
    lambda eta: special.softmax(np.outer(eta, SLOPES), axis=1),
    _discrete(smf.mnlogit),
)
TOBIT = Family(
    lambda eta, rng: _normal(eta, rng).clip(min=0),
    lambda eta: eta * special.ndtr(eta) + stats.norm.pdf(eta),
    models.tobit,
)
WEIBULL = Family(
    lambda eta, rng: np.exp(eta) * rng.weibull(2, len(eta)),
    lambda eta: np.exp(eta) * special.gamma(1.5),
    models.survreg,
)
CENSORED_WEIBULL = Family(
    lambda eta, rng: _censored(WEIBULL.draw(eta, rng), rng),
    WEIBULL.mean,
    partial(models.survreg, event="event"),
)
COX = Family(
    lambda eta, rng: _censored(1.5 * np.sqrt(rng.exponential(np.exp(-eta))), rng),
    lambda eta: np.exp(-np.exp(eta) / 1.5**2),
    lambda formula, rows: smf.phreg(formula, rows, status=rows["event"]).fit(**_BRIEFLY),
    {"quantity": "survival", "time": 1},
)
AALEN = Family(
    lambda eta, rng: _censored(rng.exponential(1 / (0.6 + eta)), rng),
    _identity,
    partial(models.aalen, event="event"),
)
# The errors are skewed, with median zero.
QUANTILE = Family(
    lambda eta, rng: eta + rng.gumbel(np.log(np.log(2)), size=len(eta)),
    _identity,
    lambda formula, rows: smf.quantreg(formula, rows).fit(max_iter=5),
)
TWO_PART = Family(
    lambda eta, rng: (_normal(0.4 + eta, rng) > 0) * rng.lognormal(eta, 0.5),
    lambda eta: special.ndtr(0.4 + eta) * np.exp(eta + 0.5**2 / 2),
    lambda formula, rows: models.two_part(formula, rows),
)
WEIGHTED_NORMAL = Family(
    _normal, _identity, lambda formula, rows: smf.wls(formula, rows, weights=rows["w"]).fit()
)
WEIGHTED_LOGIT = Family(
    LOGIT.draw,
    LOGIT.mean,
    lambda f, rows: smf.glm(f, rows, family=sm.families.Binomial(), var_weights=rows["w"]).fit(),
)
