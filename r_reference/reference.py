"""R's answers: computed live under with_r.py, and otherwise read from the stored outputs."""

import json
import os
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from pymediate import datasets

IS_LIVE = os.environ.get("PYMEDIATE_LIVE_R") == "1"
FOLDER = Path(__file__).parent

if IS_LIVE:
    from r_reference import session


@dataclass(frozen=True)
class RModel:
    """The arguments of `oracle_fit` in scripts/core.R."""

    formula: str
    family: str = "lm"
    link: str = ""
    weights: str = ""


@cache
def data(name: str) -> pd.DataFrame:
    """Return one of the package's data sets, or one that `simulate_<name>` made in R."""
    if name in datasets.names():
        return datasets.load(name)
    return pd.read_csv(FOLDER / "data" / f"{name}.csv")


class Reference:
    """Asks R each question once, and remembers the answers so that they can be stored."""

    def __init__(self, topic: str) -> None:
        self._file = FOLDER / "outputs" / f"{topic}.json"
        self.stored = json.loads(self._file.read_text("utf-8")) if self._file.exists() else {}
        self.answers: dict[str, dict] = {}

    def about(self, function: str, dataset: str, model: RModel, *arguments) -> dict:
        """Fit the model, and return the named vectors that an R function gives for the fit."""

        def ask():
            return session.R[function](_fit(dataset, model), _r_data(dataset), *arguments)

        return self._answer([function, dataset, astuple(model), *arguments], ask)

    def mediate(self, dataset: str, model_m: RModel, model_y: RModel, **arguments) -> dict:
        """Return the estimate, and the SD and kurtosis of the draws, of each of R's effects."""

        def ask():
            given = {name.replace("_", "."): value for name, value in arguments.items()}
            if "cluster" in given:
                given["cluster"] = _r_data(dataset).rx2(given["cluster"])
            if "covariates" in given:
                given["covariates"] = session.R["list"](**given["covariates"])
            fits = _fit(dataset, model_m), _fit(dataset, model_y)
            return session.R["oracle_mediate"](*fits, 1, **given)

        question = ["mediate", dataset, astuple(model_m), astuple(model_y), arguments]
        return self._answer(question, ask)

    def on_data(self, function: str, dataset: str, *arguments) -> dict:
        """Return the named vectors that an R function gives for a data set."""

        def ask():
            return session.R[function](_r_data(dataset), *arguments)

        return self._answer([function, dataset, *arguments], ask)

    def bca_shares(self, estimate: float, draws, left_out, level: float) -> list[float]:
        """Return the shares of the draws at which `boot.ci` puts the BCa limits."""

        def ask():
            vectors = map(session.robjects.FloatVector, (draws, left_out))
            return session.R["oracle_bca"](float(estimate), *vectors, level)

        return self._answer(["bca", round(estimate, 6), len(draws), level], ask)["shares"]

    def exports(self) -> list[tuple[str, ...]]:
        """Return each function and method of the mediation package with each of its arguments."""
        pairs = self._answer(["exports"], lambda: session.R["oracle_exports"]())
        return [tuple(pair.split()) for pair in pairs]

    def store(self) -> None:
        """Replace the stored outputs with this run's answers, one a line."""
        entries = {"versions": session.versions()} | dict(sorted(self.answers.items()))
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        self._file.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

    def _answer(self, question: list, ask: Callable) -> dict:
        key = json.dumps(question, sort_keys=True).replace('"', "")
        if not IS_LIVE:
            return self.stored[key]
        if key not in self.answers:
            self.answers[key] = {
                name: [float(f"{value:.10g}") for value in np.ravel(values)]
                for name, values in ask().items()
            }
        return self.answers[key]


@cache
def _r_data(name: str):
    is_packaged = name in datasets.FROM_R
    return session.R["oracle_dataset"](name) if is_packaged else session.to_r(data(name))


@cache
def _fit(dataset: str, model: RModel):
    return session.R["oracle_fit"](_r_data(dataset), *astuple(model))
