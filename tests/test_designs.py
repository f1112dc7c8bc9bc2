"""The four experimental designs: against R, linear programs, and populations with known effects."""

import pickle
import runpy
from dataclasses import FrozenInstanceError
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from pymediate import (
    ArgumentError,
    DataError,
    EstimationError,
    datasets,
    mediate_ced,
    mediate_pd,
    mediate_ped,
    mediate_sed,
)

BOUNDS, CED, JOBS, FRAMING = map(datasets.load, ["boundsdata", "CEDdata", "jobs", "framing"])
R_SIMS = 100
EXAMPLES = {
    "sed": ("boundsdata", lambda d: mediate_sed("out", "med", "ttt", d[d["manip"] == 0])),
    "sed_si": ("jobs", lambda d: mediate_sed("depress2", "job_disc", "treat", d, si=True)),
    "sed_boot": (
        "jobs",
        lambda d: mediate_sed("depress2", "job_disc", "treat", d, True, boot=True, rng=1),
    ),
    "sed_framing": (
        "framing",
        lambda d: mediate_sed("english", "anx", "treat", d, True, boot=True, rng=1),
    ),
    "pd_nint": ("boundsdata", lambda d: mediate_pd("out", "med", "ttt", "manip", d, rng=1)),
    "pd": ("boundsdata", lambda d: mediate_pd("out", "med", "ttt", "manip", d, nint=False)),
    "ped": ("boundsdata", lambda d: mediate_ped("out.enc", "med.enc", "ttt", "enc", d)),
    "ced": ("CEDdata", lambda d: mediate_ced("Y2", "M1", "M2", "T1", "Z", d, rng=1)),
}


def example(name):
    dataset, run = EXAMPLES[name]
    return run(datasets.load(dataset))


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_of_the_help_pages_and_vignette_equal_r(name, r):
    ours, theirs = example(name), r.on_data("oracle_design", EXAMPLES[name][0], name, R_SIMS)
    exact = {"d0", "d1", "d0.p", "d1.p", "nobs"} | (
        {"d0.ci", "d1.ci"} if name == "sed_si" else set()
    )
    for field in exact & set(theirs):
        assert_allclose(getattr(ours, field.replace(".", "_")), theirs[field], atol=1e-8)
    if name in ("pd_nint", "ced"):
        # A 2.5% quantile of n normal draws has a standard error of 2.67 SD / sqrt(n).
        noise = 2.67 * ours.tidy()["std_error"].max() * np.sqrt(1 / R_SIMS + 1 / ours.sims)
        assert_allclose(
            [*ours.d0_ci, *ours.d1_ci], theirs["d0.ci"] + theirs["d1.ci"], atol=3 * noise
        )


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("sed", {"d0": (-0.66966967, 0.33033033), "d1": (-0.12418301, 0.87034093)}),
        ("sed_si", {"d0": -0.01557728, "d0_ci": (-0.04474698, 0.01359242)}),
        ("sed_si", {"d1": -0.01706482, "d1_ci": (-0.04120683, 0.00707718)}),
        ("pd_nint", {"d0": 0.32972141, "d1": 0.32972141}),
        ("pd", {"d0": (-0.32070848, 0.33033033), "d1": (0.20064952, 0.76797386)}),
        ("ped", {"d0": (-0.43407476, 0.32365145), "d0_p": (-0.14649097, 0.20774761)}),
        ("ped", {"d1": (-0.02013680, 0.74339219), "d1_p": (0.01137174, 0.70721124)}),
        ("ced", {"d0": 0.09069359, "d1": 0.11935252}),
    ],
)
def test_documented_values(name, fields):
    result = example(name)
    for field, value in fields.items():
        assert_allclose(getattr(result, field), value, atol=1e-8)


def test_the_bootstrap_under_ignorability_ignores_a_shift_of_the_outcome():
    run, analytic = EXAMPLES["sed_boot"][1], example("sed_si")
    plain, shifted = run(JOBS), run(JOBS.assign(depress2=JOBS["depress2"] + 100))
    assert_allclose(shifted.d0_ci + shifted.d1_ci, plain.d0_ci + plain.d1_ci, atol=1e-9)
    assert_allclose(plain.tidy()["std_error"], analytic.tidy()["std_error"], rtol=0.15)


# Each type of unit is M(0), M(1), Y(0, 0), Y(0, 1), Y(1, 0), Y(1, 1).
TYPES = np.array(list(product((0, 1), repeat=6)))


def outcome_of(units, t, m):
    return units[np.arange(len(units)), 2 + 2 * t + m]


def acme_of(units, t):
    return outcome_of(units, t, units[:, 1]) - outcome_of(units, t, units[:, 0])


def conditions(units):
    """Yield (manipulated, treatment, mediator, outcome) of the units in every condition."""
    for t in (0, 1):
        yield 0, t, units[:, t], outcome_of(units, t, units[:, t])
    for t, m in product((0, 1), repeat=2):
        yield 1, t, np.full(len(units), m), outcome_of(units, t, m)


def sharp_bounds(units, t, n_conditions):
    def cells(population):
        seen = list(conditions(population))[:n_conditions]
        return np.array([2 * m + y == k for _, _, m, y in seen for k in range(4)], dtype=float)

    program = {"A_eq": cells(TYPES), "b_eq": cells(units).mean(axis=1)}
    return [sign * linprog(sign * acme_of(TYPES, t), **program).fun for sign in (1, -1)]


@given(st.integers(0, 10**6))
def test_bounds_are_those_of_the_linear_program_and_hold_the_truth(seed):
    rng = np.random.default_rng(seed)
    units = np.vstack([TYPES[[0, -1]], rng.choice(TYPES, 38, p=rng.dirichlet(np.full(64, 0.1)))])
    data = pd.concat(pd.DataFrame(dict(zip("dtmy", c, strict=True))) for c in conditions(units))
    single = mediate_sed("y", "m", "t", data[data["d"] == 0])
    parallel = mediate_pd("y", "m", "t", "d", data, nint=False)
    assert not parallel.notes
    for (result, n_conditions), t in product([(single, 2), (parallel, 6)], (0, 1)):
        low, high = (result.d0, result.d1)[t]
        assert_allclose([low, high], sharp_bounds(units, t, n_conditions), atol=1e-9)
        assert low - 1e-9 <= acme_of(units, t).mean() <= high + 1e-9


def test_experiments_that_contradict_each_other_are_infeasible():
    rows = [(0, t, t, 1) for t in (0, 1)] + [(1, t, m, 0) for t in (0, 1) for m in (0, 1)]
    with pytest.raises(EstimationError, match="infeasible"):
        mediate_pd("y", "m", "t", "d", pd.DataFrame(rows * 20, columns=list("dtmy")), nint=False)
    slightly = BOUNDS.drop(BOUNDS.query("manip == 1 & ttt == 1 & med == 0 & out == 1").index[:4])
    assert "treated arm is infeasible" in EXAMPLES["pd"][1](slightly).notes[0]


def test_an_infeasible_encouragement_design_is_reported():
    with pytest.raises(EstimationError, match="control and the treated arm is infeasible"):
        EXAMPLES["ped"][1](BOUNDS.assign(enc=-BOUNDS["enc"]))
    reversed_in_one = BOUNDS.assign(**{"out.enc": BOUNDS["out.enc"].mask(BOUNDS["ttt"] == 1, 0)})
    reversed_in_one.loc[(BOUNDS["ttt"] == 1) & (BOUNDS["enc"] == 0), "out.enc"] = 1
    with pytest.raises(EstimationError, match=r"treated arm is infeasible.*-0.4341 to 0.3237"):
        EXAMPLES["ped"][1](reversed_in_one)


def test_an_encouragement_without_compliers_still_bounds_the_population():
    natural = BOUNDS[BOUNDS["manip"] == 0]
    result = mediate_ped(
        "out", "med", "ttt", "z", pd.concat(natural.assign(z=z) for z in (-1, 0, 1))
    )
    assert_allclose(result.d0 + result.d1, example("sed").d0 + example("sed").d1, atol=1e-9)
    assert np.isnan(result.d0_p).all()
    assert "no compliers" in result.notes[0]


def crossover(follows, n=100_000):
    """Return data, and the ACMEs among the pliable, where P(Y = 1) = 0.2 + 0.4 M."""
    rng = np.random.default_rng(0)
    t, v, rank = rng.integers(2, size=n), rng.integers(2, size=n), rng.uniform(size=n)
    first, natural = (rank < np.where(arm, 0.65, 0.3) for arm in (t, 1 - t))
    second = np.where((v == 1) & (rng.uniform(size=n) < follows), first, natural)
    y = rng.uniform(size=n) < 0.2 + 0.4 * second
    return {"y": y, "m1": first, "m2": second, "t": t, "v": v}


@pytest.mark.parametrize("follows", [0.6, 1.0])
def test_crossover_finds_the_truth_even_if_everyone_follows(follows):
    # The pliable are those whose mediator the treatment raises, so both effects are 0.4.
    table = mediate_ced("y", "m1", "m2", "t", "v", crossover(follows), rng=1).tidy()
    assert table["std_error"].max() < 0.025
    assert (abs(table["estimate"] - 0.4) < 3 * table["std_error"]).all()


def test_a_weak_encouragement_is_refused():
    data = crossover(0.0, 2000)
    with pytest.raises(EstimationError, match="'v' is a weak instrument"):
        mediate_ced("y", "m1", "m2", "t", "v", data)
    assert "weak" in mediate_ced("y", "m1", "m2", "t", "v", data, min_f=0, rng=1).notes[0]


def untidy(data):
    yield data.astype(bool)
    yield data.astype("category")
    yield data.astype(object)
    yield data.astype(int).astype(str)
    yield data.convert_dtypes(dtype_backend="pyarrow")
    yield data.map(lambda value: "Yes" if value else "no")
    yield pl.from_pandas(data)
    yield data.to_dict("list")
    yield data.sample(frac=1, random_state=1).set_axis(["row"] * len(data))
    yield data.astype("Int8").reindex(range(len(data) + 3))


def test_untidy_data_gives_the_same_numbers():
    clean, run = BOUNDS[["out", "med", "ttt", "manip"]], EXAMPLES["pd_nint"][1]
    for data in untidy(clean):
        pd.testing.assert_frame_equal(run(data).tidy(), run(clean).tidy())
    assert (run(data).nobs, run(data).n_dropped) == (1000, 3)


def test_labels_are_stated_or_refused():
    arms = BOUNDS.assign(ttt=np.where(BOUNDS["ttt"], "<b>", "<a>"))
    summary = EXAMPLES["pd"][1](arms).summary()
    assert "<a> = 0, <b> = 1" in summary
    assert "<b>" not in summary.html
    with pytest.raises(DataError, match="in which rows the mediator was assigned"):
        EXAMPLES["pd"][1](BOUNDS.assign(manip=np.where(BOUNDS["manip"], "assigned", "natural")))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: mediate_sed("depress2", "job_dich", "treat", JOBS), DataError, "'depress2' must"),
        (lambda: mediate_sed("out", "med", "enc", BOUNDS), DataError, "'enc' must be binary"),
        (lambda: mediate_sed("out", "med", "tt", BOUNDS), ArgumentError, "Did you mean 'ttt'"),
        (lambda: mediate_sed("out", "out", "ttt", BOUNDS), ArgumentError, "'out' is used in"),
        (lambda: mediate_sed("out", "med", "ttt", None), DataError, "data must be"),
        (lambda: mediate_sed("out", "med", "ttt", BOUNDS[:0]), DataError, "No row has all"),
        (lambda: mediate_sed("out", "med", "ttt", BOUNDS, boot=True), ArgumentError, "si=True"),
        (lambda: mediate_sed("depress2", "age", "treat", JOBS, True), DataError, "both arms"),
        (lambda: mediate_ped("out", "med", "ttt", "manip", BOUNDS), DataError, "-1, 0 and 1"),
        (
            lambda: EXAMPLES["pd"][1](BOUNDS.query("manip + ttt + med < 3")),
            DataError,
            "manip = 1 and ttt = 1 and med = 1",
        ),
        (
            lambda: EXAMPLES["ced"][1](CED.assign(M2=np.where(CED["M2"], "b", "a"))),
            DataError,
            "one mediator",
        ),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_workers_do_not_change_the_numbers():
    one, two = (mediate_ced("Y2", "M1", "M2", "T1", "Z", CED, rng=1, n_jobs=n) for n in (1, 2))
    assert one.d0_ci == two.d0_ci


@pytest.mark.parametrize("name", ["sed_si", "ped"])
def test_results_are_frozen_and_pickle_and_plot(name):
    result = example(name)
    assert repr(pickle.loads(pickle.dumps(result))) == result.summary()
    with pytest.raises(FrozenInstanceError):
        result.d0 = 0
    ax = plt.subplots()[1]
    assert result.plot(ax) is ax
    assert len(ax.lines) == 5
    plt.close("all")


def test_the_vignette_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    vignette = runpy.run_path(str(Path(__file__).parent.parent / "vignettes" / "r_designs.py"))
    vignette["main"](sims=50, size=2)
    assert capsys.readouterr().out.count("Design-Based Causal Mediation Analysis") == 8
    assert len(list(tmp_path.glob("*.png"))) == 5
