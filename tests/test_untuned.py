"""Large counts, many categories and awkward units, against sums written out here."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats

from pymediate import ArgumentError, DataError, mediate, models
from pymediate.engine.chains import folded
from pymediate.engine.joint.scores import centered_ndtr, score_between
from pymediate.engine.plan import plan_means
from pymediate.engine.table import Table
from tests.support import problem_of


def counts(mean, n=400, alpha=0.0, slope=0.2):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"t": rng.integers(2, size=n), "x": rng.normal(size=n)})
    spread = np.sqrt(1 / mean + alpha)
    rate = mean * np.exp(spread * (0.5 * rows.t + slope * rows.x))
    rows["m"] = rng.poisson(rate * (rng.gamma(1 / alpha, alpha, n) if alpha else 1))
    rows["k"] = rng.binomial(1, 0.4 + 0.2 * rows.t)
    rows["y"] = rng.binomial(1, special.expit((rows.m / mean - 1) / spread + 0.5 * rows.k))
    return rows


def test_a_table_of_a_large_skewed_count():
    rows = counts(2000, alpha=0.5)
    family = sm.families.NegativeBinomial(alpha=0.5)
    model_m = smf.glm("m ~ t + x", rows, family=family).fit()
    model_y = smf.logit("y ~ t + m + x", rows).fit(disp=False)
    setup = problem_of(model_m, model_y)
    root = setup.covariance_root()
    normals = np.random.default_rng(0).normal(size=(1000, root.shape[1]))
    draws = setup.problem.params + normals @ root.T
    means = plan_means(setup.problem, setup.uncertainty.sample, draws, resampled=True).means
    assert isinstance(means.tiles[0][1], Table)
    found = means(draws[:100])[:, 0]
    values, x = np.arange(10, 80_000, 20)[:, None], rows.x.to_numpy()
    for (a0, a1, a2, _, b0, _, b2, b3), own in zip(draws[:3], found, strict=False):
        outcome = special.expit(b0 + b2 * values + b3 * x)
        laws = (stats.nbinom.pmf(values, 2, 2 / (2 + np.exp(a0 + a1 * s + a2 * x))) for s in (0, 1))
        low, high = (np.average(outcome, 0, law).mean() for law in laws)
        error = np.std(found[:, 1] - found[:, 0])
        assert abs(own[1] - own[0] - (high - low)) < 0.01 * error


@pytest.mark.parametrize("mean", [60, 2000])
@pytest.mark.parametrize("others", ["", " + k"])
def test_a_threshold_in_a_count_when_all_rows_are_alike(mean, others):
    rows = counts(mean, slope=0)
    fits = [models.glm("m ~ t", rows, "poisson"), models.glm("k ~ t", rows, "binomial")]
    model_y = smf.logit(f"y ~ t + I(1 * (m > {mean})){others}", rows).fit(disp=False)
    result = mediate(fits[: 1 + bool(others)], model_y, treat="t", correlated=False, method="delta")
    intercept, _, step, by_k = [*model_y.params, 0][:4]

    def psi(arm):
        rate, chance = rows.groupby("t")[["m", "k"]].mean().loc[arm]
        above = stats.poisson.sf(mean, rate)
        outcomes = special.expit(intercept + np.add.outer([0, step], [0, by_k]))
        return [1 - above, above] @ outcomes @ [1 - chance, chance]

    assert abs(result.d0 - (psi(1) - psi(0))) < 0.01 * result.tidy().std_error[0]


@pytest.mark.parametrize("method", ["quasi-bayes", "bootstrap"])
def test_a_wide_chain_with_its_covariates_folded_or_repeated(monkeypatch, method):
    rows = counts(3, n=500).assign(g=lambda d: d.index % 14, w=lambda d: np.cos(d.index))
    fits = [
        models.glm("k ~ t + x + factor(g)", rows, "binomial"),
        models.glm("m ~ t * x + k + factor(g) + offset(w / 9)", rows, "poisson"),
    ]
    model_y = models.glm("y ~ t + k * x + m + factor(g)", rows, "binomial")

    def draws():
        return mediate(fits, model_y, treat="t", method=method, sims=40, rng=1).draws

    narrow = draws()
    monkeypatch.setattr(folded, "_FEWEST_FOLDED", 100)
    effects = [name for name in narrow if "prop" not in str(name)]
    np.testing.assert_allclose(narrow[effects], draws()[effects], atol=1e-5)


def test_counts_so_large_that_irls_never_settles():
    rows = counts(1e8, alpha=0.5).assign(z=lambda d: d.m / 1e8)
    model_m = smf.glm("m ~ t + x", rows, family=sm.families.NegativeBinomial(alpha=0.5)).fit()
    model_m._results.converged = False
    model_y = smf.ols("y ~ t + I(m / 1e8) + x", rows).fit()
    shift = (model_m.predict(rows.assign(t=1)) - model_m.predict(rows.assign(t=0))).mean()
    result = mediate(model_m, model_y, treat="t", method="delta")
    assert result.d0 == pytest.approx(shift * model_y.params.iloc[2] / 1e8)


def test_the_quick_normal_score_inverts_the_quick_distribution_function():
    x = np.linspace(-4, 4, 81)
    scores = score_between(*special.ndtr([x, -x]).astype(np.float32))
    assert np.abs(centered_ndtr(scores) + 0.5 - special.ndtr(x)).max() < 2e-6
    assert np.abs(special.ndtr(scores) - special.ndtr(x)).max() < 2e-4


@pytest.mark.parametrize("method", ["logistic", "probit", "cloglog", "loglog"])
def test_polr_with_many_categories_is_at_statsmodels_maximum(method):
    rows = counts(60).assign(o=lambda d: pd.qcut(d.m, 12, labels=False), w=lambda d: d.k / 3)
    fit = models.polr("o ~ t + x + offset(w)", rows, method=method)
    params = fit.params.to_numpy()
    assert np.abs(fit.model.score(params)).max() < 1e-4
    np.testing.assert_allclose(
        np.linalg.inv(fit.cov_params()), -fit.model.hessian(params), rtol=1e-3, atol=1e-2
    )


@pytest.mark.parametrize(("fitter", "response"), [(models.rq, "m"), (models.polr, "I(m %/% 10)")])
def test_standard_errors_do_not_depend_on_a_covariates_units(fitter, response):
    rows = counts(60)
    plain, moved = (
        fitter(f"{response} ~ t + x", own) for own in (rows, rows.assign(x=rows.x * 1e6 + 1e10))
    )
    assert moved.params["t"] == pytest.approx(plain.params["t"], rel=1e-6)
    assert moved.bse["t"] == pytest.approx(plain.bse["t"], rel=1e-4)


def test_two_part_predictions_do_not_depend_on_a_covariates_units():
    rows = counts(2)
    plain, moved = (
        models.two_part("m ~ t + x", own) for own in (rows, rows.assign(x=rows.x * 1e17))
    )
    np.testing.assert_allclose(moved.predict(), plain.predict(), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda d: models.lm("m ~ t + I(x * 1e17)", d), DataError, "rescale"),
        (lambda d: models.glm("y ~ t + I(x * 1e17)", d, "binomial"), DataError, "rescale"),
        (lambda d: models.lm("m ~ t", d, weights=0 * d.t), DataError, "Every weight is zero"),
        (lambda d: models.lm("m ~ t", d, weights=d[["t", "k"]]), ArgumentError, "several columns"),
        (lambda d: models.tobit("m ~ t", d, lower="0"), ArgumentError, "each one number"),
    ],
)
def test_refusals(call, error, match):
    with pytest.raises(error, match=match):
        call(counts(2))
