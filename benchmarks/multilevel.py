"""Mixed models. R has no bootstrap for them, so ours is set against its quasi-Bayesian draws."""

from functools import partial

import statsmodels.formula.api as smf

from benchmarks.cases import Case, Side, linear
from pymediate.models import glmer


def mixed(formula: str, random: str = "1") -> Side:
    def fit(formula, data):
        return smf.mixedlm(formula, data, groups="group", re_formula=random).fit()

    return Side(fit, formula, "lmer", "", f"{formula} + ({random} | group)")


INTERCEPTS = mixed("m ~ treat"), mixed("y ~ treat + m")
SLOPES = mixed("m ~ treat", "1 + treat"), mixed("y ~ treat * m", "1 + m")
EVENT = Side(glmer, "event ~ treat + m + (1 | group)", "glmer", "logit")
COUNT = Side(
    partial(glmer, family="poisson"), "count ~ treat + m + (1 | group)", "glmer", "poisson"
)
BINARY = Side(glmer, "event ~ treat + (1 | group)", "glmer", "logit"), mixed("y ~ treat + event")
BOOT = {"boot": True}

CASES = [
    Case("multilevel, random intercepts", "2000x5", *INTERCEPTS),
    Case("multilevel, random slopes", "2000x5", *SLOPES),
    Case("multilevel, ordinary outcome", "2000x5", SLOPES[0], linear("y ~ treat * m")),
    Case("multilevel, logit outcome", "2000x5", INTERCEPTS[0], EVENT),
    Case("multilevel, 10,000 rows", "10000x5", *INTERCEPTS, sims=400),
    Case("multilevel, intercepts, bootstrap (R: draws)", "2000x5", *INTERCEPTS, own_options=BOOT),
    Case("multilevel, slopes, bootstrap (R: draws)", "2000x5", *SLOPES, own_options=BOOT),
    Case("multilevel, Poisson outcome", "2000x5", INTERCEPTS[0], COUNT),
    Case("multilevel, logit mediator", "2000x5", *BINARY),
    *(
        Case(f"multilevel, {name}, bootstrap (R: draws)", "2000x5", *sides, own_options=BOOT)
        for name, sides in {
            "logit outcome": (INTERCEPTS[0], EVENT),
            "Poisson outcome": (INTERCEPTS[0], COUNT),
            "logit mediator": BINARY,
        }.items()
    ),
]
