"""R's multimediate: its values where it is right, and the true ones where it is wrong."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import datasets, mediate, models, multimediate
from tests.kinds import OLS, glm
from tests.several import QUIET, by_name

N = 20_000
# multimediate 0.0.0.9000 with correlated = TRUE: the mean of many runs, and its Monte Carlo error.
ON_FRAMING = {
    "immigr": [
        (0.1996, 0.0010),
        (0.1133, 0.0006),
        (0.0864, 0.0012),
        (0.2133, 0.0019),
        (0.4129, 0.0022),
    ],
    "cong_mesg": [
        (0.0690, 0.0009),
        (0.0324, 0.0006),
        (0.0366, 0.0007),
        (0.0291, 0.0011),
        (0.0981, 0.0017),
    ],
}


@pytest.mark.parametrize(("response", "fitter"), [("immigr", smf.ols), ("cong_mesg", smf.logit)])
def test_framing(response, fitter):
    data, terms = datasets.load("framing"), "treat + age + educ + gender + income"
    fits = [smf.ols(f"{name} ~ {terms}", data).fit() for name in ("emo", "p_harm")]
    outcome = fitter(f"{response} ~ {terms} + emo + p_harm", data).fit(disp=0)
    result = multimediate(fits, outcome, treat="treat", J=40_000, rng=1)
    names = ["d_avg", "d_avg[emo]", "d_avg[p_harm]", "z_avg", "tau"]
    values, errors = np.transpose(ON_FRAMING[response])
    # Those errors come from as few as 12 runs. The mean of 2,400 draws cannot have less than this.
    errors = np.maximum(errors, by_name(result, "std_error")[names] / np.sqrt(2400))
    assert (np.abs(by_name(result)[names] - values) < 3 * errors).all()


@pytest.fixture
def d():
    """A treatment a; normal e1 and e2, correlated 0.6; independent normal u and logistic v."""
    rng = np.random.default_rng(3)
    errors = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], N)
    return pd.DataFrame(errors, columns=["e1", "e2"]).assign(
        a=rng.integers(2, size=N),
        u=rng.normal(size=N),
        v=rng.logistic(size=N),
        x=rng.normal(size=N),
    )


def check(fits, outcome, truths, **arguments):
    result = multimediate(fits, outcome, treat="a", J=200, rng=1, **arguments)
    for name, truth in truths.items():
        error = by_name(result, "std_error")[name]
        assert error < 0.08 * abs(truth)
        assert abs(by_name(result)[name] - truth) < 3.5 * error
    return result


def normal_pair(d):
    return [smf.ols(f"{name} ~ a", d).fit() for name in ("m1", "m2")]


def ordered(formula, d, distr):
    return OrderedModel.from_formula(formula, d, distr=distr).fit(**QUIET)


@pytest.mark.parametrize(("correlated", "truth"), [(True, 0.139), (False, 0.169)])
def test_9a_the_fitted_variances_are_kept(d, correlated, truth):
    d["m1"], d["m2"] = d.a + 3 * d.e1, d.a + 3 * d.e2
    d["y"] = 1 * (d.u < -0.5 + 0.5 * d.m1 + 0.5 * d.m2)
    check(
        normal_pair(d),
        smf.probit("y ~ a + m1 + m2", d).fit(disp=0),
        {"d0": truth},
        correlated=correlated,
    )


@pytest.mark.parametrize("kind", [OLS, glm("gaussian", "identity")], ids=["9b", "9h"])
def test_a_linear_outcome(d, kind):
    d["m1"], d["m2"] = d.a + 3 * d.e1, d.a + 3 * d.e2
    d["y"] = 0.5 * d.a + d.m1 + 2 * d.m2 + d.u
    check(normal_pair(d), kind.fit("y ~ a + m1 + m2", d), {"d0[m1]": 1, "d0[m2]": 2, "d0": 3})


@pytest.mark.parametrize("interaction", ["", " + m1:m2"])
@pytest.mark.parametrize("case", ["9c", "9d", "9e"])
def test_logistic_margins_and_the_order_of_words(d, case, interaction):
    d["m2"], rank = d.a + d.e2, np.digitize(2 * d.a + d.v, [0, 2])
    if case == "9c":
        d["m1"] = 1 * (-1 + 2 * d.a + d.v > 0)
        d["y"], fit, truth = 2 * d.m1 + d.u, smf.logit("m1 ~ a", d).fit(disp=0), 0.924
    else:
        words = pd.Categorical.from_codes(rank, ["low", "mid", "high"], ordered=True)
        d["m1"], d["y"], truth = rank if case == "9d" else words, rank + d.u, 0.762
        fit = ordered("m1 ~ a", d, "logit" if case == "9d" else "probit")
    outcome = smf.ols("y ~ a + m1 + m2" + interaction, d).fit()
    check([fit, smf.ols("m2 ~ a", d).fit()], outcome, {"d_avg[m1]": truth})


@pytest.mark.parametrize("is_normal", [False, True])
def test_9f_the_latent_correlation_is_used(d, is_normal):
    def mediators(a):
        return 1 * (-0.3 + 0.6 * a + d.e1 > 0), a + 3 * d.e2 if is_normal else 1 * (
            -0.3 + 0.6 * a + d.e2 > 0
        )

    d["m1"], d["m2"] = mediators(d.a)
    d["y"] = d.m1 * d.m2 + d.u
    fits = [
        smf.probit("m1 ~ a", d).fit(disp=0),
        (smf.ols if is_normal else smf.probit)("m2 ~ a", d).fit(disp=0),
    ]
    truth = np.mean(mediators(1)[0] * mediators(0)[1]) - np.mean(mediators(0)[0] * mediators(0)[1])
    result = multimediate(fits, smf.ols("y ~ a + m1 * m2", d).fit(), treat="a", J=200, rng=1)
    assert result.correlation.loc["m1", "m2"] == pytest.approx(0.6, abs=0.025)
    assert abs(by_name(result)["d0[m1]"] - truth) < 4 * by_name(result, "std_error")["d0[m1]"]


def test_9g_calls_differ_only_by_the_monte_carlo_error_of_their_draws(d):
    d = d[:200].assign(m=lambda d: d.a + d.e1, y=lambda d: 1 * (-2 + d.a + 0.5 * d.m + d.v > 0))
    fits = [smf.ols("m ~ a", d).fit()], smf.logit("y ~ a + m", d).fit(disp=0)
    results = [multimediate(*fits, treat="a", J=100, rng=seed) for seed in range(40)]
    expected = results[0].tau_sims.std() / 10
    assert np.std([result.tau_coef for result in results]) == pytest.approx(expected, rel=0.35)


def test_9i_a_poisson_outcome(d):
    d["m1"], d["m2"] = d.a + d.e1, d.e2
    d["y"] = np.random.default_rng(0).poisson(np.exp(1 + 0.3 * d.m1))
    check(normal_pair(d), smf.poisson("y ~ a + m1 + m2", d).fit(disp=0), {"d0": 0.995})


def test_9j_the_odds_ratio_of_the_counterfactual_probabilities(d):
    d["m1"], d["m2"] = d.a + d.e1, d.a + d.e2
    d["y"] = 1 * (-1 + 0.5 * d.a + d.m1 + d.m2 + d.v > 0)
    outcome = smf.logit("y ~ a + m1 + m2", d).fit(disp=0)
    check(normal_pair(d), outcome, {"d_avg": 3.67}, scale="odds_ratio")


@pytest.mark.parametrize("labels", [[1, 2, 3], [10, 20, 30], ["low", "mid", "high"]], ids=str)
def test_9k_an_ordered_outcome_has_an_effect_for_each_category(d, labels):
    d["m1"], d["m2"] = 2 * d.a + d.e1, d.e2
    d["y"] = pd.Categorical.from_codes(np.digitize(d.m1 + d.v, [0, 2]), labels, ordered=True)
    result = multimediate(
        normal_pair(d), ordered("y ~ a + m1 + m2", d, "logit"), treat="a", J=200, rng=1
    )
    scores = result.d0_sims @ [1, 2, 3]
    assert result.categories == tuple(labels)
    assert abs(scores.mean() - 0.690) < 3.5 * scores.std() < 0.07


def test_9l_each_draw_is_divided_by_its_own_total(d):
    d = d[:300].assign(m1=lambda d: d.a + d.e1, m2=lambda d: 0.1 * d.a + 0.1 * d.x)
    d["y"] = 3 * d.m1 + d.m2 + 0.2 * d.u
    result = multimediate(normal_pair(d), smf.ols("y ~ a + m1 + m2", d).fit(), treat="a", rng=1)
    low, high = (by_name(result, limit)["n0[m1]"] for limit in ("conf_low", "conf_high"))
    own = result.draws["d0[m1]"] / result.draws["tau"]
    assert [low, high] == pytest.approx(own.quantile([0.025, 0.975]))
    assert abs(own.median() - 3 / 3.1) < 3.5 * own.std() < 0.06


@pytest.mark.parametrize("terms", ["", " + Age", " + Age + A:m1"], ids=["9m", "9n", "9o"])
def test_additive_hazards_per_person_years(d, terms):
    d = d.assign(A=d.a, Age=special.ndtr(d.x), m1=3 + d.a + d.e1 / 2, m2=3 + (d.a + d.u) / 2)
    hazard = 0.05 + 0.1 * d.A + 0.1 * d.m1 + 0.05 * d.m2 + 0.15 * d.Age
    d["time"] = np.random.default_rng(0).exponential(1 / hazard)
    outcome = models.aalen("time ~ A + m1 + m2" + terms, d, event=np.ones(N))
    fits = [smf.ols(f"{name} ~ A", d).fit() for name in ("m1", "m2")]
    result = multimediate(fits, outcome, treat="A", boot=True, J=20, rng=1)
    for fit, name in zip(fits, ("m1", "m2"), strict=True):
        assert by_name(result)[f"d0[{name}]"] == pytest.approx(
            1e5 * fit.params["A"] * outcome.params[name]
        )
    assert abs(result.z0 - 10_000) < 4 * result.z0_sims.std()
    assert "times 100,000" in str(result)
    assert mediate(fits, outcome, treat="A", boot=True, sims=2).d0 == pytest.approx(result.d0 / 1e5)


def test_9o_discrete_mediators_with_a_continuous_covariate(d):
    d["m1"], d["m2"] = 1 * (d.a + d.x + d.e1 > 0), np.digitize(d.a - d.x + d.e2, [0, 1])
    d["y"] = d.m1 + d.m2 + d.u
    fits = [glm("binomial", "probit").fit("m1 ~ a + x", d), ordered("m2 ~ a + x", d, "probit")]
    step = special.ndtr(0.5**0.5) - 0.5
    result = check(
        fits, smf.ols("y ~ a + m1 + m2 + x", d).fit(), {"d0[m1]": step, "d0[m2]": 2 * step}
    )
    assert result.correlation.iloc[0, 1] == pytest.approx(0.6, abs=0.03)


def test_the_papers_simulations(capsys):
    vignette = runpy.run_path(
        str(Path(__file__).parent.parent / "vignettes" / "several_mediators.py")
    )
    vignette["main"](1)
    assert "takes credit for the other" in capsys.readouterr().out
    rng, truths, covered = np.random.default_rng(0), [44, 20, 24, 10, 54], []
    for _ in range(150):
        data = vignette["hidden_cause"](rng)
        draws = mediate(*vignette["fit"](data, ["m1", "m2"]), treat="t", sims=500, rng=rng).draws
        low, high = (
            draws[["d0", "d0[m1]", "d0[m2]", "z0", "tau"]].quantile([0.025, 0.975]).to_numpy()
        )
        covered.append((low < truths) & (truths < high))
    assert np.mean(covered, axis=0).min() > 0.9
    for name, biased in [("m1", 4 * (5 + 4 * 6 / 5)), ("m2", 6 * (4 + 5 * 6 / 10))]:
        alone = mediate(*vignette["fit"](data, [name]), treat="t", rng=1)
        assert abs(alone.d0 - biased) < 3 * alone.d0_sims.std()
