"""Analyse each design's data sets. A data set's numbers depend on its design and number alone."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.calibration.design import Design
from benchmarks.calibration.designs import DESIGNS
from pymediate import MediationError
from pymediate.arrays import chunks
from pymediate.r import replay

DRAWS, _BLOCK = 400, 100
KEYS, NUMBERS = ["effect", "arm", "mediator", "category"], ["estimate", "conf_low", "conf_high"]


def stream(design: Design, number: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([crc32(design.name.encode()), crc32(purpose.encode()), number])


def method_arguments(design: Design, method: str, number: int) -> dict:
    if method.startswith("R "):
        return {"call": replay, "seed": number, "boot": method == "R bootstrap"}
    return {"method": method, "rng": stream(design, number, method)}


def analyse(name: str, number: int, methods: Sequence[str], sims: int = DRAWS) -> list[tuple]:
    """Return a record of each method's effects, or of its refusal, on one data set."""
    design, records = DESIGNS[name], []
    with warnings.catch_warnings(record=True):
        analysis = design.analysis(design, design.sample(stream(design, number, "data")))
    for method in methods:
        try:
            table = analysis(sims=sims, **method_arguments(design, method, number))
        except MediationError as error:
            records.append((number, method, str(error)))
            continue
        only = {"mediator": ["joint"] * len(table), "category": [0] * len(table)}
        columns = [table[key] if key in table else only[key] for key in KEYS + NUMBERS]
        records += [
            (number, method, None, *row)
            for row in zip(*columns, strict=True)
            if row[0] == "total" or (row[0] in ("acme", "ade") and row[1] != "average")
        ]
    return records


def as_frame(records: Sequence[tuple]) -> pd.DataFrame:
    columns = ["number", "method", "refusal", *KEYS, *NUMBERS]
    return pd.DataFrame([dict(zip(columns, r, strict=False)) for r in records], columns=columns)


def run(design: Design, sets: int, folder: Path, n_jobs: int) -> pd.DataFrame:
    """Return the records of the first `sets` data sets. Those in `folder` are not run again."""
    file = folder / f"{design.name}.csv"
    if not file.exists():
        as_frame([]).to_csv(file, index=False)
    done = set(pd.read_csv(file, usecols=["number", "method"]).itertuples(index=False, name=None))
    left = [
        (number, methods)
        for number in range(sets)
        if (methods := [method for method in design.methods if (number, method) not in done])
    ]
    tasks = (delayed(_block)(design.name, left[at]) for at in chunks(len(left), _BLOCK))
    for block in Parallel(n_jobs, return_as="generator")(tasks):
        block.to_csv(file, mode="a", header=False, index=False)
    return pd.read_csv(file, dtype={"refusal": str}).query("number < @sets")


def _block(name: str, work: Sequence[tuple[int, list[str]]]) -> pd.DataFrame:
    return as_frame([record for one in work for record in analyse(name, *one)])
