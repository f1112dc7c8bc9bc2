"""The result's fields, tables, summary and plot."""

import dataclasses
import io
import pickle
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.formula.api as smf

from pymediate import ArgumentError, mediate
from pymediate.inference import blocks
from tests.support import linear_pair, simulate

DATA = simulate(300)
PLAIN = mediate(*linear_pair(DATA), treat="t", rng=1)
BY_ARM = mediate(*linear_pair(DATA, formula_y="y ~ t * m + x"), treat="t", conf_level=0.9, rng=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_tidy_draws_and_r_fields_agree():
    table, draws = BY_ARM.tidy(), BY_ARM.draws
    assert list(table) == "effect arm estimate std_error conf_low conf_high p_value".split()  # noqa: SIM905
    assert draws.shape == (1000, 10)
    effects = {"d": "acme", "z": "ade", "n": "prop_mediated", "t": "total"}
    for name, row in zip(draws, table.itertuples(), strict=True):
        sims = getattr(BY_ARM, f"{name}_sims")
        np.testing.assert_array_equal(sims, draws[name])
        assert row.effect == effects[name[0]]
        assert row.arm == {"0": "control", "1": "treated"}.get(name[-1], "average")
        assert row.estimate == getattr(BY_ARM, "tau_coef" if name == "tau" else name)
        assert (row.conf_low, row.conf_high) == getattr(BY_ARM, f"{name}_ci")
        assert (row.conf_low, row.conf_high) == pytest.approx(np.quantile(sims, [0.05, 0.95]))
        assert row.p_value == getattr(BY_ARM, f"{name}_p")
        assert row.p_value == 2 * min(np.mean(sims > 0), np.mean(sims < 0))
        assert row.std_error == pytest.approx(sims.std(ddof=1))


def test_quasi_bayes_estimates_are_means_and_proportions_medians():
    assert BY_ARM.d1 == pytest.approx(BY_ARM.d1_sims.mean())
    assert BY_ARM.n1 == np.median(BY_ARM.n1_sims)
    assert BY_ARM.n_avg == (BY_ARM.n0 + BY_ARM.n1) / 2


def test_the_result_is_frozen_and_pickles():
    for name in ("d0", "nobs", "draws", "anything"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(PLAIN, name, 0)
    before = PLAIN.tidy()
    PLAIN.d0_sims[:] = 0
    for frame in (PLAIN.draws, PLAIN.tidy()):
        frame.iloc[:, 2:] = 0.0
    assert PLAIN.tidy().equals(before)
    assert pickle.loads(pickle.dumps(PLAIN)).summary() == PLAIN.summary()


def test_the_summary_has_four_rows_or_ten():
    assert str(PLAIN) == repr(PLAIN) == repr(PLAIN.summary())
    assert "(control)  " not in str(PLAIN)
    assert str(BY_ARM).count("ACME (") == 3
    assert "90% CI Lower" in str(BY_ARM)
    for fact in (
        "t = 1 (treated) vs 0 (control)",
        "mean of y",
        "300 (0 rows dropped)",
        "Quasi-Bay",
    ):
        assert fact in str(PLAIN)
    line = next(line for line in str(PLAIN).splitlines() if line.startswith("ACME"))
    assert [float(cell) for cell in line.split()[1:4]] == pytest.approx(
        [PLAIN.d0, *PLAIN.d0_ci], abs=5e-4
    )


@pytest.mark.parametrize(
    ("sims", "floor"), [(100, "<0.020 *"), (1000, "<0.002 **"), (30_000, "<0.00007 ***")]
)
def test_p_values_are_floored_at_their_resolution(sims, floor):
    summary = mediate(*linear_pair(DATA), treat="t", sims=sims, rng=1).summary()
    assert f"{floor}\n" in summary


def test_notes():
    def notes(rows, **arguments):
        return " ".join(mediate(*linear_pair(rows), treat="t", rng=1, **arguments).notes)

    assert not PLAIN.notes
    assert "unstable" in notes(DATA.assign(y=DATA.y - PLAIN.tau_coef * DATA.t))
    assert "opposite signs" in notes(DATA.assign(y=DATA.y - 3 * DATA.t))
    assert "outside its observed range" in notes(DATA.assign(t=DATA.t + DATA.w + 20))
    assert "only 3 clusters" in notes(DATA, cluster="g")


def test_users_text_stays_text():
    name = r"<script>$\frac$ & _{"
    rows = DATA.rename(columns={"y": name}).assign(t=DATA.t.map({0: "<a>", 1: "<b>"}))
    result = mediate(
        smf.ols("m ~ t", rows).fit(), smf.ols("Q(name) ~ t + m", rows).fit(), treat="t"
    )
    assert "<b>" not in result._repr_html_()
    result = mediate(*linear_pair(rows, "m ~ t", f"Q({name!r}) ~ t + m"), treat="t")
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>" not in result.summary()._repr_html_()
    ax = result.plot()
    ax.figure.canvas.draw()
    assert name in ax.get_xlabel()


def test_the_plot_shows_the_table():
    _, given = plt.subplots()
    ax = BY_ARM.plot(ax=given)
    assert ax is given
    drawn = [tuple(line.get_xdata()) for line in ax.lines[1:]]
    expected = [("d1", "d1"), ("d0", "d0"), ("z1", "z1"), ("z0", "z0"), ("tau", "tau_coef")]
    assert drawn[::2] == [getattr(BY_ARM, f"{name}_ci") for name, _ in expected]
    assert drawn[1::2] == [(getattr(BY_ARM, name),) for _, name in expected]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["ACME", "ADE", "Total effect"]
    assert len(PLAIN.plot(effect_type="indirect").lines) == 3
    with pytest.raises(ArgumentError, match="Did you mean 'treated'"):
        PLAIN.plot(treatment="treat")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "delay", "is_shown"),
    [
        (io.StringIO, True, 60, True),
        (io.StringIO, None, 0, False),
        (Terminal, None, 0, True),
        (Terminal, None, 60, False),
        (Terminal, False, 0, False),
    ],
)
def test_progress(monkeypatch, stream, progress, delay, is_shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(blocks, "_PROGRESS_DELAY_SECONDS", delay)
    mediate(*linear_pair(DATA), treat="t", boot=True, sims=50, progress=progress)
    assert ("Refitting" in sys.stderr.getvalue()) == is_shown
