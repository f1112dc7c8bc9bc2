"""Few clusters and few imputations, against the exact intervals of normal theory."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from pymediate import controlled_direct, mediate, pool
from pymediate.inference.allowance import Allowance

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels", "ignore:::tests")


def trial(groups, size=20, seed=0):
    """Whole groups are treated. The outcome is the mediator, so the ACME is the effect on that."""
    rng, g = np.random.default_rng(seed), np.arange(groups * size) // size
    m = 10 + g % 2 + rng.normal(size=groups)[g] + rng.normal(size=len(g))
    rows = pd.DataFrame({"g": g, "t": g % 2, "m": m, "y": m + 1e-4 * rng.normal(size=len(g))})
    return rows, smf.ols("y ~ t + m", rows).fit()


def assert_limits(found, expected, share):
    np.testing.assert_allclose(found, expected, atol=share * np.ptp(expected))


def test_degrees_of_freedom_are_the_moments_of_the_sandwich():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(7), [2, 3, 4, 5, 8, 13, 25])
    x = np.column_stack([np.ones(60), clusters % 2, rng.normal(size=60)])
    pull = np.linalg.pinv(x)[1]
    scores = (np.eye(7)[clusters].T * pull) @ (np.eye(60) - x @ np.linalg.pinv(x))
    values = np.linalg.eigvalsh(scores @ scores.T)
    aliased = np.column_stack([x, 2 * x[:, 2]])
    found = Allowance.of_contrast(aliased, np.eye(4)[1], np.ones(60), clusters)
    assert found.df == pytest.approx(values.sum() ** 2 / (values**2).sum())
    assert found.shortfall == pytest.approx(pull @ pull / values.sum())


@pytest.mark.parametrize(
    ("options", "share"),
    [({}, 0.02), ({"method": "delta"}, 0.01), ({"boot": True}, 0.02), ({"cluster": None}, 0.02)],
    ids=["quasi-bayes", "delta", "bootstrap", "mixed"],
)
def test_a_cluster_trial_gets_the_t_test_of_its_clusters_means(options, share):
    rows, _ = trial(10)
    rows["m"] = np.random.default_rng(1).normal(size=len(rows))
    fits = [
        smf.ols(f, rows) if "cluster" not in options else smf.mixedlm(f, rows, groups="g")
        for f in ("m ~ t", "y ~ t + m")
    ]
    options = {"cluster": "g", "sims": 20_000, "rng": 0} | options
    exact = smf.ols("y ~ t", rows.groupby("g").mean()).fit().conf_int().loc["t"]
    found = np.array(mediate(*(f.fit() for f in fits), treat="t", **options).z0_ci)
    # Resamples follow the skew of the ten means, which the t test takes for chance.
    skew = found.mean() - exact.mean() if "boot" in options else 0
    assert_limits(found - skew, exact, share)


def test_a_contrast_within_few_groups_is_not_widened():
    rows, _ = trial(4, 100)
    rows["t"] = rows.index % 2
    fits = [smf.mixedlm(f, rows, groups="g").fit() for f in ("m ~ t", "y ~ t + m")]
    result = mediate(*fits, treat="t", sims=10_000, rng=0)
    assert_limits(result.d0_ci, fits[0].conf_int().loc["t"], 0.02)


def test_long_tails_keep_a_ratio_positive():
    rows, model_y = trial(4)
    model_m = smf.ols("m ~ t", rows).fit()
    result = mediate(model_m, model_y, treat="t", cluster="g", scale="ratio", rng=0)
    assert 0 < result.d0_sims.min() < result.d0_ci[0] < result.d0 < result.d0_ci[1] < np.inf


def rubin(estimates, errors):
    count, within = len(estimates), np.mean(np.square(errors))
    added = (1 + 1 / count) * np.var(estimates, ddof=1)
    law = stats.t(
        (count - 1) * (1 + within / added) ** 2, np.mean(estimates), (within + added) ** 0.5
    )
    return law.interval(0.95), (within + added) ** 0.5


def shifted(count):
    rows, _ = trial(10)
    rng = np.random.default_rng(1)
    return [rows.assign(y=rows.y + rng.normal(size=200) + 0.2 * k * rows.t) for k in range(count)]


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_pool_follows_rubins_rules(count, scale):
    fits = [[smf.ols(f, d).fit() for f in ("m ~ t", "y ~ t + m")] for d in shifted(count)]
    results = [mediate(*f, treat="t", sims=10_000, scale=scale, rng=k) for k, f in enumerate(fits)]
    on_scale = np.log if scale == "ratio" else np.asarray
    draws = on_scale([result.z0_sims for result in results])
    limits, error = rubin(draws.mean(axis=1), draws.std(axis=1))
    pooled = pool(results)
    assert_limits(on_scale(pooled.z0_ci), limits, 0.02)
    assert_limits(
        on_scale(controlled_direct(pooled, 10.5).tidy().loc[0, ["conf_low", "conf_high"]].tolist()),
        limits,
        0.04,
    )
    expected = error * (pooled.z0 if scale == "ratio" else 1)
    assert pooled.tidy()["std_error"][3] == pytest.approx(expected, rel=0.01)


def test_groups_effects_are_pooled_by_the_same_rules():
    imputed = [
        d.assign(t=d.index % 2, y=d.y + 0.3 * k * (d.index % 2)) for k, d in enumerate(shifted(3))
    ]
    fits = [[smf.mixedlm(f, d, groups="g").fit() for f in ("m ~ t", "y ~ t + m")] for d in imputed]
    results = [mediate(*pair, treat="t", sims=5000, rng=k) for k, pair in enumerate(fits)]
    limits, error = rubin(*np.transpose([(y.params["t"], y.bse["t"]) for _, y in fits]))
    first = pool(results).tidy(by="group").query("effect == 'ade'").iloc[0]
    assert_limits(first[["conf_low", "conf_high"]].tolist(), limits, 0.03)
    assert first["std_error"] == pytest.approx(error, rel=0.02)


def test_the_delta_methods_p_value_is_students_at_any_level():
    rows, _ = trial(6)
    rows["m"] = np.random.default_rng(1).normal(size=len(rows))
    fits = [smf.ols(f, rows).fit() for f in ("m ~ t", "y ~ t + m")]
    exact = smf.ols("y ~ t", rows.groupby("g").mean()).fit().pvalues["t"]
    for level in (0.8, 0.99):
        result = mediate(*fits, treat="t", cluster="g", method="delta", conf_level=level)
        assert result.z0_p == pytest.approx(exact, rel=0.05)


def test_a_fixed_covariate_counts_only_its_own_clusters():
    rows = trial(60)[0].assign(w=lambda d: 1 * (d.g < 6))
    rows["m"] = np.random.default_rng(1).normal(size=len(rows))
    fits = [smf.ols(f, rows).fit() for f in ("m ~ t * w", "y ~ t * w + m")]
    result = mediate(*fits, treat="t", cluster="g", method="delta", covariates={"w": 1})
    exact = smf.ols("y ~ t", rows[rows.g < 6].groupby("g").mean()).fit().conf_int().loc["t"]
    assert_limits(result.z0_ci, exact, 0.02)


@pytest.mark.parametrize("scale", ["difference", "odds_ratio"])
def test_probabilities_stay_in_range_on_four_clusters(scale):
    rows, _ = trial(4, 50)
    rows["y"] = 1 * (rows.m + np.random.default_rng(1).logistic(size=200) > 10.5)
    fits = smf.ols("m ~ t", rows).fit(), smf.logit("y ~ t + m", rows).fit(disp=0)
    result = mediate(*fits, treat="t", cluster="g", scale=scale, rng=1)
    assert np.isfinite(result.tidy().select_dtypes("number")).all(axis=None)
    assert scale != "difference" or np.abs(result.tau_sims).max() <= 1


def test_a_ratio_gets_students_limits_on_the_log_scale():
    rng, group = np.random.default_rng(3), np.arange(600) // 100
    t, m = group % 2, rng.normal(size=600)
    y = rng.poisson(np.exp(1 + 0.5 * t + 0.7 * rng.normal(size=6)[group]))
    data = pd.DataFrame({"t": t, "m": m, "y": y})
    fits = smf.ols("m ~ t", data).fit(), smf.poisson("y ~ t + m", data).fit(disp=False)
    found = mediate(*fits, treat="t", cluster=group, scale="ratio", sims=20_000, rng=0)
    # The log ratio's error is that of the groups' means relative to their arm's, on 4 df.
    means = y.reshape(3, 2, 100).mean(axis=2)
    arms = means.mean(axis=0)
    reach = stats.t.ppf(0.975, 4) * np.sqrt(np.sum(means.var(axis=0, ddof=1) / arms**2 / 3))
    expected = np.log(arms[1] / arms[0]) + np.array([-reach, reach])
    np.testing.assert_allclose(np.log(found.tau_ci), expected, atol=0.05 * reach)
