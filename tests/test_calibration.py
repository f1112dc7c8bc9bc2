"""The calibration study: every cell runs and finds its truth, and its numbers reproduce."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.report import by_method, markdown
from benchmarks.calibration.study import KEYS, analyse, as_frame, run


@pytest.mark.parametrize("name", DESIGNS)
def test_every_cell_runs_and_comes_near_its_truth(name):
    design = DESIGNS[name]
    records, truth = as_frame(analyse(name, 0, design.methods, sims=20)), design.truth(20_000)
    found = records.join(truth.rename("truth"), on=KEYS, how="inner")
    # medsens has no row for the total.
    assert len(found) == len(design.methods) * (len(truth) - name.startswith("medsens"))
    # The range of 20 draws is about three standard errors.
    width = found["conf_high"] - found["conf_low"]
    assert ((found["estimate"] - found["truth"]).abs() < 1.5 * width).all()


def test_the_truth_of_a_linear_pair_is_its_closed_form():
    truth = DESIGNS["normal-normal"].truth().xs(("joint", 0), level=[2, 3])
    total, direct = 0.3 + 0.52 * 0.4 + 0.4 * 0.2, 0.3 + 0.12 * np.array([-0.2, 0.4])
    np.testing.assert_allclose(truth[["total", "acme", "ade"]], [total, 0.24, 0.312, *direct], 2e-3)


def test_a_resumed_study_equals_one_run_at_once(tmp_path_factory):
    design = replace(DESIGNS["normal-normal"], methods=("quasi-bayes",))
    resumed = tmp_path_factory.mktemp("resumed")
    run(design, 2, resumed, 1)
    records = run(design, 3, resumed, 1)
    pd.testing.assert_frame_equal(records, run(design, 3, tmp_path_factory.mktemp("whole"), 1))


def test_the_table_counts_misses_and_refusals():
    key = ("total", "average", "joint", 0)
    records = [(k, "bootstrap", None, *key, k, k - 1.5, k + 1.5) for k in range(4)]
    truth = pd.Series({key: 1.0}).rename_axis(KEYS)
    table = markdown({"made up": by_method(as_frame([*records, (4, "bootstrap", "No.")]), truth)})
    assert table.endswith("| 75.0 (75.0 to 75.0) | 0.39 | 5, 1 refused |")
