"""Two correlated mediators: the simulations of Jérolon et al. (2021), section 4.

uv run vignettes/several_mediators.py [data sets per cell, by default 200]
"""

import sys

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import special, stats

import pymediate

N = 1000
CORRELATIONS = (0, 0.3, 0.6, 0.9)


def fit(data, mediators, outcome=smf.ols, adjust=""):
    models = [smf.ols(f"{name} ~ t{adjust}", data).fit() for name in mediators]
    return models, outcome(f"y ~ t + {' + '.join(mediators)}{adjust}", data).fit(disp=False)


def hidden_cause(rng):
    """Section 4.B. The unmeasured u moves both mediators. Their effects are 20 and 24."""
    t, u = rng.binomial(1, 0.3, N), rng.normal(size=N)
    m1, m2 = rng.normal(1 + 4 * t + 2 * u), rng.normal(2 + 6 * t + 3 * u)
    return pd.DataFrame({"t": t, "m1": m1, "m2": m2, "y": rng.normal(1 + 10 * t + 5 * m1 + 4 * m2)})


def mediators_of(rng, correlation, control, effect):
    t = rng.binomial(1, 0.3, N)
    errors = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], N)
    return pd.DataFrame(control + np.outer(t, effect) + errors, columns=["m1", "m2"]).assign(t=t)


def model_1(rng, correlation):
    """A linear outcome. Returns the data, its fitter and the true effects."""
    d = mediators_of(rng, correlation, [1, 2], [4, 6])
    d["y"] = rng.normal(1 + 10 * d.t + 5 * d.m1 + 4 * d.m2)
    return d, smf.ols, {"joint": 44, "m1": 20, "m2": 24, "direct": 10}


def model_2(rng, correlation):
    """A logit outcome. The sign of its linear predictor is the one that gives 30% cases."""
    d = mediators_of(rng, correlation, [0.1, 0.2], [0.6, 0.8])
    d["y"] = rng.binomial(1, special.expit(-2 + 0.4 * d.t + 0.6 * d.m1 + 0.8 * d.m2))
    noise = stats.norm.ppf((np.arange(4000) + 0.5) / 4000) * np.sqrt(1 + 0.96 * correlation)

    def risk(t, s1, s2):
        eta = -2 + 0.4 * t + 0.6 * (0.1 + 0.6 * s1) + 0.8 * (0.2 + 0.8 * s2)
        return special.expit(eta + noise).mean()

    truth = {
        "joint": np.mean([risk(t, 1, 1) - risk(t, 0, 0) for t in (0, 1)]),
        "m1": np.mean([risk(t, 1, t) - risk(t, 0, t) for t in (0, 1)]),
        "m2": np.mean([risk(t, t, 1) - risk(t, t, 0) for t in (0, 1)]),
        "direct": np.mean([risk(1, s, s) - risk(0, s, s) for s in (0, 1)]),
    }
    return d, smf.logit, truth


def one_study(model, correlation, rng):
    """Yield each analysis's relative error, and whether its interval covers the truth."""
    data, outcome, truth = model(rng, correlation)
    together = pymediate.mediate(*fit(data, ["m1", "m2"], outcome), treat="t", rng=rng)
    alone = pymediate.mediate(*fit(data, ["m1"], outcome), treat="t", rng=rng)
    draws = together.draws
    for name, effect, own in [
        ("joint", "joint", draws["d_avg"]),
        ("m1", "m1", draws["d_avg[m1]"]),
        ("m2", "m2", draws["d_avg[m2]"]),
        ("direct", "direct", draws["z_avg"]),
        ("m1 alone", "m1", alone.d_avg_sims),
    ]:
        low, high = np.quantile(own, [0.025, 0.975])
        yield name, np.mean(own) / truth[effect] - 1, low < truth[effect] < high


def study(size, rng):
    """Return the bias and the coverage of 95% intervals, in percent."""
    rows = [
        (model.__name__, correlation, *row)
        for model in (model_1, model_2)
        for correlation in CORRELATIONS
        for _ in range(size)
        for row in one_study(model, correlation, rng)
    ]
    table = pd.DataFrame(rows, columns=["model", "correlation", "effect", "bias", "coverage"])
    return 100 * table.pivot_table(
        ["bias", "coverage"], ["model", "effect"], "correlation", sort=False
    )


def coverage_of_independent_draws(size, rng):
    """Return how often the joint effect's interval covers 44, with joint and independent draws."""
    covered = []
    for _ in range(size):
        models, outcome = fit(hidden_cause(rng), ["m1", "m2"])
        slopes = [rng.normal(own.params["t"], own.bse["t"], 1000) for own in models]
        names = ["m1", "m2"]
        others = rng.multivariate_normal(
            outcome.params[names], outcome.cov_params().loc[names, names], 1000
        )
        apart = np.quantile((others.T * slopes).sum(axis=0), [0.025, 0.975])
        joint = pymediate.mediate(models, outcome, treat="t", rng=rng).d_avg_ci
        covered.append([low < 44 < high for low, high in (joint, apart)])
    return 100 * np.mean(covered, axis=0)


def main(size):
    rng = np.random.default_rng(1)
    data = hidden_cause(rng)
    print("The truth: joint 44, m1 20, m2 24, direct 10, total 54.\n")
    print(pymediate.mediate(*fit(data, ["m1", "m2"]), treat="t", rng=rng), end="\n\n")
    for name in ("m1", "m2"):
        alone = pymediate.mediate(*fit(data, [name]), treat="t", rng=rng)
        print(f"Analysed alone, {name} takes credit for the other: {alone.d_avg:.1f}")
    joint, apart = coverage_of_independent_draws(size, rng)
    print(f"\nCoverage of 44: {joint:.1f}% with joint draws, {apart:.1f}% with independent ones.")
    print(f"\nBias and coverage in percent, over {size} data sets of {N} rows:\n")
    print(study(size, rng).round(1).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
