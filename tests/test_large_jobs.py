"""Limits, and the ways in which large calls keep their memory down."""

import threading
import tracemalloc
from concurrent.futures import CancelledError
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from tqdm import tqdm

import pymediate as pm
from pymediate.arrays import chunks
from pymediate.inference.blocks import Runner
from pymediate.inference.workers import checkpoint
from tests.calls import JOBS, linear_fits, result


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def wide_fits():
    data = JOBS.assign(g=np.arange(len(JOBS)) % 140)
    return [
        smf.ols(f"{start} + age + C(g)", data).fit()
        for start in ("job_seek ~ treat", "depress2 ~ treat * job_seek")
    ]


def refused(words, call):
    with pytest.raises(pm.ArgumentError, match=words):
        call()


def test_input_past_a_limit_is_refused_before_it_takes_memory():
    fits, names = wide_fits(), [f"v{k}" for k in range(300)]
    wide = pm.mediate(*fits, treat="treat", sims=10)
    for words, call in [
        ("Pass sims=", lambda: pm.mediate(*fits, treat="treat", sims=10**6)),
        ("Pass sims=", lambda: pm.medsens(wide, sims=10**6)),
        ("Pass sims=", lambda: pm.effect_curve(result(), "age", range(200), sims=10**6)),
        ("1 to 200 values", lambda: pm.effect_curve(result(), "age", range(10**12))),
        ("90,000 analyses", lambda: pm.mediations(JOBS, "treat", names, names)),
        ("draws in all", lambda: pm.mediations(JOBS, "treat", names, "y", sims=10**6)),
        ("up to 4096", lambda: pm.mediate(*fits, treat="treat", n_jobs=10**6)),
        ("Did you mean 'sims'", lambda: pm.four_way(result(), 3, sim=10)),
    ]:
        assert peak_of(partial(refused, words, call)) < 100e6


def test_a_long_curve_has_the_draws_of_a_short_one():
    drawn = pm.mediate(*linear_fits(), treat="treat", sims=4000, rng=1, target="sample")
    short, long = (pm.effect_curve(drawn, "age", at).tidy() for at in ([20, 60], [20, 60, 40]))
    pd.testing.assert_frame_equal(short, long.iloc[: len(short)])


def test_a_long_curve_shares_the_error_of_sampling_rows():
    """The ACME at x is x times the mean of w, whose error is all there is."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(500, 4)), columns=["x", "w", "e", "u"])
    data = data.eval("t = index % 2 \n m = t * x * w + e / 100 \n y = m + u / 100")
    fits = smf.ols("m ~ t * x * w", data).fit(), smf.ols("y ~ t + m", data).fit()
    curve = pm.effect_curve(pm.mediate(*fits, treat="t", sims=3000, rng=1), "x", [1, 2, 3])
    acme = curve._estimates.draws[..., 0]
    np.testing.assert_allclose(acme.std(axis=0), np.array([1, 2, 3]) * data["w"].sem(), rtol=0.05)
    assert np.corrcoef(acme.T).min() > 0.99


def test_a_curve_holds_one_value_at_a_time():
    drawn = pm.mediate(*wide_fits(), treat="treat", sims=10)
    few, many = (peak_of(lambda n=n: pm.effect_curve(drawn, "age", range(n))) for n in (3, 9))
    assert many < 1.2 * few


def test_a_task_ends_at_its_checkpoint_once_its_call_has_failed():
    started, ended = threading.Event(), threading.Event()

    def task(block):
        if block.start == 0:
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        try:
            while not ended.wait(0.001):
                checkpoint()
        except CancelledError:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        Runner(2).map(task, chunks(2, 1), 1, "")
    was_ended = ended.wait(60)
    ended.set()
    assert was_ended


def test_an_interrupt_while_a_bar_is_drawn_leaves_tqdm_unlocked(monkeypatch):
    """Its monitor thread would wait for the lock, and some versions wait for that at exit."""

    def interrupt(*arguments, **options):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(tqdm, "display", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Runner(1, progress=True).map(str, chunks(2, 1), 1, "")
    other = threading.Thread(target=tqdm.write, args=[""], daemon=True)
    other.start()
    other.join(10)
    assert not other.is_alive()
