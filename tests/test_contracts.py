"""What every family must do, as a mediator and as an outcome."""

from itertools import product

import numpy as np
import pytest
import statsmodels.formula.api as smf

from pymediate import mediate
from tests import pairs
from tests.families import (
    LINEAR,
    MEDIATORS,
    OUTCOMES,
    TERM,
    mediator_signal,
    outcome_signal,
    simulate_pair,
)
from tests.support import assert_same, contrast, estimates, plug_in, standard_errors

PAIRS = list(product(MEDIATORS, OUTCOMES))
SIDES = [(family, LINEAR) for family in MEDIATORS] + [
    (LINEAR, f) for f in OUTCOMES if f is not LINEAR
]
each_side = pytest.mark.parametrize(
    ("mediator", "outcome"), [p for p in SIDES if all(f.takes_every_option for f in p)], ids=str
)


def fit_pair(mediator, outcome, rows, term=None):
    return mediator.fit("m ~ t + x", rows), outcome.fit(f"y ~ t + {term or outcome.term} + x", rows)


def summed_over_the_mediator(mediator, outcome, fits, rows):
    means = [[None, None], [None, None]]
    for s in (0, 1):
        values, weights = np.broadcast_arrays(*mediator.law(fits[0], rows.assign(t=s)))
        long = rows.iloc[np.repeat(np.arange(len(rows)), values.shape[1])].reset_index(drop=True)
        for t in (0, 1):
            predictions = np.asarray(outcome.predict(fits[1], long.assign(t=t, m=values.ravel())))
            means[t][s] = np.squeeze(weights.ravel() @ predictions / len(rows))
    return contrast(means)


def assert_equals_the_sum(mediator, outcome, term):
    rows = simulate_pair(mediator, outcome, 200)
    fits = fit_pair(mediator, outcome, rows, term)
    result = plug_in(*fits, **outcome.options)
    expected = summed_over_the_mediator(mediator, outcome, fits, rows)
    assert np.abs((estimates(result) - expected) / standard_errors(result)).max() < 2e-3


@pytest.mark.parametrize(
    ("mediator", "outcome"),
    [p for p in PAIRS if pairs.has_sum(*p)],
    ids=str,
)
def test_every_pair_equals_a_sum_of_its_own_predictions(mediator, outcome):
    assert_equals_the_sum(mediator, outcome, TERM)


@pytest.mark.parametrize(("mediator", "outcome"), [p for p in SIDES if pairs.has_sum(*p)], ids=str)
def test_a_straight_line_in_the_mediator(mediator, outcome):
    assert_equals_the_sum(mediator, outcome, "t * m")


@pytest.mark.parametrize("name", ["linear", "ordered probit", "Poisson", "quantile process"])
def test_a_random_slope_on_the_mediator_reaches_every_way_of_integrating(name):
    """Large schools have the steeper slope, so the common slope alone would be far too small."""
    mediator, rng = next(f for f in MEDIATORS if f.name == name), np.random.default_rng(0)
    rows = simulate_pair(mediator, LINEAR, 1000)
    rows["school"] = np.r_[np.arange(800) % 20, 20 + np.arange(200) % 20]
    rows["y"] = np.where(rows["school"] < 20, 4, 0) * rows["m"] + 0.1 * rng.normal(size=1000)
    model_m = mediator.fit("m ~ t + x", rows)
    model_y = smf.mixedlm("y ~ t + m", rows, groups="school", re_formula="0 + m").fit()
    options = {"treat": "t", "sims": 400, "rng": 1} | mediator.options
    unit_slope = mediate(
        model_m, LINEAR.fit("y ~ t + m", rows.assign(y=rows["m"] + rows["x"] / 1e3)), **options
    )
    assert mediate(model_m, model_y, **options).d0 / unit_slope.d0 == pytest.approx(3.2, rel=0.1)


def test_the_table_in_the_docs_is_current():
    assert pairs.PAGE.read_text("utf-8") == pairs.page()


@pytest.mark.parametrize(
    ("mediator", "outcome"), [p for p in PAIRS if pairs.has_truth(*p)], ids=str
)
def test_the_simulated_truth_is_recovered(mediator, outcome):
    rows = simulate_pair(mediator, outcome, min(mediator.n_rows, outcome.n_rows))
    options = {"treat": "t", "sims": 200, "rng": 1} | mediator.options | outcome.options
    result = mediate(*fit_pair(mediator, outcome, rows), **options)
    x = np.random.default_rng(1).uniform(-1.5, 1.5, 100_000)

    def mean(t, s):
        m = mediator.simulate(mediator_signal(s, x), np.random.default_rng(2))
        y = outcome.simulate(outcome_signal(outcome, t, m, x), np.random.default_rng(3))
        if outcome.summarize:
            return outcome.summarize(outcome_signal(outcome, t, m, x), y)
        return y.mean() if result.categories is None else (y[:, None] == result.categories).mean(0)

    truth = contrast([[mean(t, s) for s in (0, 1)] for t in (0, 1)])
    assert np.abs((estimates(result) - truth) / standard_errors(result)).max() < 4


@each_side
def test_draws_and_resamples_have_the_same_spread(mediator, outcome):
    fits = fit_pair(mediator, outcome, simulate_pair(mediator, outcome, 1000))
    options = {"treat": "t", "sims": 400, "rng": 1} | outcome.options
    resampled = standard_errors(mediate(*fits, boot=True, **options))
    for covariance in ({}, {"robust_se": True}):
        drawn = standard_errors(mediate(*fits, **covariance, **options))
        # Each has a Monte Carlo error of 3.5%.
        np.testing.assert_allclose(drawn, resampled, rtol=0.22)


@each_side
def test_clusters_of_copies_count_once(mediator, outcome):
    rows = simulate_pair(mediator, outcome, 300).assign(copy=np.arange(300))
    options = {"treat": "t", "sims": 100, "rng": 1} | outcome.options
    once = fit_pair(mediator, outcome, rows)
    thrice = fit_pair(mediator, outcome, rows.loc[rows.index.repeat(3)].reset_index(drop=True))
    for method in ({}, {"boot": True, "boot_ci_type": "bca"}):
        results = [mediate(*fits, cluster="copy", **method, **options) for fits in (once, thrice)]
        np.testing.assert_allclose(*map(standard_errors, results), rtol=0.1)


@each_side
def test_untidy_data_and_dropobs(mediator, outcome):
    rows = simulate_pair(mediator, outcome, 300)
    untidy = rows.assign(t=rows["t"].map({0: "no", 1: "yes"}), z=np.sin(np.arange(300)))
    untidy = untidy.set_axis(np.arange(300) // 2)
    untidy["z"] = untidy["z"].mask(np.arange(300) % 10 == 0)
    tidy = rows.assign(z=untidy["z"].to_numpy()).dropna()
    for formula_m, formula_y in [("m ~ t + x + z", "y ~ t + m"), ("m ~ t + x", "y ~ t + m + z")]:
        results = [
            plug_in(
                mediator.fit(formula_m, d),
                outcome.fit(formula_y, d),
                dropobs=True,
                **outcome.options,
            )
            for d in (untidy, tidy)
        ]
        assert_same(*results, 0.01)
