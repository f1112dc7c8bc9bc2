"""Apply a task to blocks here, on threads, or in the processes of a joblib back end."""

import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar
from uuid import UUID, uuid4

import numpy as np
from joblib import Parallel, delayed, parallel_config, wrap_non_picklable_objects
from joblib.parallel import AutoBatchingMixin, get_active_backend
from threadpoolctl import ThreadpoolController

from pymediate.arrays import Array

S = TypeVar("S")
T = TypeVar("T")

_AHEAD = 32
# In a thread of a pool, whether each call that it works for has been given up.
_ABANDONED: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


def uses_processes() -> bool:
    """Whether the caller has configured a back end of processes, such as loky or Dask."""
    return not getattr(_backend(), "uses_threads", False)


def is_in_dask_task() -> bool:
    """Whether this runs on a worker, where joblib configures Dask whether asked to or not."""
    if not hasattr(_backend(), "client"):
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def count_workers(n_jobs: int) -> int:
    """Return how many workers the back end gives for `n_jobs`."""
    return 1 if n_jobs == 1 else int(_backend().effective_n_jobs(n_jobs))


@dataclass(frozen=True, eq=False)
class Job(Generic[S, T]):
    """A task with its data, which goes to other processes once however often it is applied."""

    task: Callable[[S], T]
    n_jobs: int

    def outputs(self, items: Sequence[S]) -> Generator[T, None, None]:
        """Yield each item's output in order. Closing the generator abandons the rest."""
        n_workers = count_workers(self.n_jobs)
        if n_workers > 1 and uses_processes():
            return self._in_processes(items)
        if min(n_workers, len(items)) > 1:
            return self._on_threads(items, n_workers)
        return (_quietly(self.task, item) for item in items)

    def _on_threads(self, items: Sequence[S], n_workers: int) -> Generator[T, None, None]:
        """Not on joblib's, which it polls every 10 ms: as long as a whole call may take."""
        abandoned = threading.Event()
        events = (*_ABANDONED.get(), abandoned)
        pool = ThreadPoolExecutor(n_workers, initializer=_ABANDONED.set, initargs=(events,))
        try:
            # Submitting them all at once, as pool.map does, can take seconds to undo.
            futures = (pool.submit(_quietly, self.task, item) for item in items)
            ahead = deque(islice(futures, _AHEAD * n_workers))
            while ahead:
                yield ahead.popleft().result()
                ahead.extend(islice(futures, 1))
        finally:
            abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def _in_processes(self, items: Sequence[S]) -> Generator[T, None, None]:
        """Go in batches, which joblib sizes to about a second.

        Dask cannot stop a running batch, so only short ones let an interrupt free the cluster.
        """
        backend, parcel = _backend(), self._parcel
        if isinstance(backend, AutoBatchingMixin):
            # Dask's back end would keep the size that suited the last task.
            backend.reset_batch_stats()
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(self.n_jobs, return_as=return_as, max_nbytes="10K")
        yield from parallel(delayed(_on_worker)(parcel, item) for item in items)

    @cached_property
    def _parcel(self) -> Any:
        wrapped = wrap_non_picklable_objects(partial(self.task), keep_wrapper=False)
        backend, pickled = _backend(), np.frombuffer(pickle.dumps(wrapped), np.uint8)
        if not hasattr(backend, "client"):
            return _MappedParcel(pickled)
        # What joblib scatters to a Dask worker dies with it. A task's result is made again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return backend.client.submit(_Parcel, pickled, pure=False)


def checkpoint() -> None:
    """End a task whose caller has been interrupted. Long tasks call this now and then."""
    if any(event.is_set() for event in _ABANDONED.get()):
        raise CancelledError


def _backend() -> Any:
    return get_active_backend(prefer="threads")[0]


def _quietly(task: Callable[[S], T], item: S) -> T:
    """Overflow in a wild draw is expected: the callers check that what they keep is finite."""
    checkpoint()
    with np.errstate(all="ignore"):
        return task(item)


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A task and its data as one array. Dask keeps it on each worker while the call lasts."""

    pickled: Array

    @cached_property
    def task(self) -> Any:
        return pickle.loads(self.pickled.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.pickled,)


@dataclass(frozen=True, eq=False)
class _MappedParcel:
    """The same for loky, which writes the array to a file once and sends each batch its name.

    A worker keeps the last task that it opened.
    """

    pickled: Array
    key: UUID = field(default_factory=uuid4)
    _opened: ClassVar[dict[UUID, Any]] = {}

    @property
    def task(self) -> Any:
        if (task := self._opened.get(self.key)) is None:
            self._opened.clear()
            task = self._opened[self.key] = pickle.loads(self.pickled.data)
        return task


def _on_worker(parcel: Any, item: object) -> Any:
    # If a cluster has just shrunk to one thread, joblib runs this in the caller, on Dask's future.
    task = (parcel if isinstance(parcel, _Parcel | _MappedParcel) else parcel.result()).task
    with numerical_work(), parallel_config("sequential"):
        return task(item)


@contextmanager
def numerical_work() -> Iterator[None]:
    """Set the process up for many operations on cache-sized arrays.

    BLAS keeps to one thread: blocks are the unit of parallel work, and sums keep one order.
    """
    with _ONE_BLAS_THREAD, np.errstate(all="ignore"):
        yield


class _OneBlasThread:
    """The limit is the whole process's, so the first thread in sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                # Freeing one large block stops glibc from returning each temporary's pages to the
                # system, a quarter of a bootstrap's time. See M_MMAP_THRESHOLD in mallopt(3).
                np.empty(2**24, dtype=np.uint8)
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_ONE_BLAS_THREAD = _OneBlasThread()


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
