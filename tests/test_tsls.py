"""`mediate_tsls`: against R, the sandwich of its stacked equations, and known effects."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsmodels.tools.numdiff import approx_fprime

from pymediate import EstimationError, ModelError, mediate_tsls
from r_reference import reference

EXAMPLE = reference.data("tsls")


def confounded(rng, slope=2.0, n=500):
    t, z = rng.integers(2, size=(2, n))
    hidden, x, error, noise = rng.normal(size=(4, n))
    m = t + 2 * z + hidden
    y = 0.5 * t + slope * m + hidden + 0.5 * error
    return pd.DataFrame({"t": t, "z": z, "x": x, "noise": noise, "m": m, "y": y})


DATA = confounded(np.random.default_rng(0))


def run(data=DATA, m="m ~ t + z", y="y ~ t + m", fit=smf.ols, **options):
    return mediate_tsls(fit(m, data).fit(), fit(y, data).fit(), "t", **options)


def test_the_example_of_the_help_page_equals_r(r):
    ours, theirs = run(EXAMPLE, cluster=EXAMPLE["cluster"]), r.on_data("oracle_tsls", "tsls")
    for field, value in theirs.items():
        assert_allclose(getattr(ours, field.replace(".", "_")), value, atol=1e-8)
    documented = [-0.52682267, 0.87510252, 0.34827985]
    assert_allclose([ours.d1, ours.z0, ours.tau_coef], documented, atol=1e-7)
    assert "only 3 clusters" in ours.notes[0]


@given(st.integers(0, 10**6))
def test_errors_are_the_sandwich_of_the_stacked_equations(seed):
    rng = np.random.default_rng(seed)
    data = confounded(rng, rng.normal(), 200).assign(w=rng.uniform(0.5, 2, 200))
    data["m"] += data["t"] * data["x"]
    first = smf.wls("m ~ t * x + z", data, weights=data["w"]).fit()
    second = smf.wls("y ~ t * x + m", data, weights=data["w"]).fit()
    z, x, w = first.model.exog, second.model.exog, data[["w"]].to_numpy()
    m, y, covariate = data[["m", "y", "x"]].to_numpy().T
    slopes = np.linalg.solve(z.T @ (w * x), z.T @ (w[:, 0] * y))
    fitted = np.r_[first.params, slopes, np.average(covariate, weights=w[:, 0])]

    def equations(p):
        parts = [z * (m - z @ p[:5])[:, None], z * (y - x @ p[5:10])[:, None], covariate - p[10]]
        return w * np.column_stack(parts)

    def effects(p):
        acme, ade = (p[1] + p[3] * p[10]) * p[9], p[6] + p[8] * p[10]
        return np.array([acme, ade, acme + ade, acme / (acme + ade)])

    bread = np.linalg.inv(approx_fprime(fitted, lambda p: equations(p).sum(axis=0), centered=True))
    influence = approx_fprime(fitted, effects, centered=True) @ bread @ equations(fitted).T
    table = mediate_tsls(first, second, "t", robust_se="HC0").tidy()
    assert_allclose(table["estimate"], effects(fitted), rtol=1e-8)
    assert_allclose(table["std_error"], np.linalg.norm(influence, axis=1), rtol=1e-4)


@pytest.mark.parametrize(("slope", "true_se_of_total"), [(2, 0.272), (-1, 0.0447)])
def test_estimates_and_standard_errors_are_the_true_ones(slope, true_se_of_total):
    # At n = 500 the ADE has the SD sqrt(1.25 * (4 + 1) / 500), and the total that of a difference
    # in means with the residual variance (slope + 1)^2 + 0.25.
    result, scale = run(confounded(np.random.default_rng(1), slope, 50_000)), 10
    assert_allclose([scale * result.z0_se, scale * result.tau_se], [0.1118, true_se_of_total], 0.02)
    assert abs(result.d1 - slope) < 3 * result.d1_se
    assert abs(result.z0 - 0.5) < 3 * result.z0_se


def test_p_values_are_two_sided():
    result = run(EXAMPLE)
    assert_allclose(result.d1_p, 2 * norm.sf(abs(result.d1) / result.d1_se))
    assert_allclose(run(EXAMPLE, conf_level=1 - result.d1_p).d1_ci[1], 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "cluster"])
def test_the_total_has_the_error_of_the_reduced_form(kind):
    groups = np.arange(len(DATA)) // 10
    options = {"cov_kwds": {"groups": groups}} if kind == "cluster" else {}
    reduced = smf.ols("y ~ t + z", DATA).fit(cov_type=kind, **options)
    result = run(cluster=groups) if kind == "cluster" else run(robust_se=kind)
    assert_allclose([result.tau_coef, result.tau_se], [reduced.params["t"], reduced.bse["t"]])
    first = smf.ols("m ~ t + z", DATA).fit(cov_type="HC1")
    assert kind == "cluster" or result.first_stage_f == pytest.approx(first.tvalues["z"] ** 2)


def test_robust_se_is_honoured():
    errors = [run(robust_se=kind).z0_se for kind in ("HC0", False, True)]
    assert errors[0] < errors[1] < errors[2]


@pytest.mark.parametrize("cluster", [None, "g"])
def test_the_bootstrap_agrees_with_several_instruments(cluster):
    data = pd.concat([DATA.assign(g=DATA.index)] * 3, ignore_index=True)
    options = {"data": data, "m": "m ~ t * z + x", "y": "y ~ t + m + x", "cluster": cluster}
    one, two = (run(**options, boot=True, rng=1, n_jobs=n) for n in (1, 2))
    assert_allclose(one.tidy()["std_error"], run(**options).tidy()["std_error"], rtol=0.08)
    assert one.summary() == two.summary()


def test_codings_do_not_matter():
    recoded = DATA.assign(t=np.where(DATA["t"], "b", "a"), z=DATA["z"] == 1, x=DATA["x"] + 1e6)
    result = run(recoded, "m ~ C(t, Sum) + z + x", "y ~ 0 + t + m + x")
    pd.testing.assert_frame_equal(result.tidy(), run(DATA, "m ~ t + z + x", "y ~ t + m + x").tidy())
    assert run(control_value=1, treat_value=0).d1 == pytest.approx(-run().d1)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"m": "m ~ t"}, ModelError, "no instrument"),
        ({"y": "y ~ t + m + z"}, ModelError, "no instrument"),
        ({"m": "m ~ t + noise"}, EstimationError, "'noise' is a weak instrument"),
        ({"y": "y ~ t + m + x"}, ModelError, "'x', which model_m lacks"),
        ({"y": "y ~ t * m"}, ModelError, "no interaction"),
        ({"y": "y ~ t + np.exp(m)"}, ModelError, "one numeric term"),
        ({"fit": smf.poisson, "data": DATA.abs().round()}, ModelError, "needs linear models"),
    ],
)
def test_bad_input_is_named(options, error, words):
    with pytest.raises(error, match=words):
        run(**options)


def test_results_pickle_and_plot_and_can_skip_errors():
    result = pickle.loads(pickle.dumps(run()))
    assert len(result.plot().lines) == 7
    plt.close("all")
    bare = run(est_se=False)
    assert bare.d1 == result.d1
    assert "CI" not in bare.summary()
