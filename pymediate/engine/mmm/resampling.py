"""Refits on part of the rows: held-out predictions, and how often each link is selected."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pymediate.arrays import Array
from pymediate.engine.mmm.fitting import Stages, fit_stages
from pymediate.engine.mmm.study import Penalty, Study
from pymediate.engine.mmm.work import SILENT, run_blocks
from pymediate.inference.blocks import Runner
from pymediate.models.penalized.stage import Adjustment
from pymediate.models.penalized.tuning import assign_folds

SOURCES = ("covariates", "exposures", "mediators")


def held_out_predictions(
    study: Study, penalty: Penalty, folds: int, rng: np.random.Generator, runner: Runner
) -> Array:
    """Return predictions[source, row, outcome]. Each fold's fit is tuned without its rows."""
    fold_of_row, seed = assign_folds(study.groups, folds, rng), rng.integers(2**63)

    def predict(block: slice) -> Array:
        training = study.rows(fold_of_row != block.start)
        new = study.rows(fold_of_row == block.start)
        stages = fit_stages(training, penalty, np.random.default_rng([seed, block.start]), SILENT)
        baseline = new.z @ Adjustment(training.z).coefficients(training.y)
        return np.stack([baseline, *(stages.predict(new.x, new.z, m) for m in (None, new.m))])

    predictions = np.empty((len(SOURCES), *study.y.shape))
    for k, part in enumerate(run_blocks(runner, predict, folds, 1, study.x.shape, "Folds")):
        predictions[:, fold_of_row == k] = part
    return predictions


def selections(
    study: Study,
    penalty: Penalty,
    stages: Stages,
    count: int,
    rng: np.random.Generator,
    runner: Runner,
) -> list[list["sparse.csr_array"]]:
    """Return which entries of alpha, beta and gamma are nonzero in random halves of the groups."""
    # Half the rows have √2 times the noise, so this keeps the penalty as far above it.
    strengths = np.sqrt(2) * stages.first.strength, np.sqrt(2) * stages.second.strength
    fixed, seed = replace(penalty, strengths=strengths), rng.integers(2**63)

    def refit(block: slice) -> list["sparse.csr_array"]:
        stream = np.random.default_rng([seed, block.start])
        half = study.rows(assign_folds(study.groups, 2, stream) == 0)
        found = fit_stages(half, fixed, stream, SILENT)
        return [sparse.csr_array(links != 0) for links in (found.alpha, found.beta, found.gamma)]

    return run_blocks(runner, refit, count, 1, study.x.shape, "Half-samples")
