"""Time the package beside its peers, and print a Markdown table for each topic.

    uv run r_reference/with_r.py python -m benchmarks.run [--targets] [words]

A topic is a module here with a list of `CASES`. Models are fitted beforehand, and both programs
make the same number of draws.
"""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import statsmodels

from benchmarks.cases import SIMS, Case, Timing
from benchmarks.glm import TARGETS
from benchmarks.peers import as_timing, in_statsmodels
from benchmarks.timer import measure, peak_megabytes
from r_reference import session

# statsmodels' time is in proportion to its draws, and 1000 take it minutes.
STATSMODELS_SIMS = 20


def report(case: Case | Timing) -> str:
    timing = as_timing(case)
    call = timing.ours()
    (ours, our_work), memory = measure(call), peak_megabytes(call)
    theirs, their_work = measure(timing.theirs())
    ratio = (our_work / ours) / (their_work / theirs)
    row = (
        f"| {timing.name} | {1000 * ours:.1f} ms | {memory:.0f} MB | {timing.peer} "
        f"| {theirs:.2f} s | {ratio:.{(ratio < 10) + (ratio < 1)}f}x "
        f"| {timing.target:g}x{' (missed)' * (ratio < timing.target)} |"
    )
    if case not in TARGETS:
        return row
    slowest = measure(in_statsmodels(case, STATSMODELS_SIMS))[0] * SIMS / STATSMODELS_SIMS
    return f"{row} {slowest:.0f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", action="store_true", help="only the six headline cases")
    parser.add_argument("words", nargs="*", help="only the cases whose topic or name has these")
    arguments = parser.parse_args()
    versions = session.versions()
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, NumPy "
        f"{np.__version__}, statsmodels {statsmodels.__version__}, R {versions['R']}, mediation "
        f"{versions['mediation']}"
    )
    topics = {"targets": TARGETS}
    for module in [] if arguments.targets else iter_modules([str(Path(__file__).parent)]):
        topics[module.name] = getattr(import_module(f"benchmarks.{module.name}"), "CASES", [])
    for topic, cases in topics.items():
        cases = [c for c in cases if all(word in f"{topic} {c.name}" for word in arguments.words)]
        if cases:
            more = topic == "targets"
            print(f"\n## {topic}\n")
            print(
                "| Case | pymediate | Memory | Peer | Its time | Ratio | Target |"
                + " statsmodels |" * more
            )
            print("|---|--:|--:|---|--:|--:|--:|" + "--:|" * more)
        for case in cases:
            print(report(case), flush=True)


if __name__ == "__main__":
    main()
