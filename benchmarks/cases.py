"""The analyses that are timed."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

from pymediate import datasets

_FAMILIES = {
    "logit": ("binomial", "logit", sm.families.Binomial()),
    "probit": ("binomial", "probit", sm.families.Binomial(sm.families.links.Probit())),
    "poisson": ("poisson", "log", sm.families.Poisson()),
    "gamma": ("Gamma", "log", sm.families.Gamma(sm.families.links.Log())),
}


@dataclass(frozen=True)
class Case:
    """Two models, each "family: formula" without its covariates, and the ratio to reach."""

    name: str
    dataset: str
    model_m: str
    model_y: str
    target: int = 20
    peer: str = "R"
    options: dict = field(default_factory=dict)

    @property
    def data(self) -> pd.DataFrame:
        return _load(self.dataset)[0]

    @property
    def covariates(self) -> list[str]:
        return _load(self.dataset)[1]

    @property
    def mediator(self) -> str:
        return self.model_m.split()[1]

    def models(self) -> list:
        """Return the unfitted statsmodels models."""
        return [
            smf.ols(formula, self.data)
            if family == "linear"
            else smf.glm(formula, self.data, family=_FAMILIES[family][2])
            for family, formula in self._parts()
        ]

    def in_r(self) -> list[tuple[str, str, str]]:
        """Return each model's formula, family and link in R's terms."""
        return [
            (formula.replace("**", "^"), *_FAMILIES.get(family, ("lm", ""))[:2])
            for family, formula in self._parts()
        ]

    def _parts(self) -> list[tuple[str, str]]:
        pairs = (model.split(": ") for model in (self.model_m, self.model_y))
        return [(family, " + ".join([formula, *self.covariates])) for family, formula in pairs]


@cache
def _load(name: str) -> tuple[pd.DataFrame, list[str]]:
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
        group=rng.integers(max(n // 20, 2), size=n),
    )
    return frame, covariates


BOOT = {"boot": True}
SEEK, EMO, M = "linear: job_seek ~ treat", "linear: emo ~ treat", "linear: m ~ treat"
DEPRESS, EMPLOYED = "linear: depress2 ~ treat", "logit: employed ~ treat"
LINEAR, EVENT = "linear: y ~ treat * m", "logit: event ~ treat + m"

TARGETS = [
    Case("jobs, linear pair with interaction", "jobs", SEEK, f"{DEPRESS} * job_seek", 500),
    Case("jobs, probit outcome", "jobs", SEEK, "probit: employed ~ treat + job_seek", 150),
    Case("jobs, logit outcome", "jobs", SEEK, f"{EMPLOYED} + job_seek", 100),
    Case("jobs, linear pair, bootstrap", "jobs", SEEK, f"{DEPRESS} * job_seek", 400, options=BOOT),
    Case(
        "the same without interaction",
        *("jobs", SEEK, f"{DEPRESS} + job_seek", 5, "pyprocessmacro", BOOT),
    ),
    Case("jobs, logit outcome, bootstrap", "jobs", SEEK, f"{EMPLOYED} + job_seek", 100, "R", BOOT),
]
OTHERS = [
    Case("framing, probit outcome", "framing", EMO, "probit: cong_mesg ~ treat * emo"),
    Case("jobs, binary mediator", "jobs", "probit: job_dich ~ treat", f"{EMPLOYED} + job_dich"),
    Case("jobs, count mediator", "jobs", "poisson: job_disc ~ treat", f"{EMPLOYED} + job_disc"),
    Case("jobs, Gamma mediator", "jobs", "gamma: job_seek ~ treat", f"{EMPLOYED} + job_seek"),
    Case("jobs, squared mediator", "jobs", SEEK, f"{EMPLOYED} + job_seek + I(job_seek**2)"),
    Case("jobs, threshold", "jobs", SEEK, f"{DEPRESS} + job_seek + I(job_seek > 4)"),
    Case(
        "jobs, probit outcome, BCa",
        *("jobs", SEEK, "probit: employed ~ treat + job_seek"),
        options=BOOT | {"boot_ci_type": "bca"},
    ),
    Case("100 rows, logit outcome", "100x2", M, EVENT),
    Case("2,000 rows, 50 covariates, logit outcome", "2000x50", M, EVENT),
    Case("2,000 rows, 50 covariates, linear bootstrap", "2000x50", M, LINEAR, options=BOOT),
    Case("10,000 rows, linear pair, clusters", "10000x5", M, LINEAR, options={"cluster": "group"}),
    Case("10,000 rows, logit outcome, bootstrap", "10000x5", M, EVENT, options=BOOT),
    Case("50,000 rows, logit outcome", "50000x1", M, EVENT, 50),
    Case("1,000,000 rows, 10 covariates, logit outcome", "1000000x10", M, EVENT, 1, "the two fits"),
]
