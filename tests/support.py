"""Simulated data, and a slow estimator that shares no code with the package."""

import numpy as np
import pandas as pd
import pytest
import statsmodels
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats

from pymediate import mediate
from pymediate.analyses.setup import set_up
from pymediate.r import comparison

EFFECTS, Z = comparison.COMPARED, comparison.Z

needs_statsmodels_15 = pytest.mark.skipif(
    statsmodels.__version__.startswith("0.14."), reason="0.14 has neither polars nor formulaic"
)


def simulate(n=400, seed=0):
    """t -> m -> y with a covariate x, a three-level g, and binary and count versions."""
    rng = np.random.default_rng(seed)
    t, x = rng.integers(2, size=n), rng.normal(size=n)
    m = 0.2 + 0.7 * t + 0.4 * x + rng.normal(size=n)
    return pd.DataFrame(
        {
            "t": t,
            "x": x,
            "m": m,
            "y": 0.5 * t + 0.6 * m + 0.3 * x + rng.normal(size=n),
            "g": rng.choice(["a", "b", "c"], size=n),
            "mb": (m > 0.5).astype(int),
            "mc": rng.poisson(np.exp(0.5 + 0.3 * m)),
            "mp": np.exp(0.4 * m),
            "yb": (-0.5 + 0.4 * t + 0.6 * m + rng.logistic(size=n) > 0).astype(int),
            "yc": rng.poisson(np.exp(0.2 * t + 0.3 * m)),
            "w": rng.uniform(0.3, 3, size=n),
            "school": rng.integers(40, size=n),
        }
    )


def linear_pair(data, formula_m="m ~ t + x", formula_y="y ~ t + m + x"):
    return smf.ols(formula_m, data).fit(), smf.ols(formula_y, data).fit()


def plug_in(model_m, model_y, treat="t", **arguments):
    """The bootstrap's estimates are the effects at the fitted parameters."""
    return mediate(model_m, model_y, treat=treat, boot=True, **{"sims": 40, "rng": 0} | arguments)


def problem_of(model_m, model_y, **arguments):
    return set_up(model_m, model_y, treat="t", **arguments)


def estimates(result):
    return np.array([result.d0, result.d1, result.z0, result.z1, result.tau_coef])


def standard_errors(result):
    return np.array([getattr(result, f"{name}_sims").std(axis=0, ddof=1) for name in EFFECTS])


def assert_same(first, second, tolerance=1e-6):
    """Two results agree in every number, to `tolerance` standard errors."""
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    a, b = (result.tidy().query("effect != 'prop_mediated'") for result in (first, second))
    assert (
        np.abs((a[columns] - b[columns]).to_numpy() / a[["std_error"]].to_numpy()).max() < tolerance
    )


def assert_agrees(result, answer, sims, *, spread="same"):
    """Compare with R's answer as `crosscheck` does.

    R simulates the mediator, which widens its draws unless the mediator is normal.
    """
    noisy = () if spread == "same" else EFFECTS
    comparison.compare(result, answer, sims, noisy=noisy).assert_ok()


def contrast(means):
    (y00, y01), (y10, y11) = means
    return np.array([y01 - y00, y11 - y10, y10 - y00, y11 - y01, y11 - y00])


def distribution(fit, mean):
    """The mediator's distribution in SciPy's terms, with the dispersion that R would use."""
    family, name = getattr(fit.model, "family", None), type(fit.model).__name__
    if isinstance(family, sm.families.Binomial) or name in ("Logit", "Probit"):
        return stats.bernoulli(mean)
    if isinstance(family, sm.families.Poisson) or name == "Poisson":
        return stats.poisson(mean)
    if isinstance(family, sm.families.Gamma):
        shape = stats.gamma.fit(fit.model.endog / np.asarray(fit.mu), floc=0, fscale=None)[0]
        target = fit.deviance / (2 * fit.nobs)
        for _ in range(20):
            gap = np.log(shape) - special.digamma(shape) - target
            shape -= gap / (1 / shape - special.polygamma(1, shape))
        return stats.gamma(shape, scale=mean / shape)
    if isinstance(family, sm.families.InverseGaussian):
        return stats.invgauss(mean * fit.scale, scale=1 / fit.scale)
    return stats.norm(mean, np.sqrt(fit.scale))


def brute_force(
    model_m, model_y, data, m, *, values=(0, 1), back=None, points=None, predict=None, **fixed
):
    """Sum statsmodels' own predictions over a fine grid of the mediator model's response."""
    predict = predict or model_y.predict
    means = np.empty((2, 2))
    for s, governing in enumerate(values):
        law = distribution(
            model_m, np.asarray(model_m.predict(data.assign(t=governing, **fixed)))[:, None]
        )
        if hasattr(law, "pmf"):
            grid = np.arange(int(law.isf(1e-13).max()) + 1)
            weights = law.pmf(grid)
        else:
            observed = model_m.model.endog
            if points is not None:
                grid = points
            elif law.support()[0].min() == 0:
                grid = np.geomspace(observed.min() / 8, observed.max() * 8, 120)
            else:
                grid = np.linspace(law.ppf(1e-12).min(), law.isf(1e-12).max(), 90)
            weights = law.pdf(grid) * np.gradient(grid)
        weights /= weights.sum(axis=1, keepdims=True)
        rows = data.iloc[np.repeat(np.arange(len(data)), len(grid))].reset_index(drop=True)
        rows[m] = np.tile(grid if back is None else back(grid), len(data))
        for t, value in enumerate(values):
            predictions = np.asarray(predict(rows.assign(t=value, **fixed)))
            predictions = np.where(weights > 1e-13, predictions.reshape(weights.shape), 0)
            # Far in the tail, an inverse link has no mean.
            predictions[np.isnan(predictions) & (weights < 1e-6)] = 0
            means[t, s] = (weights * predictions).sum(axis=1).mean()
    return contrast(means)
