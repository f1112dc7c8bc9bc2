"""Work on a real Dask cluster, on the loopback interface."""

import _thread
import os
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from joblib import parallel_config

from pymediate import mediate
from pymediate.arrays import chunks
from pymediate.inference.blocks import Runner
from tests import several

BLOCKS = chunks(40, 1)


@pytest.mark.parametrize("method", ["quasi-bayes", "bootstrap"])
def test_a_seed_gives_the_same_numbers_with_a_local_function(client, method):
    def bend(values):
        return np.tanh(values / 3)

    kinds = ["normal", "logit"]
    data = several.simulate(kinds, 400)
    fits = several.fit_mediators(kinds, data), smf.logit("yb ~ t + bend(m0) + m1", data).fit(disp=0)
    run = partial(mediate, *fits, treat="t", method=method, sims=400, rng=1)
    with parallel_config("dask"):
        remote = run(n_jobs=-1)
    pd.testing.assert_frame_equal(remote.draws, run(n_jobs=1).draws, check_exact=True)


@dataclass
class Logged:
    """A task that writes a line wherever it arrives, and may end the first worker to reach it."""

    folder: Path
    is_fatal: bool = False

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / "arrivals").open("a") as log:
            print(os.getpid(), file=log)

    def __call__(self, block):
        if self.is_fatal and block.start == 5 and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os._exit(1)
        return block.start, os.getpid()


def test_each_worker_gets_the_data_once(client, tmp_path):
    with parallel_config("dask"):
        _, workers = zip(*Runner(-1).map(Logged(tmp_path), BLOCKS, 1, ""), strict=True)
    arrivals = [int(pid) for pid in (tmp_path / "arrivals").read_text().split()]
    assert os.getpid() not in workers
    assert len(arrivals) <= 4


def test_a_killed_worker_loses_nothing(client, tmp_path):
    with parallel_config("dask"):
        starts, _ = zip(*Runner(-1).map(Logged(tmp_path, True), BLOCKS, 1, ""), strict=True)
    assert (tmp_path / "killed").exists()
    assert list(starts) == list(range(40))


def test_an_interrupt_leaves_the_waiting_blocks_undone():
    done = []

    def task(block):
        if block.start == 3:
            _thread.interrupt_main()
        threading.Event().wait(0.02)
        done.append(block)

    with pytest.raises(KeyboardInterrupt):
        Runner(2).map(task, chunks(400, 1), 1, "")
    assert len(done) < 100
