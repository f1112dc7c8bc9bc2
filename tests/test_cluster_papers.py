"""attribute, mediate_mmm and mediate_regts on a Dask cluster on loopback, and under Ctrl-C."""

import pickle
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

from pymediate import MMMRegressor, attribute
from pymediate.analyses.regts import fitting
from pymediate.inference.workers import Job
from tests.mmm_study import simulate
from vignettes import regts
from vignettes.attribution import D1, design_d1


def attribution():
    options = {"components": "shared_mean", "starts": 2, "sims": 20, "rng": 1}
    fit = attribute(design_d1(500, np.random.default_rng(1)), **D1, **options)
    return [fit.tidy(), fit.distributions]


def many_to_many():
    fit = simulate(0, 60, 20, 34, 2, confounding=0.5).fit(folds=2)
    resampled = [fit.stability(3, rng=1).alpha, fit.cross_validate(2, rng=1)]
    return [fit.alpha, fit.beta, fit.tidy(), *resampled]


def regressor():
    data = simulate(0, 60, 10, 4, 2).data
    model = MMMRegressor(["m0", "m1"], penalty="group", strength=0.1)
    return [model.fit(data.filter(regex="^[xm]"), data[["y0", "y1"]]).result_.indirect]


def chains(is_binary=False, **options):
    rng = np.random.default_rng(0)
    data = regts.simulate(regts.exposures(11, rng), rng)
    data["y"] = data["y"] > 0 if is_binary else data["y"]
    fit = regts.analyse(data, **{"draws": 30, "burn": 15, "chains": 3, "rng": 1} | options)
    return [fit.draws, fit.tidy(), fit.predict(data[:3])]


def probit_chains():
    return chains(is_binary=True)


@pytest.mark.parametrize(
    ("call", "n_sent", "fewest_rounds"),
    [
        (attribution, 2, 6),  # The starts, and the resamples.
        (many_to_many, 9, 1),  # Two stages, five steps of tidy(), and two kinds of refit.
        (regressor, 2, 1),
        (chains, 2, 5),  # The chains, and the predictions.
        (probit_chains, 3, 5),  # The effects too.
    ],
)
def test_a_cluster_gets_the_data_once_and_gives_the_same_numbers(
    client, monkeypatch, call, n_sent, fewest_rounds
):
    monkeypatch.setattr(fitting, "_LONGEST_STRIDE", 10)
    monkeypatch.setattr(fitting, "_TASK_NS", 1)
    with parallel_config(n_jobs=1):
        alone = call()
    rounds, send = defaultdict(list), Job._in_processes

    def recorded(job, items):
        rounds[job].append(max(len(pickle.dumps(item)) for item in items))
        return send(job, items)

    monkeypatch.setattr(Job, "_in_processes", recorded)
    with parallel_config("dask"):
        shared = call()
    for ours, theirs in zip(alone, shared, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    # A job holds data, which a worker gets once. A task adds only a start or a state.
    assert len(rounds) == n_sent
    assert max(map(len, rounds.values())) >= fewest_rounds
    assert max(map(max, rounds.values())) < 12_000


INTERRUPTED = """
import signal, threading, time
from dataclasses import replace
import numpy as np
import pymediate
from tests.mmm_study import simulate
from vignettes.attribution import D1, design_d1

signal.signal(signal.SIGINT, signal.default_int_handler)
fit = simulate(0, 200, 300, 2000, 1).fit(strength=10)
fit = replace(fit, _penalty=replace(fit._penalty, strengths=(None, None), folds=20))
tall = design_d1(20_000, np.random.default_rng(0))
tall["event"] = tall["w"] > 0
roles = {"exposures": ["z", "m"], "mediators": "x1", "outcome": "event"}
for call in [
    lambda: fit.cross_validate(n_jobs=2),
    lambda: pymediate.attribute(tall, **D1, monotone=False, starts=100, n_jobs=2),
    lambda: pymediate.mediate_regts(tall, **roles, burn=10**6, chains=2, n_jobs=2),
]:
    def pool():
        return [t for t in threading.enumerate() if t.name.startswith("ThreadPool")]

    def announce():
        while not pool():
            time.sleep(0.01)
        print("running", flush=True)

    threading.Thread(target=announce).start()
    try:
        call()
    except KeyboardInterrupt:
        while pool():
            time.sleep(0.01)
        print("stopped", flush=True)
"""


def test_an_interrupt_stops_a_long_refit_search_or_chain():
    """The watchdog only bounds a hang: a refit, or a chain, would take minutes to finish."""
    command, root = [sys.executable, "-c", INTERRUPTED], Path(__file__).parent.parent
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root) as process:
        watchdog = threading.Timer(90, process.kill)
        watchdog.start()
        lines = []
        for line in process.stdout:
            lines.append(line.strip())
            if line == "running\n":
                process.send_signal(signal.SIGINT)
        watchdog.cancel()
    assert lines == ["running", "stopped"] * 3
