"""The parts of the bridge that need no R: the comparison and the refusals."""

import pickle
import sys

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

from pymediate import ArgumentError, MediationError, ModelError, mediate, models
from pymediate.r import crosscheck, from_r, to_r
from pymediate.r.comparison import COMPARED, compare
from tests.support import estimates, linear_pair, simulate, standard_errors

D = simulate().assign(time=lambda d: np.exp(d.y), amount=lambda d: d.mb * d.mp)
M, Y = linear_pair(D)
RESULT = mediate(M, Y, treat="t", target="sample", sims=2000, rng=0)


def answer(shift=0.0, stretch=1.0):
    """R's answer, with its estimates moved by some standard errors and its draws stretched."""
    numbers = zip(COMPARED, estimates(RESULT), standard_errors(RESULT), strict=True)
    return {name: [value + shift * sd, stretch * sd, 3] for name, value, sd in numbers}


@given(st.floats(-1, 1))
def test_the_tolerance_is_the_monte_carlo_error_of_both_sides(shift):
    assert compare(RESULT, answer(shift), 2000).ok == (abs(shift) < 4.7534 * np.sqrt(2 / 2000))


def test_r_s_noise_excuses_only_a_wider_spread_in_r():
    assert not compare(RESULT, answer(stretch=1.2), 2000).ok
    assert compare(RESULT, answer(stretch=1.2), 2000, noisy=COMPARED).ok
    assert not compare(RESULT, answer(stretch=0.8), 2000, noisy=COMPARED).ok


def test_a_missing_number_is_no_agreement():
    assert not compare(RESULT, answer(np.nan), 2000).ok
    assert not compare(RESULT, answer(stretch=np.nan), 2000, noisy=COMPARED).ok


def test_a_failure_shows_both_numbers_and_the_notes():
    found = pickle.loads(pickle.dumps(compare(RESULT, answer(1), 2000, notes=["R is <off>."])))
    with pytest.raises(AssertionError, match=r"(?s)ACME \(control\).*NO.*5 of 10.*R is <off>"):
        found.assert_ok()
    assert "&lt;off&gt;" in found._repr_html_()
    table = found.table
    table["ok"] = True
    assert not found.ok


def binomial(link):
    return smf.glm("yb ~ t + m", D, family=sm.families.Binomial(link)).fit()


WITHOUT_TWIN = {
    "one mediator": lambda: ([M, smf.ols("w ~ t", D).fit()], smf.ols("y ~ t + m + w", D).fit(), {}),
    "only differences": lambda: (M, binomial(None), {"scale": "ratio"}),
    "no delta method": lambda: (M, Y, {"method": "delta"}),
    "no confounder": lambda: (
        *(M, smf.ols("y ~ t + m + w", D).fit()),
        {"post_treatment": smf.ols("w ~ t", D).fit()},
    ),
    "lack the link": lambda: (M, binomial(sm.families.links.LogLog()), {}),
    "like model_y": lambda: (M, models.aalen("time ~ t + m", D, event="yb"), {}),
    "like model_m": lambda: (
        *(models.two_part("amount ~ t", D), smf.ols("y ~ t + amount", D).fit()),
        {},
    ),
}


@pytest.mark.parametrize("reason", WITHOUT_TWIN)
def test_a_model_without_a_twin_is_named_before_r_is_needed(reason):
    model_m, model_y, options = WITHOUT_TWIN[reason]()
    with pytest.raises(ModelError, match=f"no R twin.*{reason}"):
        crosscheck(mediate(model_m, model_y, treat="t", sims=50, rng=0, **options))


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(ArgumentError, match="after pickling"):
        crosscheck(pickle.loads(pickle.dumps(RESULT)))
    with pytest.raises(ArgumentError, match="at least 50 draws"):
        crosscheck(RESULT, sims=10)
    with pytest.raises(ArgumentError, match="result of mediate"):
        crosscheck(M)


@pytest.mark.parametrize("function", [crosscheck, from_r, to_r])
def test_without_rpy2_each_call_says_how_to_get_it(function, monkeypatch):
    monkeypatch.setitem(sys.modules, "rpy2", None)
    with pytest.raises(MediationError, match="conda install -c conda-forge rpy2 r-mediation"):
        function(RESULT)
