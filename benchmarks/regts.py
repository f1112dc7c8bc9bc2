"""Effective draws a second, against JAGS on the design of the regTS paper's study.

The work is the median over the effects of ArviZ's bulk effective sample size. Our time is the whole
call, with burn-in and diagnostics. JAGS is timed after it has compiled and burnt in, and has the
diagonal covariance, which is quicker for it. In the last case its priors are rewritten as mixtures
of normals, so that its glm module can draw coefficients in blocks.
"""

from functools import partial

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.cases import Timing
from r_reference import session
from vignettes.regts import analyse, exposures, simulate


def study(p: int):
    rng = np.random.default_rng(0)
    return simulate(exposures(p, rng), rng)


def ours(p: int, covariance: str):
    options = {"covariance": covariance, "draws": 2000, "burn": 200, "rng": 1, "progress": False}
    call = partial(analyse, study(p), **options)
    call(draws=20, burn=0)
    return lambda: float(call().tidy()["ess"].median())


def theirs(p: int, is_mixture: bool):
    chain = session.R["regts_chain"](session.to_r(study(p)), False, is_mixture, 50)

    def call() -> float:
        effects = np.asarray(session.R["regts_effects"](chain, 800 if is_mixture else 200))
        return float(np.median(array_stats.ess(effects.T[:, None])))

    return call


CASES = [
    Timing(
        f"{p} exposures, {covariance} covariance",
        partial(ours, p, covariance),
        partial(theirs, p, is_mixture),
        "JAGS, mixtures and glm" if is_mixture else "JAGS",
        20 if is_mixture else 200,
    )
    for p, covariance, is_mixture in [
        (11, "full", False),
        (22, "full", False),
        (44, "full", False),
        (22, "diagonal", True),
    ]
]
