"""Quantile regression, as outcome and as mediator."""

import statsmodels.formula.api as smf

from benchmarks.cases import Case, Side
from benchmarks.glm import AS_LOGIT, BOOT, BY_ARM, SEEK, M


def median(formula: str) -> Side:
    return Side(lambda formula, data: smf.quantreg(formula, data).fit(), formula, "rq", "0.5")


DEPRESS, MEDIATOR = median("depress2 ~ treat * job_seek"), median("job_seek ~ treat")
CASES = [
    Case("jobs, quantile outcome", "jobs", SEEK, DEPRESS),
    Case("jobs, quantile outcome, bootstrap", "jobs", SEEK, DEPRESS, options=BOOT, sims=500),
    Case(
        "10,000 rows, quantile outcome, bootstrap",
        "10000x5",
        M,
        median("y ~ treat + m"),
        options=BOOT,
        sims=100,
    ),
    Case("jobs, quantile mediator, bootstrap", "jobs", MEDIATOR, BY_ARM, options=BOOT, sims=10),
    Case(
        "jobs, quantile mediator, logit outcome", "jobs", MEDIATOR, AS_LOGIT, options=BOOT, sims=40
    ),
]
