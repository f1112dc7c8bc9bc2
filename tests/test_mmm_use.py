"""mediate_mmm on untidy data, its refusals, its result, and its scikit-learn estimator."""

import pickle
import runpy
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from pymediate import MediationError, MMMRegressor, mediate_mmm
from pymediate.analyses.mmm import memory
from tests.mmm_study import simulate

SIMULATED = simulate(0, 80, 30, 6, 2, confounding=0.5)
DATA, ROLES = SIMULATED.data, SIMULATED.roles
X, M = ROLES["exposures"], ROLES["mediators"]


def fit_of(data=DATA, **options):
    return mediate_mmm(data, **{**ROLES, "strength": 0.05, **options})


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.astype({"x0": bool, "x1": "category", "m0": object}),
        lambda data: data.set_axis(["same"] * len(data)),
        lambda data: data.reindex([-1, *data.index]),
        lambda data: data.to_dict("list"),
    ],
)
def test_data_as_people_hold_it(convert):
    data = DATA.assign(x0=1 * (DATA["x0"] > 0), x1=DATA["x1"].round())
    clean, fit = fit_of(data), fit_of(convert(data))
    assert_frame_equal(fit.tidy(), clean.tidy())
    assert_allclose(fit.predict(convert(data)).dropna(), clean.predict())


def test_units_change_nothing_else():
    data = DATA.assign(x3=DATA["x3"] * 1e6 + 1e9, m1=DATA["m1"] / 1e7, y0=DATA["y0"] * 100 - 5)
    fit, clean = (fit_of(d, strength=None, rng=1) for d in (data.assign(age=DATA.age + 1e6), DATA))
    factors = np.outer(np.where(np.arange(30) == 3, 1e-6, 1), [100, 1])
    assert_allclose(fit.indirect / factors, clean.indirect, atol=1e-6)
    assert_allclose(fit.tidy()["p_value"], clean.tidy()["p_value"], rtol=1e-5)
    ranked = [result.paths(standardized=True)["standardized"] for result in (fit, clean)]
    assert_allclose(*ranked, atol=1e-6)


def test_constant_and_repeated_columns_are_left_out_and_named():
    data = DATA.assign(flat=0.1, twin=2 - 3 * DATA["x0"], years=DATA["age"] + 1, echo=DATA["m0"])
    more = {"exposures": [*X, "flat", "twin", "years"], "mediators": [*M, "echo"]}
    fit, clean = fit_of(data.assign(still=3), outcomes=["y0", "y1", "still"], **more), fit_of()
    assert_allclose(fit.indirect.iloc[:30, :2], clean.indirect, atol=1e-9)
    assert not fit.indirect.iloc[30:].to_numpy().any()
    assert_frame_equal(fit.tidy().dropna(ignore_index=True), clean.tidy())
    summary = " ".join(fit.summary().split())
    assert "'flat', 'years', 'still'" in summary
    assert "('twin', 'x0'), ('echo', 'm0')" in summary
    with pytest.raises(MediationError, match="'twin' is constant or repeats"):
        fit.effects({"twin": 1})


@pytest.mark.parametrize("q", [5, 30])
def test_only_effects_that_the_data_cannot_tell_are_missing(q):
    data = DATA.assign(score=DATA["x0"] + DATA["x1"], rest=1 - DATA[M].sum(axis=1))
    table = fit_of(data, exposures=[*X[:q], "score"], mediators=[*M, "rest"]).tidy()
    assert set(table["exposure"][table["p_value"].isna()]) == {"x0", "x1", "score"}


def test_missing_values_drop_their_rows():
    data = DATA.assign(x2=DATA["x2"].mask(DATA.index == 4), site=["a", "b"] * 40)
    before, fit = data.copy(), fit_of(data, adjust="age + C(site)")
    assert (fit.nobs, fit.n_dropped) == (79, 1)
    predicted = fit.predict(data[[*X, "age", "site"]])
    assert predicted.loc[4].isna().all()
    assert_frame_equal(predicted.dropna(), fit.predict())
    assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x1": ["AA", "AG"] * 40}, {}, "'x1' must hold numbers"),
        ({"m1": np.inf}, {}, "'m1' has values that are infinite"),
        ({"m1": np.nan}, {}, "'m1' has no values"),
        ({"m1": 2 * DATA["x4"]}, {}, "mediator 'm1' repeats the exposure 'x4'"),
        ({"x2": DATA["x0"] - DATA["x1"]}, {"strength": 0}, "'x.' can be computed from other"),
        ({"y0": DATA["y0"].where(DATA.index < 20)}, {"strength": 0}, "needs more rows"),
        ({"y0": DATA["y0"].where(DATA.index < 3)}, {}, "has 3, after 77"),
        ({"family": [None, 1] * 40}, {"groups": "family"}, "'family' is missing"),
        ({"family": [0, 1] * 40}, {"groups": "family", "strength": None}, "more than the 2"),
        ({}, {"groups": [1, 2]}, "one label for each"),
        ({}, {"groups": DATA["family"][::-1]}, "another index"),
        ({}, {"mediators": ["m0", "x1"]}, "'x1' is used in exposures and again in mediators"),
        ({}, {"mediators": []}, "mediators is empty"),
        ({}, {"mediators": DATA[M]}, "got a table"),
        ({}, {"outcomes": "Y0"}, "Did you mean 'y0'"),
        ({}, {"penalty": "rows"}, "'elementwise', 'group'"),
        ({}, {"strength": -1}, "strength must be"),
        ({}, {"strength": np.array(0.1)}, "strength must be"),
        ({}, {"l1_ratio": 0}, "l1_ratio must be"),
        ({}, {"folds": 1}, "folds must be"),
    ],
)
def test_refusals_name_the_cause(columns, options, message):
    with pytest.raises(MediationError, match=message):
        fit_of(DATA.assign(**columns), **options)


def test_a_job_beyond_the_memory_is_refused(monkeypatch):
    fit = fit_of()
    monkeypatch.setattr(memory, "machine_bytes", lambda: 1e5)
    for job in (fit_of, fit.tidy):
        with pytest.raises(MediationError, match="GB of memory"):
            job()


def test_workers_change_no_number_and_progress_shows(capsys):
    simulated = simulate(1, 50, 10, 34, 2)
    one, two = simulated.fit(n_jobs=1), simulated.fit(n_jobs=2, progress=True)
    assert "34/34" in capsys.readouterr().err
    for table in (
        lambda fit: fit.alpha,
        lambda fit: fit.tidy(),
        lambda fit: fit.stability(3, rng=1).tidy(),
    ):
        assert_frame_equal(table(one), table(two), check_exact=True)


def test_the_result_is_frozen_pickles_and_keeps_names_as_text():
    name = r"<b>$\bad{$ gene"
    fit = fit_of(DATA.rename(columns={"y0": name}), outcomes=[name, "y1"])
    assert_frame_equal(pickle.loads(pickle.dumps(fit)).tidy(), fit.tidy())
    with pytest.raises(FrozenInstanceError):
        fit.conf_level = 0.5
    table = fit.alpha
    table.iloc[:] = 0
    assert fit.alpha.to_numpy().any()
    assert name in repr(fit)
    assert "<b>" not in fit._repr_html_() + fit.stability(2)._repr_html_()
    totals = fit.paths(None).groupby(["exposure", "outcome"])["estimate"].sum()
    assert_allclose(totals, fit.indirect.stack()[totals.index])
    heat, bars = fit.plot(top=40), fit.plot_paths(top=5)
    assert_allclose(heat.images[0].get_array(), fit.indirect)
    assert_allclose([bar.get_width() for bar in bars.patches], fit.paths(5)["estimate"])
    for ax in (heat, bars):
        ax.figure.canvas.draw()
    plt.close("all")


def test_an_empty_fit_still_reports():
    fit = fit_of(strength=10)
    assert fit.paths().empty
    assert fit.stability(2).tidy().empty
    assert "No path was selected" in repr(fit)
    assert fit.plot_paths().get_title() == "No path was selected"
    assert not fit.plot().images[0].get_array().any()
    plt.close("all")


@parametrize_with_checks([MMMRegressor(mediators=[-1], folds=2, random_state=0)])
def test_the_estimator_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimator_is_mediate_mmm():
    inputs, y = DATA[[*X, *M, "age"]], DATA[["y0", "y1"]]
    search = GridSearchCV(MMMRegressor(M, adjust="age"), {"strength": [0.05, 10]}, cv=2)
    best, fit = search.fit(inputs, y).best_estimator_, fit_of()
    assert_allclose(best.result_.indirect, fit.indirect)
    assert_allclose(best.predict(inputs.assign(m0=0)), fit.predict())
    best.set_params(observed_mediators=True)
    assert_allclose(best.predict(inputs), fit.predict(observed_mediators=True))


@pytest.mark.parametrize("levels", [[1, 2, 3, 7], list("abcd")])
def test_the_estimator_keeps_categories_and_needs_no_mediators_to_predict(levels):
    data = DATA.assign(site=levels * 20, x2=DATA["x2"].mask(DATA.index == 4))
    data = data.astype({"site": "category"}).set_axis(DATA.index[::-1])
    inputs, fit = data[[*X, *M, "site"]], fit_of(data, adjust="site")
    model = MMMRegressor(M, adjust="site", strength=0.05).fit(inputs, data[["y0", "y1"]])
    assert_frame_equal(model.result_.eta, fit.eta)
    for new in (inputs, inputs.assign(m0=np.nan), inputs.drop(columns=M)):
        assert_allclose(model.predict(new), fit.predict(data))


@pytest.mark.parametrize("q", [3, 30])
@pytest.mark.parametrize("store", [lambda s: s.round(6), lambda s: s.astype("float32")])
def test_shares_that_sum_to_one_can_be_rounded(q, store):
    sizes = np.exp(DATA[M] / 3)
    shares = sizes.div(sizes.sum(axis=1), axis=0)
    exact, rounded = (
        fit_of(DATA.assign(**s), exposures=X[:q]).tidy() for s in (shares, store(shares))
    )
    assert rounded["p_value"].notna().all()
    assert_allclose(rounded["estimate"], exact["estimate"], atol=1e-3)


def test_importing_does_not_load_scikit_learn():
    code = "import sys, pymediate; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_vignette_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parent.parent / "vignettes" / "many_to_many.py"))["main"](60)
    plt.close("all")
    assert "SIMULATED" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 2
