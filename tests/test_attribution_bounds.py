"""Attribution from the risks alone: the paper's tables, linear programs and untidy data."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

from pymediate import MediationError, attribute, datasets
from pymediate.inference.intervals import rank_interval
from pymediate.models.attribution.logit import fit_logits
from pymediate.models.attribution.risks import INEQUALITIES, in_order
from vignettes.attribution import ASBESTOS, BOTH, CLASSES, design_d1, true_shares

ZMY = {"exposures": ["z", "m"], "outcome": "y"}
NUMBERS = ["estimate", "lower", "upper"]
quick = settings(max_examples=25, deadline=None, derandomize=True)


def table(cases, sizes):
    cases, cell = np.array(cases), np.tile(np.arange(4), 2)
    counts = np.append(np.array(sizes) - cases, cases)
    return pd.DataFrame({"z": cell // 2, "m": cell % 2, "y": np.repeat([0, 1], 4), "n": counts})


def from_counts(cases, sizes, **options):
    return attribute(table(cases, sizes), **ZMY, weights="n", **{"sims": 0, **options})


@pytest.fixture(scope="module")
def asbestos():
    return attribute(datasets.load("asbestos"), **ASBESTOS, weights="count", rng=1)


def test_table_4(asbestos):
    everyone = [
        [95.50, 3.11, 0.73, 0.44, 0.10, 0.12],
        [95.50, 3.00, 0.28, 0, 0, 0.12],
        [95.50, 3.55, 0.83, 0.55, 0.55, 0.12],
    ]
    cases = [
        [0, 68.97, 16.20, 9.88, 2.31, 2.64],
        [0, 66.66, 6.33, 0, 0, 2.64],
        [0, 78.85, 18.51, 12.19, 12.19, 2.64],
    ]
    assert_allclose(100 * asbestos.probabilities()[NUMBERS].T, everyone, atol=0.006)
    assert_allclose(100 * asbestos.probabilities(BOTH)[NUMBERS].T, cases, atol=0.02)
    assert asbestos.nobs == 21_319
    assert "Hilt" in datasets.describe("asbestos")
    assert "Tingley" not in datasets.describe("asbestos")


def test_table_3():
    """An even split depends on the risks alone, so counts with Table 3's risks give its shares."""
    fit = from_counts([264, 264 + 784 + 435, 264 + 1416 + 435, 10_000], [20_000] * 4)
    shares = fit.responsibility({"z": 1, "m": 1})
    assert list(shares.index) == ["z", "m", "other"]
    assert_allclose(100 * shares[NUMBERS].T, [[51.84, 45.52, 2.64]] * 3)


def test_splits_and_absent_exposures(asbestos):
    p = asbestos.probabilities(BOTH)["estimate"]
    shares = asbestos.responsibility(BOTH, split={"synergistic": 0.8, "0111": 0.1})["estimate"]
    assert shares["smoking"] == pytest.approx(0.8 * p["0001"] + p["0011"] + 0.1 * p["0111"])
    excess = 1 - (6 / 5057) / (118 / 12383)
    alone = asbestos.responsibility({"smoking": 1, "asbestos": 0})
    assert_allclose(alone[NUMBERS].T, [[excess, 0, 1 - excess]] * 3, atol=1e-12)


def linear_program(objective, outcomes, risks):
    equalities = {"A_eq": np.vstack([outcomes, np.ones(len(objective))]), "b_eq": [*risks, 1]}
    return [sign * optimize.linprog(sign * objective, **equalities).fun for sign in (1, -1)]


@quick
@given(
    st.booleans(),
    st.lists(st.integers(0, 40), min_size=16, max_size=16),
    st.lists(st.integers(1, 4), min_size=4, max_size=4),
    st.fixed_dictionaries({}, optional=dict.fromkeys("zmy", st.integers(0, 1))),
)
def test_bounds_equal_a_linear_program(monotone, members, multiples, evidence):
    codes = CLASSES if monotone else [f"{k:04b}" for k in range(16)]
    outcomes = np.array([list(map(int, code)) for code in codes]).T
    members, multiples = np.array(members[: len(codes)]), np.array(multiples)
    members[[0, -1]] += 1
    risks = outcomes @ members / members.sum()
    fit = from_counts(outcomes @ members * multiples, members.sum() * multiples, monotone=monotone)
    in_cell = [
        evidence.get("z", c // 2) == c // 2 and evidence.get("m", c % 2) == c % 2 for c in range(4)
    ]
    weight = ((multiples * in_cell)[:, None] * (outcomes == evidence.get("y", outcomes))).sum(0)
    weight = weight / (weight @ members / members.sum())
    for found, scores in [
        (fit.probabilities(evidence), np.eye(len(codes))),
        (fit.counterfactuals(evidence), outcomes),
    ]:
        expected = [linear_program(score * weight, outcomes, risks) for score in scores]
        assert_allclose(found[["lower", "upper"]], expected, atol=1e-9)
        assert found["estimate"].between(found["lower"] - 1e-12, found["upper"] + 1e-12).all()
    # Entropy is greatest where the log shares are linear in the constraints.
    shares = fit.probabilities()["estimate"].to_numpy()
    assert_allclose(outcomes @ shares, risks, atol=1e-12)
    design = np.column_stack([outcomes.T, np.ones(len(codes))])[shares > 1e-12]
    logs = np.log(shares[shares > 1e-12])
    assert_allclose(design @ np.linalg.lstsq(design, logs, rcond=None)[0], logs, atol=1e-8)


@quick
@given(st.integers(0, 10**6))
def test_ordered_risks_maximize_the_constrained_likelihood(seed):
    rng = np.random.default_rng(seed)
    risks, weights = rng.uniform(0.1, 0.9, 4), rng.uniform(0.2, 1, 4)
    best = optimize.minimize(
        lambda p: -weights @ (risks * np.log(p) + (1 - risks) * np.log1p(-p)),
        np.full(4, 0.5),
        bounds=[(0.01, 0.99)] * 4,
        constraints={"type": "ineq", "fun": lambda p: [p[b] - p[a] for a, b in INEQUALITIES]},
        tol=1e-13,
    )
    assert_allclose(in_order(risks[:, None], weights[:, None])[:, 0], best.x, atol=1e-5)


@pytest.mark.parametrize("monotone", [True, False])
def test_strata_are_analysed_apart_and_averaged(monotone):
    strata = {
        "a": ([10, 30, 8, 70], [100, 90, 100, 120]),
        "b": ([0, 20, 150, 45], [40, 50, 300, 60]),
    }
    data = pd.concat([table(*counts).assign(s=name) for name, counts in strata.items()])
    fit = attribute(data, **ZMY, weights="n", adjust=["s"], monotone=monotone, sims=30, rng=1)
    apart = [from_counts(*counts, monotone=monotone) for counts in strata.values()]
    for evidence, sizes in [({}, [410, 450]), ({"z": 1, "m": 1, "y": 1}, [70, 45])]:
        each = [one.probabilities(evidence)[NUMBERS] for one in apart]
        found = fit.probabilities(evidence)
        assert_allclose(found[NUMBERS], np.average(each, axis=0, weights=sizes), atol=1e-6)
        assert (found["conf_low"] <= found["lower"] + 1e-6).all()
        assert_allclose(fit.probabilities({**evidence, "s": "b"})[NUMBERS], each[1], atol=1e-6)


def test_continuous_confounders_are_adjusted_for():
    data = design_d1(20_000, np.random.default_rng(1))
    found = attribute(data, **ZMY, adjust="x1 + x2", sims=0).probabilities()
    assert (
        (found["lower"] - 0.012 < true_shares()) & (true_shares() < found["upper"] + 0.012)
    ).all()
    cases = data.query("z == 1 and m == 1 and y == 1")
    free = attribute(data, **ZMY, adjust="x1 + x2", monotone=False, sims=0)
    found = free.counterfactuals({"z": 1, "m": 1, "y": 1}).loc["00"]
    # Monotone data attain this bound. Its standard error is about 0.008.
    assert found["upper"] == pytest.approx((cases["g"] == 5).mean(), abs=0.016)


def test_contradictions_of_monotonicity():
    with pytest.raises(MediationError, match=r"risk\(z=1, m=0\) <= risk\(z=1, m=1\).*0.6 and 0.4"):
        from_counts([50, 100, 300, 200], [500] * 4)
    fit = from_counts([20, 18, 40, 60], [100, 120, 100, 100])
    assert fit.probabilities().loc["1111", "estimate"] == pytest.approx(38 / 220)
    assert "order-constrained" in " ".join(fit.notes)
    helps, harms = [300, 100, 300, 400], [100, 300, 300, 400]
    data = pd.concat(
        [table(cases, [500] * 4).assign(s=k) for k, cases in enumerate([helps, harms])]
    )
    with pytest.raises(MediationError, match=r"risk\(z=0, m=0\) <= risk\(z=0, m=1\)"):
        attribute(data, **ZMY, weights="n", adjust="s", sims=0)


def test_intervals_cover_the_bounds(asbestos):
    found = asbestos.probabilities()
    assert ((found["conf_low"] <= found["lower"]) & (found["upper"] <= found["conf_high"])).all()
    risk = 141 / 3130
    wald = 1 - risk + special.ndtri([0.025, 0.975]) * np.sqrt(risk * (1 - risk) / 3130)
    assert_allclose(found.loc["0000", ["conf_low", "conf_high"]].tolist(), wald, atol=0.0012)
    no_cases = from_counts([0, 10, 20, 50], [100] * 4, sims=500, rng=1)
    assert no_cases.probabilities().loc["1111", "conf_high"] == pytest.approx(0.03, abs=0.011)
    with pytest.raises(MediationError, match="probability of this evidence is zero"):
        no_cases.probabilities({"z": 0, "m": 0, "y": 1})


@pytest.mark.parametrize("sims", [39, 50, 200])
def test_limits_hold_their_level_with_few_resamples(sims):
    """The distance between limits of uniform draws is the chance that they hold one more."""
    low, high = rank_interval(np.random.default_rng(1).random((sims, 5000)), 0.95)
    assert (high - low).mean() == pytest.approx(0.95, abs=0.002)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_alphabetical_order_does_not_say_which_word_is_the_event(dtype):
    counts = datasets.load("asbestos")
    counts["cancer"] = counts["cancer"].map({0: "healthy", 1: "case"}).astype(dtype)
    with pytest.raises(MediationError, match="not clear which means present"):
        attribute(counts, exposures=["smoking", "asbestos"], outcome="cancer", weights="count")


def test_an_exposure_can_be_named_other():
    data = table([5, 20, 30, 60], [100] * 4).rename(columns={"z": "other"})
    fit = attribute(data, exposures=["other", "m"], outcome="y", weights="n", sims=0)
    assert list(fit.responsibility().index) == ["other", "m", "other causes"]


def test_rows_in_any_form_equal_their_counts(asbestos):
    counts = datasets.load("asbestos")
    rows = counts.loc[counts.index.repeat(counts["count"])].sample(frac=1, random_state=1)
    rows["smoking"] = np.where(rows["smoking"], "Smoker", "non-smoker")
    rows = rows.astype({"asbestos": "boolean", "cancer": "category"})
    rows = pd.concat([rows, rows[:2].assign(smoking=" ")])
    before = rows.copy()
    fit = attribute(rows, **ASBESTOS, rng=1, n_jobs=2)
    found = fit.probabilities({"smoking": "smoker", "asbestos": True, "cancer": 1})
    pd.testing.assert_frame_equal(found, asbestos.probabilities(BOTH))
    pd.testing.assert_frame_equal(rows, before)
    assert "21,319 (2 incomplete rows dropped)" in fit.summary()


def test_a_frame_gives_an_answer_for_each_row(asbestos):
    people = pd.DataFrame({"smoking": [1, 0], "asbestos": [1, None], "cancer": [1, 0]}, ["a", "b"])
    found = asbestos.probabilities(people)
    pd.testing.assert_frame_equal(found.loc["a"], asbestos.probabilities(BOTH))
    pd.testing.assert_frame_equal(
        found.loc["b"], asbestos.probabilities({"smoking": 0, "cancer": 0})
    )
    assert_allclose(asbestos.predict(people), found["estimate"].unstack())
    assert asbestos.responsibility(people).loc["b"].isna().all().all()


def test_the_result_prints_plots_and_pickles():
    name = "<b>$x^$ {a}"
    data = table([5, 20, 30, 60], [100] * 4).rename(columns={"z": name})
    fit = attribute(data, exposures=[name, "m"], outcome="y", weights="n", sims=20, rng=1)
    assert repr(pickle.loads(pickle.dumps(fit))) == fit.summary()
    assert f"{name} and m (synergistic)" in fit.summary()
    assert "<b>" not in fit._repr_html_()
    assert {"class", "estimate", "std_error", "conf_low", "conf_high"} < set(fit.tidy())
    assert not fit.identified
    assert not hasattr(fit, "aic")
    ax = fit.plot({name: 1})
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_xdata(), fit.probabilities({name: 1})["estimate"])
    plt.close("all")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"n": [5, 0, 5, 5, 5, 0, 5, 5]}, {}, "cell z=0, m=1 is empty"),
        ({"y": range(8)}, {}, "'y' must be binary"),
        ({"z": 1}, {}, "'z' must be binary"),
        ({"w": 3.0}, {"secondary": "w"}, "'w' is constant"),
        ({"w": list("abcdefgh")}, {"secondary": "w"}, "'w' must hold numbers"),
        ({"n": 0.5}, {}, "must count people"),
        ({"x": [0, 0, 3, 3] * 2}, {"adjust": ["x"]}, "'x' can be computed from the exposures"),
        ({}, {"exposures": "z"}, "two column names"),
        ({}, {"exposures": ["z", "z"]}, "Use a column once"),
        ({}, {"components": "cell"}, "Pass secondary"),
        ({}, {"sims": -1}, "sims must be"),
    ],
)
def test_errors_name_the_cause(change, options, message):
    data = table([5, 20, 30, 60], [100] * 4).assign(**change)
    with pytest.raises(MediationError, match=message):
        attribute(data, **{**ZMY, "weights": "n", **options})


def test_bad_evidence_is_refused(asbestos):
    for evidence, message in [
        ({"smokng": 1}, "Did you mean 'smoking'"),
        ({"smoking": 2}, "is never 2"),
        ({"smoking": (0, 1)}, "one value"),
        ({"cancer": 0}, "outcome that occurred"),
        ("cancer", "must be a dict"),
    ]:
        with pytest.raises(MediationError, match=message):
            asbestos.responsibility(evidence)
    with pytest.raises(MediationError, match="split is"):
        asbestos.responsibility(BOTH, split=50)


def test_a_refit_with_many_coefficients_reaches_the_maximum():
    rng = np.random.default_rng(0)
    x = np.vstack([np.ones(1500), rng.normal(size=(15, 1500))])[None]
    counts, ridge = np.eye(4)[None, :, rng.integers(4, size=1500)], 1e-10 * np.eye(48)
    resampled = counts * rng.poisson(1, 1500)
    refit = fit_logits(x, resampled, ridge, fit_logits(x, counts, ridge))
    np.testing.assert_allclose(refit, fit_logits(x, resampled, ridge), atol=1e-6)
