"""Identities and invariances that hold for any data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymediate import mediate
from tests.kinds import LOGIT, OLS, POISSON, PROBIT, glm
from tests.support import estimates, linear_pair, plug_in, simulate, standard_errors

samples = st.builds(simulate, n=st.integers(120, 300), seed=st.integers(0, 2**20))
mediators = st.sampled_from(
    [(OLS, "m"), (PROBIT, "mb"), (POISSON, "mc"), (glm("Gamma", "log"), "mp")]
)
outcomes = st.sampled_from([(OLS, "y"), (LOGIT, "yb"), (PROBIT, "yb")])
joins = st.sampled_from("+*")
units = st.floats(-4, 4).map(lambda power: 10**power)


def fit(rows, mediator, outcome, join):
    (kind_m, m), (kind_y, y) = mediator, outcome
    return kind_m.fit(f"{m} ~ t + x", rows), kind_y.fit(f"{y} ~ t {join} {m} + x", rows)


def assert_close(result, expected):
    assert (np.abs(estimates(result) - expected) < 1e-3 * standard_errors(result)).all()


@given(samples, mediators, outcomes, joins, st.booleans())
def test_effects_add_up_in_every_draw(rows, mediator, outcome, join, boot):
    r = mediate(*fit(rows, mediator, outcome, join), treat="t", boot=boot, sims=50, rng=0)
    np.testing.assert_allclose(r.d0_sims + r.z1_sims, r.tau_sims, atol=1e-12)
    np.testing.assert_allclose(r.d1_sims + r.z0_sims, r.tau_sims, atol=1e-12)
    np.testing.assert_allclose(r.n_avg_sims * r.tau_sims, r.d_avg_sims, atol=1e-12)
    table = r.tidy()
    assert (table["conf_low"] <= table["conf_high"]).all()
    assert table["p_value"].between(0, 1).all()


@given(samples, mediators, outcomes, joins)
def test_swapping_the_arms_swaps_and_negates(rows, mediator, outcome, join):
    fits = fit(rows, mediator, outcome, join)
    swapped = plug_in(*fits, control_value=1, treat_value=0)
    assert_close(swapped, -estimates(plug_in(*fits))[[1, 0, 3, 2, 4]])


@given(samples, mediators, outcomes, joins)
def test_the_order_of_rows_does_not_matter(rows, mediator, outcome, join):
    expected = estimates(plug_in(*fit(rows, mediator, outcome, join)))
    assert_close(plug_in(*fit(rows.sort_values("x"), mediator, outcome, join)), expected)


@given(samples, units, units, units)
def test_units_change_the_effects_and_not_the_p_values(rows, of_t, of_m, of_y):
    rescaled = rows.assign(t=rows.t * of_t, m=rows.m * of_m, y=rows.y * of_y)
    plain, scaled = (
        mediate(*linear_pair(d), treat="t", sims=200, rng=0).tidy()[:7] for d in (rows, rescaled)
    )
    np.testing.assert_allclose(scaled["conf_low"] / of_y, plain["conf_low"], atol=1e-6)
    np.testing.assert_array_equal(scaled["p_value"], plain["p_value"])


@given(samples, st.floats(-3, 3), st.floats(0.1, 3))
def test_a_linear_pair_is_the_product_of_coefficients(rows, control, step):
    model_m, model_y = linear_pair(rows.assign(t=rows.t + rows.w))
    result = plug_in(model_m, model_y, control_value=control, treat_value=control + step)
    assert result.d0 == pytest.approx(step * model_m.params["t"] * model_y.params["m"], abs=1e-10)
    assert result.z0 == pytest.approx(step * model_y.params["t"], abs=1e-10)
