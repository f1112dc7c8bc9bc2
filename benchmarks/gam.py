"""Generalized additive models. R's mediate() has only the bootstrap for them.

Both programs fit cubic splines with knots at the quartiles and a fixed penalty.
"""

import statsmodels.api as sm
from statsmodels.gam.api import BSplines, GLMGam

from benchmarks.cases import Case, Side
from benchmarks.glm import AS_LOGIT, BOOT, SEEK


def gam(formula: str, smoothed: str, family: str = "Gaussian") -> Side:
    def fit(formula, data):
        smoother = BSplines(data[[smoothed]], df=[7], degree=[3])
        kind = getattr(sm.families, family)()
        return GLMGam.from_formula(formula, data, smoother=smoother, alpha=1, family=kind).fit()

    in_r = f"{formula} + s({smoothed}, bs = 'bs', k = 7, sp = 2)"
    return Side(fit, formula, "bsplines", family.lower(), in_r)


DEPRESS = gam("depress2 ~ treat", "job_seek")
EMPLOYED = gam("employed ~ treat", "job_seek", "Binomial")
TIMED = {"options": BOOT, "sims": 100}
CASES = [
    Case("jobs, GAM outcome, bootstrap", "jobs", SEEK, DEPRESS, **TIMED),
    Case("jobs, logit GAM outcome, bootstrap", "jobs", SEEK, EMPLOYED, **TIMED),
    Case(
        "jobs, GAM mediator, bootstrap",
        "jobs",
        gam("job_seek ~ treat", "depress1"),
        AS_LOGIT,
        **TIMED,
    ),
    Case(
        "jobs, GAM outcome, against R's bootstrap", "jobs", SEEK, DEPRESS, r_options=BOOT, sims=100
    ),
]
