"""Ordered, nominal, count and censored models. Where R has no twin, its nearest model is timed."""

from dataclasses import replace

import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

from benchmarks.cases import Case, Side, linear, logit
from pymediate import models

BOOT, QUIET = {"boot": True}, {"method": "bfgs", "maxiter": 500, "disp": False}
DATA = "1000x5"


def ordered(formula: str) -> Side:
    def fit(formula, data):
        return OrderedModel.from_formula(formula, data).fit(**QUIET)

    return Side(fit, formula, "polr", "probit")


def nominal(formula: str) -> Side:
    def fit(formula, data):
        return smf.mnlogit(formula, data.assign(grade=data["grade"].cat.codes)).fit(disp=False)

    return replace(ordered(formula), fit=fit)


def counts(kind: type, formula: str) -> Side:
    return Side(lambda f, data: kind.from_formula(f, data).fit(**QUIET), formula, "poisson", "log")


def weibull(formula: str, event: str | None = "seen") -> Side:
    response, _, terms = formula.partition(" ~ ")
    twin = f"Surv({', '.join(filter(None, [response, event]))}) ~ {terms}"
    return Side(
        lambda f, data: models.survreg(f, data, event=event), formula, "survreg", "weibull", twin
    )


M, TIME, GRADE = linear("m ~ treat"), weibull("time ~ treat + m"), ordered("grade ~ treat + m")
TOBIT = Side(
    models.tobit,
    "spent ~ treat + m",
    *("survreg", "gaussian", "Surv(spent, spent > 0, type = 'left') ~ treat + m"),
)
NEGATIVE_BINOMIAL, INFLATED = sm.NegativeBinomial, sm.ZeroInflatedNegativeBinomialP
ON_GRADE, ON_COUNT = linear("y ~ treat + grade"), logit("event ~ treat + count")
BY_CODE = Side(
    lambda f, data: smf.ols(f, data.assign(grade=data["grade"].cat.codes)).fit(),
    "y ~ treat + C(grade)",
    r_formula=ON_GRADE.formula,
)
FOR_BOOT = {"options": BOOT, "sims": 500}

CASES = [
    Case("ordered outcome, bootstrap", DATA, M, GRADE, **FOR_BOOT),
    Case("ordered mediator, bootstrap", DATA, ordered("grade ~ treat"), ON_GRADE, **FOR_BOOT),
    Case("nominal outcome, bootstrap (R: ordered)", DATA, M, nominal(GRADE.formula), **FOR_BOOT),
    Case(
        "nominal mediator, bootstrap (R: ordered)",
        DATA,
        nominal("grade ~ treat"),
        BY_CODE,
        **FOR_BOOT,
    ),
    Case(
        "negative binomial outcome, bootstrap (R: Poisson)",
        DATA,
        M,
        counts(NEGATIVE_BINOMIAL, "count ~ treat + m"),
        **FOR_BOOT,
    ),
    Case(
        "negative binomial mediator (R: Poisson)",
        DATA,
        counts(NEGATIVE_BINOMIAL, "count ~ treat"),
        ON_COUNT,
    ),
    Case(
        "zero-inflated outcome, bootstrap (R: Poisson)",
        DATA,
        M,
        counts(INFLATED, "count ~ treat + m"),
        **FOR_BOOT,
    ),
    Case("zero-inflated mediator (R: Poisson)", DATA, counts(INFLATED, "count ~ treat"), ON_COUNT),
    Case("tobit outcome (R: censored survreg)", DATA, M, TOBIT),
    Case("Weibull outcome", DATA, M, TIME),
    Case(
        "Weibull outcome, restricted mean (R: location)",
        DATA,
        M,
        TIME,
        own_options={"quantity": "rmst", "time": 2},
    ),
    Case("Weibull outcome, bootstrap", DATA, M, TIME, r_options={"outcome": "time"}, **FOR_BOOT),
    Case("Weibull mediator", DATA, weibull("time ~ treat", None), logit("event ~ treat + time")),
]
