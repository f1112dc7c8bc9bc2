"""The analyses of R's help pages and of Tingley et al. (2014) on designs and instruments.

    python vignettes/r_designs.py [data sets for the study of coverage]

It prints each result, saves five figures, and then measures how often the intervals cover.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pymediate
from pymediate.datasets import load

N = 1000


def show(words, result):
    print(f"## {words}\n\n{result}\n")
    return result


def save(axes, name):
    figure = np.ravel(axes)[0].figure
    figure.savefig(f"{name}.png", dpi=120)
    plt.close(figure)


def logit(formula, data):
    return smf.glm(formula, data, family=sm.families.Binomial()).fit()


def designs(**draws):
    bounds, jobs, framing = load("boundsdata"), load("jobs"), load("framing")
    show(
        "Randomizing only the treatment gives bounds, which always hold zero",
        pymediate.mediate_sed("out", "med", "ttt", bounds[bounds["manip"] == 0]),
    )
    show(
        "Sequential ignorability gives estimates, with no model",
        pymediate.mediate_sed("depress2", "job_disc", "treat", jobs, si=True),
    )
    show(
        "The same by the bootstrap",
        pymediate.mediate_sed("depress2", "job_disc", "treat", jobs, si=True, boot=True, **draws),
    )
    show(
        "A categorical outcome is scored by its levels' positions",
        pymediate.mediate_sed("english", "anx", "treat", framing, si=True, boot=True, **draws),
    )
    show(
        "A second experiment that assigns the mediator identifies the ACME, absent interaction",
        pymediate.mediate_pd("out", "med", "ttt", "manip", bounds, **draws),
    )
    show(
        "With interaction it narrows the bounds, here enough to sign one effect",
        pymediate.mediate_pd("out", "med", "ttt", "manip", bounds, nint=False),
    )
    encouraged = show(
        "If the mediator can only be encouraged, the bounds are narrower among compliers",
        pymediate.mediate_ped("out.enc", "med.enc", "ttt", "enc", bounds),
    )
    save(encouraged.plot(), "encouragement_bounds")
    show(
        "A crossover identifies the ACME of those whom the encouragement moves",
        pymediate.mediate_ced("Y2", "M1", "M2", "T1", "Z", load("CEDdata"), **draws),
    )


def other_mediators(**draws):
    covariates = ["age", "educ", "gender", "income"]
    single = show(
        "Perceived harm may cause anxiety, so it confounds anxiety's effect",
        pymediate.multimed(
            "immigr", "emo", "p_harm", "treat", covariates, data=load("framing"), **draws
        ),
    )
    save(single.plot(), "multimed_estimates")
    panels = {"type": ["sigma", "R2-total"], "tgroup": ["treated", "control"]}
    save(single.plot(**panels, effect_type="indirect"), "multimed_sensitivity")
    design = {"experiment": "manip", "design": "parallel", "data": load("boundsdata")}
    parallel = show(
        "A parallel design allows for such mediators without measuring them",
        pymediate.multimed("out", "med", treat="ttt", **design, **draws),
    )
    save(parallel.plot(type=["point", "R2-residual"], tgroup="average"), "multimed_parallel")


def instruments(rng, sims):
    jobs, covariates = load("jobs"), "sex + age + marital + nonwhite + educ + income"
    models = (
        smf.ols(f"comply ~ treat + {covariates}", jobs).fit(),
        logit(f"job_dich ~ comply + treat + {covariates}", jobs),
        smf.ols(f"depress2 ~ job_dich * (comply + treat) + {covariates}", jobs).fit(),
    )
    for boot in (False, True):
        local = show(
            "Not everyone invited to the workshops came, so the effects are those in compliers",
            pymediate.ivmediate(*models, enc="treat", boot=boot, sims=sims, rng=rng),
        )
    save(local.plot(), "ivmediate")
    data = confounded(rng)
    show(
        "An instrument z frees the mediator from a hidden cause. The truth: ACME -0.6, ADE 1",
        pymediate.mediate_tsls(*two_stages(data), "t", cluster=rng.integers(50, size=N)),
    )


def confounded(rng):
    (z, t), hidden = rng.integers(2, size=(2, N)), rng.normal(1, size=N)
    m = rng.normal(0.3 * z + 0.2 * t + 0.7 * hidden, 0.2)
    return pd.DataFrame({"z": z, "t": t, "m": m, "y": rng.normal(5 + t - 3 * m + hidden)})


def two_stages(data):
    return smf.ols("m ~ t + z", data).fit(), smf.ols("y ~ t + m", data).fit()


def one_study(rng, sims):
    """Yield results on simulated data, with the true values of their first rows."""
    draws = {"sims": sims, "rng": rng}
    models = two_stages(confounded(rng))
    for name, boot in [("normal", False), ("bootstrap", True)]:
        result = pymediate.mediate_tsls(*models, "t", boot=boot, **draws)
        yield f"mediate_tsls, {name}", result, [-0.6, 1, 0.4]

    z, kind, error = rng.integers(2, size=N), rng.uniform(size=N), rng.normal(size=N)
    always, never = kind > 0.8, kind < 0.2
    t = 1 * (always | (z & ~never))
    m = 1 * (rng.uniform(size=N) < 0.3 + 0.4 * t)
    data = pd.DataFrame({"z": z, "t": t, "m": m, "y": 0.5 * t + 2 * m + always - 1 * never + error})
    models = logit("t ~ z", data), logit("m ~ t + z", data), smf.ols("y ~ m * t * z", data).fit()
    for name, boot in [("quasi-Bayes", False), ("bootstrap", True)]:
        result = pymediate.ivmediate(*models, enc="z", boot=boot, **draws)
        yield f"ivmediate, {name}", result, [0.8, 0.8, 0.5, 0.5, 1.3]

    m = rng.binomial(1, 0.3 + 0.4 * z)
    data = {"t": z, "m": m, "y": (1 + z) * m + error}
    for name, boot in [("normal", False), ("bootstrap", True)]:
        result = pymediate.mediate_sed("y", "m", "t", data, si=True, boot=boot, **draws)
        yield f"mediate_sed, {name}", result, [0.4, 0.8]

    w = z + rng.normal(size=N)
    m = z + 0.5 * w + rng.normal(size=N)
    data = {"t": z, "w": w, "m": m, "y": 0.3 * z + m + 0.5 * z * m + w + error}
    result = pymediate.multimed("y", "m", "w", "t", data=data, **draws)
    yield "multimed", result, [2.25, 1.5, 1.875, 2.05, 1.3, 1.675, 3.55]


def coverage(size, rng, sims):
    """Return the least and greatest coverage of each analysis's 95% intervals, in percent."""
    covered = {}
    for _ in range(size):
        for name, result, truth in one_study(rng, sims):
            table = result.tidy()[: len(truth)]
            covers = (table["conf_low"] < truth) & (truth < table["conf_high"])
            covered[name] = covered.get(name, 0) + covers * 100 / size
    return pd.DataFrame(covered).agg(["min", "max"]).T


def main(sims=1000, size=400):
    rng = np.random.default_rng(1)
    designs(sims=sims, rng=rng)
    other_mediators(sims=sims, rng=rng)
    instruments(rng, sims)
    print(f"Coverage in percent over the effects, in {size} data sets of {N} rows:\n")
    print(coverage(size, rng, sims // 2).round(1).to_string())


if __name__ == "__main__":
    main(size=int(sys.argv[1]) if len(sys.argv) > 1 else 400)
