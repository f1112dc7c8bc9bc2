"""Run blocks of work in parallel, with a progress bar when they take long."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from tqdm import tqdm

from pymediate.inference.workers import (
    Job,
    count_workers,
    is_in_dask_task,
    numerical_work,
    uses_processes,
)

__all__ = ["Runner", "numerical_work"]

S = TypeVar("S")
T = TypeVar("T")

_WORTH_SHARING_NS = 6e6
_PROGRESS_DELAY_SECONDS = 2


class _Bar(tqdm):  # type: ignore[type-arg]
    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        """tqdm's own keeps its lock if interrupted, and the process can then hang at exit."""
        with self.get_lock():  # type: ignore[no-untyped-call]
            super().refresh(nolock=True)


@dataclass(frozen=True)
class Runner:
    """Where work runs and whether it shows progress. Neither changes a number."""

    n_jobs: int | None = None
    progress: bool | None = None
    unit: str = "draws"

    def map(
        self, task: Callable[[slice], T], blocks: Sequence[slice], cost: float, label: str
    ) -> list[T]:
        """Apply `task` to each block of draws, in order.

        One draw takes `cost` nanoseconds, which decides whether threads are worth starting. A back
        end of processes that the caller configured is used whatever the cost.
        """
        total, results = blocks[-1].stop, []
        job = Job(task, self._n_jobs(cost * total))
        with self._bar(total, label) as bar, closing(job.outputs(blocks)) as each:
            for block, output in zip(blocks, each, strict=True):
                results.append(output)
                bar.update(block.stop - block.start)
        return results

    def holding(self, task: Callable[[S], T], cost: float) -> Callable[[Sequence[S]], list[T]]:
        """Return a function that applies `task` to small items, and sends its data only once.

        One call of it takes `cost` nanoseconds.
        """
        job = Job(task, self._n_jobs(cost))
        return lambda items: list(job.outputs(items))

    @property
    def n_processes(self) -> int:
        """How many workers in other processes would share the blocks. One if none would."""
        return count_workers(self._n_jobs(0)) if uses_processes() else 1

    def _n_jobs(self, cost: float) -> int:
        is_shared = not is_in_dask_task() if uses_processes() else cost > _WORTH_SHARING_NS
        return self.n_jobs or get_active_backend()[1] or (-1 if is_shared else 1)

    def _bar(self, total: int, label: str) -> _Bar:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return _Bar(
            total=total,
            desc=label,
            unit=f" {self.unit}",
            leave=bool(self.progress),
            delay=0 if self.progress else _PROGRESS_DELAY_SECONDS,
            disable=not (is_watched if self.progress is None else self.progress),
        )
