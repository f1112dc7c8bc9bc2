"""Many-to-many-to-many mediation: against a loop of cv.glmnet, and at a large size.

`python -m benchmarks.mmm` runs the large case whole, and reports the process's peak memory.
"""

from functools import partial
from time import perf_counter

import numpy as np

from benchmarks.cases import Timing
from tests.mmm_study import Simulated, simulate

_ALLOWED_LOSS = 1.05
_our_errors: dict[tuple, float] = {}


def relative_error(found, simulated: Simulated) -> float:
    truth = simulated.indirect.ravel()
    return float(np.linalg.norm(np.ravel(found) - truth) / np.linalg.norm(truth))


def ours(*size: int):
    simulated = simulate(0, *size)

    def call() -> None:
        _our_errors[size] = relative_error(simulated.fit(progress=False).indirect, simulated)

    return call


def cv_glmnet(*size: int):
    """The times count only at equal accuracy, so this fails if R's estimate is clearly better."""
    from r_reference import session

    simulated = simulate(0, *size)
    data = session.to_r(simulated.data)

    def call() -> None:
        error = relative_error(np.asarray(session.R["mmm_cv_glmnet"](data, 0.9, 5)), simulated)
        if _our_errors[size] > _ALLOWED_LOSS * error:
            raise AssertionError(f"The error is {_our_errors[size]:.3f}, and R's {error:.3f}.")

    return call


CASES = [
    Timing(
        "tuned fit, n = {}, q = {}, p = {}, T = {}".format(*size),
        partial(ours, *size),
        partial(cv_glmnet, *size),
        "R, loop of cv.glmnet",
        3,
    )
    for size in [(400, 600, 200, 10), (150, 50, 30, 3), (200, 3000, 20, 3)]
]


def large() -> None:
    import resource

    simulated, start = simulate(0, 1000, 5000, 500, 10), perf_counter()

    def report(step: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{step}: done after {perf_counter() - start:.0f} s, peak memory {peak:.2f} GB")

    fit = simulated.fit(progress=True)
    report(f"Tuned fit, relative error {relative_error(fit.indirect, simulated):.3f}")
    fit.tidy()
    report("tidy()")


if __name__ == "__main__":
    large()
