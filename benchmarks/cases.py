"""How an analysis to be timed is described, and its data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

from pymediate import datasets

SIMS = 1000


@dataclass(frozen=True)
class Side:
    """One model without its covariates: how Python fits it, and its twin for `oracle_fit`."""

    fit: Callable
    formula: str
    r_family: str = "lm"
    r_link: str = ""
    r_formula: str = ""


@dataclass(frozen=True)
class Case:
    """Two models, and the ratio to reach. Both programs get `options`."""

    name: str
    dataset: str
    model_m: Side
    model_y: Side
    target: int = 20
    peer: str = "R"
    options: dict = field(default_factory=dict)
    own_options: dict = field(default_factory=dict)
    r_options: dict = field(default_factory=dict)
    sims: int = SIMS

    @property
    def data(self) -> pd.DataFrame:
        return load(self.dataset)[0]

    @property
    def covariates(self) -> list[str]:
        return load(self.dataset)[1]

    @property
    def mediator(self) -> str:
        return self.model_m.formula.split()[0]

    def fits(self) -> list:
        sides = (self.model_m, self.model_y)
        return [side.fit(self._adjusted(side.formula), self.data) for side in sides]

    def in_r(self) -> list[tuple[str, str, str]]:
        return [
            (self._adjusted(s.r_formula or s.formula.replace("**", "^")), s.r_family, s.r_link)
            for s in (self.model_m, self.model_y)
        ]

    def _adjusted(self, formula: str) -> str:
        return " + ".join([formula, *self.covariates])


@dataclass(frozen=True)
class Timing:
    """Any other comparison. `ours` and `theirs` each prepare their inputs and return a call.

    A call that returns a float gives the work it did, such as effective draws, and the ratio is
    then that of the two rates.
    """

    name: str
    ours: Callable[[], Callable[[], object]]
    theirs: Callable[[], Callable[[], object]]
    peer: str = "R"
    target: float = 20


def linear(formula: str) -> Side:
    return Side(lambda formula, data: smf.ols(formula, data).fit(), formula)


def _glm(family: sm.families.Family, r_family: str, r_link: str) -> Callable[[str], Side]:
    def fit(formula: str, data: pd.DataFrame):
        return smf.glm(formula, data, family=family).fit()

    return lambda formula: Side(fit, formula, r_family, r_link)


logit = _glm(sm.families.Binomial(), "binomial", "logit")
probit = _glm(sm.families.Binomial(sm.families.links.Probit()), "binomial", "probit")
poisson = _glm(sm.families.Poisson(), "poisson", "log")
gamma = _glm(sm.families.Gamma(sm.families.links.Log()), "Gamma", "log")


@cache
def load(name: str) -> tuple[pd.DataFrame, list[str]]:
    """Return "jobs", "framing", or "<rows>x<covariates>" of simulated data, with its covariates."""
    if name == "jobs":
        jobs = datasets.load(name).assign(employed=lambda d: (d["work1"] == "psyemp").astype(int))
        return jobs, ["econ_hard", "sex", "age", "educ", "income"]
    if name == "framing":
        return datasets.load(name), ["age", "educ", "gender", "income"]
    n, width = map(int, name.split("x"))
    rng = np.random.default_rng(0)
    x, treat = rng.normal(size=(n, width)), rng.integers(2, size=n)
    score = x.sum(axis=1) / np.sqrt(width)
    m = 0.5 * treat + 0.5 * score + rng.normal(size=n)
    eta = 0.3 * treat + 0.6 * m + 0.5 * score
    covariates = [f"x{k}" for k in range(width)]
    frame = pd.DataFrame(x, columns=covariates).assign(
        treat=treat,
        m=m,
        y=eta + rng.normal(size=n),
        event=(eta + rng.logistic(size=n) > 0).astype(int),
        time=np.exp(0.5 * eta) * rng.weibull(2, n),
        seen=(rng.uniform(size=n) < 0.7).astype(int),
        group=rng.integers(max(n // 20, 2), size=n),
        grade=pd.cut(
            eta + rng.normal(size=n), [-np.inf, -0.5, 0.5, 1.5, np.inf], labels=list("abcd")
        ),
        count=rng.poisson(np.exp(0.7 + 0.4 * eta) * rng.gamma(4, 0.25, n))
        * (rng.uniform(size=n) < 0.8),
        spent=np.maximum(eta + rng.normal(size=n), 0),
        visits=rng.poisson(np.exp(2.6 + 0.2 * m)),
    )
    return frame, covariates
