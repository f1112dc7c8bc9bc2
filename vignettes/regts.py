"""Many exposures under shrinkage priors: one analysis, and the simulation of the regTS paper.

uv run vignettes/regts.py [data sets, by default 200] [paper, for its hyperparameters]

The paper's exposures are not public. These are simulated once, with neighbours correlated at 0.4,
and the 10th and 11th binary like its parity and smoking. The effects are those of its Tables 6-9.
"""

import sys

import numpy as np
import pandas as pd
from scipy import linalg, special

import pymediate

ROWS = 481
MEDIATORS = ["m1", "m2", "m3"]
BETA = np.array([0.4, -0.2, 0])
# By exposure, counted from 1. The tables give only the products with BETA.
DIRECT = {8: 0.3, 11: 0.5}
INDIRECT = [
    {2: 0.16, 6: 0.04, 8: 0.08, 10: 0.16, 11: -0.12, 19: 0.04},
    {2: 0.02, 10: -0.06, 11: 0.08, 13: -0.02},
]
CORRELATION = np.array([[1, 0.75, 0.625], [0.75, 1, 0.5], [0.625, 0.5, 1]])
PAPER = {"exposure_shrinkage": (1, 0.1), "mediator_shrinkage": (1, 0.1)}


def exposures(p, rng):
    x = rng.multivariate_normal(np.zeros(p), linalg.toeplitz(0.4 ** np.arange(p)), ROWS)
    x[:, 9:11] = x[:, 9:11] < special.ndtri([0.61, 0.15])
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(p)])


def coefficients(p):
    alpha, *indirect = ([d.get(j + 1, 0) for j in range(p)] for d in (DIRECT, *INDIRECT))
    return np.array(alpha), np.column_stack([np.transpose(indirect) / BETA[:2], np.zeros(p)])


def simulate(x, rng):
    alpha, gamma = coefficients(x.shape[1])
    m = x.to_numpy() @ gamma + 0.85 * rng.multivariate_normal(np.zeros(3), CORRELATION, ROWS)
    y = x.to_numpy() @ alpha + m @ BETA + 1.05 * rng.normal(size=ROWS)
    return x.assign(**dict(zip(MEDIATORS, m.T, strict=True)), y=y)


def analyse(data, **options):
    names = list(data.filter(regex="^x"))
    return pymediate.mediate_regts(
        data, exposures=names, mediators=MEDIATORS, outcome="y", **options
    )


def one_analysis(data, rng):
    fit = analyse(data, draws=1000, burn=300, rng=rng)
    print(fit.tidy().query("excludes_zero").round(3).to_string(index=False), end="\n\n")
    people = pd.DataFrame(0, ["x11 = 0", "x11 = 1"], fit.exposures).assign(x11=[0, 1])
    print("The chance of an outcome above 1:", fit.predict(people, cutoff=1).round(3), sep="\n")
    fit.plot().figure.savefig("regts.png", dpi=150)
    fit.plot_trace()[0].figure.savefig("regts_trace.png", dpi=150)
    print("\nSaved regts.png and regts_trace.png\n")


def study(x, size, priors, rng):
    """Return the error of each direct and indirect effect, in each data set and by each method."""
    alpha, gamma = coefficients(x.shape[1])
    truth, tables = np.r_[alpha, (gamma * BETA).T.ravel()], []
    for _ in range(size):
        data = simulate(x, rng)
        for method, prior in priors.items():
            fit = analyse(data, **prior, draws=1000, burn=100, rng=rng, n_jobs=1)
            table = fit.tidy().query("effect in ['direct', 'indirect']")
            tables.append(table.assign(method=method, true=truth, error=table["estimate"] - truth))
    return pd.concat(tables).assign(path=lambda d: d["mediator"].fillna("direct"))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def main(size, is_paper=False):
    priors = {"Baron-Kenny": {"prior": "flat"}, "regTS": PAPER if is_paper else {}}
    rng = np.random.default_rng(1)
    x = exposures(22, rng)
    one_analysis(simulate(x, rng), rng)
    results = study(x, size, priors, rng)
    each = results.groupby(["path", "exposure", "true", "method"], sort=False).agg(
        bias=("error", "mean"),
        sd=("error", "std"),
        rmse=("error", rms),
        significant=("excludes_zero", "sum"),
    )
    each = each.unstack("method", sort=False)
    print(each.swaplevel(axis=1)[list(priors)].round(3).to_string(), end="\n\n")
    covers = results["true"].between(results["conf_low"], results["conf_high"])
    results = results.assign(covers=covers, kind=np.where(results["true"] == 0, "zero", "not zero"))
    overall = results.groupby(["kind", "method"]).agg(
        effects=("error", "size"),
        rmse=("error", rms),
        significant=("excludes_zero", "sum"),
        coverage=("covers", "mean"),
    )
    print(f"Over {size} data sets:", overall.round(4), sep="\n")
    print("RMSE of all effects:", results.groupby("method")["error"].agg(rms).round(4).to_dict())
    lower = each["rmse", "regTS"] < each["rmse", "Baron-Kenny"]
    print(f"regTS has the lower RMSE for {lower.sum()} of {len(lower)} effects.")
    print(f"The largest R-hat is {results['r_hat'].max():.3f}.")
    return overall


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, "paper" in sys.argv[2:])
