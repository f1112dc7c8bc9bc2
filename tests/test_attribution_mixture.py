"""Attribution with a secondary outcome: textbook EM, Bayes' rule and simulated truths."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.attribution import problem, textbook_em
from pymediate import MediationError, attribute
from pymediate.models.attribution.climb import climb
from pymediate.models.attribution.mixture import COMPONENTS, Layout, Likelihood
from vignettes import attribution as vignette
from vignettes.attribution import D1, OUTCOMES, design_d1

ZMYW = {"exposures": ["z", "m"], "outcome": "y", "secondary": "w"}
CASE = {"z": 1, "m": 1, "y": 1}
SHARES = np.array([0.3, 0.2, 0.15, 0.1, 0.05, 0.2])
DATA = design_d1(1000, np.random.default_rng(1))


def simulate(means, n=2000, shares=SHARES, outcomes=OUTCOMES, deviations=1.0):
    """No covariates. `means` and `deviations` are by class, or by cell and class."""
    rng = np.random.default_rng(2)
    g, cell = rng.choice(len(shares), n, p=shares), rng.integers(4, size=n)
    w = rng.normal(*(np.broadcast_to(v, (4, len(shares)))[cell, g] for v in (means, deviations)))
    return pd.DataFrame({"z": cell // 2, "m": cell % 2, "y": outcomes[g, cell], "w": w, "g": g})


@pytest.fixture(scope="module")
def d1():
    return attribute(DATA, **D1, sims=20, rng=1)


@pytest.fixture(scope="module")
def plain():
    return attribute(simulate(3.0 * np.arange(6)), **ZMYW, components="shared", sims=20, rng=1)


def test_the_fit_equals_textbook_em_from_the_truth(d1):
    x = np.column_stack([np.ones(1000), DATA["x1"], DATA["x2"]])
    z, m, y, w = (DATA[name].to_numpy() for name in "zmyw")
    truth = (
        np.array(vignette.CLASS_LOGITS),
        np.array(vignette.MEANS),
        np.square(vignette.DEVIATIONS),
    )
    value, shares = textbook_em(x, w, 2 * z + m, y, *truth)
    # The penalty on variances costs this little.
    assert value - 0.1 < d1.loglik <= value
    assert_allclose(d1.probabilities()["estimate"], shares, atol=1e-3)
    assert (d1.components, d1.identified) == ("shared", True)
    assert d1.models["n_parameters"].tolist() == [39, 57, 93, 111]
    assert d1.aic == pytest.approx(2 * 39 - 2 * d1.loglik)
    assert d1.bic == pytest.approx(np.log(1000) * 39 - 2 * d1.loglik)


@settings(max_examples=16, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(COMPONENTS), st.booleans())
def test_derivatives_are_right_and_climbs_never_descend(seed, monotone, components, is_merged):
    rng, rows = np.random.default_rng(seed), problem(300, 1)[0]
    kin = (0, *range(5 if monotone else 15)) if is_merged else None
    likelihood = Likelihood(rows, rows.counts, Layout(monotone, components, 3, kin), 1.0)
    start, direction = rng.normal(0, 0.5, (2, likelihood.layout.size))
    score, observed, _ = likelihood.derivatives(likelihood.evaluate(start))
    above, below = (likelihood.evaluate(start + h * direction) for h in (1e-5, -1e-5))
    assert (above.objective - below.objective) / 2e-5 == pytest.approx(score @ direction, rel=1e-5)
    change = likelihood.derivatives(below)[0] - likelihood.derivatives(above)[0]
    assert_allclose(change / 2e-5, observed @ direction, atol=1e-4)
    if monotone:
        with np.errstate(all="ignore"):
            assert (np.diff(climb(likelihood, start).history) >= 0).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 3e8), (-1e-4, 1.0)])
def test_order_units_and_workers_change_nothing(d1, scale, shift):
    data = DATA.sample(frac=1, random_state=1).assign(w=lambda d: scale * d["w"] + shift)
    fit = attribute(data, **D1, sims=20, rng=1, n_jobs=2)
    pd.testing.assert_frame_equal(fit.tidy(), d1.tidy(), atol=1e-6)
    ends = tuple(sorted([shift, scale * 2 + shift]))
    ours, theirs = fit.tidy({**CASE, "w": ends}), d1.tidy({**CASE, "w": (0, 2)})
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)
    assert fit.loglik == pytest.approx(d1.loglik - 1000 * np.log(abs(scale)))
    assert (np.diff(fit.history) >= 0).all()


def test_evidence_follows_bayes_rule(plain):
    laws, shares = plain.distributions.loc["11"], plain.probabilities()["estimate"].to_numpy()
    normal = stats.norm(laws["mean"], laws["sd"])
    for value, likelihood in [
        (4.2, normal.pdf(4.2)),
        ((2, 7), normal.cdf(7) - normal.cdf(2)),
        ((None, 5), normal.cdf(5)),
        ((40, np.inf), normal.sf(40)),
    ]:
        joint = shares * OUTCOMES[:, 3] * likelihood
        found = plain.probabilities({**CASE, "w": value})
        assert_allclose(found["estimate"], joint / joint.sum(), atol=1e-10)
    found = plain.probabilities({**CASE, "w": 4.2})
    assert_allclose(found[["lower", "upper"]].T, [[0] * 6, OUTCOMES[:, 3]])
    everything = plain.probabilities({**CASE, "w": (-1e3, 1e3)})
    pd.testing.assert_frame_equal(everything, plain.probabilities(CASE), atol=1e-9)
    for value in [(3, 1), (1, 2, 3), "heavy", 1e30]:
        with pytest.raises(MediationError, match="'w'"):
            plain.probabilities({"w": value})


def test_each_row_gets_its_posterior(d1):
    predicted = pickle.loads(pickle.dumps(d1)).predict(DATA)
    # At a maximum, the posteriors average to the shares.
    assert_allclose(predicted.mean(), d1.probabilities()["estimate"], atol=1e-4)
    assert (predicted.to_numpy().argmax(axis=1) == DATA["g"]).mean() > 0.75
    person = d1.probabilities(DATA.loc[3, ["z", "m", "y", "w", "x1", "x2"]])
    pd.testing.assert_frame_equal(person, d1.probabilities(DATA[:5]).loc[3])
    assert_allclose(person["estimate"], predicted.loc[3])
    with pytest.raises(MediationError, match="lacks values of 'x2'"):
        d1.predict(DATA.drop(columns="x2"))


ORDERS = np.array([np.random.default_rng(cell).permutation(6) for cell in range(4)])
WIDTHS = np.array([[0.3], [1], [0.5], [1.6]])


@pytest.mark.parametrize(
    ("components", "means", "deviations"),
    [
        ("shared_mean", 5.0 * np.arange(6), WIDTHS),
        ("shared_variance", 5.0 * np.arange(6) + 4 * WIDTHS, 1.0),
        ("cell", 8.0 * ORDERS, WIDTHS),
    ],
)
def test_bic_finds_the_restriction_and_the_shares(components, means, deviations):
    data = simulate(means, 4000, deviations=deviations)
    fit = attribute(data, **ZMYW, starts=4, sims=0)
    assert fit.components == components
    assert_allclose(fit.probabilities()["estimate"], np.bincount(data["g"]) / 4000, atol=0.012)


def test_sixteen_classes_are_recovered():
    outcomes = np.array([list(map(int, f"{k:04b}")) for k in range(16)])
    means, shares = 5.0 * np.random.default_rng(1).permutation(16), np.r_[4:12, 11:3:-1] / 120
    data = simulate(means, 3000, shares, outcomes)
    free, monotone = (
        attribute(data, **ZMYW, monotone=flag, components="shared", sims=0)
        for flag in (False, True)
    )
    assert_allclose(free.probabilities()["estimate"], np.bincount(data["g"]) / 3000, atol=0.003)
    assert free.identified
    assert free.aic < monotone.aic


@pytest.mark.parametrize("kind", ["noise", "skewed", "outcome", "heaped"])
def test_an_uninformative_secondary_outcome_is_admitted(kind):
    data = simulate(0.0, 1000)
    w = data["w"]
    data["w"] = {"noise": w, "skewed": np.exp(w), "outcome": w + 3 * data["y"]}.get(kind, w.clip(0))
    fit = attribute(data, **ZMYW, components="shared", starts=4, sims=100, rng=1)
    found = fit.probabilities()
    assert not fit.identified
    assert "not identified" in " ".join(fit.summary().split())
    assert ((found["conf_low"] <= found["lower"]) & (found["upper"] <= found["conf_high"])).all()
    assert ((found["conf_low"] <= SHARES) & (found["conf_high"] >= SHARES)).all()


@pytest.mark.parametrize("codes", [[99_999], [-99, -99, -99], [40]])
def test_outliers_do_not_silently_capture_a_class(codes):
    data = DATA.copy()
    data.loc[: len(codes) - 1, "w"] = codes
    fit = attribute(data, **D1, components="shared", starts=2, sims=20, rng=1)
    found, truth = fit.probabilities(), vignette.true_shares()
    assert not fit.identified
    assert f"w={codes[0]} is so far" in " ".join(fit.notes)
    assert ((found["conf_low"] <= truth) & (truth <= found["conf_high"])).all()


def test_refits_do_not_stop_on_a_plateau(d1):
    fit, best = d1._fit, d1._fit.mixture.best
    for counts in fit._counts(200, 1, slice(0, 100)):
        likelihood = Likelihood(fit.rows, counts, best.layout, fit.mixture.spread)
        refit = climb(likelihood, best.layout.pack(best.table), is_refit=True)
        finished = climb(likelihood, best.layout.pack(refit.table))
        assert_allclose(refit.shares, finished.shares, atol=1e-3)


def test_two_alike_classes_are_named_and_do_no_harm():
    fit = attribute(simulate(np.array([0, 4, 8, 8, 12, 16])), **ZMYW, components="shared", sims=0)
    assert fit.identified
    assert any("not distinct" in note and "0011, 0101" in note for note in fit.notes)


def test_too_many_parameters_are_refused():
    with pytest.raises(MediationError, match="111 parameters for 100 rows"):
        attribute(DATA[:100], **D1, components="cell")


def test_figure_1_draws_the_probabilities(plain):
    axes = plain.plot_secondary()
    w, height = axes[1, 1].lines[0].get_xydata()[30]
    assert height == pytest.approx(plain.probabilities({**CASE, "w": w}).loc["0001", "estimate"])
    assert_allclose(axes[0, 0].lines[0].get_ydata(), 1)
    plt.close("all")


def test_the_vignette_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    vignette.main(sims=4)
    assert capsys.readouterr().out.count("Attribution of") == 3
    assert len(list(tmp_path.glob("*.png"))) == 2
    assert vignette.study(2, 10)["bias"].abs().max() < 5


def test_a_class_that_a_cell_rules_out_keeps_an_interval():
    data = simulate(3.0 * np.arange(6), 1200, np.array([0.3, 0.2, 0.2, 0.15, 0.15, 0]))
    fit = attribute(data, **ZMYW, components="shared", starts=3, sims=100, rng=1)
    assert fit.identified
    table, unexposed = fit.probabilities(), len(data.query("z == 0 and m == 0"))
    # The rule of three, or of 3.7 for a two-sided interval.
    assert 2.5 < table.loc["1111", "conf_high"] * unexposed < 5
    assert table.loc["0111", "conf_high"] - table.loc["0111", "conf_low"] < 0.08
    assert 0.005 < fit.responsibility(CASE).loc["other", "conf_high"] < 0.03


def test_too_many_resamples_are_refused_before_the_fit():
    with pytest.raises(MediationError, match="Pass sims="):
        attribute(DATA, **D1, monotone=False, sims=10**6)


def test_the_curves_are_the_probabilities_at_each_value(d1):
    lines = d1.plot_secondary()[1, 1].lines[:5]
    plt.close("all")
    for k in (0, 60, 119):
        table = d1.probabilities(CASE | {"w": lines[0].get_xdata()[k]})
        assert_allclose([line.get_ydata()[k] for line in lines], table["estimate"][1:], atol=1e-9)
