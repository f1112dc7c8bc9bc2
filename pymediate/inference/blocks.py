"""Run blocks of work in parallel, with a progress bar when they take long."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")

# joblib polls its workers every 10 ms, so shorter work is quicker on one thread.
_WORTH_SHARING_NS = 40e6
_PROGRESS_DELAY_SECONDS = 2


@dataclass(frozen=True)
class Runner:
    """Where work runs and whether it shows progress. Neither changes a number."""

    n_jobs: int | None = None
    progress: bool | None = None

    def map(
        self, task: Callable[[slice], T], blocks: Sequence[slice], cost: float, label: str
    ) -> list[T]:
        """Apply `task` to each block of draws, in order. One draw takes `cost` nanoseconds."""
        total = blocks[-1].stop
        _, configured = get_active_backend(prefer="threads")
        n_jobs = self.n_jobs or configured or (-1 if cost * total > _WORTH_SHARING_NS else 1)
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
        results = []
        with self._bar(total, label) as bar:
            outputs = parallel(delayed(_quietly)(task, block) for block in blocks)
            for block, output in zip(blocks, outputs, strict=True):
                results.append(output)
                bar.update(block.stop - block.start)
        return results

    def _bar(self, total: int, label: str) -> "tqdm[Any]":
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return tqdm(
            total=total,
            desc=label,
            unit=" draws",
            leave=bool(self.progress),
            delay=0 if self.progress else _PROGRESS_DELAY_SECONDS,
            disable=not (is_watched if self.progress is None else self.progress),
        )


def _quietly(task: Callable[[slice], T], block: slice) -> T:
    """Overflow in a wild draw is expected: the callers check that what they keep is finite."""
    with np.errstate(all="ignore"):
        return task(block)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep BLAS on one thread: blocks are the unit of parallel work, and sums keep one order."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
