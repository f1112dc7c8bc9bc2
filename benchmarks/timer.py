"""How long a call takes, and how much memory."""

import tracemalloc
from collections.abc import Callable
from functools import cache
from statistics import median
from time import perf_counter

Call = Callable[[], object]


@cache
def measure(call: Call, budget: float = 1) -> tuple[float, float]:
    """Return a call's seconds and work: if it is quick, the median of `budget` seconds' worth."""

    def once() -> tuple[float, float]:
        start, done = perf_counter(), call()
        return perf_counter() - start, done if isinstance(done, float) else 1.0

    runs = [once()]
    if runs[0][0] < 2 * budget:
        runs = [once() for _ in range(min(max(int(budget / runs[0][0]), 3), 21))]
    return median(run[0] for run in runs), median(run[1] for run in runs)


def peak_megabytes(call: Call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
