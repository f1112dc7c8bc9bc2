"""Cases in which R's `mediate` is wrong or fails. Each must give the true, population value."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from pymediate import DataError, mediate
from tests.kinds import OLS, POISSON, PROBIT, glm
from tests.support import assert_same, linear_pair, plug_in

N = 20_000


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.fixture
def d(rng):
    """A treatment a, and standard normal x, e and u."""
    return pd.DataFrame({"a": rng.integers(2, size=N)} | {v: rng.normal(size=N) for v in "xeu"})


@pytest.fixture(params=["quasi-bayes", "bootstrap"])
def check(request):
    def check(model_m, model_y, truths, **arguments):
        result = mediate(
            model_m, model_y, treat="a", method=request.param, sims=100, rng=1, **arguments
        )
        for name, truth in truths.items():
            error = getattr(result, f"{name}_sims").std()
            assert error < 0.06 * abs(truth)
            assert abs(getattr(result, name) - truth) < 4 * error
        return result

    return check


@pytest.mark.parametrize("terms", ["m + I(m**2)", "bs(m, df=5)", "cr(m, df=8)"])
def test_a_squared_mediator(d, check, terms):
    d["m"] = 1 + d.a + d.e
    d["y"] = 0.5 * d.a + d.m + 0.5 * d.m**2 + d.u
    check(*linear_pair(d, "m ~ a", f"y ~ a + {terms}"), {"d_avg": 2.5})


@pytest.mark.parametrize("terms", ["np.log(m)", "m + np.log(m)"])
@pytest.mark.parametrize("is_gamma", [False, True])
def test_the_log_of_the_mediator_in_the_outcome(d, check, terms, is_gamma):
    d["m"] = np.exp(0.5 * d.a + 0.5 * d.e)
    d["y"] = 0.5 * d.a + 2 * np.log(d.m) + d.u
    model_m = glm("Gamma", "log").fit("m ~ a", d) if is_gamma else OLS.fit("np.log(m) ~ a", d)
    check(model_m, OLS.fit(f"y ~ a + {terms}", d), {"d_avg": 1})


def test_a_mediator_fitted_on_the_log_scale(d, check):
    d["m"] = np.exp(0.5 * d.a + 0.5 * d.e)
    d["y"] = 0.5 * d.a + d.m + d.u
    truth = np.exp(0.625) - np.exp(0.125)
    check(*linear_pair(d, "np.log(m) ~ a", "y ~ a + m"), {"d_avg": truth})


def test_a_squared_treatment(d, rng, check):
    d["a"] = rng.uniform(0, 3, N)
    d["m"] = d.a + d.a**2 + d.e
    d["y"] = 0.5 * d.a + d.m + d.u
    check(*linear_pair(d, "m ~ a + I(a**2)", "y ~ a + m"), {"d_avg": 6}, treat_value=2)


def test_a_fixed_covariate_inside_a_transform_and_in_one_model_only(d, check):
    d["m"] = d.a * (1 + d.x**2) + d.e
    d["y"] = d.m + d.u
    check(*linear_pair(d, "m ~ a * I(x**2)", "y ~ a + m"), {"d_avg": 5}, covariates={"x": 2})


def test_a_covariate_seen_only_in_a_transform_with_clusters_and_a_subset(d, check):
    d = d.assign(w=np.exp(d.x), m=d.a + d.x + d.e, group=np.arange(N) // 10)
    d["y"] = d.m + d.x + d.u
    subset = d["group"] % 4 > 0
    fits = [
        smf.ols(formula, d, subset=subset).fit()
        for formula in ("m ~ a + np.log(w)", "y ~ a + m + np.log(w)")
    ]
    assert check(*fits, {"d_avg": 1}, cluster="group").nobs == subset.sum()


def test_sum_contrasts_on_the_treatment(d, check):
    d = d.assign(m=d.a + d.e, y=d.a + d.e + d.u)
    check(*linear_pair(d, "m ~ C(a, Sum)", "y ~ a + m"), {"d_avg": 1})


def test_sum_contrasts_on_a_moderator(d, check):
    d["g"] = np.arange(N) % 3
    d["m"] = d.a * np.array([0, 1, 5])[d.g] + d.e
    d["y"] = d.m + d.u
    check(*linear_pair(d, "m ~ a * C(g, Sum)", "y ~ a + m"), {"d_avg": 2})


@pytest.mark.parametrize("terms", ["a + m + I(a * m)", "a * m"])
def test_a_product_written_either_way(d, check, terms):
    d["m"] = 1 + d.a + d.e
    d["y"] = 0.5 * d.a + d.m + d.a * d.m + d.u
    result = check(
        *linear_pair(d, "m ~ a", f"y ~ {terms}"), {"d0": 1, "d1": 2, "z0": 1.5, "z1": 2.5}
    )
    assert result.interaction
    assert "ACME (treated)" in result.summary()


def test_an_interaction_that_is_only_three_way(d, check):
    d = d.assign(w=np.exp(d.x), m=d.a + d.e)
    d["y"] = 0.5 * d.a + d.m + d.a * d.m * d.w + d.u
    fits = linear_pair(d, "m ~ a", "y ~ a + m + a:m:w")
    assert check(*fits, {"d0": 1, "d1": 1 + np.exp(0.5)}).interaction


def test_different_rows_of_equal_count(d, check):
    d["m"] = d.a + 2 * d.x + 0.5 * d.e
    d["y"] = (d.m - 2 * d.x + d.u > 0).astype(int)
    fits = OLS.fit("m ~ a + x", d[1:]), PROBIT.fit("y ~ a + m + x", d[:-1])
    with pytest.raises(DataError, match="dropobs=True"):
        mediate(*fits, treat="a")
    check(*fits, {"d0": stats.norm.cdf(1 / np.sqrt(1.25)) - 0.5}, dropobs=True)


@pytest.mark.parametrize("dtype", ["int64", "bool", "str", "category"])
def test_a_binary_mediator_of_any_type(d, check, dtype):
    high = -0.5 + d.a + d.e > 0
    d["y"] = 0.5 * d.a + 2 * high + d.u
    d["m"] = (high if dtype in ("int64", "bool") else high.map({False: "no", True: "yes"})).astype(
        dtype
    )
    fits = glm("binomial", "probit").fit("m ~ a", d), OLS.fit("y ~ a + m", d)
    check(*fits, {"d_avg": 2 * (2 * stats.norm.cdf(0.5) - 1)})


def binary_mediator(d, weights=None):
    d = d[:500].assign(m=lambda d: (-0.5 + d.a + d.e > 0).astype(int))
    d["y"] = 2 * d.m + 0.1 * d.u
    return glm("binomial", "probit").fit("m ~ a", d, weights), OLS.fit("y ~ a + m", d, weights), d


def test_the_bootstrap_estimate_is_one_number(d):
    *fits, _ = binary_mediator(d)
    assert len({plug_in(*fits, treat="a", rng=seed).d0 for seed in range(4)}) == 1


@pytest.mark.parametrize("weight", [None, 1, 100])
def test_no_simulation_noise_widens_the_interval_whatever_the_weights(d, weight):
    *fits, rows = binary_mediator(d, None if weight is None else np.full(500, weight))
    shares = rows.groupby("a")["m"].agg(["mean", "size"])
    delta_method = 2 * np.sqrt((shares["mean"] * (1 - shares["mean"]) / shares["size"]).sum())
    result = mediate(*fits, treat="a", sims=20_000, rng=1)
    assert result.d0_sims.std() == pytest.approx(delta_method, rel=0.025)


@pytest.mark.parametrize("family", ["poisson", "Gamma", "inverse.gaussian"])
def test_skewed_mediators(d, rng, check, family):
    mean = np.exp(0.5 * d.a)
    draw = {"poisson": rng.poisson(mean), "Gamma": rng.gamma(2, mean / 2)}
    d["m"] = draw.get(family, rng.wald(mean, 2))
    d["y"] = d.m + d.u
    check(glm(family, "log").fit("m ~ a", d), OLS.fit("y ~ a + m", d), {"d_avg": np.exp(0.5) - 1})


def test_clusters_are_resampled(d, rng):
    d = d[:1000].assign(group=np.arange(1000) // 25)
    d["a"] = d.group % 2
    d["m"] = d.a + rng.normal(size=40)[d.group] + d.e
    d["y"] = d.m + d.u
    between = d.groupby("group")[["a", "m"]].mean()
    expected = smf.ols("m ~ a", between).fit().bse["a"]
    for boot in (False, True):
        fits = linear_pair(d, "m ~ a", "y ~ a + m")
        result = mediate(*fits, treat="a", cluster="group", boot=boot, sims=4000, rng=1)
        assert result.d0_sims.std() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("boot", [False, True])
def test_intervals_are_for_the_population(d, boot):
    d = d[:2000].assign(m=lambda d: d.a * (1 + 3 * d.x) + 0.5 * d.e)
    d["y"] = d.m + 0.5 * d.u
    fits = linear_pair(d, "m ~ a * x", "y ~ a + m + x")
    given_rows = 4 * 0.25 + 0.25 / 2.5
    for target, variance in [("population", given_rows + 9), ("sample", given_rows)]:
        result = mediate(*fits, treat="a", boot=boot, target=target, sims=4000, rng=1)
        assert result.d0_sims.std() == pytest.approx(np.sqrt(variance / 2000), rel=0.07)


def test_an_outcome_with_an_exposure(d, rng, check):
    d = d.assign(hours=rng.uniform(5, 15, N), m=d.a + d.e)
    d["y"] = rng.poisson(d.hours * np.exp(-2 + 0.2 * d.a + 0.5 * d.m))
    truth = 10 * np.exp(-2 + 0.125) * (np.exp(0.5) - 1)
    check(OLS.fit("m ~ a", d), POISSON.fit("y ~ a + m", d, exposure=d.hours), {"d0": truth})


def test_a_mediator_with_an_offset(d, rng, check):
    d["hours"] = rng.uniform(5, 15, N)
    d["m"] = rng.poisson(d.hours * np.exp(-1 + 0.5 * d.a))
    d["y"] = d.m + d.u
    model_m = POISSON.fit("m ~ a", d, offset=np.log(d.hours))
    check(model_m, OLS.fit("y ~ a + m", d), {"d_avg": 10 * (np.exp(-0.5) - np.exp(-1))})


def test_the_scale_of_the_weights(d, rng, check):
    d["m"] = d.a + d.e
    d["y"] = (-0.5 + d.m + d.u > 0).astype(int)
    weights, truth = rng.uniform(0.5, 2, N), 2 * stats.norm.cdf(0.5 / np.sqrt(2)) - 1
    results = [
        check(
            OLS.fit("m ~ a", d, scale * weights),
            glm("binomial", "probit").fit("y ~ a + m", d, scale * weights),
            {"d0": truth},
        )
        for scale in (0.01, 100)
    ]
    assert_same(*results, 1e-4)
