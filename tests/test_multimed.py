"""`multimed`: against R, a bootstrap written with statsmodels, and known effects."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from pymediate import ArgumentError, DataError, datasets, mediate, multimed

FRAMING, BOUNDS = datasets.load("framing"), datasets.load("boundsdata")
COVARIATES = ["age", "educ", "gender", "income"]
EFFECTS = ["d0", "d1", "d_ave", "z0", "z1", "z_ave"]


def on_framing(data=FRAMING, others="p_harm", covariates=COVARIATES, **options):
    options = {"sims": 200, "rng": 1} | options
    return multimed("immigr", "emo", others, "treat", covariates, data=data, **options)


def in_parallel(**options):
    return multimed(
        "out", "med", treat="ttt", experiment="manip", data=BOUNDS, design="parallel", **options
    )


EXAMPLES = {
    "single": on_framing,
    "two": lambda **options: on_framing(others=["p_harm", "anti_info"], **options),
    "parallel": in_parallel,
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_of_the_help_pages_and_vignette_equal_r(name, r):
    r_sims, dataset = 2 if name == "two" else 60, "boundsdata" if name == "parallel" else "framing"
    theirs = r.on_data("oracle_multimed", dataset, name, r_sims, 0.25)
    ours = EXAMPLES[name](r2_by=0.25, sims=2000, rng=1)
    for field, values in theirs.items():
        own = getattr(ours, field.lower().replace(".", "_"))
        if not field.endswith(".ci"):
            assert_allclose(own, values, atol=1e-8, err_msg=field)
    for effect in EFFECTS if r_sims > 2 else []:
        bounds = np.array([getattr(ours, f"{effect}_{end}") for end in ("lb", "ub")])
        limits = np.reshape(theirs[f"{effect}.ci".replace("_", ".")], (2, -1))
        margins = getattr(ours, f"{effect}_ci") - bounds
        assert_allclose(limits - bounds, margins, rtol=3.5 / np.sqrt(2 * r_sims))


def test_weights_give_the_values_of_r_but_for_its_divisor(r):
    theirs = r.on_data("oracle_multimed", "framing", "weighted", 2, 0.25)
    ours = on_framing(FRAMING.eval("w = age"), weight="w", r2_by=0.25)
    assert_allclose([ours.sigma, ours.r2tilde], [theirs["sigma"], theirs["R2tilde"]], atol=1e-8)
    # Only with weights, R takes one degree of freedom from an arm, and not the model's eight.
    for arm, weights in (FRAMING["age"] / FRAMING["age"].mean()).groupby(FRAMING["treat"]):
        high, expected = getattr(ours, f"z{arm:.0f}_ub"), theirs[f"z{arm:.0f}.ub"]
        stretch = np.sqrt((1 - 1 / weights.sum()) / (1 - 8 / len(weights)))
        assert_allclose(high[0] + (high - high[0]) / stretch, expected, atol=1e-8)


def test_documented_values():
    result, parallel = on_framing(), in_parallel(sims=10)
    expected = [0.06446562, 0.12397027, 0.10870115, 0.29354909, 0.35305374, 0.41751936]
    assert_allclose(result.tidy()["estimate"].drop(5), expected, atol=1e-8)
    last = [result.sigma[-1], result.r2tilde[-1], result.d1_lb[-1], result.d1_ub[-1]]
    assert_allclose(last, [0.17274511, 0.59272222, -0.37435582, 0.50328706], atol=1e-8)
    found = [parallel.d1_lb[0], parallel.d0_lb[0], parallel.tau]
    assert_allclose(found, [0.36180739, 0.30670300, 0.20614732], atol=1e-8)
    # As R's summary prints them.
    assert_allclose(result.thresholds()["r2star_bounds"], [0.03, 0.08, 0.06, 0.41, 0.65, 0.58])


def test_it_finds_the_truth():
    rng, n = np.random.default_rng(0), 20_000
    t = rng.integers(2, size=n)
    w = t + rng.normal(size=n)
    m = t + 0.5 * w + rng.normal(size=n)
    y = 0.3 * t + m + 0.5 * t * m + w + rng.normal(size=n)
    table = multimed("y", "m", "w", "t", data={"y": y, "m": m, "w": w, "t": t}, sims=100, rng=1)
    table = table.tidy().drop([2, 5])
    assert (abs(table["estimate"] - [2.25, 1.5, 2.05, 1.3, 3.55]) < 3 * table["std_error"]).all()
    assert table["std_error"].max() < 0.05


@pytest.mark.parametrize("size", [0.005, 100])
def test_the_scale_of_the_weights_does_not_matter(size):
    weighted = on_framing(FRAMING.assign(w=size), weight="w")
    pd.testing.assert_frame_equal(weighted.sensitivity(), on_framing().sensitivity())


def test_an_arm_of_small_weights_keeps_its_variance():
    light = on_framing(FRAMING.eval("w = 1 - 0.999 * treat"), covariates=None, weight="w")
    slopes = [
        (own.z1_ub[-1] - own.z1_ub[0]) / own.sigma[-1]
        for own in (light, on_framing(covariates=None))
    ]
    assert_allclose(*slopes)


def test_without_other_mediators_it_is_mediate():
    model_m = smf.ols("emo ~ treat + age", FRAMING).fit()
    model_y = smf.ols("immigr ~ treat * emo + age", FRAMING).fit()
    plain = mediate(model_m, model_y, treat="treat", boot=True, sims=200, rng=1)
    result = on_framing(others=None, covariates="age")
    assert_allclose([result.z0_lb[0], result.z1_lb[0]], [plain.z0, plain.z1])
    # One seed gives both the same resamples.
    errors = np.std([plain.z1_sims, plain.z0_sims], axis=1, ddof=1)
    assert_allclose(result.tidy()["std_error"][3:5], errors, rtol=1e-4)


@pytest.mark.parametrize("level", [0.3, 0.95, 0.999])
def test_intervals_run_from_two_sided_to_one_sided(level):
    result, at_95 = on_framing(conf_level=level), on_framing()
    row = result.tidy().iloc[0]
    assert_allclose(
        row["conf_high"] - row["estimate"], norm.ppf((1 + level) / 2) * row["std_error"]
    )
    margins = [own.d1_ci[1, -1] - own.d1_ub[-1] for own in (result, at_95)]
    assert_allclose(margins[0] / margins[1], norm.ppf(level) / norm.ppf(0.95), rtol=1e-3)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3))
def test_origins_and_units_carry_through(shift, unit):
    moved = FRAMING.eval(f"age = age + {shift}\np_harm = p_harm + {shift}".replace("+ -", "- "))
    result = on_framing(moved.assign(immigr=unit * FRAMING["immigr"] + shift), sims=20)
    assert_allclose(result.d_ave_ci / unit, on_framing(sims=20).d_ave_ci, atol=1e-5)


def test_untidy_data_gives_the_same_numbers():
    expected, text = on_framing().sensitivity(), FRAMING.astype({"educ": str, "treat": bool})
    padded = FRAMING.assign(w=1.0).reindex(range(270))
    padded.loc[269] = padded.loc[0]
    padded.loc[269, "w"] = 0
    for result in [
        on_framing(text),
        on_framing(pl.from_pandas(text)),
        on_framing(FRAMING.convert_dtypes(dtype_backend="pyarrow")),
        on_framing(padded, weight="w"),
        on_framing(FRAMING.eval("months = 12 * age"), covariates=[*COVARIATES, "months"]),
        on_framing(n_jobs=2),
    ]:
        pd.testing.assert_frame_equal(result.sensitivity(), expected, atol=1e-5)


def test_a_rare_category_does_not_fail_the_resamples():
    result = on_framing(FRAMING.assign(site=["rare"] + ["usual"] * 264), covariates="site")
    assert result.n_failed == 0


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"others": "emo"}, ArgumentError, "'emo' is used in"),
        ({"others": "educ", "covariates": None}, DataError, "'educ' has the labels"),
        ({"others": "w", "data": FRAMING.eval("w = 2 * emo")}, DataError, "'w' is constant, or"),
        ({"data": FRAMING.eval("emo = emo * treat")}, DataError, "'emo' within an arm"),
        ({"data": FRAMING.eval("treat = age")}, DataError, "'treat' must be binary"),
        ({"data": FRAMING.assign(immigr=1)}, DataError, "'immigr' is constant"),
        ({"data": FRAMING.assign(age=np.inf)}, DataError, "'age' is infinite"),
        ({"data": FRAMING[:12]}, DataError, "too few rows"),
        ({"weight": "w", "data": FRAMING.assign(w=-1)}, DataError, "weights in 'w'"),
        ({"design": "parallel"}, ArgumentError, "go together"),
        ({"experiment": "tone"}, ArgumentError, "go together"),
        ({"data": pl.from_pandas(FRAMING).lazy()}, DataError, "got a LazyFrame"),
        ({"r2_by": 0}, ArgumentError, "r2_by"),
    ],
)
def test_bad_input_is_named(options, error, words):
    with pytest.raises(error, match=words):
        on_framing(**options)


def test_plots_take_limits_and_results_pickle():
    result = pickle.loads(pickle.dumps(on_framing()))
    assert result.summary().html.count("<table>") == 2
    ax = result.plot(type="sigma", tgroup="treated", effect_type="indirect", ylim=(-1, 2))
    assert ax.get_ylim() == (-1, 2)
    assert_allclose(ax.lines[0].get_xydata().T, [result.sigma, result.d1_lb])
    assert len(result.plot(type=["point", "R2-total"], tgroup="average")) == 3
    with pytest.raises(ArgumentError, match="6 panels"):
        result.plot(ax, type="sigma")
    plt.close("all")
