"""Ratios and odds ratios of the counterfactual means."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from pymediate import MediationError, mediate, models
from pymediate.engine.effects import Effects
from tests import several
from tests.support import linear_pair, plug_in, simulate

DATA = simulate(500)
M = smf.ols("m ~ t + x", DATA).fit()


def test_a_log_linear_model_has_vanderweeles_closed_form():
    outcome = smf.poisson("yc ~ t + m + x", DATA).fit(disp=0)
    result = plug_in(M, outcome, scale="ratio")
    direct, indirect = np.exp([outcome.params["t"], outcome.params["m"] * M.params["t"]])
    share = direct * (indirect - 1) / (direct * indirect - 1)
    found = [result.z0, result.z1, result.d0, result.d_avg, result.tau_coef, result.n0, result.n1]
    assert found == pytest.approx(
        [direct, direct, indirect, indirect, direct * indirect, share, share]
    )
    assert "ratio of the mean of yc" in str(result)


def test_odds_ratios_of_several_mediators():
    kinds = ["normal", "probit"]
    data = several.simulate(kinds, 200)
    fits, outcome = (
        several.fit_mediators(kinds, data),
        smf.logit("yb ~ t + m0 + m1", data).fit(disp=0),
    )
    result = plug_in(fits, outcome, scale="Odds Ratio")
    psi = several.brute_force(fits, outcome, data, result.correlation.to_numpy())
    expected = np.exp(several.true_effects(lambda *arms: special.logit(psi(*arms)), 2))
    found = several.by_name(result)
    np.testing.assert_allclose(found[expected.index], expected, rtol=2e-3)
    z, d, own = found[["z0", "d1", "d1[m0]"]]
    assert found["n1[m0]"] == pytest.approx(z * d / own * (own - 1) / (z * d - 1))


def test_a_rare_outcome_gives_the_unit_level_odds_ratio():
    data = simulate(60_000)
    data["rare"] = 1 * (
        -5.5 + 0.4 * data.t + 0.5 * data.m + np.random.default_rng(1).logistic(size=60_000) > 0
    )
    model_m, outcome = smf.ols("m ~ t", data).fit(), smf.logit("rare ~ t + m", data).fit(disp=0)
    result = plug_in(model_m, outcome, scale="odds_ratio", sims=5)
    assert result.d0 == pytest.approx(np.exp(model_m.params["t"] * outcome.params["m"]), rel=3e-3)


def test_tests_and_plots_are_against_one():
    outcome = smf.logit("yb ~ t + m + x", DATA).fit(disp=0)
    scales = ("difference", "ratio")
    plain, ratio = (mediate(M, outcome, treat="t", scale=s, rng=1) for s in scales)
    assert (ratio.z0_p, ratio.d1_p) == (plain.z0_p, plain.d1_p)
    # For a population, the error from sampling rows is added on each result's own scale.
    own = [mediate(M, outcome, treat="t", scale=s, target="sample", rng=1) for s in scales]
    assert own[1].n1 == pytest.approx(own[0].n1)
    assert list(ratio.plot().lines[0].get_xdata()) == [1, 1]
    plt.close("all")


@given(
    st.lists(st.floats(0.01, 0.99), min_size=8, max_size=8),
    st.sampled_from(["ratio", "odds_ratio"]),
)
def test_effects_multiply(means, scale):
    effects = Effects(False, scale, ("a", "b"))
    with np.errstate(all="ignore"):
        values = effects(np.array(means))
    found = {(label.name, label.path): v for label, v in zip(effects.labels, values, strict=True)}
    for direct, indirect in [("z0", "d1"), ("z1", "d0"), ("z_avg", "d_avg")]:
        assert found[direct, None] * found[indirect, None] == pytest.approx(found["tau", None])
    assert found["d0", "b"] * found["eta0", "b"] == pytest.approx(found["d0", None])


@pytest.mark.parametrize(
    ("outcome", "scale", "message"),
    [
        (linear_pair(DATA)[1], "odds_ratio", "needs probabilities"),
        (smf.ols("I(y - 0.5) ~ t + m", DATA).fit(), "ratio", "needs means above 0"),
        (models.aalen("w ~ t + m", DATA, event="yb"), "ratio", "level of the hazard"),
        (linear_pair(DATA)[1], "ratios", "Did you mean 'ratio'"),
    ],
)
def test_a_scale_that_the_outcome_lacks(outcome, scale, message):
    with pytest.raises(MediationError, match=message):
        mediate(M, outcome, treat="t", scale=scale, rng=1)


@pytest.mark.parametrize("method", ["quasi-bayes", "bootstrap"])
def test_a_rare_outcome_keeps_its_means_in_range(method):
    for seed in range(8):
        data = simulate(1000, seed)
        noise = np.random.default_rng(seed + 100).logistic(size=1000)
        data["rare"] = 1 * (-6.5 + 0.3 * data.t + 0.5 * data.m + 2 * data.x + noise > 0)
        fits = smf.ols("m ~ t", data).fit(), smf.logit("rare ~ t + m + x", data).fit(disp=0)
        assert mediate(*fits, treat="t", scale="odds_ratio", method=method, rng=1).d0_ci[0] > 0.5


def test_sampling_the_rows_does_not_widen_a_ratio_that_all_rows_share():
    outcome = smf.poisson("yc ~ t + m + x", DATA).fit(disp=0)
    results = [
        mediate(M, outcome, treat="t", scale="ratio", target=t, rng=1)
        for t in ("population", "sample")
    ]
    np.testing.assert_allclose(results[0].z0_sims, results[1].z0_sims, rtol=1e-6)
