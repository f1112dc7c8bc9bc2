"""Covariances, refits, resamples and intervals."""

from dataclasses import replace

import joblib
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from pymediate import EstimationError, mediate
from pymediate.inference import intervals, resamples
from pymediate.models import information
from pymediate.sampling import Sample
from r_reference.reference import data
from tests.kinds import KINDS, LOGIT, OLS, formulas, glm
from tests.support import assert_same, distribution, linear_pair, plug_in, problem_of, simulate

DATA = simulate(300)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_refits_equal_statsmodels_on_the_resample(kind):
    rows, (formula_m, formula_y) = data("glm"), formulas(kind, OLS)
    setup = problem_of(kind.fit(formula_m, rows), OLS.fit(formula_y, rows))
    model = setup.problem.models[0]
    counts = np.random.default_rng(0).multinomial(len(rows), np.full(len(rows), 1 / len(rows)), 3)
    params, rivals = model.refitter()(counts)
    np.testing.assert_array_equal(params, rivals)
    for ours, repeats in zip(params, counts, strict=True):
        refit = kind.fit(formula_m, rows.loc[rows.index.repeat(repeats)])
        assert np.abs((ours[:-1] - refit.params) / refit.bse).max() < 1e-3
        if kind.support in ("real", "positive"):
            assert np.exp(ours[-1]) == pytest.approx(distribution(refit, 1.0).var(), rel=1e-4)


@pytest.mark.parametrize("outlier", [999, 9999, 99999])
def test_resamples_without_an_outlier_are_refitted_in_full(outlier):
    rows = DATA.assign(x=DATA["x"].mask(DATA.index == 0, outlier))
    model = problem_of(*linear_pair(rows)).problem.outcome
    counts = np.random.default_rng(0).multinomial(300, np.full(300, 1 / 300), 20)
    assert (counts[:, 0] == 0).any()
    for ours, repeats in zip(model.refitter()(counts)[0], counts, strict=True):
        refit = smf.wls("y ~ t + m + x", rows, weights=repeats).fit()
        assert np.abs((ours - refit.params) / refit.bse).max() < 0.01


def test_refits_are_the_same_without_stored_products(monkeypatch):
    fits = OLS.fit("m ~ t + x + g", DATA), LOGIT.fit("yb ~ t * m + g", DATA)
    stored = plug_in(*fits)
    monkeypatch.setattr(information, "_MOST_STORED_PRODUCTS", 0)
    assert_same(plug_in(*fits), stored, 1e-4)


@pytest.mark.parametrize("kind", [OLS, glm("Gamma", "log")], ids=str)
def test_the_dispersion_is_drawn_with_the_spread_that_the_bootstrap_finds(kind):
    rows = simulate(2000)
    setup = problem_of(kind.fit("mp ~ t + x", rows), OLS.fit("y ~ t + mp", rows))
    counts = np.random.default_rng(0).multinomial(2000, np.full(2000, 1 / 2000), 2000)
    refits, _ = setup.problem.models[0].refitter()(counts)
    drawn = np.linalg.norm(setup.covariance_root()[3])
    assert drawn == pytest.approx(refits[:, 3].std(), rel=0.06)


@pytest.mark.parametrize("boot", [False, True])
def test_a_fits_own_clusters_are_honoured(boot):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": DATA["school"]}}
    models = smf.ols("m ~ t + x", DATA), smf.glm("yb ~ t + m", DATA, family=sm.families.Binomial())
    own = mediate(*(model.fit(**options) for model in models), treat="t", boot=boot, rng=1)
    asked = mediate(*(m.fit() for m in models), treat="t", boot=boot, cluster="school", rng=1)
    assert_same(own, asked)
    assert own.n_clusters == 40


@pytest.mark.parametrize("name", ["HC0", "HC1", "HC2", "HC3"])
def test_a_fits_own_robust_type_is_honoured(name):
    models = smf.ols("m ~ t + x", DATA), smf.ols("y ~ t + m", DATA)
    own = mediate(*(model.fit(cov_type=name) for model in models), treat="t", rng=1)
    assert_same(own, mediate(*(model.fit() for model in models), treat="t", robust_se=name, rng=1))
    assert own.covariance == name


@pytest.mark.parametrize(
    "make",
    [
        lambda: smf.ols("y ~ m + g + t", DATA).fit(cov_type="HAC", cov_kwds={"maxlags": 3}),
        lambda: smf.glm("yc ~ m + g + t", DATA, family=sm.families.Poisson()).fit(scale="X2"),
        lambda: smf.glm("y ~ m + g + t", DATA).fit(scale=4.0),
    ],
)
def test_any_other_covariance_is_the_fits_own(make):
    fit = make()
    setup = problem_of(OLS.fit("m ~ t", DATA), fit)
    root, names = setup.covariance_root()[3:], list(setup.problem.outcome.design.column_names)
    np.testing.assert_allclose(root @ root.T, fit.cov_params().loc[names, names], rtol=1e-5)


def test_a_row_with_its_own_coefficient_keeps_a_variance_under_hc3():
    fits = linear_pair(DATA.assign(t=(DATA.index == 0).astype(int)))
    robust, plain = (mediate(*fits, treat="t", robust_se=r, rng=1) for r in (True, False))
    assert robust.z0_sims.std() == pytest.approx(plain.z0_sims.std(), rel=0.1)


def test_sampling_weights_get_a_sandwich():
    fits = [OLS.fit(formula, DATA, DATA["w"]) for formula in ("m ~ t", "y ~ t + m")]
    assert_same(mediate(*fits, treat="t", rng=1), mediate(*fits, treat="t", robust_se=True, rng=1))


@pytest.mark.parametrize("boot", [False, True])
def test_a_seed_gives_the_same_numbers_on_any_workers(boot):
    def bend(values):
        return np.tanh(values)

    fits = smf.ols("m ~ t + x", DATA).fit(), smf.logit("yb ~ t + bend(m)", DATA).fit(disp=0)

    def draws(rng=5, **arguments):
        return mediate(*fits, treat="t", boot=boot, rng=rng, **arguments).draws

    expected = draws(n_jobs=1)
    assert draws(n_jobs=3).equals(expected)
    assert draws(rng=np.random.default_rng(5)).equals(expected)
    assert not draws(rng=6).equals(expected)
    with joblib.parallel_config("loky", n_jobs=2, inner_max_num_threads=1):
        assert draws().equals(expected)


def test_a_rare_category_that_the_effects_do_not_need_fails_no_resample():
    rows = DATA.assign(g=DATA["g"].mask(DATA.index == 0, "rare"))
    for target in ("population", "sample"):
        result = plug_in(*linear_pair(rows, "m ~ t + g", "y ~ t + m + g"), sims=200, target=target)
        assert result.n_failed == 0


def test_cluster_dummies_under_a_cluster_bootstrap():
    fits = linear_pair(DATA, "m ~ t + C(school)", "y ~ t + m + C(school)")
    resampled = plug_in(*fits, cluster="school", sims=2000)
    drawn = mediate(*fits, treat="t", cluster="school", sims=2000, rng=0)
    assert resampled.n_failed == 0
    assert resampled.d0_sims.std() == pytest.approx(drawn.d0_sims.std(), rel=0.15)


def test_failed_resamples_are_counted_and_too_many_are_an_error():
    def with_treated(count):
        return linear_pair(DATA.assign(t=(DATA.index < count).astype(int)))

    result = plug_in(*with_treated(3), sims=2000)
    assert result.n_failed == pytest.approx(2000 * 0.99**300, abs=40)
    assert len(result.draws) == 2000 - result.n_failed
    assert f"{result.n_failed} of 2000 resamples failed" in result.summary()
    with pytest.raises(EstimationError, match=r"more than a tenth.*treatment level"):
        plug_in(*with_treated(1), sims=200)


@pytest.mark.parametrize("repeats", [1, 3, 1000])
def test_resamples_have_the_size_and_variance_of_a_multinomial(repeats):
    sample = Sample(np.ones(50), np.full(50, float(repeats)))
    counts = resamples.Bootstrap(resamples.Units(sample), 4000, 1).counts(slice(0, 4000))
    assert (counts.sum(axis=1) == 50 * repeats).all()
    assert counts.var() == pytest.approx(repeats * 0.98, rel=0.02)


def test_whole_clusters_are_drawn():
    sample = replace(Sample(np.ones(6), np.ones(6)), clusters=np.array([0, 1, 0, 2, 2, 2]))
    counts = resamples.Bootstrap(resamples.Units(sample), 50, 1).counts(slice(0, 50))
    np.testing.assert_array_equal(counts[:, [0, 3, 3]], counts[:, [2, 4, 5]])
    assert (counts[:, [0, 1, 3]].sum(axis=1) == 3).all()


@pytest.mark.parametrize(("n", "tolerance"), [(200, 1e-9), (3000, 2e-3)])
def test_the_acceleration_of_a_mean_is_its_skewness(n, tolerance):
    values = np.random.default_rng(0).lognormal(size=n)
    deletions = resamples.Jackknife(resamples.Units(Sample(np.ones(n), np.ones(n))))
    counts = deletions.counts(slice(0, deletions.size))
    means = counts @ values / counts.sum(axis=1)
    found = intervals.jackknife_acceleration(means[:, None], deletions.weights)
    assert found[0] == pytest.approx(stats.skew(values) / 6 / np.sqrt(n), abs=tolerance)


def test_bca_equals_scipy():
    values = np.random.default_rng(0).exponential(size=40)
    theirs = stats.bootstrap((values,), np.var, n_resamples=999, random_state=1)
    left_out = np.array([[np.var(np.delete(values, k))] for k in range(40)])
    skew = intervals.jackknife_acceleration(left_out, np.ones(40))
    ours = intervals.bca_interval(
        theirs.bootstrap_distribution[:, None], np.var(values), skew, 0.95
    )
    np.testing.assert_allclose(ours[:, 0], theirs.confidence_interval, rtol=1e-9)
