"""Controlled effects, the four-way split, the delta method, E-values, curves and tables."""

import pickle
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.linalg import block_diag

import pymediate
from pymediate import (
    MediationError,
    controlled_direct,
    effect_curve,
    evalue,
    four_way,
    mediate,
    pool,
    table,
)
from tests import several
from tests.families import LINEAR, MEDIATORS, OUTCOMES, simulate_pair
from tests.support import linear_pair, plug_in, simulate, standard_errors

DATA = simulate(500)
M, Y = linear_pair(DATA, formula_y="y ~ t * m + x")
LOGIT = smf.logit("yb ~ t * m + x", DATA).fit(disp=0)
SETTING = {"control_value": 0.2, "treat_value": 0.9, "covariates": {"x": 0.5}}


def named(result, column="estimate"):
    return result.tidy().set_index("effect")[column]


def test_vanderweeles_linear_four_way():
    (b0, b1, b2), (_, t1, t2, t3, _), a0, a1, m = M.params, Y.params, 0.2, 0.9, 1.5
    expected = {
        "cde": (t1 + t3 * m) * (a1 - a0),
        "int_ref": t3 * (b0 + b1 * a0 + b2 * 0.5 - m) * (a1 - a0),
        "int_med": t3 * b1 * (a1 - a0) ** 2,
        "pie": (t2 + t3 * a0) * b1 * (a1 - a0),
    }
    result, total = plug_in(M, Y, **SETTING), sum(expected.values())
    assert named(four_way(result, m)).to_dict() == pytest.approx(expected | {"total": total})
    assert named(four_way(result, m), "proportion")["pie"] == pytest.approx(expected["pie"] / total)
    assert named(controlled_direct(result, m)).tolist() == pytest.approx(
        [expected["cde"], total, 1 - expected["cde"] / total]
    )


def test_valeri_and_vanderweeles_log_linear_model():
    outcome = smf.poisson("yc ~ t * m + x", DATA).fit(disp=0)
    (b0, b1, b2), (_, t1, t2, t3, _), a0, a1, m = M.params, outcome.params, 0.2, 0.9, 1.5
    mean, variance = b0 + b1 * a0 + b2 * 0.5, M.scale
    cde = np.exp((t1 + t3 * m) * (a1 - a0))
    nde = np.exp(
        (t1 + t3 * (mean + t2 * variance)) * (a1 - a0) + t3**2 * variance * (a1**2 - a0**2) / 2
    )
    nie, pie = (np.exp((t2 + t3 * a) * b1 * (a1 - a0)) for a in (a1, a0))
    result = plug_in(M, outcome, scale="ratio", **SETTING)
    eliminated = (nde * nie - cde) / (nde * nie - 1)
    assert named(controlled_direct(result, m)).tolist() == pytest.approx(
        [cde, nde * nie, eliminated]
    )
    slope = t2 + t3 * a0
    excess = np.exp(slope * (m - mean) - slope**2 * variance / 2) * (cde - 1)
    expected = [excess, nde - 1 - excess, nde * nie - nde - pie + 1, pie - 1, nde * nie - 1]
    assert named(four_way(result, m)).tolist() == pytest.approx(expected)


def test_the_four_parts_recover_a_simulated_truth():
    rng = np.random.default_rng(0)
    t, x = rng.integers(2, size=20_000), rng.normal(size=20_000)

    def risk(a, m):
        return special.expit(-1.5 + 0.4 * a + 0.3 * m + 0.9 * a * m + 0.5 * x)

    data = pd.DataFrame({"t": t, "x": x, "m": rng.binomial(1, special.expit(t + x - 0.5))})
    data["y"] = rng.binomial(1, risk(t, data.m))
    fits = [smf.logit(f, data).fit(disp=0) for f in ("m ~ t + x", "y ~ t * m + x")]
    p0, p1 = (special.expit(a + x - 0.5) for a in (0, 1))
    interaction = risk(1, 1) - risk(1, 0) - risk(0, 1) + risk(0, 0)
    truth = [
        risk(1, 0) - risk(0, 0),
        interaction * p0,
        interaction * (p1 - p0),
        (risk(0, 1) - risk(0, 0)) * (p1 - p0),
    ]
    found = four_way(mediate(*fits, treat="t", sims=200, rng=1), 0).tidy()[:4]
    assert (np.abs(found["estimate"] - np.mean(truth, axis=1)) < 3 * found["std_error"]).all()


@given(
    st.floats(-1, 2),
    st.sampled_from(["quasi-bayes", "bootstrap", "delta"]),
    st.sampled_from(["difference", "ratio"]),
)
def test_identities(value, method, scale):
    result = mediate(
        M, LOGIT, treat="t", sims=20, method=method, scale=scale, target="sample", rng=1
    )
    split, controlled = four_way(result, value), controlled_direct(result, value)
    parts = split.draws.to_numpy()
    np.testing.assert_allclose(parts[:, :4].sum(axis=1), parts[:, 4], atol=1e-8)
    np.testing.assert_allclose(parts[:, 5:9].sum(axis=1), 1, atol=1e-6)
    assert named(controlled)["total"] == pytest.approx(result.tau_coef)
    if scale == "difference":
        assert named(split)[["cde", "pie"]].tolist() == pytest.approx(
            [named(controlled)["cde"], result.d0]
        )


SIDES = [(f, LINEAR) for f in MEDIATORS] + [(LINEAR, f) for f in OUTCOMES if f is not LINEAR]


@pytest.mark.parametrize(("mediator", "outcome"), SIDES, ids=str)
def test_every_family(mediator, outcome):
    """The CDE is a contrast of predictions, and the delta method agrees with the draws."""
    rows = simulate_pair(mediator, outcome, 500)
    fits = mediator.fit("m ~ t + x", rows), outcome.fit("y ~ t * m + x", rows)
    options = {"treat": "t", "sims": 600, "rng": 1} | mediator.options | outcome.options
    result = mediate(*fits, **options)
    found = controlled_direct(result, 1).tidy().query("effect == 'cde'")
    if outcome.predict is not None:
        control, treated = (
            np.asarray(outcome.predict(fits[1], rows.assign(t=t, m=1))) for t in (0, 1)
        )
        assert (
            np.abs(found["estimate"] - np.mean(treated - control, axis=0))
            < 0.3 * found["std_error"]
        ).all()
    if mediator.takes_every_option and outcome.takes_every_option:
        linearized = mediate(*fits, method="delta", **options)
        np.testing.assert_allclose(standard_errors(linearized), standard_errors(result), rtol=0.25)
    else:
        with pytest.raises(MediationError, match=r"quasi-bayes|bootstrap"):
            mediate(*fits, **options | {"method": "delta", "boot": None})


def test_the_delta_method_is_sobels_and_needs_no_seed():
    model_m, model_y = linear_pair(DATA)
    (a, sa), (b, sb) = (
        (fit.params[name], fit.bse[name]) for fit, name in [(model_m, "t"), (model_y, "m")]
    )
    result, error = mediate(model_m, model_y, treat="t", method="Delta"), np.hypot(a * sb, b * sa)
    assert result.d0_ci == pytest.approx(stats.norm.interval(0.95, a * b, error), rel=1e-7)
    assert result.z0_p == pytest.approx(2 * stats.norm.sf(abs(model_y.tvalues["t"])), rel=1e-6)
    pd.testing.assert_frame_equal(
        result.draws, mediate(model_m, model_y, treat="t", method="delta").draws
    )


def test_the_delta_method_on_the_log_scale_with_robust_errors():
    outcome = smf.poisson("yc ~ t * m + x", DATA).fit(disp=0, cov_type="HC0")
    result = mediate(M, outcome, treat="t", method="delta", scale="ratio", covariates={"x": 0})

    def log_nie(p):
        return (p[5] + p[6]) * p[1]

    params, covariance = (
        np.r_[M.params, outcome.params],
        block_diag(M.cov_params(), outcome.cov_params()),
    )
    gradient = optimize.approx_fprime(params, log_nie)
    limits = stats.norm.interval(0.95, log_nie(params), np.sqrt(gradient @ covariance @ gradient))
    assert result.d1_ci == pytest.approx(np.exp(limits), rel=1e-5)


@pytest.mark.parametrize(
    "kinds", [["normal", "normal"], ["normal", "probit"], ["logit", "ordered"]], ids="-".join
)
def test_several_mediators_with_clusters(kinds):
    data = several.simulate(kinds, 500)
    fits = several.fit_mediators(kinds, data), smf.logit("yb ~ t * m0 + m1 + x", data).fit(disp=0)
    drawn, linearized = (
        mediate(*fits, treat="t", method=m, cluster="school", rng=1)
        for m in ("quasi-bayes", "delta")
    )
    np.testing.assert_allclose(standard_errors(linearized), standard_errors(drawn), rtol=0.1)
    expected = np.diff([fits[1].predict(data.assign(t=t, m0=1, m1=0)).mean() for t in (0, 1)])
    assert named(four_way(linearized, {"m0": 1, "m1": 0}))["cde"] == pytest.approx(expected.item())


def test_evalues():
    ratio, *others = (
        mediate(M, LOGIT, treat="t", scale=s, rng=1) for s in ("ratio", "difference", "odds_ratio")
    )
    found = evalue(ratio).tidy()
    row, (low, _) = found.iloc[1], ratio.d1_ci
    assert row["evalue"] == pytest.approx(ratio.d1 + np.sqrt(ratio.d1 * (ratio.d1 - 1)))
    # A confounder of that strength with both has a bias factor that just takes the limit to one.
    assert row["evalue_ci"] ** 2 / (2 * row["evalue_ci"] - 1) == pytest.approx(low)
    for other in others:
        pd.testing.assert_frame_equal(evalue(pickle.loads(pickle.dumps(other))).tidy(), found)
    forward, backward = (
        evalue(
            mediate(M, LOGIT, treat="t", method="delta", control_value=v, treat_value=1 - v)
        ).tidy()
        for v in (0, 1)
    )
    assert backward["evalue"][0] == pytest.approx(forward["evalue"][1])
    assert ((forward["evalue_ci"] == 1) == (forward["conf_low"] < 1)).all()


def test_the_evalue_of_a_linear_outcome_is_approximate():
    result = plug_in(M, Y)
    found = evalue(result)
    assert found.tidy()["estimate"][0] == pytest.approx(np.exp(0.91 * result.d0 / DATA.y.std()))
    assert "approximate" in str(found)


@pytest.mark.parametrize("method", ["bootstrap", "delta"])
def test_a_curve_is_the_analysis_at_each_value(method):
    fits = linear_pair(DATA.assign(t=DATA.w), "m ~ t * x + g", "y ~ I(t**2) + m * x + m:g")
    options = {
        "treat": "t",
        "method": method,
        "sims": 50,
        "rng": 1,
        "control_value": 1,
        "treat_value": 2,
    }
    result = mediate(*fits, **options)
    for variable, values in [("x", [-1, 0.5]), ("g", None), ("t", [1, 1.5, 3])]:
        curve = effect_curve(result, variable, values)
        value = curve.tidy()["value"].iloc[-1]
        setting = {"treat_value": value} if variable == "t" else {"covariates": {variable: value}}
        last = curve.tidy().drop(columns="value")[-10:].reset_index(drop=True)
        pd.testing.assert_frame_equal(last, mediate(*fits, **options | setting).tidy())
        assert len(curve.plot().get_legend().get_texts()) == 2
    assert (curve.tidy()["estimate"][:10] == 0).all()
    plt.close("all")


def test_a_curve_shares_its_draws():
    result = mediate(*linear_pair(DATA, formula_y="y ~ t + m * x"), treat="t", rng=1)
    draws = effect_curve(result, "x", [0, 1, 2]).draws.filter(like="ACME (average)").to_numpy()
    np.testing.assert_allclose(np.diff(draws, 2), 0, atol=1e-9)


def test_follow_ups_of_a_pooled_result():
    results = [
        plug_in(*linear_pair(simulate(200, seed), formula_y="y ~ t * m + x")) for seed in range(3)
    ]
    expected = np.mean([named(four_way(result, 1)) for result in results], axis=0)
    np.testing.assert_allclose(named(four_way(pool(results), 1)), expected)


def test_a_pooled_result_passes_on_its_level():
    pooled = pool([plug_in(M, Y)] * 2, conf_level=0.8)
    total = controlled_direct(pooled, 1).tidy().iloc[1]
    assert (total["conf_low"], total["conf_high"]) == pytest.approx(pooled.tau_ci)


@pytest.mark.parametrize("value", [0, 2])
def test_holding_a_two_part_mediator(value):
    data = DATA.assign(m=DATA.mp * DATA.mb)
    outcome = smf.logit("yb ~ t * m + I(m > 0) + x", data).fit(disp=0)
    result = plug_in(pymediate.models.two_part("m ~ t + x", data), outcome)
    cde = np.diff([outcome.predict(data.assign(t=t, m=value)).mean() for t in (0, 1)]).item()
    found = named(four_way(result, value))[["cde", "pie", "total"]].tolist()
    assert found == pytest.approx([cde, result.d0, result.tau_coef], rel=1e-4)


def test_holding_a_mixed_mediator_on_many_rows():
    data = simulate(6500).assign(m=lambda rows: rows.m + rows.school / 40)
    mediator = smf.mixedlm("m ~ t", data, groups="school").fit()
    outcome = smf.logit("yb ~ t + m + x", data).fit(disp=0)
    found = controlled_direct(mediate(mediator, outcome, treat="t", sims=250, rng=1), 1).tidy()
    cde = np.diff([outcome.predict(data.assign(t=t, m=1)).mean() for t in (0, 1)]).item()
    assert abs(found["estimate"][0] - cde) < 0.3 * found["std_error"][0]


def test_the_four_shares_are_those_of_the_parts():
    found = four_way(mediate(M, LOGIT, treat="t", sims=50, rng=1), 0).tidy()
    np.testing.assert_allclose(found["proportion"], found["estimate"] / found["estimate"][4])


def test_tables_say_what_each_row_is():
    result = plug_in(M, Y)
    frame = table(effect_curve(result, "x", [1, 1, 1.0000001]), "frame")
    assert list(frame.index[::4]) == ["ACME at 1", "ACME at 1.0000001"]
    assert list(table(pymediate.test_tmint(result), "frame").index) == ["Difference of ACME"]
    strength = evalue(result)
    cell = table(strength, "frame").loc["ACME: E-value"].item()
    assert cell == f"{strength.tidy()['evalue'][2]:.3f}"


def test_tables_keep_names_as_text():
    name = "a_b|<i>$5 & 10%"
    data = DATA.rename(columns={"mp": name}).assign(**{name: DATA.w})
    fits = (
        [M, smf.ols(f"Q({name!r}) ~ t", data).fit()],
        smf.ols(f"y ~ t + m + Q({name!r})", data).fit(),
    )
    results = {
        "[one]": mediate(*fits, treat="t", method="delta"),
        "#2": controlled_direct(plug_in(M, Y), 0),
    }
    frame, first = table(results, "frame", digits=2), results["[one]"]
    assert frame.loc["ADE", "[one]"] == "{:.2f} [{:.2f}, {:.2f}]".format(
        first.z_avg, *first.z_avg_ci
    )
    assert frame.loc["Controlled Direct", "[one]"] == ""
    assert r"a\_b\|\<i\>\$5 \& 10%" in table(results)
    assert "a_b|&lt;i&gt;$5 &amp; 10%" in table(results, "HTML")
    assert r"a\_b\textbar{}\textless{}i\textgreater{}\$5 \& 10\%" in table(results, "latex")
    assert len(table(plug_in(M, Y), "frame", by_arm=True)) == 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: controlled_direct(M, 1), "needs a result of mediate"),
        (lambda: controlled_direct(plug_in(M, Y), "high"), "one finite number"),
        (lambda: controlled_direct(plug_in(M, Y), {"mm": 1}), "Did you mean 'm'"),
        (
            lambda: four_way(
                plug_in(*linear_pair(DATA, "np.log(mp) ~ t", "y ~ t + np.log(mp)")), 0
            ),
            "undefined at mp = 0",
        ),
        (lambda: four_way(plug_in(M, Y), 0, scale="risk"), "not supported"),
        (lambda: effect_curve(plug_in(M, Y), "m"), "the treatment or a covariate"),
        (lambda: effect_curve(plug_in(M, Y), "x", range(500)), "from 1 to 200"),
        (
            lambda: evalue(plug_in(M, pymediate.models.aalen("w ~ t + m", DATA, event="yb"))),
            "risk ratios",
        ),
        (lambda: mediate(M, Y, treat="t", method="delta", boot=True), "contradicts"),
        (lambda: effect_curve(plug_in(M, Y), "x").plot(effects=["acme", "direct"]), "among"),
        (lambda: table({1: plug_in(M, Y), "1": plug_in(M, Y)}), "same heading"),
        (lambda: table([M]), "list or dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(call, message):
    with pytest.raises(MediationError, match=message):
        call()


def test_the_vignette(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parent.parent / "vignettes" / "epidemiology.py"))["main"](
        2, 600
    )
    plt.close("all")
    assert "Reference Interaction" in capsys.readouterr().out
    assert (tmp_path / "epidemiology.png").exists()
