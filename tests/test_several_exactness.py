"""Several mediators against closed forms, and against statsmodels' own predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from pymediate import mediate
from pymediate.engine.accuracy import contrasts
from pymediate.engine.joint.sampled import sampled_rung
from pymediate.engine.path import Path
from pymediate.engine.plan import plan_means
from tests.families import OUTCOMES
from tests.several import brute_force, by_name, fit_mediators, law_of, simulate, terms, true_effects
from tests.support import plug_in, problem_of

TWO = ["normal", "normal"]


def assert_matches(result, expected, tolerance=0.01):
    errors = (by_name(result) - expected) / by_name(result, "std_error")
    assert errors[expected.index].abs().max(skipna=False) < tolerance


def test_corollary_3_2():
    data = simulate(["normal"] * 3)
    fits, outcome = (
        fit_mediators(["normal"] * 3, data),
        smf.ols("y ~ t + x + m0 + m1 + m2", data).fit(),
    )
    found = by_name(plug_in(fits, outcome))
    products = [fit.params["t"] * outcome.params[f"m{k}"] for k, fit in enumerate(fits)]
    total = sum(products) + outcome.params["t"]
    for k, product in enumerate(products):
        for arm in ("0", "1", "_avg"):
            assert found[f"d{arm}[m{k}]"] == pytest.approx(product)
            assert found[f"eta{arm}[m{k}]"] == pytest.approx(sum(products) - product)
            assert found[f"n{arm}[m{k}]"] == pytest.approx(product / total)
    assert found[["d0", "z1", "tau"]].tolist() == pytest.approx(
        [sum(products), outcome.params["t"], total]
    )


@pytest.mark.parametrize("correlated", [True, False])
@pytest.mark.parametrize("link", ["probit", "logit"])
def test_corollary_3_3(link, correlated):
    data = simulate(TWO, 200)
    fits = fit_mediators(TWO, data)
    outcome = getattr(smf, link)(f"yb ~ {terms(TWO)}", data).fit(disp=0)
    covariance = np.cov([fit.resid for fit in fits], ddof=3)
    gamma = outcome.params[["m0", "m1"]].to_numpy()
    variance = gamma @ (covariance if correlated else np.diag(np.diag(covariance))) @ gamma

    def psi(t, *arms):
        means = {f"m{k}": fits[k].predict(data.assign(t=s)) for k, s in enumerate(arms)}
        h = np.asarray(outcome.predict(data.assign(t=t, **means), which="linear"))
        if link == "probit":
            return special.ndtr(h / np.sqrt(1 + variance)).mean()
        return integrate.quad(
            lambda e: special.ndtr((h - e) / variance**0.5).mean() * stats.logistic.pdf(e), -40, 40
        )[0]

    expected = true_effects(psi, 2)
    found = by_name(plug_in(fits, outcome, correlated=correlated))
    np.testing.assert_allclose(found[expected.index], expected, rtol=1e-6)


CASES = [
    (TWO, smf.logit, "yb ~ t * m0 + x * m1"),
    (TWO, smf.ols, "y ~ t * m0 * m1"),
    (TWO, smf.poisson, "yc ~ t + m0 + m1 + x"),
    (TWO, smf.logit, "yb ~ t + I(m0 * m1) + center(m0) + m1"),
    (TWO, smf.logit, "yb ~ t + I(m0 > 1) + I(m1**2) + m1"),
    (TWO, smf.ols, "y ~ t + np.maximum(m0, m1) + m0"),
    (["normal", "probit"], smf.logit, "yb ~ t * m1 + m0 * x"),
    (["logit", "probit"], smf.logit, "yb ~ t + m0 * m1"),
    (["logit", "ordered"], smf.ols, "y ~ t + m0 * C(m1)"),
    (["poisson", "normal"], smf.poisson, "yc ~ t + m0 + m1"),
    (["ordered", "negbin", "gamma"], smf.probit, "yb ~ t + C(m0) + m1 + np.log(m2)"),
    (["poisson", "gamma", "ordered"], smf.ols, "y ~ t * m0 + I(m1**2) + C(m2) * x"),
]


@pytest.mark.parametrize(
    ("kinds", "fitter", "formula"), CASES, ids=lambda v: v if isinstance(v, str) else ""
)
def test_against_predictions_at_sobol_points(kinds, fitter, formula):
    data = simulate(kinds, 160)
    fits, outcome = fit_mediators(kinds, data), fitter(formula, data).fit(disp=0)
    result = plug_in(fits, outcome)
    psi = brute_force(fits, outcome, data, result.correlation.to_numpy(), points=1024)
    assert_matches(result, true_effects(psi, len(kinds)), 0.015)


def test_fixed_covariates_leave_one_distinct_row():
    kinds, fixed = ["normal", "logit"], {"x": 0.5, "x0": -1, "x1": 1}
    data = simulate(kinds, 200)
    fits, outcome = fit_mediators(kinds, data), smf.logit("yb ~ t + x * m0 + m1", data).fit(disp=0)
    result = plug_in(fits, outcome, covariates=fixed)
    psi = brute_force(fits, outcome, data, result.correlation.to_numpy(), 256, **fixed)
    assert_matches(result, true_effects(psi, 2))


@pytest.mark.parametrize("kinds", [TWO, ["normal", "probit"]], ids=["normal", "mixed"])
@pytest.mark.parametrize("family", OUTCOMES, ids=str)
def test_every_outcome_family(family, kinds):
    """Both methods agree, and equal its own predictions where the tests have those."""
    data, rng = simulate(kinds, 200), np.random.default_rng(1)
    data["school"] = np.arange(200) % 50
    data["y"] = family.simulate(np.asarray(0.3 * data.t + 0.2 * data.m0 + 0.2 * data.m1) - 0.3, rng)
    fits, outcome = fit_mediators(kinds, data), family.fit("y ~ t + m0 + m1 + x", data)
    drawn = mediate(fits, outcome, treat="t", sims=200, rng=1, **family.options)
    result = plug_in(fits, outcome, **family.options)
    errors = (drawn.tidy()["estimate"] - result.tidy()["estimate"]) / drawn.tidy()["std_error"]
    assert errors[drawn.tidy()["effect"] != "prop_mediated"].abs().max() < 0.6
    if family.predict is not None:
        correlation = result.correlation.to_numpy()
        psi = brute_force(
            fits, outcome, data, correlation, 128, lambda d: family.predict(outcome, d)
        )
        for name, expected in [
            ("d0", psi(0, 1, 1) - psi(0, 0, 0)),
            ("d1[m1]", psi(1, 1, 1) - psi(1, 1, 0)),
        ]:
            found, error = (
                np.asarray(by_name_of(result, name, c)) for c in ("estimate", "std_error")
            )
            assert np.abs((found - np.squeeze(expected)) / error).max() < 0.015


def by_name_of(result, name, column):
    labels = result.draws.columns.get_level_values(0).unique()
    return result.tidy()[column][list(labels).index(name) :: len(labels)]


@pytest.mark.parametrize("case", [CASES[0], CASES[6], CASES[7]], ids=lambda case: case[2])
@pytest.mark.parametrize("is_slow", [False, True])
def test_draws_against_many_points(case, is_slow, monkeypatch):
    """The manual states a bound of 2%, and three times that where more points would be slow."""
    monkeypatch.setattr("pymediate.engine.accuracy._SLOW_NS_PER_ROW", 0 if is_slow else np.inf)
    kinds, fitter, formula = case
    data = simulate(kinds, 300)
    setup = problem_of(fit_mediators(kinds, data), fitter(formula, data).fit(disp=0))
    problem, root = setup.problem, setup.covariance_root()
    draws = problem.params + np.random.default_rng(0).normal(size=(300, root.shape[1])) @ root.T
    paths = [Path.of(problem, k) for k in (0, 1)]
    ends = [(0, 1) if kind == "normal" else None for kind in kinds]
    fine = sampled_rung(problem, paths, ends).prepare(np.arange(300), draws)(256)
    exact = contrasts(fine.total(draws[:60], np.full(300, 1 / 300)))
    found = contrasts(plan_means(problem, setup.uncertainty.sample, draws, False).means(draws[:60]))
    errors = np.sqrt(np.mean((found - exact) ** 2, axis=0)) / exact.std(axis=0)
    assert errors.max() < (0.06 if is_slow else 0.025)
    assert np.median(errors) < (0.03 if is_slow else 0.0125)


def pairwise_maximum(fits, data, counts=1):
    """The latent correlation, from SciPy's bivariate normal distribution."""
    ends = []
    for k, fit in enumerate(fits):
        cdf, m = law_of(fit, data)[1], data[f"m{k}"].to_numpy()
        is_continuous = isinstance(fit.model, sm.OLS | sm.GLM)
        high = special.ndtri(cdf(m).clip(1e-15, 1 - 1e-15))
        ends.append((high - 1e-3 if is_continuous else special.ndtri(cdf(m - 1).clip(1e-15)), high))
    low, high = np.transpose(ends, (1, 2, 0))

    def loss(r):
        points, weights = special.roots_sh_legendre(80)
        a, b = np.maximum(low[:, :1], -7), np.minimum(high[:, :1], 7)
        z, s = a + (b - a) * points, np.sqrt(1 - r**2)
        given = special.ndtr((high[:, 1:] - r * z) / s) - special.ndtr((low[:, 1:] - r * z) / s)
        return -np.sum(counts * np.log((stats.norm.pdf(z) * given) @ weights + 1e-300))

    return optimize.minimize_scalar(loss, bounds=(-0.97, 0.97), method="bounded").x


PAIRS = [["normal", "logit"], ["probit", "logit"], ["ordered", "poisson"], ["gamma", "negbin"]]


@pytest.mark.parametrize("correlation", [-0.5, 0.85])
@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_correlations_maximize_the_pairwise_likelihood_in_each_resample(kinds, correlation):
    data = simulate(kinds, 500, correlation)
    fits = fit_mediators(kinds, data)
    setup = problem_of(fits, smf.logit(f"yb ~ {terms(kinds)}", data).fit(disp=0))
    assert setup.dependence.matrix[0, 1] == pytest.approx(pairwise_maximum(fits, data), abs=5e-4)
    assert setup.dependence.matrix[0, 1] == pytest.approx(correlation, abs=0.12)
    counts = np.random.default_rng(1).multinomial(500, np.full(500, 1 / 500), 200).astype(float)
    params = np.hstack([model.refitter()(counts)[0] for model in setup.problem.models])
    resampled = setup.dependence(params, counts)[:, 0]
    again = data.loc[data.index.repeat(counts[0].astype(int))].reset_index(drop=True)
    expected = pairwise_maximum(fit_mediators(kinds, again), again)
    assert np.tanh(resampled[0]) == pytest.approx(expected, abs=1e-3)
    assert np.linalg.norm(setup.covariance_root()[-1]) == pytest.approx(resampled.std(), rel=0.2)


def test_coefficients_are_drawn_with_the_kronecker_covariance():
    data = simulate(TWO, 20_000, 0.8)
    fits = [smf.ols(f"m{k} ~ t + x", data).fit() for k in (0, 1)]
    root = problem_of(fits, smf.ols("y ~ t + m0 + m1", data).fit()).covariance_root()[
        [0, 1, 2, 4, 5, 6]
    ]
    expected = np.kron(np.cov([fit.resid for fit in fits], ddof=3), fits[0].normalized_cov_params)
    scale = np.sqrt(np.outer(*[np.diag(expected)] * 2))
    np.testing.assert_allclose(root @ root.T / scale, expected / scale, atol=0.015)
    np.testing.assert_allclose(root[:3] @ root[:3].T, fits[0].cov_params(), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"cluster": "school"}, {"robust_se": True}], ids=str)
@pytest.mark.parametrize(
    "kinds", [["normal", "ordered", "logit"], ["gamma", "poisson"]], ids="-".join
)
def test_draws_and_resamples_have_the_same_spread(kinds, options):
    data = simulate(kinds, 1500, 0.8)
    data["school"] = np.arange(1500) % 150
    fits = fit_mediators(kinds, data), smf.ols(f"y ~ {terms(kinds)}", data).fit()
    results = [mediate(*fits, treat="t", boot=boot, sims=800, rng=1, **options) for boot in (0, 1)]
    np.testing.assert_allclose(*(by_name(r, "std_error") for r in results), rtol=0.14)


def test_frequency_weights_are_repeated_rows_and_sampling_weights_have_no_scale():
    data = simulate(["normal", "logit"], 200).assign(k=lambda d: 1 + d.school % 3)
    sides = [("m0 ~ t + x0", sm.families.Gaussian()), ("m1 ~ t + x1", sm.families.Binomial())]
    sides.append(("yb ~ t + m0 + m1", sm.families.Binomial()))

    def run(rows, **weights):
        *fits, outcome = (smf.glm(f, rows, family=family, **weights).fit() for f, family in sides)
        return plug_in(fits, outcome)

    repeated = by_name(run(data.loc[data.index.repeat(data.k)].reset_index(drop=True)))
    repeated = repeated[~repeated.index.str.startswith("n")]
    assert_matches(run(data, freq_weights=data.k), repeated)
    assert_matches(run(data, var_weights=100.0 * data.k), repeated, 0.03)


@given(st.integers(0, 10**6), st.permutations(range(3)), st.floats(-0.4, 0.9), st.floats(0.01, 100))
def test_identities_and_invariance_to_order_and_units(seed, order, correlation, unit):
    kinds = ["normal"] * 3
    data = simulate(kinds, 150, correlation, seed)
    results = []
    for rows, positions in [(data, range(3)), (data.assign(m1=-unit * data.m1), order)]:
        fits, outcome = (
            fit_mediators(kinds, rows),
            smf.poisson("yc ~ t * m0 + m1 + m2", rows).fit(disp=0),
        )
        results.append(plug_in([fits[k] for k in positions], outcome, sims=10))
    draws = results[0].draws
    pd.testing.assert_frame_equal(draws, results[1].draws, check_like=True, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(draws["d0"] + draws["z1"], draws["tau"])
    np.testing.assert_allclose(draws["d1[m2]"] + draws["eta1[m2]"], draws["d1"])
    np.testing.assert_allclose(draws["n0[m0]"], draws["d0[m0]"] / draws["tau"])
