"""A stored function of a variable that gets set is refused, and look-alikes are not."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

from pymediate import ModelError, mediate
from tests.support import linear_pair

FUNCTIONS = {
    "threshold": lambda v: 1 * (v > v.median()),
    "hinge": lambda v: (v - v.median()).clip(lower=0),
    "cube": lambda v: (v - 1) ** 3,
    "distance": lambda v: (v - v.mean()).abs(),
    "bins": lambda v: pd.qcut(v, 4).astype(str),
}


def doses(size=400, seed=0):
    rng = np.random.default_rng(seed)
    t, x = rng.uniform(0, 2, size), rng.normal(size=size)
    m = t + rng.normal(size=size)
    return pd.DataFrame({"t": t, "x": x, "m": m, "y": t + m + x + rng.normal(size=size)})


def run(rows, **options):
    fits = linear_pair(rows, "m ~ t + x", "y ~ t + m + x + w")
    return mediate(*fits, treat="t", method="delta", **options)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("name", ["t", "m", "x"])
def test_a_stored_function_is_refused(name, function):
    rows = doses().assign(w=lambda d: FUNCTIONS[function](d[name]))
    with pytest.raises(ModelError, match=f"w was computed from '{name}'"):
        run(rows, covariates={"x": 0})


@given(st.integers(0, 10**6), st.integers(4, 40))
def test_clusters_may_have_a_dose_and_a_covariate_of_their_own(seed, count):
    cluster, own = np.arange(400) % count, np.random.default_rng(seed).normal(size=count)
    assert np.isfinite(run(doses().assign(t=cluster, w=own[cluster])).d0)


def test_strata_on_bins_of_the_treatment_are_refused():
    rows = doses().assign(time=lambda d: np.exp(d["y"] / 4), w=lambda d: 1 * (d["t"] > 1))
    fits = smf.ols("m ~ t", rows).fit(), smf.phreg("time ~ t + m", rows, strata="w").fit()
    with pytest.raises(ModelError, match="was computed from 't'"):
        mediate(*fits, treat="t", quantity="survival", time=1.5)


def test_a_function_of_a_covariate_may_be_left_alone_or_fixed_with_it():
    rows = doses().assign(w=lambda d: 1 * (d["x"] > 0))
    assert run(rows, covariates={"x": 1, "w": 1}).d0 == pytest.approx(run(rows).d0)


@given(st.integers(0, 10**6), st.integers(12, 300), st.sampled_from([0, 1, 8]))
def test_a_covariate_that_only_correlates_is_accepted(seed, size, decimals):
    rows, noise = doses(size, seed), np.random.default_rng(seed + 1).normal(size=size)
    rows["w"] = (rows["t"] + rows["m"] + noise).round(decimals)
    assert np.isfinite(run(rows, covariates={"x": 0}).d0)
