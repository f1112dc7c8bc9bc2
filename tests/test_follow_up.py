"""Tests of effects, batches and pooling. T1 to T8 are R's faults and agreements."""

import pickle
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import (
    ArgumentError,
    MediationError,
    MediationResult,
    amelidiate,
    effect_curve,
    mediate,
    mediations,
    models,
    pool,
    test_modmed,
    test_tmint,
)
from tests.support import assert_same, linear_pair, simulate

D = simulate(500).assign(grade=lambda d: pd.cut(d["y"], [-9, 0, 1, 9], labels=["lo", "mid", "hi"]))
LOW, HIGH = {"x": 0}, {"x": 0.5}


def ols(formula, data=D):
    return smf.ols(formula, data).fit()


def run(*fits, **options):
    return mediate(*fits, **{"treat": "t", "rng": 0} | options)


def ordered(formula):
    model = OrderedModel.from_formula(formula, D, distr="probit")
    return model.fit(method="bfgs", maxiter=1000, disp=False)


def mixed(formula):
    data = D.assign(m=D["m"] + np.sin(D["school"]) * (1 + D["t"]), y=D["y"] + np.cos(D["school"]))
    return smf.mixedlm(formula, data, groups="school").fit()


KINDS = {
    "linear": lambda: ((ols("m ~ t * x"), ols("y ~ t * m * x")), {}),
    "two mediators": lambda: (([ols("m ~ t * x"), ols("mc ~ t")], ols("y ~ t * m + mc * x")), {}),
    "chain": lambda: (([ols("m ~ t * x + mc"), ols("mc ~ t")], ols("y ~ t * m + mc * x")), {}),
    "interventional": lambda: (
        (ols("m ~ t * x + mc"), ols("y ~ t * m + mc * x")),
        {"post_treatment": ols("mc ~ t")},
    ),
    "ordered": lambda: ((ols("m ~ t * x"), ordered("grade ~ t * m + x")), {}),
    "multilevel": lambda: ((mixed("m ~ t * x"), mixed("y ~ t * m + x")), {}),
    "two-part": lambda: (
        (
            models.two_part("m ~ t * x", positive := D.assign(m=D["m"].clip(0))),
            ols("y ~ t * m", positive),
        ),
        {},
    ),
    "odds ratio": lambda: (
        (ols("m ~ t * x"), smf.logit("yb ~ t * m + x", D).fit(disp=False)),
        {"scale": "odds_ratio"},
    ),
}


@pytest.mark.parametrize("boot", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_t1_both_tests_compare_mediates_own_draws(kind, boot):
    fits, options = KINDS[kind]()
    options |= {"boot": boot, "sims": 100, "target": "population" if boot else "sample"}
    compare = np.divide if "scale" in options else np.subtract
    result = run(*fits, **options)
    first, second = (run(*fits, covariates=values, **options) for values in (LOW, HIGH))
    checks = [
        (test_tmint(result), (result.d1, result.d0), (result.d1_sims, result.d0_sims)),
        (test_modmed(result, LOW, HIGH), (first.d1, second.d1), (first.d1_sims, second.d1_sims)),
    ]
    for found, pair, draws in checks:
        draws, size = compare(*draws).reshape(100, -1), np.size(result.d1)
        np.testing.assert_allclose(found.draws.iloc[:, :size], draws, atol=1e-6)
        np.testing.assert_allclose(np.ravel(found.statistic)[:size], compare(*pair), atol=1e-6)
        np.testing.assert_allclose(
            found[0].conf_int, np.quantile(draws[:, 0], [0.025, 0.975]), atol=1e-6
        )
        share = np.mean(draws[:, 0] > found.null_value)
        assert found[0].p_value == pytest.approx(2 * min(share, 1 - share))
        assert all(name in repr(pickle.loads(pickle.dumps(found))) for name in found.names)
        assert found.plot().lines
    plt.close("all")


def test_the_delta_method_gives_wald_tests():
    model_m, model_y = ols("m ~ t * x"), ols("y ~ t * m + x")
    result = run(model_m, model_y, method="delta", covariates=LOW)
    (a, b), (c, d) = (
        (fit.params[names], fit.cov_params().loc[names, names])
        for fit, names in ((model_m, ["t", "t:x"]), (model_y, ["m", "t:m"]))
    )
    moderated = test_modmed(result, LOW, HIGH)
    for found, on_m, on_y in (
        (test_tmint(result), [1, 0], [0, 1]),
        (moderated[0], [0, -0.5], [1, 1]),
    ):
        shift, slope = a @ on_m, c @ on_y
        error = np.sqrt(slope**2 * (b @ on_m @ on_m) + shift**2 * (d @ on_y @ on_y))
        law = stats.norm(shift * slope, error)
        np.testing.assert_allclose(found.conf_int, law.interval(0.95), rtol=1e-5)
        assert found.p_value == pytest.approx(2 * min(law.cdf(0), law.sf(0)), rel=1e-5)
    assert "Simulations" not in repr(moderated)
    assert (test_modmed(run(*linear_pair(D), method="delta"), LOW, HIGH).p_value > 0.99).all()


def test_the_delta_method_compares_ratios_on_the_log_scale():
    model_m, model_y = ols("m ~ t"), smf.poisson("yc ~ t * m", D).fit(disp=False)
    found = test_tmint(run(model_m, model_y, method="delta", scale="ratio"))
    a, k = model_m.params["t"], model_y.params["t:m"]
    law = stats.norm(a * k, np.hypot(k * model_m.bse["t"], a * model_y.bse["t:m"]))
    np.testing.assert_allclose(np.log(found.conf_int), law.interval(0.95), rtol=1e-4)


def test_each_mediator_and_category_has_its_test():
    result = run(*KINDS["two mediators"]()[0])
    found = test_tmint(result)
    assert found.tidy()["mediator"].tolist() == ["joint", "m", "mc"]
    assert (found[2].statistic, found[2].p_value) == (0, 1)
    assert found[1].statistic == pytest.approx(found[0].statistic)
    table = test_modmed(run(*KINDS["ordered"]()[0]), LOW, HIGH).tidy()
    assert table["category"].unique().tolist() == ["lo", "mid", "hi"]
    np.testing.assert_allclose(table.groupby(["effect", "arm"])["estimate"].sum(), 0, atol=1e-6)


def test_t2_moderation_has_the_error_of_the_product_term():
    model_m, model_y = ols("m ~ t * x"), ols("y ~ t + m + x")
    found = test_modmed(run(model_m, model_y), LOW, HIGH, sims=10_000)
    (a, b), (s, t) = zip(
        *[(f.params[k], f.bse[k]) for f, k in [(model_m, "t:x"), (model_y, "m")]], strict=True
    )
    error = 0.5 * np.sqrt((a * t) ** 2 + (b * s) ** 2 + (s * t) ** 2)
    assert found.draws["ACME"].std() == pytest.approx(error, rel=0.03)


@pytest.mark.parametrize("boot", [False, True])
@pytest.mark.parametrize("formula_y", ["y ~ t + m + x", "I(y + 100) ~ t + m + I(m**2) + x"])
def test_t2_no_moderation_term_gives_exactly_zero(formula_y, boot):
    found = test_modmed(run(ols("m ~ t + g"), ols(formula_y), boot=boot, sims=200), LOW, HIGH)
    assert not found.draws.to_numpy().any()
    assert found.p_value.tolist() == [1, 1]


@pytest.mark.parametrize("boot", [False, True])
def test_the_two_settings_share_the_error_of_sampling_rows(boot):
    """The ACME is 3 w + x w. Only the mean of w is uncertain, and the settings are x = 0 and -6."""
    rng = np.random.default_rng(0)
    data = D.assign(w=rng.normal(size=500))
    data["m"] = data.eval("t * w * (3 + x)") + 0.01 * rng.normal(size=500)
    data["y"] = data["m"] + 0.01 * rng.normal(size=500)
    result = run(ols("m ~ t * w * x", data), ols("y ~ t + m", data), boot=boot, sims=3000)
    for x in (-6, 0.5):
        error = test_modmed(result, LOW, {"x": x}).draws["ACME"].std()
        assert error == pytest.approx(abs(x) * data["w"].sem(), rel=0.05)


@pytest.mark.filterwarnings("ignore:The MLE may be on the boundary")
def test_the_two_settings_share_the_error_of_sampling_groups():
    rng = np.random.default_rng(0)
    w = rng.normal(size=40)
    data = D.assign(w=w[D["school"]])
    data["m"] = data.eval("t * w * (3 + x)") + 0.01 * rng.normal(size=500)
    data["y"] = data["m"] + 0.01 * (rng.normal(size=500) + rng.normal(size=40)[D["school"]])
    model_y = smf.mixedlm("y ~ t + m", data, groups="school").fit()
    result = run(ols("m ~ t * w * x", data), model_y, sims=3000)
    error = ols("w ~ 1", data).get_robustcov_results("cluster", groups=data["school"]).bse[0]
    assert test_modmed(result, LOW, {"x": -6}).draws["ACME"].std() == pytest.approx(
        6 * error, rel=0.05
    )


def test_a_resample_that_fails_at_one_setting_is_lost_to_both():
    data = D.assign(g=np.where(D.index.isin(D.groupby("t").head(4).index), "rare", "common"))
    fits = ols("m ~ t * g", data), ols("y ~ t + m", data)
    rare = run(*fits, boot=True, covariates={"g": "rare"})
    found = test_modmed(
        run(*fits, boot=True, covariates={"g": "common"}), {"g": "common"}, {"g": "rare"}
    )
    assert 0 < rare.n_failed == 1000 - len(found.draws)
    assert f"{rare.n_failed} of 1000" in found.summary()
    assert np.corrcoef(found.draws["ACME"], rare.d1_sims)[0, 1] < -0.9


def test_a_small_real_difference_is_not_taken_for_rounding():
    result = run(ols("m ~ t * x"), ols("y ~ t + m + x"))
    small, large = (test_modmed(result, LOW, {"x": x})[0] for x in (1e-5, 1))
    assert small.p_value == large.p_value
    assert small.statistic == pytest.approx(1e-5 * large.statistic, rel=1e-4)


def test_refusals_of_the_tests():
    result = run(*linear_pair(D))
    for words, call in {
        "needs a treatment-mediator interaction": lambda: test_tmint(result),
        "a result of mediate": lambda: test_tmint(ols("m ~ t")),
        "pickled": lambda: test_modmed(pickle.loads(pickle.dumps(result)), LOW, HIGH),
        "are both x = 0": lambda: test_modmed(result, LOW, {"x": 0.0}),
        "covariates_2.*'age'": lambda: test_modmed(result, LOW, {"age": 1}),
        "covariates_1.*treatment": lambda: test_modmed(result, {"t": 1}, HIGH),
    }.items():
        with pytest.raises(ArgumentError, match=words):
            call()


def two_treatments():
    first, second = simulate(2000, 1), simulate(2000, 2)
    # Each data set has both columns, but only its own one does anything.
    first, second = (
        first.assign(up=first["t"], down=second["t"]),
        second.assign(up=first["t"], down=1 - second["t"]),
    )
    return {"down": second, "up": first}


@pytest.mark.parametrize("suffix", ["", "_vs_control"])
def test_t3_t6_data_sets_go_with_treatments_by_name(suffix):
    datasets = {
        k: d.rename(columns={"up": f"up{suffix}", "down": f"down{suffix}"})
        for k, d in two_treatments().items()
    }
    batch = mediations(datasets, [f"up{suffix}", f"down{suffix}"], "m", "y", "x", rng=0)
    for result, truth in zip(batch.values(), (0.42, -0.42), strict=True):
        assert abs(result.d0 - truth) < 3.5 * result.d0_sims.std()
    assert batch.tidy()["dataset"].unique().tolist() == ["up", "down"]


PROBIT = sm.families.Binomial(sm.families.links.Probit())
TWINS = {
    "T4 weights": (
        {"weights": "w", "families": ("gaussian", "binomial"), "outcome": "yb"},
        lambda: smf.wls("m ~ t + x + g", D, weights=D["w"]).fit(),
        lambda: smf.glm("yb ~ t + m + x + g", D, family=PROBIT, var_weights=D["w"]).fit(),
    ),
    "T4 boot, T5": ({"boot": True}, lambda: ols("m ~ t + x + g"), lambda: ols("y ~ t + m + x + g")),
    "T4 tobit": (
        {"families": ("gaussian", "tobit"), "outcome": "yc", "lowery": 0, "interaction": True},
        lambda: ols("m ~ t + x + g"),
        lambda: models.tobit("yc ~ t * m + x + g", D),
    ),
    "binary to ordered": (
        {"families": ("binomial", "oprobit"), "mediators": "mb", "outcome": "grade"},
        lambda: smf.glm("mb ~ t + x + g", D, family=PROBIT).fit(tol=1e-12),
        lambda: ordered("grade ~ t + mb + x + g"),
    ),
    "ordered to quantile": (
        {"families": ("oprobit", "quantile"), "mediators": "grade", "outcome": "m", "tau_y": 0.7},
        lambda: ordered("grade ~ t + x + g"),
        lambda: models.rq("m ~ t + grade + x + g", D, 0.7),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_t4_t5_a_batch_equals_mediate_on_fits_made_by_hand(name):
    options, model_m, model_y = TWINS[name]
    given = {"mediators": "m", "outcome": "y", "covariates": ["x", "g"], "sims": 100, "rng": 0}
    (result,) = mediations(D, "t", **given | options).values()
    assert_same(result, run(model_m(), model_y(), sims=100, boot=options.get("boot")))


@pytest.mark.parametrize("form", ["nullable", "pyarrow", "polars", "index"])
def test_a_batch_takes_untidy_data(form):
    data = D.assign(x=D["x"].mask(D.index < 5), yb=D["yb"].mask(D.index > 490), t=D["t"] == 1)
    options = {"families": ["Gaussian", "binomial"], "sims": 50, "rng": 0, "weights": "w"}
    (clean,) = mediations(data.dropna(), "t", "m", "yb", "x + g", **options).values()
    data = data.drop(columns="grade").assign(yb=data["yb"].astype("boolean"))
    data = data.rename(columns={"m": "it's $m", "x": "my x", "t": "class"})
    data = {
        "nullable": data.convert_dtypes,
        "pyarrow": lambda: data.convert_dtypes(dtype_backend="pyarrow"),
        "polars": lambda: pl.from_pandas(data),
        "index": lambda: data.set_axis([7] * len(data)),
    }[form]()
    before = pickle.dumps(data)
    batch = mediations(data, "class", "it's $m", "yb", ["my x", "g"], **options)
    assert_same(batch["yb.class.it's $m"], clean, 1e-4)
    assert batch[0].n_dropped == 14
    assert pickle.dumps(data) == before


def test_refusals_of_a_batch():
    for words, options in {
        "Did you mean 'mb'": {"mediators": "mbb"},
        r"families\[0\]": {"families": ("tobit", "gaussian")},
        "takes no weights": {"families": ("gaussian", "quantile"), "weights": "w"},
        "only to a .tobit": {"lowery": 0},
        "2 data sets and 3 treatments": {"datasets": [D, D], "treatment": ["t", "mb", "yb"]},
        "Did you mean 'school'": {"covariates": "x + schol"},
        "two roles": {"outcome": "m"},
        "Several columns are named": {"datasets": D.rename(columns={"mb": "m"})},
        "Did you mean 'robust_se'": {"robustSE": True},
        "To hold values fixed": {"covariates": {"x": 1}},
    }.items():
        with pytest.raises(MediationError, match=words):
            mediations(
                **{"datasets": D, "treatment": "t", "mediators": "m", "outcome": "y"} | options
            )
    batch = pickle.loads(pickle.dumps(mediations(D, "t", ["m", "mc"], "y", sims=10)))
    assert "y.t.x" not in batch
    with pytest.raises(KeyError, match="The choices are"):
        batch["y.t.x"]


def imputations(count, noise=0.3):
    rng = np.random.default_rng(0)
    return [
        D.assign(m=D["m"] + noise * rng.normal(size=500) * (D.index < 150)) for _ in range(count)
    ]


@given(st.integers(2, 5), st.booleans(), st.sampled_from([0.8, 0.95]))
@settings(max_examples=6)
def test_t7_t8_every_imputation_counts_in_every_number(count, boot, level):
    batch = mediations(imputations(count), "t", "m", "y", "x", conf_level=level, boot=boot, rng=0)
    pooled = amelidiate(batch)
    table = pickle.loads(pickle.dumps(pooled)).tidy()
    assert isinstance(pooled, MediationResult)
    assert (pooled.conf_level, pooled.sims) == (level, 500 * count)
    assert batch[0].d0 != batch[1].d0
    np.testing.assert_allclose(
        table["estimate"], np.mean([one.tidy()["estimate"] for one in batch.values()], 0)
    )
    pd.testing.assert_frame_equal(table, pool(list(batch.values())).tidy())
    draws = pooled.draws
    np.testing.assert_allclose(
        table[["conf_low", "conf_high"]].T, draws.quantile([0.5 - level / 2, 0.5 + level / 2])
    )
    np.testing.assert_allclose(
        table["p_value"], 2 * np.minimum((draws < 0).mean(), (draws > 0).mean())
    )


@pytest.mark.parametrize("kind", KINDS)
def test_pooling_copies_changes_no_estimate(kind):
    fits, options = KINDS[kind]()
    result = run(*fits, sims=200, **options)
    pooled = pool([result, run(*fits, sims=200, **options)])
    for by in [None, *["group"] * (kind == "multilevel"), *["part"] * (kind == "two-part")]:
        np.testing.assert_allclose(pooled.tidy(by)["estimate"], result.tidy(by)["estimate"])
    np.testing.assert_allclose(test_tmint(pooled).p_value, test_tmint(result).p_value)
    assert "Imputations" in pooled.summary()


def test_results_count_equally_whatever_their_draws():
    first, second = (
        run(*linear_pair(D.assign(m=D["m"] + shift * D["t"])), sims=sims)
        for shift, sims in [(0, 200), (1, 2000)]
    )
    pooled = amelidiate([first, second])
    assert (pooled.d0, len(pooled.d0_sims)) == (pytest.approx((first.d0 + second.d0) / 2), 400)
    assert "only 200 draws of each" in " ".join(pooled.notes)


def test_refusals_of_pool():
    fits = linear_pair(D)
    result = run(*fits, sims=10)
    for words, other in {
        "outcome is 'y' in result 0, and 'yb'": run(fits[0], ols("yb ~ t + m"), sims=10),
        "treat_value": run(*fits, treat_value=2, control_value=0, sims=10),
        "conf_level": run(*fits, conf_level=0.9, sims=10),
        "method": run(*fits, boot=True, sims=10),
        "nobs": run(*linear_pair(D[:400]), sims=10),
        "confounders": run(fits[0], ols("y ~ t + m + mc"), post_treatment=ols("mc ~ t"), sims=10),
        "another covariance": run(*fits, robust_se=True, sims=10),
        "already pooled": pool([result, result]),
        "a result of mediate": fits[0],
    }.items():
        with pytest.raises(ArgumentError, match=words):
            pool([result, other])
    for given_ in ([], result):
        with pytest.raises(ArgumentError, match="needs a list"):
            pool(given_)


def test_after_bca_the_tests_have_bca_intervals():
    data = D.iloc[:60]
    result = run(ols("m ~ t * x", data), ols("y ~ t * m", data), boot=True, boot_ci_type="bca")

    def statistics(rows):
        t, x, m, y = data[["t", "x", "m", "y"]].to_numpy(float)[rows].T
        a = np.linalg.lstsq(np.column_stack([t**0, t, x, t * x]), m, rcond=None)[0]
        b = np.linalg.lstsq(np.column_stack([t**0, t, m, t * m]), y, rcond=None)[0]
        return b[3] * (a[1] + a[3] * x.mean()), -a[3] * (b[2] + b[3])

    tests = test_tmint(result), test_modmed(result, {"x": 0}, {"x": 1})
    for k, found in enumerate(tests):
        earlier = SimpleNamespace(bootstrap_distribution=found.draws.iloc[:, 0].to_numpy())
        expected = stats.bootstrap(
            [np.arange(60)],
            lambda rows, k=k: statistics(rows)[k],
            n_resamples=0,
            bootstrap_result=earlier,
        )
        np.testing.assert_allclose(found[0].conf_int, expected.confidence_interval, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "outcome"),
    [("binomial", "yb"), ("oprobit", "grade"), ("quantile", "y"), ("tobit", "yc")],
)
def test_every_family_of_a_batch_takes_r_formulas(family, outcome):
    options = {"families": ("gaussian", family), "sims": 50, "rng": 0}
    (written,) = mediations(D, "t", "m", outcome, "I(x^2) + factor(g)", **options).values()
    (stored,) = mediations(D.eval("sq = x**2"), "t", "m", outcome, ["sq", "g"], **options).values()
    assert_same(written, stored)


def test_a_pooled_curve_has_one_grid_for_an_imputed_moderator():
    results = [
        run(ols("m ~ t * x", data), ols("y ~ t + m", data), sims=50)
        for data in (D, D.assign(x=1.1 * D["x"]))
    ]
    grid = np.linspace(*D["x"].quantile([0.05, 0.95]), 11)
    expected = sum(effect_curve(one, "x", grid).tidy()["estimate"] for one in results) / 2
    np.testing.assert_allclose(effect_curve(pool(results), "x").tidy()["estimate"], expected)
