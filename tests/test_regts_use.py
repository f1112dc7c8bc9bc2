"""mediate_regts as users meet it: their data, their mistakes, and what comes back."""

import dataclasses
import pickle
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from pymediate import MediationError, mediate_regts
from pymediate.analyses.regts import fitting
from pymediate.models.shrinkage.probit import is_separated

ROLES = {"exposures": ["a", "b", "s"], "mediators": ["m", "k"], "outcome": "y", "adjust": ["z"]}


def simulate(n=120):
    rng = np.random.default_rng(0)
    a, b, z, *errors = rng.normal(size=(6, n))
    s = rng.integers(2, size=n)
    m, k = a + 0.5 * z + errors[0], s + 0.5 * errors[0] + errors[1]
    y = 0.8 * b + m + z + errors[2]
    return pd.DataFrame({"a": a, "b": b, "s": s, "z": z, "m": m, "k": k, "y": y})


DATA = simulate()


def run(data=DATA, **options):
    return mediate_regts(data, **ROLES | {"draws": 40, "burn": 20, "rng": 1} | options)


def numbers(fit):
    return fit.tidy()[["estimate", "std_error", "conf_low", "conf_high"]].to_numpy()


@pytest.fixture(scope="module")
def fit():
    return run(draws=1000)


def test_the_table_finds_the_true_paths_and_adds_up(fit):
    table, draws = fit.tidy(), fit.posterior
    found = table.query("excludes_zero and effect in ['direct', 'indirect']")
    assert found[["exposure", "mediator"]].to_numpy().tolist() == [["b", None], ["a", "m"]]
    np.testing.assert_allclose(draws["indirect"], draws["gamma"] * draws["beta"][:, :, None])
    np.testing.assert_allclose(draws["total"], draws["alpha"] + draws["indirect"].sum(axis=-1))
    np.testing.assert_allclose(fit.draws.mean(), table["estimate"])
    assert np.mean(draws["sigma"]) == pytest.approx(1, abs=0.2)
    exported = fit.to_arviz().posterior["indirect"].sel(exposure="a", mediator="m")
    np.testing.assert_array_equal(exported.to_numpy().ravel(), fit.draws["indirect", "a", "m"])


def test_the_summary_says_when_chains_have_not_mixed(fit):
    assert fit.has_mixed
    assert "not mixed" not in repr(fit).lower()
    assert not run().has_mixed
    assert "The chains have not mixed" in run().summary()
    assert np.isfinite(run(chains=1).tidy()["r_hat"]).all()


def test_results_are_frozen_and_pickle(fit):
    before = repr(fit)
    table = fit.tidy()
    table["estimate"] = 0
    fit.posterior["direct"][:] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.nobs = 1
    copy = pickle.loads(pickle.dumps(fit))
    assert repr(copy) == before
    assert copy.posterior["direct"].all()
    assert copy.predict(DATA[:2]).equals(fit.predict(DATA[:2]))


@settings(max_examples=6)
@given(st.lists(st.floats(-8, 8), min_size=6, max_size=6), st.floats(-1000, 1000))
def test_effects_follow_the_units_and_covariates_are_not_shrunk(powers, slope):
    units = pd.Series(10.0 ** np.array(powers), ["a", "b", "s", "m", "z", "y"])
    changed = DATA.assign(y=DATA["y"] + slope * DATA["z"]) + 7
    changed[units.index] *= units
    table, base = (run(d, draws=150).tidy() for d in (changed, DATA))
    estimates = table["estimate"] * units[table["exposure"]].to_numpy() / units["y"]
    assert (np.abs(estimates - base["estimate"]) < 0.3 * base["std_error"]).all()


@pytest.mark.parametrize(
    "untidy",
    [
        DATA.convert_dtypes(),
        DATA.convert_dtypes(dtype_backend="pyarrow"),
        DATA.astype(object).set_axis([3] * len(DATA)),
        DATA.assign(s=DATA["s"] == 1, a=DATA["a"].map(repr)),
        DATA.assign(s=np.where(DATA["s"], np.resize(["Yes", "yes "], len(DATA)), "no")),
        DATA.assign(s=pd.Categorical.from_codes(DATA["s"], ["low", "high"])),
        DATA.reindex(range(-3, len(DATA))).assign(unused=np.nan),
        pl.from_pandas(DATA),
    ],
)
def test_untidy_data_gives_the_same_numbers(untidy):
    before = pickle.dumps(pd.DataFrame(untidy).to_numpy().tolist())
    np.testing.assert_allclose(numbers(run(untidy)), numbers(run()), atol=1e-8)
    assert pickle.dumps(pd.DataFrame(untidy).to_numpy().tolist()) == before


def test_labels_and_dropped_rows_are_stated():
    labelled = DATA.assign(s=np.where(DATA["s"], "F", "M"), y=np.where(DATA["y"] > 0, "yes", "no"))
    fit = run(labelled.reindex(range(125)), present={"s": "F"})
    plain = run(DATA.assign(y=DATA["y"] > 0))
    np.testing.assert_allclose(numbers(fit), numbers(plain), atol=1e-8)
    for text in ["5 dropped", "s is 1 for 'F'", "the probability of y"]:
        assert text in fit.summary()
    np.testing.assert_allclose(fit.predict(labelled[:4]), plain.predict(DATA[:4]), atol=1e-8)
    assert set(np.unique(fit.predictive_draws(labelled[:4], rng=1))) == {0, 1}


def test_duplicate_exposures_share_their_effect():
    table = run(DATA.assign(c=DATA["b"]), exposures=["a", "b", "c"], draws=1000).draws["direct"]
    alone = run(exposures=["a", "b"], draws=1000).draws["direct", "b", ""]
    assert (table["b"] + table["c"]).mean() == pytest.approx(alone.mean(), abs=0.03)
    assert table["b"].mean() == pytest.approx(table["c"].mean(), abs=0.15)


def test_more_exposures_than_rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(50, 70)))
    m, k = 3 * x[0] + rng.normal(size=50), rng.normal(size=50)
    wide = x.assign(m=m, k=k, y=2 * m + 6 * x[1] + rng.normal(size=50))
    fit = run(wide, exposures=list(x), adjust=None, draws=300, burn=100, chains=2)
    found = fit.tidy().query("effect == 'total' and excludes_zero")["exposure"].tolist()
    assert found[:2] == [0, 1]
    assert len(found[2:]) <= 0.05 * 68
    assert "Gamma(1, 0.1) for exposures" in fit.summary()
    assert "Only intervals that exclude zero" in fit.summary()
    assert len(fit.plot().get_yticks()) == 60
    plt.close("all")


def test_workers_do_not_change_the_numbers(capsys):
    serial = numbers(run(chains=9, n_jobs=1, progress=True))
    assert "Sampling" in capsys.readouterr().err
    np.testing.assert_array_equal(numbers(run(chains=9, n_jobs=2)), serial)


@pytest.mark.parametrize("options", [{}, {"prior": "flat"}, {"outcome": "event"}])
def test_a_chain_depends_neither_on_those_beside_it_nor_on_when_it_reports(monkeypatch, options):
    frame = DATA.assign(event=DATA["y"] > 0)
    monkeypatch.setattr(fitting, "_LONGEST_STRIDE", 7)
    together = run(frame, **options).posterior["gamma"]
    monkeypatch.setattr(fitting, "_TASK_NS", 1)
    np.testing.assert_array_equal(run(frame, chains=1, **options).posterior["gamma"], together[:1])


def test_separation_is_judged_on_every_row():
    x = np.random.default_rng(0).normal(size=(5000, 3))
    columns = np.column_stack([np.ones(5000), x, x @ [1, 2, 3]])
    assert is_separated(columns)
    # One row that the first linear program does not see, and then a dummy for that row alone.
    columns[7, 1:] = 0.5, 0.5, 0.5, -1
    assert not is_separated(columns)
    assert is_separated(np.column_stack([np.arange(5000) == 7, columns]))


def test_draws_beyond_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(fitting, "machine_bytes", lambda: 1e6)
    with pytest.raises(MediationError, match="Pass draws=407 or fewer"):
        run(draws=1000)


def test_doubts_are_noted():
    assert "'b' can be computed" in run(DATA.assign(b=DATA["a"])).summary()
    assert "'k' has two values" in run(DATA.assign(k=DATA["k"] > 0)).summary()
    assert "One unit of 'a'" in run(DATA.assign(y=DATA["y"] > 0, a=DATA["a"] / 100)).summary()
    assert "separation" in run(DATA.assign(y=DATA["a"] > 0)).summary()
    assert "separation" not in run(DATA.assign(y=DATA["y"] > 0)).summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"b": 2.5}, {}, "'b' is constant"),
        ({"b": np.nan}, {}, "'b' has no values"),
        ({"b": DATA["b"].replace(DATA["b"][0], np.inf)}, {}, "'b' has infinite"),
        ({"b": np.resize(list("uvw"), 120)}, {}, "'b' must hold numbers or two categories"),
        ({"s": np.resize(["F", "M"], 120)}, {}, "not clear which means present"),
        ({"b": 2 * DATA["z"]}, {}, "'b' can be computed from the covariates"),
        ({"k": DATA["m"] - DATA["a"]}, {}, "'k' can be computed"),
        ({"y": DATA["m"] + DATA["b"]}, {}, "'y' can be computed"),
        ({"b": DATA["a"] + DATA["s"]}, {"prior": "flat"}, "'s' can be computed from the other"),
        ({"y": DATA["a"] > 0}, {"prior": "flat"}, "separation"),
        ({"y": DATA["y"] > 0, "k": DATA["k"] > 0}, {}, "'k' has two values"),
        ({"a": DATA["a"][:6]}, {}, "There are 6 complete rows"),
        ({"a": DATA["a"][:10]}, {"prior": "flat"}, "needs at least 12"),
        ({}, {"family": "probit"}, "'y' must be binary"),
        ({}, {"exposures": []}, "exposures names 0 columns"),
        ({}, {"exposures": ["a", "m"]}, "Use a column once"),
        ({}, {"outcome": "Y"}, "Did you mean 'y'"),
        ({}, {"present": {"z": 1}}, "present names 'z'"),
        ({}, {"prior": "lasso"}, "'laplace', 'flat'"),
        ({}, {"prior": "flat", "exposure_shrinkage": (2, 1)}, "has no exposure_shrinkage"),
        ({}, {"mediator_shrinkage": (1, 0)}, "shape, rate"),
        ({}, {"draws": 10.5}, "draws must be a whole number"),
        ({}, {"draws": 10**6, "chains": 200}, "Pass draws="),
    ],
)
def test_refusals_name_the_cause(change, options, message):
    with pytest.raises(MediationError, match=message):
        run(DATA.assign(**change), **options)


def test_predictions_read_new_rows_as_the_fitted_ones():
    frame = DATA.assign(site=np.resize(["u", "v", "w"], 120)).set_axis(range(5, 125))
    fit = run(frame, adjust="center(z) + site")
    whole = fit.predict(frame, cutoff=0)
    assert whole.index.equals(frame.index)
    np.testing.assert_allclose(fit.predict(frame.loc[9], cutoff=0), whole.loc[[9]])
    for rows, cutoff, message in [
        (frame.drop(columns="b"), None, "lacks values of 'b'"),
        (frame.assign(site="x"), None, "'site' is 'x'"),
        (frame, "high", "cutoff must be"),
    ]:
        with pytest.raises(MediationError, match=message):
            fit.predict(rows, cutoff=cutoff)


def test_names_stay_text_in_html_and_plots():
    name = r"<b>$\oops$"
    fit = run(DATA.rename(columns={"a": name, "m": name * 2}), exposures=name, mediators=name * 2)
    assert "<b>" not in fit._repr_html_()
    ax = fit.plot("indirect")
    limits = ax.collections[0].get_segments()[0][:, 0]
    np.testing.assert_array_equal(limits, numbers(fit)[1, 2:])
    traces = fit.plot_trace()
    assert [len(panel.lines) for panel in traces] == [4] * 4
    for panel in (ax, traces[0]):
        panel.figure.canvas.draw()
    plt.close("all")
    with pytest.raises(MediationError, match="Did you mean 'total'"):
        fit.plot("totl")


def test_plots_show_what_is_asked_for_and_tell_it_apart():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 12))).add_prefix("m")
    fit = run(DATA.join(noise), mediators=list(noise), draws=120)
    lines = fit.plot("indirect").get_legend().legend_handles
    assert len({(to_hex(line.get_color()), line.get_marker()) for line in lines}) == 12
    texts = fit.plot(["direct", "indirect"], mediator="m3").get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["Direct", "Indirect through m3"]
    table = fit.tidy().assign(r_hat=1.005, ess=1000.0)
    table.loc[2, ["r_hat", "ess"]] = 1.001, 50
    traces = dataclasses.replace(fit, _table=table).plot_trace()
    assert traces[0].get_title("left").startswith("s: Direct")
    plt.close("all")


def test_the_vignette_finds_less_error_and_fewer_false_positives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overall = runpy.run_path(str(Path(__file__).parent.parent / "vignettes/regts.py"))["main"](2)
    plt.close("all")
    ours, flat = (overall.loc["zero", method] for method in ("regTS", "Baron-Kenny"))
    assert ours["rmse"] < flat["rmse"]
    assert ours["significant"] < flat["significant"]
    assert (tmp_path / "regts.png").stat().st_size > 10_000
