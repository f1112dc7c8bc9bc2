"""Work on a real Dask cluster, on the loopback interface, and in loky's processes."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from distributed import get_task_stream
from distributed.diagnostics.plugin import WorkerPlugin
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

import pymediate
from pymediate import ModelError, mediate, mediations, medsens
from pymediate.arrays import chunks
from pymediate.inference.blocks import Runner
from tests import several
from tests.calls import CALLS, JOBS, linear_fits
from tests.families import LINEAR, MEDIATORS, OUTCOMES, simulate_pair

BLOCKS = chunks(40, 1)
SIDES = [(m, LINEAR) for m in MEDIATORS] + [(LINEAR, y) for y in OUTCOMES if y is not LINEAR]


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first.tidy(), second.tidy(), check_exact=True)


def on_cluster(client, call):
    """Return the result, and how many batches of work the cluster ran for it."""
    with get_task_stream(client) as stream, parallel_config("dask"):
        result = call()
    return result, sum("batch_of" in str(task["key"]) for task in stream.data)


def assert_same_on_cluster(client, call):
    remote, n_batches = on_cluster(client, call)
    assert n_batches
    assert_identical(remote, call(n_jobs=1))


@pytest.mark.parametrize(("mediator", "outcome"), SIDES, ids=str)
def test_every_family_gives_the_same_numbers(client, mediator, outcome):
    rows = simulate_pair(mediator, outcome, 200)
    fits = mediator.fit("m ~ t + x", rows), outcome.fit(f"y ~ t + {outcome.term} + x", rows)
    run = partial(mediate, *fits, treat="t", rng=1, **outcome.options)
    assert_same_on_cluster(client, partial(run, sims=4, boot=True))


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.resamples])
def test_every_call_gives_the_same_numbers(client, name):
    assert_same_on_cluster(client, CALLS[name].prepare())


@pytest.mark.parametrize(
    "options", [{}, {"method": "delta"}, {"boot": True, "boot_ci_type": "bca"}], ids=str
)
def test_a_formula_may_call_a_local_function(client, options):
    def bend(values):
        return np.tanh(values / 3)

    kinds = ["normal", "logit"]
    data = several.simulate(kinds, 100)
    fits = several.fit_mediators(kinds, data), smf.logit("yb ~ t + bend(m0) + m1", data).fit(disp=0)
    assert_same_on_cluster(client, partial(mediate, *fits, treat="t", sims=40, rng=1, **options))


@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", 2), ("threading", 3), ("sequential", 2)])
def test_other_back_ends_give_the_same_numbers(backend, n_jobs):
    run = partial(mediate, *linear_fits(), treat="treat", boot=True, rng=1)
    with parallel_config(backend, n_jobs=n_jobs):
        shared = run()
    assert_identical(shared, run(n_jobs=1))


def test_a_batch_sends_whole_analyses_and_its_results_can_be_followed_up(client):
    def bend(values):
        return np.tanh(values / 40)

    # Neither can be pickled, and no formula needs them.
    lock = threading.Lock()
    data = JOBS.assign(locks=lock)
    columns = "treat", ["job_seek", "job_dich"], ["depress2", "depress1"]
    with get_task_stream(client) as stream, parallel_config("dask"):
        remote = mediations(data, *columns, "bend(age)", boot=True, sims=50, rng=1)
    assert sum("Parcel" in str(task["key"]) for task in stream.data) == 1
    assert_identical(remote, mediations(data, *columns, "bend(age)", boot=True, sims=50, rng=1))
    by_hand = [
        smf.ols("job_seek ~ treat + bend(age)", JOBS).fit(),
        smf.ols("depress2 ~ treat + job_seek + bend(age)", JOBS).fit(),
    ]
    data["job_seek"] = 0.0
    np.testing.assert_allclose(remote[0].model_y.params, by_hand[1].params)
    np.testing.assert_allclose(medsens(remote[0]).d0, medsens(mediate(*by_hand, treat="treat")).d0)
    # The default draws of a follow-up are the result's own.
    total = pymediate.controlled_direct(remote[3], 1).tidy().iloc[1]
    assert total["conf_low"] == pytest.approx(remote[3].tau_ci[0])


def test_an_error_on_a_worker_names_its_analysis(client):
    data = JOBS.assign(copy=JOBS["treat"])
    with parallel_config("dask"), pytest.raises(ModelError, match=r"In depress2\.treat\.copy: "):
        mediations(data, "treat", ["job_seek", "copy"], "depress2", sims=10)


def test_a_call_inside_a_task_stays_on_its_worker(client):
    def study(seed):
        return mediate(*linear_fits(), treat="treat", boot=True, sims=50, rng=seed)

    results, n_batches = on_cluster(client, lambda: Parallel()(delayed(study)(k) for k in (0, 1)))
    assert n_batches == 2
    assert_identical(results[1], study(1))


@dataclass
class Logged:
    """A task that writes a line each time it is sent, and each time it arrives."""

    folder: Path

    def __getstate__(self):
        self._log("sent")
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        self._log("arrived")

    def __call__(self, block):
        return os.getpid()

    def _log(self, name):
        with (self.folder / name).open("a") as log:
            print(os.getpid(), file=log)


@pytest.mark.parametrize("backend", ["dask", "loky"])
def test_the_data_is_sent_once(client, tmp_path, backend):
    with parallel_config(backend):
        workers = set(Runner(2).map(Logged(tmp_path), BLOCKS, 0, ""))
    sent, arrived = ((tmp_path / name).read_text().split() for name in ("sent", "arrived"))
    assert os.getpid() not in workers
    assert sent == [str(os.getpid())]
    # Dask may drop an idle worker's copy, which the worker then fetches from another.
    assert len(workers) <= len(arrived) <= len(workers) + 2 * (backend == "dask")


ENDLESS = """
import signal, sys
import statsmodels.formula.api as smf
from distributed import Client
from joblib import parallel_config
import pymediate

signal.signal(signal.SIGINT, signal.default_int_handler)
data = pymediate.datasets.load("jobs").sample(20_000, replace=True, random_state=0)
fits = smf.ols("age ~ treat", data).fit(), smf.logit("job_dich ~ treat + age", data).fit(disp=0)
with Client(sys.argv[1]):
    for backend in sys.argv[2:]:
        print(f"\\n{backend}", file=sys.stderr)
        try:
            with parallel_config(backend, n_jobs=2):
                pymediate.mediate(*fits, treat="treat", boot=True, sims=10**6, progress=True)
        except KeyboardInterrupt:
            print(backend, flush=True)
"""
# Only a bound on a hang: one such call would take many times as long.
PATIENCE = 60


def test_a_real_interrupt_ends_a_call_and_frees_its_workers(client):
    backends = ["dask", "loky", "threading"]
    command = [sys.executable, "-c", ENDLESS, client.scheduler.address, *backends]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            for backend in backends:
                assert f"{backend}\n" in process.stderr
                assert any("/1000000" in bar and " 0/" not in bar for bar in process.stderr)
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == f"{backend}\n"
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    workers = list(client.nthreads())
    assert [client.submit(str, at, workers=at).result(PATIENCE) for at in workers] == workers


@dataclass
class Fatal(WorkerPlugin):
    """Ends the first worker to finish a batch, before it can hand the batch over."""

    mark: Path

    def transition(self, key, start, finish, **others):
        if "batch_of" in str(key) and finish == "memory":
            try:
                self.mark.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


def test_a_killed_worker_loses_nothing(client, tmp_path):
    """The first batch runs on the worker that made the only copy of the data."""
    run = partial(mediate, *linear_fits(), treat="treat", boot=True, rng=1)
    client.register_plugin(Fatal(tmp_path / "killed"), name="fatal")
    with parallel_config("dask"):
        remote = run()
    assert (tmp_path / "killed").exists()
    assert_identical(remote, run(n_jobs=1))


def test_calls_from_several_threads_restore_the_threads_of_blas():
    fits = linear_fits()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda k: mediate(*fits, treat="treat", sims=100), range(8)))
        assert threadpool_info() == before
