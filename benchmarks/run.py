"""Time mediate() beside R, statsmodels and pyprocessmacro, and print a Markdown table.

    uv run r_reference/with_r.py python -m benchmarks.run [--targets] [words of a case's name]

Models are fitted beforehand, and both programs make the same number of draws.
"""

import argparse
import os
import platform
import tracemalloc
from collections.abc import Callable
from statistics import median
from timeit import Timer

import numpy as np
import pandas as pd
import statsmodels
from pyprocessmacro import Process
from statsmodels.stats.mediation import Mediation

from benchmarks import gam, glm, hazards, likelihood, multilevel, quantile
from benchmarks.cases import SIMS, Case
from benchmarks.glm import TARGETS
from pymediate import mediate
from r_reference import session

OTHERS = [
    *glm.CASES,
    *likelihood.CASES,
    *hazards.CASES,
    *quantile.CASES,
    *gam.CASES,
    *multilevel.CASES,
]
# statsmodels' time is in proportion to its draws, and 1000 take it minutes.
STATSMODELS_SIMS = 20


def seconds(call: Callable[[], object], repeat: int = 1) -> float:
    return median(Timer(call, setup="import gc; gc.enable()").repeat(repeat, number=1))


def time_us(case: Case) -> tuple[float, float]:
    """Return the median seconds of a call with a fresh seed, and its peak megabytes."""
    fits, rng = case.fits(), np.random.default_rng(0)

    def call() -> None:
        mediate(
            *fits,
            treat="treat",
            sims=case.sims,
            rng=rng,
            progress=False,
            **case.options,
            **case.own_options,
        )

    repeat = int(np.clip(1 / seconds(call), 3, 21))
    took = seconds(call, repeat)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return took, peak / 1e6


def time_r(case: Case) -> float:
    data = session.to_r(case.data)
    fits = [session.R["oracle_fit"](data, *model, precise=False) for model in case.in_r()]
    options = {
        name.replace("_", "."): value for name, value in (case.options | case.r_options).items()
    }
    if "cluster" in options:
        options["cluster"] = data.rx2(options["cluster"])
    options |= {"treat": "treat", "mediator": case.mediator, "sims": case.sims}
    return seconds(lambda: session.R["oracle_mediate"](*fits, 1, **options))


def time_pyprocessmacro(case: Case) -> float:
    controls = pd.get_dummies(case.data[case.covariates], drop_first=True, dtype=float)
    controls.columns = [f"control{k}" for k in range(controls.shape[1])]
    roles = {"x": "treat", "m": [case.mediator], "y": case.model_y.formula.split()[0]}
    data = case.data[["treat", case.mediator, roles["y"]]].join(controls)
    options = {"model": 4, "controls": list(controls), "boot": SIMS, "suppr_init": True}
    return seconds(lambda: Process(data, **roles, **options), repeat=5)


def time_fits(case: Case) -> float:
    return seconds(case.fits)


def time_statsmodels(case: Case) -> float:
    model_m, model_y = (fit.model for fit in case.fits())
    analysis = Mediation(model_y, model_m, "treat", case.mediator)
    method = "boot" if case.options.get("boot") else "parametric"
    return seconds(lambda: analysis.fit(method, STATSMODELS_SIMS)) * SIMS / STATSMODELS_SIMS


PEERS = {"R": time_r, "pyprocessmacro": time_pyprocessmacro, "the two fits": time_fits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", action="store_true", help="only the six headline cases")
    parser.add_argument("words", nargs="*", help="only the cases whose names have these")
    arguments = parser.parse_args()
    versions = session.versions()
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, NumPy "
        f"{np.__version__}, statsmodels {statsmodels.__version__}, R {versions['R']}, mediation "
        f"{versions['mediation']}\n"
    )
    print("| Case | pymediate | Memory | Peer | Its time | Ratio | Target | statsmodels |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    for case in TARGETS if arguments.targets else TARGETS + OTHERS:
        if not all(word in case.name for word in arguments.words):
            continue
        (ours, memory), theirs = time_us(case), PEERS[case.peer](case)
        ratio, missed = theirs / ours, " (missed)" * (theirs / ours < case.target)
        name = case.name + f" ({case.sims} draws)" * (case.sims != SIMS)
        slowest = f"{time_statsmodels(case):.0f} s" if case in TARGETS else ""
        print(
            f"| {name} | {1000 * ours:.1f} ms | {memory:.0f} MB | {case.peer} "
            f"| {theirs:.2f} s | {ratio:.{ratio < 10:d}f}x | {case.target}x{missed} | {slowest} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
