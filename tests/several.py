"""Several correlated mediators of any kind, and a slow estimator that shares no code with ours."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from tests.support import distribution

QUIET = {"method": "bfgs", "maxiter": 500, "disp": False}
GAMMA = sm.families.Gamma(sm.families.links.Log())

# For each kind: its value at a linear predictor and a normal score, and its fitter.
KINDS = {
    "normal": (lambda eta, z: 1.5 * (eta + z), lambda f, d: smf.ols(f, d).fit()),
    "probit": (lambda eta, z: 1 * (eta + z > 0.3), lambda f, d: smf.probit(f, d).fit(disp=0)),
    "logit": (
        lambda eta, z: 1 * (2 * eta + special.logit(special.ndtr(z)) > 1),
        lambda f, d: smf.logit(f, d).fit(disp=0),
    ),
    "ordered": (
        lambda eta, z: np.digitize(eta + z, [-0.3, 0.5, 1.2]),
        lambda f, d: OrderedModel.from_formula(f, d).fit(**QUIET, gtol=1e-8),
    ),
    "poisson": (
        lambda eta, z: stats.poisson.ppf(special.ndtr(z), np.exp(0.3 + 0.6 * eta)),
        lambda f, d: smf.poisson(f, d).fit(disp=0),
    ),
    "negbin": (
        lambda eta, z: stats.nbinom.ppf(special.ndtr(z), 3, 3 / (3 + np.exp(0.3 + 0.5 * eta))),
        lambda f, d: smf.negativebinomial(f, d).fit(**QUIET, gtol=1e-8),
    ),
    "gamma": (
        lambda eta, z: stats.gamma.ppf(special.ndtr(z), 4) * np.exp(0.4 * eta) / 3,
        lambda f, d: smf.glm(f, d, family=GAMMA).fit(),
    ),
}


def simulate(kinds, n=400, correlation=0.6, seed=0):
    """Mediators m0, m1, ... with equally correlated scores, each with a covariate of its own."""
    rng, size = np.random.default_rng(seed), len(kinds)
    scores = rng.multivariate_normal(
        np.zeros(size), correlation + (1 - correlation) * np.eye(size), n
    )
    data = pd.DataFrame({"t": rng.integers(2, size=n), "x": rng.normal(size=n)})
    eta = 0.4 * data.t + 0.3 * data.x
    for k, kind in enumerate(kinds):
        data[f"x{k}"] = rng.normal(size=n)
        m = data[f"m{k}"] = KINDS[kind][0](0.8 * data.t + 0.3 * data[f"x{k}"], scores[:, k])
        eta += 1.2 / size * (m - m.mean()) / m.std()
    return data.assign(
        y=eta + rng.normal(size=n),
        yb=1 * (eta + rng.logistic(size=n) > 0.5),
        yc=rng.poisson(np.exp(0.5 * eta)),
        w=rng.uniform(0.3, 3, size=n),
        school=rng.integers(40, size=n),
    )


def fit_mediators(kinds, data):
    return [KINDS[kind][1](f"m{k} ~ t + x{k}", data) for k, kind in enumerate(kinds)]


def terms(kinds):
    return " + ".join(["t", "x", *(f"m{k}" for k in range(len(kinds)))])


def law_of(fit, data):
    """Return the mediator's quantile and distribution functions, by row."""
    mean = np.asarray(fit.predict(data))
    if isinstance(fit.model, OrderedModel):
        below = np.pad(np.cumsum(mean, axis=1), [(0, 0), (1, 0)])
        return (
            lambda u: (u[..., None] > below[:, 1:-1]).sum(axis=-1),
            lambda m: below[np.arange(len(data)), m.astype(int) + 1],
        )
    if isinstance(fit.model, sm.NegativeBinomial):
        law = stats.nbinom(1 / fit.params["alpha"], 1 / (1 + fit.params["alpha"] * mean))
    else:
        law = distribution(fit, mean)
    if law.dist.name in ("poisson", "nbinom"):
        below = law.cdf(np.arange(60)[:, None]).T
        return lambda u: (u[..., None] > below).sum(axis=-1), law.cdf
    return law.ppf, law.cdf


def brute_force(fits, model_y, data, correlation, points=2048, predict=None, **fixed):
    """Return psi(t, arms), from statsmodels' predictions at Sobol points of the mediators."""
    size, predict = len(fits), predict or model_y.predict
    normals = special.ndtri(stats.qmc.Sobol(size, seed=1).random(2**20)[: points * len(data)])
    scores = (normals @ np.linalg.cholesky(correlation).T).reshape(len(data), points, size).T
    values = [
        [law_of(fit, data.assign(t=s, **fixed))[0](special.ndtr(own)) for s in (0, 1)]
        for fit, own in zip(fits, scores, strict=True)
    ]
    rows = data.iloc[np.tile(np.arange(len(data)), points)].reset_index(drop=True)

    def psi(t, *arms):
        mediators = {f"m{k}": values[k][s].ravel() for k, s in enumerate(arms)}
        return np.asarray(predict(rows.assign(t=t, **mediators, **fixed))).mean(axis=0)

    return psi


def true_effects(psi, size):
    """Return the effects by their definitions, under the names of `result.draws`."""
    y = {(t, s): psi(t, *[s] * size) for t in (0, 1) for s in (0, 1)}
    effects = {"tau": y[1, 1] - y[0, 0]}
    for t in (0, 1):
        effects |= {f"d{t}": y[t, 1] - y[t, 0], f"z{t}": y[1, t] - y[0, t]}
        for k in range(size):
            alone = psi(t, *(1 - t if j == k else t for j in range(size)))
            effects[f"d{t}[m{k}]"] = y[1, 1] - alone if t else alone - y[0, 0]
    return pd.Series(effects)


def by_name(result, column="estimate"):
    return result.tidy()[column].set_axis(result.draws.columns)
