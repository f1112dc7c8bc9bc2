"""Run blocks of work in parallel, with a progress bar when they take long."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from pymediate.arrays import chunks

T = TypeVar("T")

_WORTH_SHARING_NS = 6e6
_PROGRESS_DELAY_SECONDS = 2


@dataclass(frozen=True)
class Runner:
    """Where work runs and whether it shows progress. Neither changes a number."""

    n_jobs: int | None = None
    progress: bool | None = None
    unit: str = "draws"

    def map(
        self, task: Callable[[slice], T], blocks: Sequence[slice], cost: float, label: str
    ) -> list[T]:
        """Apply `task` to each block of draws, in order. One draw takes `cost` nanoseconds."""
        total = blocks[-1].stop
        _, configured = get_active_backend()
        n_jobs = self.n_jobs or configured or (-1 if cost * total > _WORTH_SHARING_NS else 1)
        results = []
        with self._bar(total, label) as bar, closing(_outputs(task, blocks, n_jobs)) as outputs:
            for block, output in zip(blocks, outputs, strict=True):
                results.append(output)
                bar.update(block.stop - block.start)
        return results

    def _bar(self, total: int, label: str) -> "tqdm[Any]":
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return tqdm(
            total=total,
            desc=label,
            unit=f" {self.unit}",
            leave=bool(self.progress),
            delay=0 if self.progress else _PROGRESS_DELAY_SECONDS,
            disable=not (is_watched if self.progress is None else self.progress),
        )


def _outputs(
    task: Callable[[slice], T], blocks: Sequence[slice], n_jobs: int
) -> Generator[T, None, None]:
    """Use the joblib back end that the caller configured, or else threads.

    Those are not joblib's, which it polls every 10 ms: as long as a whole call may take.
    """
    backend, _ = get_active_backend(prefer="threads")
    if n_jobs == 1 or len(blocks) == 1:
        yield from (_quietly(task, block) for block in blocks)
    elif getattr(backend, "uses_threads", False):
        with ThreadPoolExecutor(backend.effective_n_jobs(n_jobs)) as pool:
            yield from pool.map(partial(_quietly, task), blocks)
    else:
        # One task a worker: each gets the data once, and a task that is lost still holds its own.
        shares = chunks(len(blocks), -(-len(blocks) // backend.effective_n_jobs(n_jobs)))
        parallel = Parallel(n_jobs, return_as="generator", batch_size=1)
        for outputs in parallel(delayed(_on_worker)(task, blocks[share]) for share in shares):
            yield from outputs


def _on_worker(task: Callable[[slice], T], blocks: Sequence[slice]) -> list[T]:
    with numerical_work():
        return [task(block) for block in blocks]


def _quietly(task: Callable[[slice], T], block: slice) -> T:
    """Overflow in a wild draw is expected: the callers check that what they keep is finite."""
    with np.errstate(all="ignore"):
        return task(block)


@contextmanager
def numerical_work() -> Iterator[None]:
    """Set the process up for many operations on cache-sized arrays.

    BLAS keeps to one thread: blocks are the unit of parallel work, and sums keep one order.
    """
    # Freeing one large block stops glibc from returning each temporary's pages to the system,
    # which otherwise takes a quarter of a bootstrap's time. See M_MMAP_THRESHOLD in mallopt(3).
    np.empty(2**24, dtype=np.uint8)
    with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
