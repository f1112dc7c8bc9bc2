"""Labels and formulas that fit, but not as the user meant, are named; tables stay readable."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pymediate
from pymediate import ArgumentError, DataError, ModelError, mediate, table
from pymediate.models import lm
from tests.support import linear_pair, simulate

DATA = simulate(200)
STEPS = np.arange(200) % 20


def analyse(rows, term="x", **options):
    fits = linear_pair(rows, f"m ~ t + {term}", f"y ~ t + m + {term}")
    return mediate(*fits, treat="t", method="delta", **options)


def notes(rows, term="x", **options):
    return " ".join(analyse(rows, term, **options).notes)


def test_spellings_of_a_treatment_are_named():
    rows = DATA.assign(t=np.where(DATA["t"], np.where(STEPS < 3, "Drug ", "drug"), "control"))
    with pytest.raises(ArgumentError, match=r"3 levels.*'drug', 'Drug ' of 't' count as different"):
        analyse(rows)
    assert "count as different" in notes(rows, control_value="control", treat_value="drug")


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (STEPS.astype(str), "numbers stored as text, which count as 20"),
        (np.where(STEPS == 0, "n/a", STEPS.astype(str)), "numbers stored as text"),
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(STEPS, "D"), "dates or times"),
    ],
)
def test_a_quantity_fitted_as_categories_is_named_unless_they_were_asked_for(column, words):
    rows = DATA.assign(w=column)
    assert words in notes(rows, "w")
    assert "categories" not in notes(rows, "C(w)") + notes(rows.astype({"w": "category"}), "w")


def test_adjust_refuses_numbers_stored_as_text():
    with pytest.raises(DataError, match="The covariate 'w' holds numbers stored as text"):
        pymediate.multimed("y", "m", "x", "t", ["w"], data=DATA.assign(w=STEPS.astype(str)))


@pytest.mark.parametrize(
    ("control", "treated"),
    [
        ("Placebo", "drug"),
        ("Control", "Active"),
        ("untreated", "treated"),
        ("Waiting list", "CBT"),
        ("inactive", "active"),
    ],
)
def test_the_alphabet_does_not_reverse_a_contrast(control, treated):
    rows = DATA.assign(t=DATA["t"].map({0: control, 1: treated}))
    for held in (rows, rows.astype({"t": "category"}), rows.convert_dtypes()):
        assert analyse(held).d0 == pytest.approx(analyse(DATA).d0)
    assert f"The control is {control}, by its label" in notes(rows)
    ordered = rows.assign(t=pd.Categorical(rows["t"], [treated, control], ordered=True))
    assert analyse(ordered).d0 == pytest.approx(-analyse(DATA).d0)
    assert f"pass control_value={control!r}" in notes(ordered)
    as_r = pymediate.r.replay(*linear_pair(rows), treat="t", seed=1, sims=5)
    assert as_r.control_value == treated
    mended = analyse(rows, control_value=control)
    assert mended.notes == analyse(DATA).notes
    assert mended.d0 == pytest.approx(analyse(DATA).d0)


def test_a_result_keeps_its_own_copy_of_the_columns():
    rows = DATA.copy()
    design = analyse(rows)._origin.setup.problem.outcome.design
    assert np.shares_memory(design.data["x"], design.factors["x"].fitted)
    assert not np.shares_memory(design.data["x"], rows["x"].to_numpy())


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("t + name", "201 coefficients, of which 199 are for name"),
        (f"({' + '.join(f'I(x + {k})' for k in range(40))})^40", "over 10,000 terms"),
        ("bs(x, df = 1e6)", "up to 1000 degrees"),
        ("poly(x, 1e9, raw = TRUE)", "from 1 to 1000"),
        ("I(x %in% 1:1e10)", "up to 1,000,000 steps"),
    ],
    ids=range(5),
)
def test_a_formula_past_the_limits_is_refused(terms, words):
    with pytest.raises(ModelError, match=words):
        lm(f"y ~ {terms}", DATA.assign(name=[f"p{k}" for k in range(200)]))


def test_a_frame_without_rows_is_refused():
    with pytest.raises(DataError, match="no rows"):
        lm("y ~ t", DATA[:0])


def test_a_table_shows_small_effects_and_differing_levels():
    small = analyse(DATA.assign(y=DATA["y"] / 1e5))
    frame = table({"a": small, "b": analyse(DATA, conf_level=0.9)}, "frame")
    assert list(frame) == ["a [95% CI]", "b [90% CI]"]
    assert float(frame.iloc[0, 0].split()[0]) == pytest.approx(small.d0, rel=0.05)
    assert table(small, "frame", digits=2).iloc[0, 0] == "0.00 [0.00, 0.00]"


def test_a_table_keeps_the_arms_of_effects_that_have_no_average():
    jobs = pymediate.datasets.load("jobs")
    formulas = "comply ~ treat", "job_seek ~ comply + treat", "depress2 ~ job_seek + comply + treat"
    result = pymediate.ivmediate(*(lm(f, jobs) for f in formulas), enc="treat", ci=False)
    cells = table(result, "frame").iloc[:, 0]
    assert len(cells) == 5
    assert cells["ACME (treated)"] == f"{result.dc1:.3f}"


def test_a_table_displays_as_one():
    text = pickle.loads(pickle.dumps(table({"<b>$": analyse(DATA)})))
    assert repr(text) == text
    assert "<th>&lt;b&gt;$</th>" in text._repr_html_()


@pytest.mark.parametrize(
    "labels",
    [("conventional", "no-till"), ("ambient", "N"), ("attention control", "negative mood")],
)
def test_a_treatment_that_starts_like_a_denial_stays_the_treatment(labels):
    rows = DATA.assign(t=DATA["t"].map(dict(enumerate(labels))))
    assert analyse(rows).d0 == pytest.approx(analyse(DATA).d0)
