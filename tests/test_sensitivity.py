"""`medsens` against true values, separate formulas and `mediate`. S1 to S14 are faults of R."""

import pickle
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.report import by_method
from benchmarks.calibration.study import analyse, as_frame
from pymediate import ArgumentError, ModelError, mediate, medsens, pool
from pymediate.engine.confounding.latent import LOGISTIC, both_below
from tests.support import estimates, linear_pair, plug_in, simulate, standard_errors

D = simulate(600)
PAIRS = list(product(["linear", "probit"], ["linear", "probit", "logit"]))
FITTERS = {"linear": smf.ols, "probit": smf.probit, "logit": smf.logit}


def confounded(kind_m, kind_y, rho, n, rng, *, own_covariate=0.0):
    """Return data, and d0, d1, z0 and z1 by row. The mediator may have a covariate of its own."""
    t, (x, w, z) = rng.integers(2, size=n), rng.normal(size=(3, n))
    u = rng.logistic(size=n) if kind_y == "logit" else rng.normal(size=n)
    deviation = np.pi / np.sqrt(3) if kind_y == "logit" else 1
    error = np.sqrt(1 - rho**2) * u + rho * deviation * z

    def mediator(t):
        latent = -0.5 + t + 0.5 * x + own_covariate * w + z
        return latent if kind_m == "linear" else 1.0 * (latent > 0)

    def outcome(t, m):
        latent = -0.2 + 0.3 * t - 0.6 * m + 0.2 * t * m + 0.3 * x + error
        return latent if kind_y == "linear" else 1.0 * (latent > 0)

    (y00, y01), (y10, y11) = ([outcome(t, mediator(s)) for s in (0, 1)] for t in (0, 1))
    data = pd.DataFrame({"t": t, "x": x, "w": w, "m": mediator(t), "y": outcome(t, mediator(t))})
    return data, np.array([y01 - y00, y11 - y10, y10 - y00, y11 - y01])


def fit(kind_m, kind_y, data, formula_m="m ~ t + x", formula_y="y ~ t * m + x"):
    pair = (kind_m, formula_m), (kind_y, formula_y)
    return [FITTERS[kind](formula, data).fit(disp=False) for kind, formula in pair]


def at(sensitivity, rho):
    """Return the rows of d0, d1, z0 and z1."""
    table = sensitivity.tidy()
    return table[(table["rho"] == rho) & (table["arm"] != "average")]


def run(fits, rho_by=0.5, sims=1000, **options):
    result = mediate(*fits, **{"treat": "t", "sims": 2, "rng": 0} | options)
    return medsens(result, rho_by, sims, effect_type="both")


def errors(n, rho, seed=0):
    """Return a treatment, a covariate, and two errors with the correlation rho."""
    rng = np.random.default_rng(seed)
    t, (x, z, u) = rng.integers(2, size=n), rng.normal(size=(3, n))
    return t, x, z, rho * z + np.sqrt(1 - rho**2) * u


def assert_near(rows, truth):
    assert (np.abs(rows["estimate"] - truth) < 3.5 * rows["std_error"]).all()


@pytest.mark.parametrize("own_covariate", [0, 0.7])
@pytest.mark.parametrize(("kind_m", "kind_y"), PAIRS)
def test_recovers_the_truth_at_the_true_rho(kind_m, kind_y, own_covariate):
    rng, n = np.random.default_rng(0), 2000 if (kind_m, kind_y) == ("probit", "logit") else 6000
    truth = confounded(kind_m, kind_y, 0.5, 300_000, rng, own_covariate=own_covariate)[1].mean(
        axis=1
    )
    data, _ = confounded(kind_m, kind_y, 0.5, n, rng, own_covariate=own_covariate)
    found = run(fit(kind_m, kind_y, data, "m ~ t + x" + " + w" * bool(own_covariate)))
    assert_near(at(found, 0.5), truth)
    assert abs(found.d0[1] - truth[0]) > 4 * at(found, 0)["std_error"].iloc[0]


@pytest.mark.parametrize(
    "options",
    [{}, {"robust_se": True, "covariates": {"x": 1}}, {"cluster": "school", "target": "sample"}],
    ids=["plain", "robust", "S12 cluster"],
)
@pytest.mark.parametrize(("kind_m", "kind_y"), PAIRS[:5])
def test_equals_mediate_at_zero(kind_m, kind_y, options):
    m, y = "m" if kind_m == "linear" else "mb", "y" if kind_y == "linear" else "yb"
    fits = fit(kind_m, kind_y, D, f"{m} ~ t * x", f"{y} ~ t * {m} + {m} * x + g")
    found = at(run(fits, sims=4000, **options), 0)
    drawn = mediate(*fits, treat="t", sims=4000, rng=1, **options)
    error, exact = standard_errors(drawn)[:4], plug_in(*fits, covariates=options.get("covariates"))
    assert (np.abs(found["estimate"] - estimates(exact)[:4]) < 0.01 * error).all()
    np.testing.assert_allclose(found["std_error"], error, rtol=0.07)
    limits = np.array([drawn.d0_ci, drawn.d1_ci, drawn.z0_ci, drawn.z1_ci])
    assert (np.abs(found[["conf_low", "conf_high"]] - limits).max(axis=1) < 0.4 * error).all()


@pytest.mark.parametrize(("m", "y"), [("m", "y"), ("m", "yb"), ("mb", "y"), ("mb", "yb")])
def test_weights(m, y):
    def fits(data, **weights):
        probit = sm.families.Binomial(sm.families.links.Probit())
        return [
            smf.glm(formula, data, family=probit if name[-1] == "b" else None, **weights).fit()
            for name, formula in [(m, f"{m} ~ t + x + g"), (y, f"{y} ~ t * {m} + x")]
        ]

    counts = np.ceil(D["w"])
    repeated = run(fits(D.loc[D.index.repeat(counts)].reset_index())).tidy()
    pd.testing.assert_frame_equal(run(fits(D, freq_weights=counts)).tidy(), repeated, atol=1e-4)
    weighted, scaled = (run(fits(D, var_weights=k * counts), sims=4000) for k in (1, 100))
    pd.testing.assert_frame_equal(weighted.tidy(), scaled.tidy(), atol=1e-5)
    np.testing.assert_allclose(weighted.tidy()["estimate"], repeated["estimate"], atol=2e-3)
    drawn = mediate(*fits(D, var_weights=counts), treat="t", sims=4000, rng=1)
    np.testing.assert_allclose(at(weighted, 0)["std_error"], standard_errors(drawn)[:4], rtol=0.07)


@given(st.integers(0, 10**6), st.floats(-0.9, 0.9), st.sampled_from([1e-5, 1, 1e6]))
@settings(max_examples=10)
def test_s1_s2_closed_form_and_exact_zero(seed, rho, unit):
    t, x, z, e = errors(200, rho, seed)
    m = t + 0.5 * x + z
    data = pd.DataFrame({"t": t, "x": x, "m": (m + 50) * unit, "y": (0.5 * t + m + x + e) / unit})
    model_m, model_y = linear_pair(data)
    reduced, found = smf.ols("y ~ t + x", data).fit().resid, run((model_m, model_y), 0.3)
    r, grid = np.corrcoef(reduced, model_m.resid)[0, 1], found.rho
    slope = reduced.std() / model_m.resid.std() * (r - grid * np.sqrt((1 - r**2) / (1 - grid**2)))
    np.testing.assert_allclose(found.d0, model_m.params["t"] * slope, rtol=1e-7)
    assert found.err_cr_d == pytest.approx(r, abs=1e-8)
    assert found.r2tilde_d_thresh == pytest.approx(
        r**2 * (1 - model_m.rsquared) * (1 - model_y.rsquared)
    )
    np.testing.assert_allclose(found.tau, found.tau[0], rtol=1e-7)


def test_s3_interval_at_large_rho():
    t, _, z, e = errors(50_000, 0.8)
    fits = linear_pair(
        pd.DataFrame({"t": t, "m": t + z, "y": 0.2 * (t + z) + e}), "m ~ t", "y ~ t + m"
    )
    # The slope is b - tan(rho) s3 / s2: least squares adds 0.36 / n to its variance, and each SD
    # 0.64 / 2n. The treatment's coefficient adds 0.2^2 * 4 / n.
    for robust_se in (False, True):
        error = at(run(fits, 0.4, robust_se=robust_se), 0.8)["std_error"].iloc[0]
        assert error == pytest.approx(np.sqrt((0.36 + 0.64 + 0.16) / 50_000), rel=0.03)


def test_s3_coverage():
    design = DESIGNS["medsens-normal-normal"]
    records = [row for k in range(40) for row in analyse(design.name, k, design.methods)]
    cell = by_method(as_frame(records), design.truth(100_000)).iloc[0]
    assert cell["bias"] < 0.5
    assert cell["coverage"] > 88


def test_s4_treatment_values():
    t, x, z, e = errors(2000, 0.5)
    m = t + 0.5 * x + z
    fits = linear_pair(pd.DataFrame({"t": t, "x": x, "m": m, "y": 0.5 * t + m + x + e}))
    found = run(fits, control_value=0, treat_value=3)
    assert_near(at(found, 0.5), [3, 3, 1.5, 1.5])
    np.testing.assert_allclose(found.d0, 3 * run(fits).d0)


def test_s5_treatment_by_covariate():
    t, x, z, e = errors(5000, 0.5)
    m = t * (1 + x) + z
    fits = linear_pair(pd.DataFrame({"t": t, "x": x + 3, "m": m, "y": m + e}), "m ~ t * x")
    assert_near(at(run(fits), 0.5), [1, 1, 0, 0])
    assert_near(at(run(fits, covariates={"x": 4}), 0.5), [2, 2, 0, 0])


def test_s6_three_levels():
    _, _, z, e = errors(3000, 0)
    t = np.resize(["a", "b", "c"], 3000)
    m = np.resize([0, 1, 3], 3000) + z
    fits = linear_pair(pd.DataFrame({"t": t, "m": m, "y": m + e}), "m ~ t", "y ~ t + m")
    assert_near(at(run(fits, control_value="b", treat_value="c"), 0), [2, 2, 0, 0])


@pytest.mark.parametrize("kind_m", ["linear", "probit"], ids=["S7", "S11"])
def test_s7_s11_direct_effect_with_an_interaction(kind_m):
    t, x, z, e = errors(2000, 0)
    m = t + x + z if kind_m == "linear" else 1.0 * (-0.5 + t + x + z > 0)
    data = pd.DataFrame({"t": t, "x": x + 10, "m": m, "y": 2 * t + 3 * t * m + e})
    fits = fit(kind_m, "linear", data)
    found, drawn = run(fits, sims=5000), mediate(*fits, treat="t", sims=5000, rng=0)
    truth = 2 if kind_m == "linear" else 2 + 3 * special.ndtr(-0.5 / np.sqrt(2))
    assert_near(at(found, 0).iloc[2:3], truth)
    limits = found.lower_z0[1], found.upper_z0[1]
    np.testing.assert_allclose(limits, drawn.z0_ci, atol=0.15 * drawn.z0_sims.std())


def test_s8_s9_probit_outcome():
    t, x, z, e = errors(40_000, 0.5)
    data = pd.DataFrame(
        {"t": t, "x": x, "m": t + z, "y": 1 * (-0.5 + 0.3 * t + 0.5 * (t + z) + e > 0)}
    )
    found, reordered = (
        run(fit("linear", "probit", data, "m ~ t + x", formula))
        for formula in ("y ~ t + m + x", "y ~ x + m + t")
    )
    assert found.d0[2] == pytest.approx(0.147, abs=0.006)
    assert found.tau[2] == pytest.approx(0.237, abs=0.012)
    # The correlation of the mediator's error with the outcome's reduced-form error.
    np.testing.assert_allclose(found.err_cr_d, 1 / np.sqrt(1.75), atol=0.01)
    np.testing.assert_allclose([found.d0, found.tau], [reordered.d0, reordered.tau], atol=1e-8)


def test_s10_probit_mediator():
    t, x, z, e = errors(40_000, 0.75)
    m = 1.0 * (-0.5 + t + x + z > 0)
    data = pd.DataFrame({"t": t, "x": x, "m": m, "y": 0.5 * t + m + x + e})
    rows = at(run(fit("probit", "linear", data, formula_y="y ~ t + m + x"), 0.25), 0.75)
    assert_near(rows, [0.2763, 0.2763, 0.5, 0.5])
    assert rows["std_error"].max() < 0.012


def test_s13_gaussian_glm_is_linear_and_other_links_are_refused():
    model_m, model_y = linear_pair(D)
    as_glm = run((model_m, smf.glm("y ~ t + m + x", D).fit()))
    pd.testing.assert_frame_equal(as_glm.tidy(), run((model_m, model_y)).tidy())
    cloglog = sm.families.Binomial(sm.families.links.CLogLog())
    with pytest.raises(ModelError, match="Binomial GLM with the CLogLog link"):
        run((model_m, smf.glm("yb ~ t + m", D, family=cloglog).fit()))


def test_s14_the_grid_is_symmetric():
    assert run(linear_pair(D), 0.3).rho.tolist() == [-0.9, -0.6, -0.3, 0, 0.3, 0.6, 0.9]


def test_latent_probabilities():
    points = np.linspace(-25, 25, 501)
    np.testing.assert_allclose(
        LOGISTIC.below(points, np.zeros(1)), special.expit(points), atol=3e-9
    )
    for h, k, rho in [(0, 0, 0.5), (0, -1, -0.9), (1.5, 0, 0.3), (-2, 3, 0.99), (-1, -1, -0.4)]:
        expected = stats.multivariate_normal([0, 0], [[1, rho], [rho, 1]]).cdf([h, k])
        assert both_below(np.array(h), np.array(k), rho) == pytest.approx(expected, abs=1e-5)


def test_a_transformed_mediator_an_offset_and_a_ratio_scale():
    data = D.assign(mp=np.exp(D["m"]), yes=np.where(D["yb"], "yes", "no"))
    plain = run(fit("linear", "logit", data, "m ~ t + x", "yb ~ t + m"), scale="odds_ratio")
    binomial = sm.families.Binomial()
    model_y = smf.glm("yes ~ t + np.log(mp)", data, family=binomial, offset=np.full(600, 2.0)).fit()
    found = run((smf.ols("np.log(mp) ~ t + x", data).fit(), model_y), scale="odds_ratio")
    np.testing.assert_allclose([found.d0, found.z1], [plain.d0, plain.z1], rtol=1e-6)
    zero = plain.err_cr_d[0]
    assert at(medsens(plain.result, zero), round(zero, 12))["estimate"].iloc[0] == pytest.approx(1)


def test_refusals():
    model_m, model_y = linear_pair(D)
    refused = {
        "model_m is logit": (
            smf.logit("mb ~ t", D).fit(disp=False),
            smf.ols("y ~ t + mb", D).fit(),
        ),
        "Poisson": (model_m, smf.poisson("yc ~ t + m", D).fit(disp=False)),
        "QuantReg": (model_m, smf.quantreg("y ~ t + m", D).fit()),
        "one mediator": ([model_m, smf.ols("mc ~ t", D).fit()], smf.ols("y ~ t + m + mc", D).fit()),
        "straight line": (model_m, smf.ols("y ~ t + m + I(m**2)", D).fit()),
        "HAC": (model_m, model_y.model.fit(cov_type="HAC", cov_kwds={"maxlags": 2})),
    }
    for words, fits in refused.items():
        with pytest.raises(ModelError, match=words):
            run(fits)
    with pytest.raises(ModelError, match="post_treatment"):
        run(linear_pair(D, "m ~ t", "y ~ t + m + mc"), post_treatment=smf.ols("mc ~ t", D).fit())
    result = mediate(model_m, model_y, treat="t", sims=10)
    for words, arguments in {
        "pickled": [pickle.loads(pickle.dumps(result))],
        "pooled": [pool([result, result])],
        "a result of mediate": [model_m],
        "rho_by": [result, 1e-9],
        "effect_type": [result, 0.1, 100, None, "total"],
    }.items():
        with pytest.raises(ArgumentError, match=words):
            medsens(*arguments)


def test_the_result_repeats_pickles_and_plots():
    result = mediate(*fit("linear", "probit", D, formula_y="yb ~ t * m + x"), treat="t", rng=3)
    found = pickle.loads(pickle.dumps(medsens(result, n_jobs=2)))
    pd.testing.assert_frame_equal(found.tidy(), medsens(result, n_jobs=1).tidy())
    assert f"rho = {found.err_cr_d[1]:.4f}" in repr(found)
    assert "<table>" in found._repr_html_()
    assert (found.ind_d0 == ((found.lower_d0 <= 0) & (found.upper_d0 >= 0))).all()
    curves = {line.get_label(): line.get_ydata() for line in found.plot().lines}
    np.testing.assert_array_equal(curves["ACME (treated)"], found.d1)
    curves = {line.get_label(): line.get_ydata() for line in found.plot(pr_plot=True).lines}
    np.testing.assert_array_equal(curves["Prop. Mediated (control)"], found.nu0)
    ax = found.plot(sens_par="R2", r_type="total", treatment="control")
    zero = ax.collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose(zero.prod(axis=1), found.r2tilde_d_thresh[0], rtol=0.01)
    with pytest.raises(ArgumentError, match="one effect in one arm"):
        found.plot(sens_par="R2", treatment="both")
    plt.close("all")


def test_after_a_bootstrap_the_bands_allow_for_unequal_variances():
    rng = np.random.default_rng(0)
    t = 1 * (rng.random(2000) < 0.1)
    m = 0.5 * t + rng.normal(size=2000) * (1 + 3 * t)
    rows = pd.DataFrame({"t": t, "m": m, "y": m + rng.normal(size=2000)})
    fits = smf.ols("m ~ t", rows).fit(), smf.ols("y ~ t + m", rows).fit()
    result = mediate(*fits, treat="t", boot=True, rng=0)
    curve = medsens(result)
    width = (curve.upper_d0 - curve.lower_d0)[curve.rho == 0]
    assert width == pytest.approx(np.ptp(result.d0_ci), rel=0.1)
