"""Run the study, and print the table of docs/calibration.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.report import by_method, markdown
from benchmarks.calibration.study import run


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"by default all of: {', '.join(DESIGNS)}")
    parser.add_argument("--sets", type=int, default=1000, help="data sets a cell")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    parser.add_argument("--keep", type=Path, help="a folder to keep results in, and resume from")
    given = parser.parse_args()
    if unknown := [name for name in given.designs if name not in DESIGNS]:
        parser.error(f"unknown design {unknown[0]!r}; choose from {', '.join(DESIGNS)}")
    if given.sets < 2:
        parser.error("--sets must be at least 2")
    cells = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in given.designs or DESIGNS:
            design = DESIGNS[name]
            cells[name] = by_method(run(design, given.sets, folder, given.jobs), design.truth())
    print(markdown(cells))


if __name__ == "__main__":
    main()
