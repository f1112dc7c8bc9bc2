"""Several mediators as a user meets them: the result, untidy data and bad input."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from joblib import parallel_config

from pymediate import MediationError, mediate, multimediate
from tests.several import QUIET, by_name, fit_mediators, simulate
from tests.support import assert_same, plug_in

KINDS = ["normal", "logit"]
DATA = simulate(KINDS, 300).assign(three=lambda d: d.school % 3, copy=lambda d: 2 * d.m0 + d.x0)
FITS, LINEAR = fit_mediators(KINDS, DATA), smf.ols("y ~ t + m0 + m1", DATA).fit()
LOGIT = smf.logit("yb ~ t + m0 + m1", DATA).fit(disp=0)


def ols(formula, data=DATA):
    return smf.ols(formula, data).fit()


def test_the_table_summary_and_plot():
    result = mediate(FITS, LOGIT, treat="t", mediators=["m1", "m0"], sims=100, rng=1)
    table = result.tidy()
    assert table["mediator"].value_counts().to_dict() == {"joint": 10, "m0": 9, "m1": 9}
    assert result.d1 == table.query("effect == 'acme' & arm == 'treated'")["estimate"].iloc[0]
    assert result.mediators == tuple(result.correlation.index) == ("m0", "m1")
    for words in ("ACME, joint (control)", "Complement, m1 (average)", "Residual Correlation"):
        assert words in str(result)
    labels = [label.get_text() for label in result.plot().get_yticklabels()]
    assert labels == ["ACME: joint", "ACME: m0", "ACME: m1", "ADE", "Total effect"]
    plt.close("all")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).tidy(), table)


def test_one_mediator_in_a_list_is_the_plain_analysis():
    assert_same(*(plug_in(fit, ols("y ~ t + m0")) for fit in (FITS[0], FITS[:1])))


@pytest.mark.parametrize("boot", [False, True])
def test_workers_do_not_change_the_numbers(boot):
    options = {"treat": "t", "sims": 600, "rng": 1, "boot": boot}
    alone = mediate(FITS, LOGIT, n_jobs=1, **options)
    with parallel_config("loky"):
        pd.testing.assert_frame_equal(mediate(FITS, LOGIT, n_jobs=2, **options).draws, alone.draws)


def test_bca_and_groups():
    assert np.isfinite(plug_in(FITS, LOGIT, boot_ci_type="bca", sims=200).tidy()["conf_low"]).all()
    mixed = smf.mixedlm("y ~ t + m0 * m1", DATA, groups="school").fit()
    result = mediate(FITS, mixed, treat="t", sims=100, rng=1, target="sample")
    by_group = result.tidy(by="group").query(
        "effect == 'acme' & arm == 'control' & mediator == 'm1'"
    )
    average = np.average(by_group["estimate"], weights=np.bincount(DATA.school))
    assert average == pytest.approx(by_name(result)["d0[m1]"])


def test_text_missing_rows_and_shuffled_frames():
    untidy = DATA.assign(t=DATA.t.map({0: "no", 1: "Yes"}), m1=DATA.m1.map({0: "no", 1: "yes"}))
    untidy = untidy.assign(
        x0=DATA.x0.mask(DATA.index % 9 == 0), x1=DATA.x1.mask(DATA.index % 7 == 0)
    )
    shuffled = untidy.sample(frac=1, random_state=0)
    fits = [
        ols("m0 ~ t + x0", untidy),
        smf.glm("m1 ~ t + x1", shuffled, family=sm.families.Binomial()).fit(),
    ]
    outcome, tidy = ols("y ~ t + m0 * m1", untidy), DATA.loc[untidy.dropna().index]
    with pytest.raises(MediationError, match=r"model_m\[1\] on 257"):
        plug_in(fits, outcome)
    expected = plug_in(fit_mediators(KINDS, tidy), ols("y ~ t + m0 * m1", tidy))
    assert_same(plug_in(fits, outcome, dropobs=True), expected, 0.02)


def test_a_zero_inflated_mediator_recovers_its_correlation():
    data = simulate(["normal", "normal"], 3000, 0.7)
    score = data.m1 / 1.5
    data["m1"] = np.digitize(score, np.quantile(score, [0.45, 0.6, 0.76, 0.88, 0.95, 0.985]))
    fits = [
        ols("m0 ~ t + x0", data),
        sm.ZeroInflatedPoisson.from_formula(
            "m1 ~ t + x1", data, exog_infl=sm.add_constant(data[["t", "x1"]])
        ).fit(**QUIET),
    ]
    result = plug_in(fits, ols("y ~ t + m0 * m1", data))
    assert result.correlation.iloc[0, 1] == pytest.approx(0.7, abs=0.04)
    assert result.tau_coef == pytest.approx(ols("y ~ t + x + x0 + x1", data).params["t"], abs=0.1)


def test_a_nominal_mediator_has_no_correlation():
    fits = [FITS[0], smf.mnlogit("three ~ t", DATA).fit(disp=0)]
    assert np.isnan(plug_in(fits, ols("y ~ t + m0 + C(three)")).correlation.iloc[0, 1])
    outcome = smf.logit("yb ~ t + m0 + C(three)", DATA).fit(disp=0)
    assert plug_in(fits, outcome, correlated=False).d0 > 0
    with pytest.raises(MediationError, match="'three' have no order"):
        plug_in(fits, outcome)


def test_multimediate_takes_rs_arguments():
    options = {"treat": "t", "rng": 1, "conf_level": 0.9}
    plain = mediate(FITS, LINEAR, sims=50, **options)
    assert_same(multimediate(FITS, LINEAR, J=50, data=DATA, peryr=10, **options), plain)
    for fun in ("Median", np.median):
        assert multimediate(FITS, LINEAR, J=50, fun=fun, **options).d0 == np.median(plain.d0_sims)


@pytest.mark.parametrize(
    ("fits", "outcome", "arguments", "message"),
    [
        ([FITS[0], ols("m0 ~ t")], LINEAR, {}, "'m0' is repeated"),
        (FITS, LINEAR, {"mediators": ["m0", "m0"]}, "'m0' is repeated"),
        (FITS, LINEAR, {"mediators": "m0"}, "leaves out 'm1'"),
        (FITS, LINEAR, {"mediators": ["m0", "M1"]}, "Did you mean 'm1'"),
        (FITS, ols("y ~ t + m0"), {}, "'m1' is not in model_y"),
        ([FITS[0], ols("m1 ~ x")], LINEAR, {}, r"'t' is not in model_m\[1\]"),
        (FITS, LINEAR, {"covariates": {"m1": 1}}, "cannot fix 'm1'"),
        ([FITS[0], ols("copy ~ t + x0")], ols("y ~ t + m0 + copy"), {}, "collinear"),
        ([FITS[0], ols("copy ~ t")], ols("y ~ t + m0 + copy + x0"), {}, "collinear"),
        (
            [FITS[0], smf.quantreg("copy ~ t", DATA).fit()],
            ols("y ~ t + m0 + copy"),
            {},
            "one of several",
        ),
        (FITS * 33, LINEAR, {}, "mediate_mmm"),
        ([], LINEAR, {}, "0 models"),
        (FITS, LINEAR, {"peryr": 1000}, "only to an additive hazards"),
        (FITS, LINEAR, {"correlated": "no"}, "True or False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(fits, outcome, arguments, message):
    with pytest.raises(MediationError, match=message):
        mediate(fits, outcome, treat="t", sims=20, **arguments)


def test_fifty_mediators():
    kinds = ["normal"] * 50
    data = simulate(kinds, 600, 0.3)
    outcome = smf.poisson("yc ~ t + " + " + ".join(f"m{k}" for k in range(50)), data).fit(disp=0)
    result = mediate(fit_mediators(kinds, data), outcome, treat="t", sims=100, rng=1)
    assert abs(result.tau_coef - data.groupby("t").yc.mean().diff()[1]) < result.tau_sims.std()


@pytest.mark.parametrize("form", ["exposure", "stored"])
def test_a_mediator_hidden_in_anothers_model_is_refused(form):
    data = DATA.assign(size=np.exp(DATA.m0 / 3), logged=DATA.m0 / 3)
    hidden = {"exposure": ("yc ~ t", {"exposure": data["size"]}), "stored": ("yc ~ t + logged", {})}
    second = smf.poisson(hidden[form][0], data, **hidden[form][1]).fit(disp=0)
    with pytest.raises(MediationError, match=r"model_m\[1\].* was computed from 'size'"):
        mediate([ols("np.log(size) ~ t", data), second], ols("y ~ t + size + yc", data), treat="t")


def test_a_correlation_of_two_rare_events_gets_a_note():
    data = DATA.assign(a=1 * (DATA.index % 20 == 0), b=1 * (DATA.index % 20 == 1))
    fits = [smf.logit(f"{name} ~ t", data).fit(disp=0) for name in "ab"]
    assert "poorly determined" in str(mediate(fits, ols("y ~ t + a + b", data), treat="t"))
