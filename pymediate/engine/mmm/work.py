"""How the responses of a stage are cut into blocks, and what the solver needs around it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TypeVar

from pymediate.arrays import chunks
from pymediate.inference.blocks import Runner, numerical_work
from pymediate.models.penalized.descent import WIDEST_GRAM

T = TypeVar("T")

BLOCK = 32
SILENT = Runner(n_jobs=1, progress=False)


@contextmanager
def solving() -> Iterator[None]:
    """Silence the solver: rough fits may stop early, and final ones are checked afterwards."""
    from sklearn.exceptions import ConvergenceWarning

    with numerical_work(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def run_blocks(
    runner: Runner,
    task: Callable[[slice], T],
    total: int,
    size: int,
    shape: tuple[int, ...],
    label: str,
) -> list[T]:
    """Run `task` on blocks of `total` fits, whose predictors have `shape`."""
    from sklearn import config_context

    # Threads are under the caller's `solving`, and other processes need their own.
    setting = solving if runner.n_processes > 1 else nullcontext

    def unchecked(block: slice) -> T:
        # The checks take longer than a small solve, and each thread has its own setting.
        with setting(), config_context(assume_finite=True, skip_parameter_validation=True):
            return task(block)

    # Narrow problems spend their time in the interpreter, where threads only hinder each other.
    cost = shape[0] * shape[1] * (shape[1] > WIDEST_GRAM)
    return replace(runner, unit="fits").map(unchecked, chunks(total, size), cost, label)
