"""Bias and coverage of the ACME under control, for mixed models on 40 groups of 10.

uv run python -m tests.multilevel_study 200 [design ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from pymediate import mediate
from pymediate.models import glmer

DESIGNS = ("linear", "squared", "glmer")
GROUPS, SIZE = 40, 10


def simulate(design, t, g, rng):
    """Return the mediator, and the outcome's mean as a function of the treatment."""
    u, slope, v = rng.normal(0, 0.7, (3, g.max() + 1))[:, g]
    if design == "glmer":
        m = 1 * (rng.logistic(size=len(g)) < -0.7 + 1.5 * t + u)
        return m, lambda t: np.exp(-0.5 + 0.3 * t + 0.7 * m + v)
    m = (0.8 + slope) * t + u + rng.normal(size=len(g))
    return m, lambda t: 0.3 * t + 0.5 * (m**2 if design == "squared" else m) + v


def truth(design):
    g = np.arange(10**6)
    low, high = (simulate(design, t, g, np.random.default_rng(0))[1](0).mean() for t in (0, 1))
    return high - low


def fits(design, rng):
    g = np.arange(GROUPS * SIZE) // SIZE
    t = rng.integers(2, size=len(g))
    m, mean = simulate(design, t, g, rng)
    y = rng.poisson(mean(t)) if design == "glmer" else rng.normal(mean(t))
    rows = pd.DataFrame({"g": g, "t": t, "m": m, "y": y})
    if design == "glmer":
        return glmer("m ~ t + (1 | g)", rows), glmer("y ~ t + m + (1 | g)", rows, "poisson")
    term = "I(m**2)" if design == "squared" else "m"
    # mediate() finishes the search, and much sooner.
    return [
        smf.mixedlm(formula, rows, groups="g", re_formula=random).fit(method="nm", maxiter=1)
        for formula, random in (("m ~ t", "~t"), (f"y ~ t + {term}", "1"))
    ]


def study(design, size):
    true, records = truth(design), []
    for rng in np.random.default_rng(1).spawn(size):
        with warnings.catch_warnings(record=True):
            pair = fits(design, rng)
        for method in ("quasi-bayes", "bootstrap"):
            result = mediate(*pair, treat="t", method=method, sims=500, rng=rng, n_jobs=1)
            low, high = result.d0_ci
            records.append((method, result.d0 - true, result.d0_sims.std(), low < true < high))
    columns = ["method", "bias", "standard error", "coverage"]
    by_method = pd.DataFrame(records, columns=columns).groupby("method")
    return by_method.mean().assign(spread=by_method["bias"].std(), truth=true)


if __name__ == "__main__":
    for name in sys.argv[2:] or DESIGNS:
        print(name, study(name, int(sys.argv[1])).round(4), sep="\n", flush=True)
