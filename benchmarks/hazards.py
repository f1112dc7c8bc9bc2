"""Cox and additive hazards. R's mediate() takes neither, so it gets a Weibull outcome."""

import statsmodels.formula.api as smf

from benchmarks.cases import Case, Side, linear
from pymediate.models import aalen

M = linear("m ~ treat")
PEER = ("time ~ treat + m", "hazards_peer", "", "Surv(time, seen) ~ treat + m")
COX = Side(lambda formula, data: smf.phreg(formula, data, "seen", ties="efron").fit(), *PEER)
AALEN = Side(lambda formula, data: aalen(formula, data, event="seen"), *PEER)
OUTCOMES = {
    "Cox survival": (COX, {"quantity": "survival", "time": 1.5}),
    "Cox restricted mean": (COX, {"quantity": "rmst", "time": 1.5}),
    "additive hazards": (AALEN, {}),
}
METHODS = {
    "": {},
    ", bootstrap": {"options": {"boot": True}, "r_options": {"outcome": "time"}, "sims": 500},
}
CASES = [
    Case(f"1,000 rows, {name}{how} (R: Weibull)", "1000x5", M, side, own_options=own, **method)
    for name, (side, own) in OUTCOMES.items()
    for how, method in METHODS.items()
]
