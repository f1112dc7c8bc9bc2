"""Refuse a job that cannot fit in memory, before it starts."""

from dataclasses import replace

from joblib import effective_n_jobs

from pymediate.analyses.machine import machine_bytes
from pymediate.engine.mmm.study import Penalty, Study
from pymediate.errors import DataError
from pymediate.inference.blocks import Runner
from pymediate.models.penalized.descent import WIDEST_GRAM


def fit_bytes(n: int, q: int, p: int, t: int, penalty: Penalty) -> float:
    """Return about the most that a fit holds at once."""
    folds = penalty.folds if penalty.is_tuned else 0
    columns = (7 + folds) * n * (q + p + t)
    grams = (1 + folds) * max((w**2 for w in (q, q + p) if w <= WIDEST_GRAM), default=0)
    # By row, every fold holds all coefficients, products and gradients at once.
    coefficients = (4 + 4 * folds * penalty.by_row) * (q * p + (q + p) * t)
    return 8.0 * (columns + grams + coefficients)


def inference_bytes(study: Study) -> float:
    """Return about the most that debiasing and its table hold at once."""
    (n, q), p, t = study.x.shape, len(study.mediators), len(study.outcomes)
    return 8.0 * (14 * n * (q + p) + 5 * q * p + 24 * q * t)


def check_memory(needed: float, job: str) -> None:
    """Raise if `needed` bytes are more than the machine has."""
    if needed > (limit := machine_bytes()):
        raise DataError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and the limit here is "
            f"{limit / 1e9:,.1f} GB. Use fewer exposures, mediators or folds."
        )


def within_memory(runner: Runner, each: float, job: str) -> Runner:
    """Return `runner` with no more workers than fit in memory, if each needs so many bytes."""
    check_memory(each, job)
    most = int(machine_bytes() // each)
    return replace(runner, n_jobs=most) if most < effective_n_jobs(runner.n_jobs or -1) else runner
