"""Data as people hold it gives the numbers of clean data, and is never changed."""

import pickle
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from pymediate import ArgumentError, datasets, mediate
from tests.kinds import LOGIT, OLS, glm
from tests.support import (
    assert_same,
    estimates,
    linear_pair,
    needs_statsmodels_15,
    plug_in,
    simulate,
)

DATA = simulate(300)
BINOMIAL = glm("binomial", "logit")
POLARS = pytest.param(pl.from_pandas, marks=needs_statsmodels_15)


@pytest.fixture(params=[False, True], ids=["quasi-bayes", "bootstrap"])
def run(request):
    def run(*fits, treat="t", **arguments):
        return mediate(*fits, treat=treat, boot=request.param, sims=60, rng=3, **arguments)

    return run


def two_valued(column):
    words = column.map({0: "no", 1: "yes"})
    return {
        "bool": column.astype(bool),
        "str": words,
        "object": words.astype(object),
        "string": words.astype("string"),
        "mixed case": column.map({0: "no", 1: "Yes"}),
        "accented": column.map({0: "échec", 1: "succès"}),
        "category": words.astype("category"),
        "category order": pd.Categorical.from_codes(column, ["placebo", "drug"]),
        "ordered": pd.Categorical.from_codes(column, ["low", "high"], ordered=True),
        "intervals": pd.cut(column, [-1, 0.5, 2]),
        "dates": pd.to_datetime(column, unit="D").astype("datetime64[ns]"),
        "Int64": column.astype("Int64"),
        "uint8": column.astype("uint8"),
        "float32": column.astype("float32"),
        "pyarrow": column.astype("double[pyarrow]"),
    }


FORMS = list(two_valued(DATA["t"]))


def assert_same_effects(first, second, form):
    """Where patsy's reference level is the other one, the draws differ but not the effects."""
    if form in ("mixed case", "accented") and first.method != "bootstrap":
        assert np.sign(first.d0) == np.sign(second.d0)
    else:
        assert_same(first, second, 1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_treatment_dtypes(run, form):
    held = DATA.assign(t=two_valued(DATA["t"])[form])
    pairs = [linear_pair(rows, formula_y="y ~ t * m + x") for rows in (held, DATA)]
    assert_same_effects(run(*pairs[0]), run(*pairs[1]), form)


@pytest.mark.parametrize("form", FORMS)
def test_mediator_dtypes(run, form):
    held = DATA.assign(mb=two_valued(DATA["mb"])[form])
    pairs = [(BINOMIAL.fit("mb ~ t + x", d), OLS.fit("y ~ t * mb", d)) for d in (held, DATA)]
    assert_same_effects(run(*pairs[0]), run(*pairs[1]), form)


@pytest.mark.parametrize("form", FORMS)
def test_outcome_dtypes_report_the_second_level(run, form):
    held = DATA.assign(yb=two_valued(DATA["yb"])[form])
    pairs = [(OLS.fit("m ~ t + x", d), BINOMIAL.fit("yb ~ t + m", d)) for d in (held, DATA)]
    result = run(*pairs[0])
    assert_same(result, run(*pairs[1]), 1e-4)
    event = held["yb"][DATA["yb"] == 1].iloc[0]
    assert f"probability that yb is {1 if held['yb'].dtype.kind in 'iuf' else event}" in str(result)


@pytest.mark.parametrize(("link", "mirror"), [("cloglog", "loglog"), ("loglog", "cloglog")])
def test_an_asymmetric_link_on_text_is_the_model_that_was_fitted(run, link, mirror):
    held, model_m = DATA.assign(yb=DATA["yb"].astype(bool)), OLS.fit("m ~ t + x", DATA)
    on_text, on_numbers = glm("binomial", link), glm("binomial", mirror)
    expected = run(model_m, on_numbers.fit("yb ~ t + m", DATA))
    assert_same(run(model_m, on_text.fit("yb ~ t + m", held)), expected, 1e-3)


def test_comparisons_as_responses(run):
    written = (
        BINOMIAL.fit("I(m > 0.5) ~ t + x", DATA),
        BINOMIAL.fit("I(yb > 0) ~ t + I(m > 0.5)", DATA),
    )
    stored = BINOMIAL.fit("mb ~ t + x", DATA), BINOMIAL.fit("yb ~ t + mb", DATA)
    assert_same(run(*written), run(*stored), 1e-4)


@pytest.mark.parametrize("values", [(1, 2), (-1, 1), (10.5, 20.5)])
def test_two_numbers_need_no_values(run, values):
    result = run(*linear_pair(DATA.assign(t=np.array(values)[DATA["t"]])))
    assert (result.control_value, result.treat_value) == values
    assert_same(result, run(*linear_pair(DATA)), 1e-4)


def test_one_value_of_two_implies_the_other():
    fits = linear_pair(DATA.assign(t=DATA["t"].map({0: "old", 1: "new"})))
    assert plug_in(*fits).control_value == "new"
    for given in ({"control_value": "old"}, {"treat_value": "new"}):
        assert plug_in(*fits, **given).d0 == pytest.approx(plug_in(*linear_pair(DATA)).d0)


def test_levels_declared_in_the_formula_give_the_order():
    held, term = (
        DATA.assign(t=DATA["t"].map({0: "old", 1: "new"})),
        "C(t, levels=['old', 'new'])",
    )
    assert plug_in(*linear_pair(held, f"m ~ {term}", f"y ~ {term} + m")).control_value == "old"


def test_labels_that_differ_in_case_are_listed():
    held = DATA.assign(t=np.where(DATA["t"], np.where(DATA["x"] > 0, "Yes", "yes"), "no"))
    with pytest.raises(ArgumentError, match="3 levels: 'no', 'yes', 'Yes'"):
        mediate(*linear_pair(held), treat="t")


def test_awkward_names(run):
    names = {"t": "tratamiento é", "m": "médiateur", "y": "out.come ~ $", "x": "class"}
    held = DATA.rename(columns=names)
    model_m = smf.ols('médiateur ~ Q("tratamiento é") + Q("class")', held).fit()
    model_y = smf.ols('Q("out.come ~ $") ~ Q("tratamiento é") + médiateur + Q("class")', held).fit()
    result = run(model_m, model_y, treat=unicodedata.normalize("NFD", names["t"]))
    assert_same(result, run(*linear_pair(DATA)))
    assert result.outcome == names["y"]


def test_numbers_as_names(run):
    held = DATA.rename(columns={"t": 0, "m": 2020, "x": 1, "school": 2})
    fits = linear_pair(held, "Q(2020) ~ Q(0) + Q(1)", "y ~ Q(0) + Q(2020) + Q(1)")
    assert_same(run(*fits, treat=0, cluster=2), run(*linear_pair(DATA), cluster=["school"]))


def test_the_word_levels_in_a_name_declares_nothing():
    words = {name: DATA[name].map({0: "no", 1: "Yes"}) for name in ("t", "yb")}
    held = DATA.assign(t_levels=words["t"], high_levels=words["yb"])
    fits = OLS.fit("m ~ t_levels", held), BINOMIAL.fit("high_levels ~ t_levels + m", held)
    expected = plug_in(OLS.fit("m ~ t", DATA), BINOMIAL.fit("yb ~ t + m", DATA))
    assert_same(plug_in(*fits, treat="t_levels"), expected, 1e-4)


@needs_statsmodels_15
def test_a_polars_categorical_sorts_as_text_whichever_row_is_first():
    words = {name: DATA[name].map({0: "no", 1: "yes"}) for name in ("t", "yb")}
    expected = plug_in(OLS.fit("m ~ t", DATA), BINOMIAL.fit("yb ~ t + m", DATA))
    for ascending in (True, False):
        held = pl.from_pandas(DATA.assign(**words).sort_values(["t", "yb"], ascending=ascending))
        held = held.cast({"t": pl.Categorical, "yb": pl.Categorical})
        result = plug_in(OLS.fit("m ~ t", held), BINOMIAL.fit("yb ~ t + m", held))
        np.testing.assert_allclose(estimates(result), estimates(expected), rtol=1e-6)


def test_a_value_of_a_single_precision_treatment():
    held = DATA.assign(t=(0.1 + 0.1 * DATA["t"]).astype("float32"))
    result = plug_in(*linear_pair(held), control_value=0.2)
    assert result.d0 == pytest.approx(-plug_in(*linear_pair(DATA)).d0)


def test_a_reference_level_does_not_choose_the_control_and_the_summary_says_so():
    held = DATA.assign(t=DATA["t"].map({0: "old", 1: "new"}))
    result = plug_in(*linear_pair(held, "m ~ C(t, Treatment('old'))"))
    assert result.control_value == "new"
    assert "whatever the reference" in result.notes[0]


def test_columns_named_like_functions(run):
    held = DATA.assign(C=1.0, log=2.0).rename(columns={"m": "center", "t": "I"})
    fits = smf.ols("center ~ I + x", held).fit(), smf.ols("y ~ I + center + x", held).fit()
    assert_same(run(*fits, treat="I"), run(*linear_pair(DATA)))


@pytest.mark.parametrize(
    "hold",
    [
        POLARS,
        lambda rows: {name: column.to_numpy() for name, column in rows.items()},
        lambda rows: rows.to_dict("list"),
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.set_axis(np.arange(len(rows)) // 3),
        lambda rows: rows.set_index(["school", "g"], drop=False),
        lambda rows: rows.set_axis(pd.date_range("2020", periods=len(rows))[::-1]),
    ],
    ids=["polars", "arrays", "lists", "nullable", "duplicate labels", "multi-index", "dates"],
)
def test_kinds_of_frame(run, hold):
    pair = "m ~ t + x + g", "y ~ t * m + g + np.square(x)"
    options = {"cluster": "school", "covariates": {"g": "b"}}
    assert_same(
        run(*linear_pair(hold(DATA), *pair), **options), run(*linear_pair(DATA, *pair), **options)
    )


@pytest.mark.parametrize("hold", [POLARS, lambda d: d.set_axis(np.arange(len(d)) % 7)])
def test_missing_values_and_empty_rows(run, hold):
    rows = DATA.astype({"t": float, "school": float})
    rows.loc[[0, 5, 299], "x"], rows.loc[[7, 8], "g"], rows.loc[20] = np.nan, None, None
    pair = "m ~ t + x + g", "y ~ t + m + x + g"
    result = run(*linear_pair(hold(rows), *pair), cluster=rows["school"].to_numpy())
    assert_same(result, run(*linear_pair(rows.dropna(), *pair), cluster="school"))
    assert (result.nobs, result.n_dropped) == (294, 6)


@pytest.mark.parametrize("labels", [np.arange(300), np.arange(300) % 7], ids=["unique", "repeated"])
@pytest.mark.parametrize("kind", [OLS, LOGIT, glm("binomial", "cloglog")], ids=str)
def test_dropobs_equals_fitting_on_the_shared_rows(run, kind, labels):
    rows = DATA.assign(yb=DATA["yb"].mask(DATA.index % 9 == 0), w=DATA["w"].mask(DATA.index < 12))
    rows = rows.set_axis(labels)
    fits = [(OLS.fit("m ~ t + w", d), kind.fit("yb ~ t + m", d)) for d in (rows, rows.dropna())]
    assert_same(run(*fits[0], dropobs=True), run(*fits[1]), 1e-4)


def test_the_same_rows_in_frames_that_differ(run):
    rows = DATA.assign(x=DATA["x"].mask(DATA.index % 11 == 0))
    model_m, model_y = linear_pair(rows)
    expected = run(model_m, model_y, cluster="school")
    for other in (rows.dropna(), rows.dropna().reset_index(), rows.sample(frac=1, random_state=0)):
        shuffled = rows["school"].sample(frac=1, random_state=1)
        assert_same(run(model_m, linear_pair(other)[1], cluster=shuffled), expected)


@pytest.mark.parametrize("kind", [OLS, BINOMIAL], ids=str)
@pytest.mark.parametrize("categories", [["refused", "a", "b", "c"], ["a", "b", "unasked", "c"]])
def test_unused_categories(kind, categories):
    held = DATA.assign(
        g=pd.Categorical(DATA["g"], categories), t=pd.Categorical(DATA["t"], [9, 0, 1])
    )
    results = [
        plug_in(OLS.fit("m ~ t * g", rows), kind.fit("yb ~ t + m + g", rows))
        for rows in (held, DATA)
    ]
    assert_same(*results, 1e-3)


def test_frequency_weights_are_repeated_rows():
    repeats = np.random.default_rng(0).integers(0, 4, len(DATA))
    long = DATA.loc[DATA.index.repeat(repeats)]

    def fits(rows, **weights):
        model_m = smf.glm("m ~ t * x", rows, **weights).fit()
        return model_m, smf.glm("yb ~ t + m", rows, family=sm.families.Binomial(), **weights).fit()

    counted, repeated = fits(DATA, freq_weights=repeats), fits(long)
    for options in (
        {},
        {"robust_se": True},
        {"cluster": "school"},
        {"boot": True, "boot_ci_type": "bca"},
        {"boot": True, "cluster": "school"},
    ):
        results = [mediate(*f, treat="t", sims=200, rng=1, **options) for f in (counted, repeated)]
        assert_same(*results, 1e-2)
        assert results[0].nobs == len(long)


def test_whole_sampling_weights_give_the_estimate_of_repeated_rows():
    weights = np.random.default_rng(0).integers(1, 4, len(DATA))
    long, pair = DATA.loc[DATA.index.repeat(weights)], ("m ~ t * x", "y ~ t * m + m:x")
    weighted = plug_in(*(OLS.fit(formula, DATA, weights) for formula in pair))
    np.testing.assert_allclose(estimates(weighted), estimates(plug_in(*linear_pair(long, *pair))))


def test_rows_of_zero_weight_do_not_count(run):
    weights = DATA["w"] * (DATA.index % 5 > 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = [
            (
                OLS.fit("m ~ t + x", DATA[kept], weights[kept]),
                BINOMIAL.fit("yb ~ t + m", DATA[kept], weights[kept]),
            )
            for kept in (weights >= 0, weights > 0)
        ]
    assert_same(run(*fits[0]), run(*fits[1]), 1e-4)


@pytest.mark.parametrize("kind", [OLS, BINOMIAL], ids=str)
def test_units_far_from_one(run, kind):
    held = DATA.assign(x=2000 + DATA["x"], m=5e4 + 1e3 * DATA["m"])
    fits = [(OLS.fit("m ~ t + x", d), kind.fit("yb ~ t * m + x", d)) for d in (held, DATA)]
    assert_same(run(*fits[0]), run(*fits[1]), 1e-2)


def test_pickled_fits(run):
    fits = linear_pair(DATA, formula_y="y ~ t + m + I(m**2) + g")
    assert_same(run(*pickle.loads(pickle.dumps(fits))), run(*fits))


def test_nothing_of_the_users_is_changed(run):
    def shifted(values):
        values += 1
        return values

    rows = DATA.assign(y=DATA["y"].mask(DATA.index < 5))
    fits = (
        smf.ols("m ~ t + g", rows).fit(),
        smf.ols("y ~ t * bs(m, df=4) + shifted(x + 0)", rows).fit(),
    )

    def state():
        arrays = [a for fit in fits for a in (fit.params, fit.model.exog, fit.model.endog)]
        return [np.array(a) for a in (*arrays, fits[1].predict(rows), np.random.get_state()[1])]  # noqa: NPY002

    before, copy = state(), rows.copy(deep=True)
    run(*fits, dropobs=True, cluster="school", covariates={"g": "a", "x": 1})
    pd.testing.assert_frame_equal(rows, copy)
    for old, new in zip(before, state(), strict=True):
        np.testing.assert_array_equal(old, new)


def test_data_sets():
    shapes = [datasets.load(name).shape for name in datasets.FROM_R]
    assert shapes == [(899, 17), (265, 15), (568, 5), (9679, 13), (1000, 7), (2000, 7)]
    jobs = datasets.load("jobs")
    assert list(jobs["work1"].cat.categories) == ["psyump", "psyemp"]
    assert list(datasets.load("framing")["cond"].cat.categories) == ["1", "2", "3", "4"]
    jobs["age"] = 0
    assert datasets.load("JOBS")["age"].min() > 0
    assert "Vinokur" in datasets.describe("jobs")
    with pytest.raises(ArgumentError, match="Did you mean 'framing'"):
        datasets.load("fraiming")
