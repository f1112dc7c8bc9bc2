"""`ivmediate`: against R, SciPy's quadrature, and known effects."""

import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

from pymediate import ArgumentError, DataError, EstimationError, ModelError, datasets, ivmediate

JOBS = datasets.load("jobs")
COVARIATES = "+ sex + age + marital + nonwhite + educ + income"
TRUTH = np.array([0.8, 0.8, 0.5, 0.5, 1.3])


def logit(formula, data):
    return smf.glm(formula, data, family=sm.families.Binomial())


def probit(formula, data):
    return smf.glm(formula, data, family=sm.families.Binomial(sm.families.links.Probit()))


@cache
def on_jobs(mediator="job_dich", covariates=COVARIATES):
    fit_m = logit if mediator == "job_dich" else smf.ols
    return (
        smf.ols(f"comply ~ treat {covariates}", JOBS).fit(),
        fit_m(f"{mediator} ~ comply + treat {covariates}", JOBS).fit(),
        smf.ols(f"depress2 ~ {mediator} * (comply + treat) {covariates}", JOBS).fit(),
    )


@cache
def trial(n=20_000, is_normal=False):
    """A fifth never take the treatment, and a fifth always do."""
    rng = np.random.default_rng(0)
    z, kind, x = rng.integers(2, size=n), rng.uniform(size=n), rng.normal(size=n)
    t = np.where(kind < 0.2, 0, np.where(kind > 0.8, 1, z))
    m = t + rng.normal(size=n) if is_normal else 1 * (rng.uniform(size=n) < 0.3 + 0.4 * t)
    return pd.DataFrame({"z": z, "t": t, "m": m, "x": x, "y": 0.5 * t + 2 * m + rng.normal(size=n)})


def fits(data, fit_t=smf.ols, fit_m=logit, t="t ~ z", m="m ~ t + z", y="y ~ m * (t + z)"):
    return fit_t(t, data).fit(), fit_m(m, data).fit(), smf.ols(y, data).fit()


def estimates(*models, enc="z", **options):
    return ivmediate(*models, ci=False, enc=enc, **options).tidy()["estimate"].to_numpy()


def assert_near_truth(result, truth):
    table = result.tidy()
    assert table["std_error"].max() < 0.07
    assert (abs(table["estimate"] - truth) < 3 * table["std_error"]).all()


@pytest.mark.parametrize("boot", [False, True])
def test_examples_of_the_help_pages_and_vignette_equal_r(boot, r):
    theirs = r.on_data("oracle_ivmediate", "jobs", "job_dich", COVARIATES, 50, boot)
    ours = ivmediate(*on_jobs(), True, 500, boot, "treat", "comply", "job_dich", rng=1)
    assert_allclose(ours.tidy()["estimate"], theirs["estimate"], atol=1e-8)
    assert_allclose(theirs["sd"], ours.tidy()["std_error"], rtol=3.5 * np.sqrt(1 / 100 + 1 / 1000))
    documented = [-0.03696324, -0.04293142, -0.04566892, -0.05163711, -0.08860034]
    assert_allclose([ours.dc0, ours.dc1, ours.zc0, ours.zc1, ours.tauc], documented, atol=1e-8)


def test_a_normal_mediator_equals_r(r):
    theirs = r.on_data("oracle_ivmediate", "jobs", "job_seek", "", 0, False)
    assert_allclose(estimates(*on_jobs("job_seek", ""), enc="treat"), theirs["estimate"], atol=1e-6)


@pytest.mark.parametrize("fit_t", [smf.ols, logit, probit])
def test_every_link_of_the_treatment_finds_the_truth(fit_t):
    result = ivmediate(*fits(trial(), fit_t), sims=100, boot=False, enc="z", rng=1)
    assert_near_truth(result, TRUTH)
    assert_allclose(result.tidy()["estimate"], estimates(*fits(trial())), atol=1e-7)


def test_an_outcome_without_interaction_finds_the_truth():
    assert_near_truth(ivmediate(*fits(trial(), y="y ~ m + t + z"), sims=100, enc="z", rng=1), TRUTH)


def test_a_normal_mediator_finds_the_truth():
    models = fits(trial(is_normal=True), fit_m=smf.ols)
    assert_near_truth(ivmediate(*models, sims=30, enc="z", rng=1), [2, 2, 0.5, 0.5, 2.5])


@pytest.mark.parametrize("family", ["Gaussian", "Binomial", "Poisson"])
@pytest.mark.parametrize("shift", [0.4, -2.0])
def test_the_integral_is_the_principal_value(family, shift):
    rng, data = np.random.default_rng(1), trial(1000, True).copy()
    data["m"] += shift * data["z"]
    eta = 0.3 * data["t"] + data["m"] * (0.9 - 0.4 * data["z"])
    data["y"] = rng.binomial(1, special.expit(2 * eta))
    model_t, model_m, _ = fits(data, fit_m=smf.ols)
    model_y = smf.glm("y ~ m * (t + z)", data, family=getattr(sm.families, family)()).fit()
    a, b, c, sd = model_t.params, model_m.params, dict(model_y.params), model_m.scale**0.5

    def among_compliers(m, t, with_outcome=False):
        total = 0
        for sign, z in ((1, t), (-1, 1 - t)):
            share = abs(1 - t - a["Intercept"] - a["z"] * z)
            score = (m - b["Intercept"] - b["t"] * t - b["z"] * z) / sd
            eta = (
                c["Intercept"]
                + c["t"] * t
                + c["z"] * z
                + m * (c["m"] + c["m:t"] * t + c["m:z"] * z)
            )
            outcome = model_y.family.link.inverse(eta) if with_outcome else 1
            total += sign * share * outcome * np.exp(-(score**2) / 2) / (sd * np.sqrt(2 * np.pi))
        return total / a["z"]

    def mean(t, s):
        pole = optimize.brentq(among_compliers, -14, 14, args=(t,), xtol=1e-14)

        def smooth(m):
            return (
                among_compliers(m, t, True)
                * among_compliers(m, s)
                / among_compliers(m, t)
                * (m - pole)
            )

        return integrate.quad(smooth, -15, 15, weight="cauchy", wvar=pole, limit=200)[0]

    y00, y01, y10, y11 = (mean(t, s) for t in (0, 1) for s in (0, 1))
    expected = [y01 - y00, y11 - y10, y10 - y00, y11 - y01, y11 - y00]
    result = ivmediate(model_t, model_m, model_y, ci=False, enc="z")
    assert_allclose(result.tidy()["estimate"], expected, atol=1e-6, rtol=1e-6)
    assert shift > 0 or "negative probability" in result.notes[0]


def test_the_average_can_be_over_rows_or_compliers():
    rng, data = np.random.default_rng(2), trial().eval("g = x > 0")
    data["t"] = data["z"] * (rng.uniform(size=len(data)) < np.where(data["g"], 0.9, 0.3))
    data["y"] = data["t"] * data["g"] + 0.2 * rng.normal(size=len(data))
    models = fits(data, t="t ~ z * g", y="y ~ m + t * g + z")
    by_rows = ivmediate(*models, ci=False, enc="z", average="rows")
    assert_allclose(by_rows.tauc, 0.5, atol=0.02)
    drawn, resampled = (
        ivmediate(*models, sims=200, boot=boot, enc="z", rng=1) for boot in (False, True)
    )
    assert_near_truth(drawn, [0, 0, 0.75, 0.75, 0.75])
    assert_allclose(drawn.tauc_sims.std(), resampled.tauc_sims.std(), rtol=0.25)


def test_codings_and_weights_do_not_matter():
    data = trial(1000)
    expected = estimates(*fits(data))
    for recoded in [
        data.assign(z=np.where(data["z"], "asked", "left")),
        data.assign(z=data["z"] == 1, m=data["m"].astype("Int64")),
    ]:
        assert_allclose(estimates(*fits(recoded)), expected, atol=1e-7)
    labelled = data.assign(t=np.where(data["t"], "yes", "no"))
    assert_allclose(estimates(*fits(labelled, logit)), expected, atol=1e-7)
    weights, formulas = 1 + data.index % 3, ["t ~ z * x", "m ~ t + z + x", "y ~ m * t * x + z"]
    weighted = [smf.wls(formula, data, weights=7.0 * weights).fit() for formula in formulas]
    repeated = [
        smf.ols(formula, data.loc[data.index.repeat(weights)]).fit() for formula in formulas
    ]
    assert_allclose(estimates(*weighted), estimates(*repeated), atol=1e-9)


def test_levels_draws_and_workers():
    run = {"sims": 300, "enc": "treat", "rng": 1}
    one = ivmediate(*on_jobs(), conf_level=0.9, n_jobs=1, **run)
    two = ivmediate(*on_jobs(), conf_level=[0.95, 0.9], long=False, multicore=True, **run)
    two = pickle.loads(pickle.dumps(two))
    assert_allclose(one.dc0_ci, np.quantile(one.dc0_sims, [0.05, 0.95]))
    assert_allclose(two.dc0_ci[:, 1], one.dc0_ci, rtol=1e-12)
    assert two.dc0_sims is None
    assert two.summary(conf_level=0.9) == one.summary()
    with pytest.raises(ArgumentError, match="not among the levels"):
        two.summary(0.5)
    assert len(two.plot(treatment="control").lines) == 7
    bare = ivmediate(*on_jobs(), ci=False, enc="treat")
    assert bare.dc0_ci is None
    assert "CI" not in bare.summary()
    plt.close("all")


@pytest.mark.parametrize(
    ("models", "enc", "error", "words"),
    [
        (fits, None, ArgumentError, "instrument is missing"),
        (lambda d: fits(d, t="t ~ x"), "z", ArgumentError, "not a predictor in model_t"),
        (lambda d: fits(d.eval("z = x > 0")), "z", EstimationError, "'z' is a weak instrument"),
        (lambda d: fits(d.eval("z = z + x")), "z", DataError, "'z' must be binary"),
        (lambda d: fits(d.eval("t = t + 1")), "z", ModelError, "as 0 and 1"),
        (lambda d: fits(d, t="t ~ z + m"), "z", ModelError, "comes after the treatment"),
        (lambda d: fits(d.eval("t = t * z"), logit), "z", ModelError, "one-sided"),
        (lambda d: fits(d, fit_m=smf.poisson), "z", ModelError, "linear or binomial"),
        (lambda d: fits(d, fit_m=smf.quantreg), "z", ModelError, "QuantReg"),
        (
            lambda d: fits(d.eval("m = m + x"), fit_m=smf.ols, y="y ~ t + z + m + I(m**2)"),
            "z",
            ModelError,
            "straight line",
        ),
        (
            lambda d: fits(d.assign(z=d["z"] ^ (d["x"] > 1), g=d["x"] > 1), t="t ~ z * g"),
            "z",
            EstimationError,
            "the other way",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:::statsmodels")
def test_bad_input_is_named(models, enc, error, words):
    with pytest.raises(error, match=words):
        ivmediate(*models(trial(1000)), enc=enc)
