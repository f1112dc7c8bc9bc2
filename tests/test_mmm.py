"""The estimates of mediate_mmm, against glmnet, scikit-learn, least squares and the truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn.linear_model import ElasticNetCV, MultiTaskElasticNet, MultiTaskElasticNetCV
from sklearn.model_selection import PredefinedSplit
from statsmodels.stats.multitest import multipletests

from pymediate import mediate, mediate_mmm
from pymediate.engine.mmm.paths import strongest_paths
from pymediate.models.penalized import descent
from pymediate.models.penalized.tuning import assign_folds
from r_reference import reference
from tests.mmm_study import accuracy, calibration, simulate


def scaled(matrix):
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)


@pytest.mark.parametrize(
    ("strength", "l1_ratio", "penalize_adjust"),
    [(0.1, 0.5, False), (0.03, 1.0, False), (0.05, 0.9, True)],
)
def test_coefficients_equal_glmnet(r, strength, l1_ratio, penalize_adjust):
    data = reference.data("mmm")
    x, m, y = (data.filter(regex=f"^{letter}").columns for letter in "xmy")
    options = {"strength": strength, "l1_ratio": l1_ratio, "penalize_adjust": penalize_adjust}
    fit = mediate_mmm(data, exposures=x, mediators=m, outcomes=y, adjust="age", **options)
    model = reference.RModel("y0 ~ age")
    glmnet = r.about("oracle_glmnet", "mmm", model, strength, l1_ratio, int(penalize_adjust))
    first = np.vstack([fit.zeta[:1], fit.alpha, fit.zeta[1:]])
    second = np.vstack([fit.eta[:1], fit.gamma, fit.beta, fit.eta[1:]])
    assert_allclose(first.ravel(), glmnet["first"], rtol=1e-6, atol=1e-6)
    assert_allclose(second.ravel(), glmnet["second"], rtol=1e-6, atol=1e-6)


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(12, 60), st.integers(1, 70), st.integers(1, 20), st.integers(1, 3)),
    strength=st.floats(0.02, 0.5),
    l1_ratio=st.floats(0.05, 1),
)
def test_the_optimality_conditions_hold(seed, shape, strength, l1_ratio):
    simulated = simulate(seed, *shape, linkage=0.5, confounding=0.5)
    fit = simulated.fit(strength=strength, l1_ratio=l1_ratio)
    (x, m, y), z = simulated.matrices(), np.c_[np.ones(shape[0]), simulated.data["age"]]
    stages = [
        (x, m, fit.alpha.to_numpy(), fit.zeta.to_numpy()),
        (np.c_[x, m], y, np.vstack([fit.gamma, fit.beta]), fit.eta.to_numpy()),
    ]
    for predictors, responses, slopes, free in stages:
        residuals = (responses - predictors @ slopes - z @ free) / responses.std(axis=0)
        w = slopes * predictors.std(axis=0)[:, None] / responses.std(axis=0)
        pull = scaled(predictors).T @ residuals / len(z) - strength * (1 - l1_ratio) * w
        assert_allclose(z.T @ residuals, 0, atol=1e-9)
        assert_allclose(pull[w != 0], strength * l1_ratio * np.sign(w[w != 0]), atol=1e-6)
        assert (np.abs(pull) <= strength * l1_ratio + 1e-6).all()


@pytest.mark.parametrize(("n", "t"), [(30, 3), (90, 3), (30, 1)])
def test_the_row_penalty_equals_multitask_elastic_net(n, t):
    simulated = simulate(1, n, 50, 35, t)
    fit = simulated.fit(penalty="group", strength=(0.6, 0.2), l1_ratio=0.5, standardize=False)
    x, m, y = simulated.matrices()
    first, second = (
        MultiTaskElasticNet(strength, l1_ratio=0.5, tol=1e-13, max_iter=100_000).fit(*pair)
        for strength, pair in [(0.6, (x, m)), (0.2, (np.c_[x, m], y))]
    )
    assert_allclose(fit.alpha, first.coef_.T, atol=1e-6)
    assert_allclose(np.vstack([fit.gamma, fit.beta]), second.coef_.T, atol=1e-6)
    assert_allclose(fit.predict(), second.predict(np.c_[x, first.predict(x)]), atol=1e-5)
    assert_allclose(fit.predict(observed_mediators=True), second.predict(np.c_[x, m]), atol=1e-5)


def test_wide_problems_need_no_gram_matrix(monkeypatch):
    simulated = simulate(2, 500, 80, 5, 2)
    with_gram = simulated.fit()
    monkeypatch.setattr(descent, "WIDEST_GRAM", 0)
    assert_allclose(simulated.fit().indirect, with_gram.indirect, atol=1e-7)


@pytest.mark.parametrize("penalty", ["elementwise", "group"])
def test_the_strength_is_the_best_of_a_whole_cross_validated_path(penalty):
    simulated = simulate(3, 100, 30, 4, 2, family=4)
    fit, (x, m, _) = simulated.fit(penalty=penalty), simulated.matrices()
    folds = assign_folds(np.arange(100) // 4, 5, np.random.default_rng(1))
    assert (folds.reshape(-1, 4).std(axis=1) == 0).all()
    search, responses = (
        (MultiTaskElasticNetCV, [scaled(m)]) if penalty == "group" else (ElasticNetCV, scaled(m).T)
    )
    for response, strength in zip(responses, fit.strength, strict=False):
        grid = strength * 0.85 ** np.arange(-15, 20)
        best = search(l1_ratio=0.9, alphas=grid, cv=PredefinedSplit(folds), tol=1e-8)
        assert best.fit(scaled(x), response).alpha_ == pytest.approx(strength)


def test_no_penalty_is_least_squares_and_mediate():
    simulated = simulate(4, 80, 2, 3, 2, confounding=0.5)
    data, fit = simulated.data, simulated.fit(strength=0)
    models = [smf.ols(f"m{k} ~ x0 + x1 + age", data).fit() for k in range(3)]
    outcome = smf.ols("y1 ~ x0 + x1 + m0 + m1 + m2 + age", data).fit()
    assert_allclose(fit.alpha.T, [model.params[["x0", "x1"]] for model in models])
    assert_allclose(
        pd.concat([fit.gamma, fit.beta, fit.eta])["y1"][outcome.params.index], outcome.params
    )
    result = mediate(
        models, outcome, treat="x0", treat_value=2, control_value=0, boot=True, sims=20
    )
    effects = fit.effects({"x0": 2}).loc["y1"]
    assert_allclose(effects, [result.z_avg, result.d_avg, result.tau_coef])

    # The delta method, with the covariance between the mediators' models.
    a, b = fit.alpha.loc["x0"], fit.beta["y1"]
    carried = smf.ols("w ~ x0 + x1 + age", data.assign(w=data[b.index] @ b)).fit()
    variance = carried.bse["x0"] ** 2 + a @ outcome.cov_params().loc[b.index, b.index] @ a
    row = fit.tidy(robust_se=False).set_index(["exposure", "outcome"]).loc["x0", "y1"]
    assert_allclose([row.estimate, row.penalized, row.std_error], [a @ b, a @ b, variance**0.5])
    assert row.conf_high - row.estimate == pytest.approx(
        stats.t.ppf(0.975, 75) * row.std_error, 0.01
    )

    robust = [model.get_robustcov_results("HC2").cov_params() for model in (carried, outcome)]
    variance = max(robust[0][1, 1], carried.bse["x0"] ** 2) + max(
        a @ robust[1][3:6, 3:6] @ a, a @ outcome.cov_params().loc[b.index, b.index] @ a
    )
    assert fit.tidy()["std_error"][1] == pytest.approx(variance**0.5)


def test_clustered_errors_are_bell_and_mccaffreys_or_the_pooled_ones():
    simulated = simulate(4, 62, 2, 1, 1, family=4)
    fit, (x, m, y) = simulated.fit(strength=0), simulated.matrices()

    def variance(design, response):
        weights = np.linalg.pinv(design)
        rest = np.eye(62) - design @ weights
        groups = np.split(np.arange(62), range(4, 62, 4))
        sandwich = sum(
            (weights[:, g] @ linalg.inv(linalg.sqrtm(rest[np.ix_(g, g)])) @ rest[g] @ response) ** 2
            for g in groups
        )[:, 0]
        errors = (rest @ response)[:, 0]
        pairs = linalg.block_diag(*(np.ones((len(g), len(g))) for g in groups)) - np.eye(62)
        correlation = max(errors @ pairs @ errors / pairs.sum() / errors.var(), 0)
        covariance = (np.eye(62) + correlation * pairs) * (errors @ errors) / np.trace(rest)
        return np.maximum(sandwich, np.diag(weights @ covariance @ weights.T))

    of_alpha, of_beta = variance(np.c_[x, np.ones(62)], m), variance(np.c_[m, x, np.ones(62)], y)
    expected = fit.beta.iloc[0, 0] ** 2 * of_alpha[:2] + fit.alpha["m0"] ** 2 * of_beta[0]
    assert_allclose(fit.tidy()["std_error"] ** 2, expected)


@pytest.mark.parametrize(("rows", "frequency"), [(200, 0.01), (450, 0.002), (450, 0.025)])
def test_rare_variants_and_skewed_mediators_give_no_false_discoveries(rows, frequency):
    rng, roles = np.random.default_rng(0), {"exposures": range(100), "mediators": range(100, 103)}
    found = 0
    for _ in range(20):
        x, m = rng.binomial(2, frequency, (rows, 100)), rng.lognormal(size=(rows, 3))
        m = 4.0 * (m > 3.5) if frequency > 0.02 else m
        data = pd.DataFrame(np.c_[x, m, m[:, 0] + rng.normal(size=rows)])
        table = mediate_mmm(data, **roles, outcomes=103, strength=10).tidy()
        found += (table["p_adjusted"] <= 0.05).any()
    assert found <= 2


def test_a_direct_effect_does_not_pass_for_one_through_many_correlated_mediators():
    rng, scores = np.random.default_rng(0), []
    roles = {"exposures": 0, "mediators": range(1, 81), "outcomes": range(81, 89)}
    for _ in range(10):
        x, factor = rng.normal(size=(2, 200, 1))
        m = 0.5 * x * (np.arange(80) < 40) + 0.8 * factor + 0.6 * rng.normal(size=(200, 80))
        y = 0.5 * m[:, [70]] + 0.3 * x + rng.normal(size=(200, 8))
        table = mediate_mmm(pd.DataFrame(np.c_[x, m, y]), **roles, strength=10).tidy()
        scores += list(table["estimate"] / table["std_error"])
    assert abs(np.mean(scores)) < 0.5
    assert np.mean(np.abs(scores) < 1.96) >= 0.9


def test_the_indirect_effects_are_recovered_and_better_with_more_rows():
    assert accuracy(1)["correlation"] > 0.95
    errors = [accuracy(1, n=n, q=120, p=20, t=5)["error"] for n in (100, 400, 1600)]
    assert errors[1] < 0.7 * errors[0]
    assert errors[2] < 0.7 * errors[1]


@pytest.mark.parametrize(
    "design",
    [
        {"n": 150, "q": 160, "p": 160},
        {"n": 300, "q": 100, "p": 40, "linkage": 0.7, "shared": 0.4, "confounding": 0.5},
        {"n": 400, "q": 100, "p": 40, "family": 4},
    ],
)
def test_intervals_cover_and_false_discoveries_are_rare(design):
    rates = calibration(6, **design)
    assert 0.90 <= rates["nonzero"] <= 0.98
    assert min(rates["null"], rates["null, linked"]) >= 0.93
    assert rates["fdr"] <= 0.05


def test_tests_are_adjusted_over_the_table_and_no_interval_is_a_point():
    simulated = simulate(5, 100, 120, 30, 3)
    data = simulated.data.assign(y2=np.random.default_rng(0).normal(size=100))
    table = mediate_mmm(data, **simulated.roles, strength=0.2).tidy()
    assert_allclose(table["p_adjusted"], multipletests(table["p_value"], method="fdr_bh")[1])
    assert (table["std_error"] > 0.01).all()
    assert ((table["conf_low"] * table["conf_high"] > 0) == (table["p_value"] < 0.05)).all()


@given(seed=st.integers(0, 1000), top=st.integers(1, 150), share=st.floats(0, 1))
def test_paths_are_the_largest_of_all_products(seed, top, share):
    rng = np.random.default_rng(seed)
    alpha, beta = (rng.normal(size=s) * (rng.uniform(size=s) < share) for s in [(9, 8), (8, 5)])
    products = np.abs(alpha[:, :, None] * beta)
    expected = np.sort(products[products > 0])[::-1][:top]
    assert_allclose(products[strongest_paths(alpha, beta, top)], expected)


def test_stability_tells_true_paths_from_noise():
    simulated = simulate(6, 300, 50, 10, 2)
    fit = simulated.fit()
    stability = fit.stability(20, rng=1)
    assert stability.alpha.to_numpy()[simulated.alpha != 0].mean() > 0.95
    assert stability.alpha.to_numpy()[simulated.alpha == 0].mean() < 0.25
    paths = stability.tidy()
    j, k, t = (paths[role].str[1:].astype(int) for role in ("exposure", "mediator", "outcome"))
    is_true = simulated.alpha[j, k] * simulated.beta[k, t] != 0
    assert paths["frequency"][is_true].min() > 0.8 > 0.5 > paths["frequency"][~is_true].mean()
    assert (paths["frequency"] <= stability.indirect.to_numpy()[j, t]).all()


def test_cross_validated_scores_are_those_of_refits():
    simulated = simulate(7, 60, 20, 5, 2, confounding=0.5)
    scores = simulated.fit(strength=0.1).cross_validate(3, rng=2).set_index(["source", "outcome"])
    data, folds = simulated.data, assign_folds(np.arange(60), 3, np.random.default_rng(2))
    fits = [mediate_mmm(data[folds != k], **simulated.roles, strength=0.1) for k in range(3)]
    for source in ("exposures", "mediators"):
        predicted = pd.concat(
            fit.predict(data[folds == k], observed_mediators=source == "mediators")
            for k, fit in enumerate(fits)
        )
        truth = data[predicted.columns]
        error = ((predicted - truth) ** 2).mean()
        expected = [1 - error / truth.var(ddof=0), error**0.5, predicted.corrwith(truth)]
        assert_allclose(scores.loc[source].T, expected)


@pytest.mark.parametrize("penalty", ["elementwise", "group"])
def test_a_solve_in_short_calls_reaches_the_same_minimum(monkeypatch, penalty):
    simulated = simulate(0, 60, 30, 4, 2, linkage=0.9)
    whole = simulated.fit(penalty=penalty, strength=0.01)
    monkeypatch.setattr("pymediate.models.penalized.descent._WORK_IN_CALL", 1)
    parts = simulated.fit(penalty=penalty, strength=0.01)
    np.testing.assert_allclose(parts.indirect, whole.indirect, atol=1e-7)
