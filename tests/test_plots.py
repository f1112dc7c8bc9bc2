"""Plots stay readable, whatever the names."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymediate
from pymediate import ArgumentError
from pymediate.models import lm, lmer, polr


def long(name):
    return f"_{name}: self-reported $\\cost in US$ over the past twelve months (wave_2)"


T, M, M2, Y, AGE, SITE, GRADE = map(long, ["t", "m", "m2", "y", "age", "site", "grade"])
OPTIONS = {"treat": T, "sims": 50, "rng": 1}


def simulate():
    rng = np.random.default_rng(0)
    t, site, (age, *errors) = np.arange(200) % 2, np.arange(200) % 5, rng.normal(size=(4, 200))
    m = t + errors[0]
    y = m + site + errors[2]
    grade = pd.qcut(y, 3, labels=list(map(long, "abc")))
    columns = {T: t, AGE: age, M: m, M2: m + errors[1], Y: y, GRADE: grade}
    return pd.DataFrame(columns | {SITE: list(map(long, site))})


DATA = simulate()


def fit(response, *terms, fitter=lm, extra=""):
    return fitter(f"`{response}` ~ " + " + ".join(f"`{term}`" for term in terms) + extra, DATA)


@cache
def result():
    return pymediate.mediate(fit(M, T, AGE, SITE), fit(Y, T, M, AGE, SITE), **OPTIONS)


def chain():
    return pymediate.mediate([fit(M, T, AGE), fit(M2, T, M)], fit(Y, T, M, M2), **OPTIONS)


def many_to_many():
    return pymediate.mediate_mmm(DATA, exposures=[T, AGE], mediators=[M, M2], outcomes=[Y], rng=1)


def attribution():
    counts = pymediate.datasets.load("asbestos").rename(columns=long)
    first, second, outcome, weights = map(long, ["smoking", "asbestos", "cancer", "count"])
    return pymediate.attribute(
        counts, exposures=[first, second], outcome=outcome, weights=weights, sims=0
    )


PLOTS = {
    "sensitivity": lambda: pymediate.medsens(result(), effect_type="both").plot(),
    "levels": lambda: pymediate.effect_curve(result(), SITE).plot(),
    "chain": lambda: chain().plot(),
    "curves": lambda: pymediate.effect_curve(chain(), AGE, [0, 1]).plot(),
    "ordered": lambda: pymediate.mediate(
        fit(M, T), fit(GRADE, T, M, fitter=polr), **OPTIONS
    ).plot(),
    "groups": lambda: pymediate.mediate(
        fit(M, T), fit(Y, T, M, fitter=lmer, extra=f" + (1 | `{SITE}`)"), **OPTIONS
    ).plot(by="group"),
    "batch": lambda: pymediate.mediations(DATA, T, [M, M2], Y, sims=50, rng=1).plot()[0],
    "heat map": lambda: many_to_many().plot(),
    "shares": lambda: attribution().plot(),
}


@pytest.mark.parametrize("name", PLOTS)
def test_long_names_fit_in_the_figure_and_leave_room_for_the_data(name):
    ax = PLOTS[name]()
    figure = ax.figure
    figure.draw_without_rendering()
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.02
    assert ax.bbox.width / figure.dpi > 2.5
    plt.close(figure)


def test_what_cannot_be_plotted_is_refused_before_a_figure_is_made():
    before = plt.get_fignums()
    with pytest.raises(ArgumentError, match="needs several parallel mediators"):
        result().plot(effect_type="complement")
    with pytest.raises(ArgumentError, match="would have 0 lines"):
        result().plot(effect_type=[])
    with pytest.raises(ArgumentError, match="ax must hold 1 Axes of matplotlib; got 'treated'"):
        result().plot("treated")
    assert plt.get_fignums() == before
