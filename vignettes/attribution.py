"""Which exposure caused the outcome? The examples of Luo, Li, Wang, Wei and Geng.

uv run vignettes/attribution.py [resamples, by default 200]
uv run vignettes/attribution.py study [data sets, by default 200] [resamples, by default 200]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

import pymediate

CLASSES = ["0000", "0001", "0011", "0101", "0111", "1111"]
OUTCOMES = np.array([list(map(int, code)) for code in CLASSES])
ASBESTOS = {"exposures": ["smoking", "asbestos"], "outcome": "cancer"}
BOTH = {"smoking": 1, "asbestos": 1, "cancer": 1}
D1 = {"exposures": ["z", "m"], "outcome": "y", "secondary": "w", "adjust": ["x1", "x2"]}

# Appendix D.4: coefficients of (1, x1, x2).
CELL_LOGITS = [[0, 0, 0], [-0.36, -0.37, -0.26], [-0.28, -0.19, 0.29], [-0.28, -0.19, 0.29]]
CLASS_LOGITS = [
    [0, 0, 0],
    [-0.07, 0.36, 0.06],
    [0.03, -0.38, -0.37],
    [-0.19, 0.08, -0.27],
    [0.38, -0.03, 0.25],
    [-0.10, 0.27, 0.30],
]
MEANS = [
    [-5, -1.77, -1.39],
    [-3, -1.46, 1.40],
    [-1, -1.72, -0.41],
    [1, 1.62, -1.29],
    [3, -1.08, 1.595],
    [5, 0.35, -0.06],
]
DEVIATIONS = [0.65, 1.38, 1.81, 1.17, 1.16, 1.39]


def draw_categories(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def design_d1(n, rng):
    """Appendix D.1, with each row's hidden class in `g`."""
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    cell, g = (draw_categories(x @ np.transpose(c), rng) for c in (CELL_LOGITS, CLASS_LOGITS))
    w = rng.normal((x * np.array(MEANS)[g]).sum(axis=1), np.array(DEVIATIONS)[g])
    columns = {"z": cell // 2, "m": cell % 2, "y": OUTCOMES[g, cell], "w": w, "g": g}
    return pd.DataFrame({**columns, "x1": x[:, 1], "x2": x[:, 2]})


def true_shares():
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    x = np.array([[1, a, b] for a in nodes for b in nodes])
    shares = special.softmax(x @ np.transpose(CLASS_LOGITS), axis=1)
    return np.average(shares, axis=0, weights=np.outer(weights, weights).ravel())


def asbestos_rows(rng):
    """Appendix E: the real counts, one row a man, with a simulated body weight."""
    counts = pymediate.datasets.load("asbestos")
    rows = counts.loc[counts.index.repeat(counts["count"])].drop(columns="count")
    cell = (2 * rows["smoking"] + rows["asbestos"]).to_numpy()
    is_possible = OUTCOMES.T[cell] == rows[["cancer"]].to_numpy()
    shares = np.log([95.50, 3.20, 0.64, 0.35, 0.20, 0.12])
    g = draw_categories(np.where(is_possible, shares, -np.inf), rng)
    means, deviations = np.array([[72, 70, 68, 65, 58, 55], [4, 3, 6.5, 6, 2, 5]])
    return rows.assign(weight=rng.normal(means[g], deviations[g])).reset_index(drop=True)


def asbestos(sims):
    counts = pymediate.datasets.load("asbestos")
    fit = pymediate.attribute(counts, **ASBESTOS, weights="count", sims=sims, rng=1)
    print(fit.summary(BOTH), end="\n\n")

    rows = asbestos_rows(np.random.default_rng(1))
    fit = pymediate.attribute(rows, **ASBESTOS, secondary="weight", sims=sims, rng=1)
    print(fit.summary(BOTH), fit.responsibility(BOTH).round(4), fit.models.round(1), sep="\n\n")
    free = pymediate.attribute(
        rows, **ASBESTOS, secondary="weight", monotone=False, components="shared", starts=2, sims=0
    )
    print(f"\nAIC with monotonicity {fit.aic:.1f}, and without {free.aic:.1f}\n")
    fit.plot(BOTH).figure.savefig("attribution_shares.png", dpi=150)
    fit.plot_secondary()[0, 0].figure.savefig("attribution_weight.png", dpi=150)
    plt.close("all")


def jobs(sims):
    """Appendix I, with two of its covariates: each one costs 31 parameters."""
    data = pymediate.datasets.load("jobs")
    data["degree"] = data["educ"].isin(["bach", "gradwk"])
    fit = pymediate.attribute(
        data,
        exposures=["treat", "degree"],
        outcome="job_dich",
        secondary="depress2",
        adjust=["depress1", "econ_hard"],
        monotone=False,
        components="shared",
        starts=4,
        sims=sims,
        rng=1,
    )
    confident = {"treat": 1, "degree": 1, "job_dich": 1}
    print(fit.summary(confident), end="\n\n")
    for given in (confident, {**confident, "depress2": (None, 2)}):
        print(given, fit.counterfactuals(given).round(3).to_string(), sep="\n", end="\n\n")


def study(size=200, sims=200):
    """Return the bias, deviation and coverage of each share on design D.1, in percent."""
    fits = [
        pymediate.attribute(design_d1(1000, np.random.default_rng(k)), **D1, sims=sims, rng=k)
        for k in range(size)
    ]
    tables = [fit.probabilities()[["estimate", "conf_low", "conf_high"]] for fit in fits]
    (estimates, low, high), truth = np.transpose(tables, (2, 0, 1)), true_shares()
    columns = {
        "truth": truth,
        "bias": estimates.mean(axis=0) - truth,
        "deviation": estimates.std(axis=0),
        "coverage": ((low <= truth) & (truth <= high)).mean(axis=0),
    }
    print(f"Identified in {sum(fit.identified for fit in fits)} of {size} data sets")
    return 100 * pd.DataFrame(columns, index=CLASSES)


def main(sims=200):
    asbestos(sims)
    jobs(sims)


if __name__ == "__main__":
    if sys.argv[1:2] == ["study"]:
        print(study(*map(int, sys.argv[2:])).round(2).to_string())
    else:
        main(*map(int, sys.argv[1:]))
