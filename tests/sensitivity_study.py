"""Bias and coverage of `medsens` at the true correlation of the errors, for every pair.

uv run python -m tests.sensitivity_study [data sets, by default 300]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from pymediate import mediate, medsens

PAIRS = list(product(["linear", "probit"], ["linear", "probit", "logit"]))
FITTERS = {"linear": smf.ols, "probit": smf.probit, "logit": smf.logit}


def confounded(kind_m, kind_y, rho, n, rng, *, own_covariate=0.0):
    """Return data, and d0, d1, z0 and z1 by row. The mediator may have a covariate of its own."""
    t, (x, w, z) = rng.integers(2, size=n), rng.normal(size=(3, n))
    u = rng.logistic(size=n) if kind_y == "logit" else rng.normal(size=n)
    deviation = np.pi / np.sqrt(3) if kind_y == "logit" else 1
    error = np.sqrt(1 - rho**2) * u + rho * deviation * z

    def mediator(t):
        latent = -0.5 + t + 0.5 * x + own_covariate * w + z
        return latent if kind_m == "linear" else 1.0 * (latent > 0)

    def outcome(t, m):
        latent = -0.2 + 0.3 * t - 0.6 * m + 0.2 * t * m + 0.3 * x + error
        return latent if kind_y == "linear" else 1.0 * (latent > 0)

    (y00, y01), (y10, y11) = ([outcome(t, mediator(s)) for s in (0, 1)] for t in (0, 1))
    data = pd.DataFrame({"t": t, "x": x, "w": w, "m": mediator(t), "y": outcome(t, mediator(t))})
    return data, np.array([y01 - y00, y11 - y10, y10 - y00, y11 - y01])


def fit(kind_m, kind_y, data, formula_m="m ~ t + x", formula_y="y ~ t * m + x"):
    pair = (kind_m, formula_m), (kind_y, formula_y)
    return [FITTERS[kind](formula, data).fit(disp=False) for kind, formula in pair]


def at(sensitivity, rho):
    """Return the rows of d0, d1, z0 and z1."""
    table = sensitivity.tidy()
    return table[(table["rho"] == rho) & (table["arm"] != "average")]


def study(kind_m, kind_y, size, rng, n=500):
    truth = confounded(kind_m, kind_y, 0.8, 2_000_000, rng)[1].mean(axis=1)
    tables = []
    for _ in range(size):
        fits = fit(kind_m, kind_y, confounded(kind_m, kind_y, 0.8, n, rng)[0])
        result = mediate(*fits, treat="t", sims=2, rng=rng)
        tables.append(at(medsens(result, 0.4, effect_type="both", rng=rng), 0.8))
    estimate, low, high = (
        np.array([table[name] for table in tables])
        for name in ("estimate", "conf_low", "conf_high")
    )
    bias = (estimate.mean(axis=0) - truth) / estimate.std(axis=0)
    return bias, ((low < truth) & (truth < high)).mean(axis=0)


if __name__ == "__main__":
    size, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 300, np.random.default_rng(1)
    print("d0, d1, z0 and z1 at rho = 0.8: bias in standard deviations, and coverage")
    for pair in PAIRS:
        bias, coverage = study(*pair, size, rng)
        print(*pair, bias.round(2), (100 * coverage).round(1), flush=True)
