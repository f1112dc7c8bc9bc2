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
OUTPUTS = Path(__file__).with_name("outputs.json")
SIMULATED = Path(__file__).with_name("simulated.csv")

if IS_LIVE:
    from r_reference import session


@dataclass(frozen=True)
class RModel:
    """A call of R's `lm`, or of `glm` with this family and link."""

    formula: str
    family: str = "lm"
    link: str = ""
    weights: str = ""


@cache
def data(name: str) -> pd.DataFrame:
    """Return one of the package's data sets, or the "simulated" one."""
    return pd.read_csv(SIMULATED) if name == "simulated" else datasets.load(name)


class Reference:
    """Asks R each question once, and remembers the answers so that they can be stored."""

    def __init__(self) -> None:
        self.stored = json.loads(OUTPUTS.read_text("utf-8"))
        self.answers: dict[str, dict] = {}

    def fit(self, dataset: str, model: RModel, cluster: str) -> dict:
        """Return the coefficients, and the covariance matrix of each type."""

        def ask() -> dict:
            fit = _fit(dataset, model)
            groups = _r_data(dataset).rx2(cluster)
            matrices = session.R["oracle_covariances"](fit, groups)
            return {"coefficients": list(session.R["coef"](fit))} | {
                name: np.array(matrix).ravel().tolist() for name, matrix in matrices.items()
            }

        return self._answer(["fit", dataset, astuple(model), cluster], ask)

    def mediate(self, dataset: str, model_m: RModel, model_y: RModel, **arguments) -> dict:
        """Return the estimate, and the SD and kurtosis of the draws, of each of R's effects."""

        def ask() -> dict:
            given = {name.replace("_", "."): value for name, value in arguments.items()}
            if "cluster" in given:
                given["cluster"] = _r_data(dataset).rx2(given["cluster"])
            if "covariates" in given:
                given["covariates"] = session.R["list"](**given["covariates"])
            fits = _fit(dataset, model_m), _fit(dataset, model_y)
            result = session.R["oracle_mediate"](*fits, 1, **given)
            answer = {}
            for name, estimate in result.rx2("estimate").items():
                draws = np.array(result.rx2("draws").rx2(name))
                scores = (draws - draws.mean()) / draws.std()
                answer[name] = [estimate, draws.std(ddof=1), np.mean(scores**4)]
            return answer

        question = ["mediate", dataset, astuple(model_m), astuple(model_y), arguments]
        return self._answer(question, ask)

    def bca_shares(self, estimate: float, draws, left_out, level: float) -> list[float]:
        """Return the shares of the draws at which `boot.ci` puts the BCa limits."""

        def ask() -> dict:
            vectors = map(session.robjects.FloatVector, (draws, left_out))
            return {"shares": list(session.R["oracle_bca"](float(estimate), *vectors, level))}

        return self._answer(["bca", round(estimate, 6), len(draws), level], ask)["shares"]

    def store(self) -> None:
        """Replace the stored outputs with this run's answers, one a line."""
        entries = {"versions": session.versions()} | dict(sorted(self.answers.items()))
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        OUTPUTS.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

    def _answer(self, question: list, ask: Callable[[], dict]) -> dict:
        key = json.dumps(question, sort_keys=True).replace('"', "")
        if not IS_LIVE:
            return self.stored[key]
        if key not in self.answers:
            self.answers[key] = {
                name: [float(f"{value:.10g}") for value in values] for name, values in ask().items()
            }
        return self.answers[key]


@cache
def _r_data(name: str):
    return session.to_r(data(name)) if name == "simulated" else session.R["oracle_dataset"](name)


@cache
def _fit(dataset: str, model: RModel):
    return session.R["oracle_fit"](_r_data(dataset), *astuple(model))
