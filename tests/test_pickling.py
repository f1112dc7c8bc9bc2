"""Every result, pickled here and used in a fresh process."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymediate as pm
from tests.calls import CALLS, JOBS, result

IN_FRESH_PROCESS = """
import pickle, sys
import matplotlib
matplotlib.use("Agg")
from tests.test_pickling import use
results = pickle.load(sys.stdin.buffer)
pickle.dump({name: use(result) for name, result in results.items()}, sys.stdout.buffer)
"""
CASE = {"smoking": 1, "asbestos": 1, "cancer": 1}


def use(found):
    """Return what a result's methods give, as text."""
    uses = [found.summary(), found.summary().html, found.tidy()]
    if isinstance(found, pm.AttributionResult):
        uses += [found.responsibility(CASE), found.counterfactuals(CASE)]
    elif hasattr(found, "predict"):
        uses.append(found.predict(JOBS.head()))
    if hasattr(found, "cross_validate"):
        uses += [found.cross_validate(2, rng=1), found.stability(4, rng=1).tidy()]
    if isinstance(found, pm.MediationResult):
        uses += [found.draws, pm.table(found), pm.evalue(found).tidy()]
        uses += [pm.test_tmint(found).tidy()] if found.interaction else []
    if hasattr(found, "plot"):
        axes = np.ravel(found.plot())[0]
        uses += [axes.get_xlabel(), axes.get_xlim(), axes.get_ylim()]
        plt.close("all")
    return [one.to_csv() if isinstance(one, pd.DataFrame) else str(one) for one in uses]


def other_results():
    def bend(values):
        return np.tanh(values / 40)

    roles = {"exposures": ["treat", "econ_hard"], "mediators": ["job_seek", "depress1"], "rng": 1}
    counts = {"exposures": ["smoking", "asbestos"], "outcome": "cancer", "weights": "count"}
    return {
        "local function": pm.mediations(JOBS, "treat", "job_seek", "depress2", "bend(age)", rng=1),
        "attribute": pm.attribute(pm.datasets.load("asbestos"), **counts, sims=20, rng=1),
        "mmm": pm.mediate_mmm(JOBS, **roles, outcomes=["depress2"], adjust="np.log(age) + educ"),
        "regts": pm.mediate_regts(
            JOBS, **roles, outcome="depress2", adjust="np.log(age) + educ", draws=50, burn=10
        ),
    }


def test_every_result_works_in_a_fresh_process():
    results = {name: call.prepare()() for name, call in CALLS.items()} | other_results()
    fresh = subprocess.run(
        [sys.executable, "-c", IN_FRESH_PROCESS],
        input=pickle.dumps(results),
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        check=True,
    )
    assert pickle.loads(fresh.stdout) == {name: use(found) for name, found in results.items()}


@pytest.mark.parametrize(
    "follow_up",
    [
        pm.medsens,
        partial(pm.test_modmed, covariates_1={"age": 20}, covariates_2={"age": 60}),
        partial(pm.controlled_direct, mediator_value=3),
        partial(pm.four_way, mediator_value=3),
        partial(pm.effect_curve, variable="age"),
    ],
)
def test_a_follow_up_that_needs_the_models_says_so(follow_up):
    with pytest.raises(pm.ArgumentError, match="loses when it is pickled"):
        follow_up(pickle.loads(pickle.dumps(result())))
