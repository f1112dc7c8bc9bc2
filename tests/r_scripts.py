"""Data as an R user holds it, and a seeded sweep of the analyses that `replay` covers.

`uv run r_reference/with_r.py python -m tests.r_scripts 300` compares that many with live R.
"""

import sys
from dataclasses import astuple, dataclass, field
from functools import cache

import numpy as np
import pandas as pd

from pymediate import MediationError, models
from pymediate.r import Stream, replay
from r_reference import reference
from r_reference.reference import RModel


@cache
def data(n: int = 160) -> pd.DataFrame:
    rng = np.random.default_rng(8)
    t, x, z = rng.integers(2, size=n), rng.normal(size=n), rng.uniform(1, 4, n)
    school = rng.integers(16, size=n)
    by_school = rng.normal(size=(2, 16))[:, school]
    m = 0.8 * t + 0.4 * x + rng.normal(size=n)
    signal = 0.3 * t + 0.3 * m + 0.2 * x
    frame = {
        "t": t,
        "arm": np.where(t, "Treated", "control"),
        "dose": t + rng.uniform(size=n),
        "x": x,
        "z": z,
        "age": rng.integers(18, 70, n),
        "pre.score": rng.normal(size=n),
        "net income": rng.lognormal(10, 0.5, n),
        "gappy": np.where(rng.uniform(size=n) < 0.08, np.nan, rng.normal(size=n)),
        "site": rng.choice(["north", "South", "east"], n),
        "grade": pd.Categorical.from_codes(rng.integers(3, size=n), ["low", "mid", "high"], True),
        "kind": pd.Categorical.from_codes(rng.integers(1, 4, n), ["unused", "c", "a", "b"]),
        "urban": rng.uniform(size=n) < 0.5,
        "school": school,
        "w": rng.uniform(0.4, 1.7, n),
        "m": m,
        "m_size": np.exp(m / 2),
        "m_binary": 1 * (m + rng.normal(size=n) > 0.4),
        "m_count": rng.poisson(np.exp(0.5 + 0.3 * m)),
        "m_many": rng.poisson(np.exp(2.2 + 0.15 * m)),
        "y": signal + rng.normal(size=n),
        "y_binary": 1 * (signal + rng.normal(size=n) > 0.3),
        "y_count": rng.poisson(np.exp(1.5 + 0.5 * signal)),
        "y_size": rng.gamma(20, (5 + signal) / 20),
        "y_school": signal + by_school[0] + 0.8 * by_school[1] * x + rng.normal(size=n),
    }
    frame["answer"] = pd.Categorical.from_codes(frame["y_binary"], ["yes", "no"])
    frame["rating"] = pd.cut(frame["y"], [-9, -0.3, 0.5, 1.2, 9], labels=list("dbca"))
    return pd.DataFrame(frame)


MEDIATORS = [
    ("m", "lm", ""),
    ("m", "lm", ""),
    ("m", "gaussian", "identity"),
    ("m_size", "gaussian", "log"),
    ("m_binary", "binomial", "logit"),
    ("m_binary", "binomial", "probit"),
    ("m_binary", "binomial", "cloglog"),
    ("m_count", "poisson", "log"),
    ("m_many", "poisson", "log"),
    ("m_many", "poisson", "sqrt"),
]
OUTCOMES = [
    ("y", "lm", ""),
    ("y", "lm", ""),
    ("y", "gaussian", "identity"),
    ("y_binary", "binomial", "logit"),
    ("answer", "binomial", "probit"),
    ("y_binary", "binomial", "cloglog"),
    ("y_count", "poisson", "log"),
    ("y_count", "quasipoisson", "log"),
    ("y_count", "poisson", "sqrt"),
    ("y_size", "Gamma", "inverse"),
    ("y_size", "Gamma", "log"),
    ("y_size", "inverse.gaussian", "log"),
]
# R's bootstrap needs each column as a term of its own.
PLAIN_TERMS = ["site", "grade", "kind", "urban", "pre.score", "age + I(age^2)", "z * site", "z"]
OTHER_TERMS = ["log(`net income`)", "poly(age, 2)", "scale(age)", "kind:z", "factor(age > 40)"]


@dataclass(frozen=True)
class Script:
    model_m: RModel
    model_y: RModel
    seed: int
    arguments: dict = field(default_factory=dict)
    calls: int = 1

    def fits(self) -> list:
        return [
            models.lm(m.formula, data(), weights=m.weights or None)
            if m.family == "lm"
            else models.glm(m.formula, data(), m.family, m.link, weights=m.weights or None)
            for m in (self.model_m, self.model_y)
        ]

    def in_python(self, fits: list | None = None) -> dict:
        stream, fits = Stream(self.seed), fits or self.fits()
        for _ in range(self.calls):
            result = replay(*fits, seed=stream, **self.arguments)
        rest = {"last_draw": result.draws.iloc[-1].tolist(), "next_uniform": stream.runif(1)}
        return result.tidy().to_dict("list") | rest

    def run_in_r(self):
        as_list = reference.session.R["list"]
        given = {
            name.replace("robust_se", "robustSE").replace("_", "."): value
            for name, value in self.arguments.items()
        }
        if "covariates" in given:
            given["covariates"] = as_list(**given["covariates"])
        if isinstance(given.get("robustSE"), str):
            given |= {"robustSE": True, "type": given["robustSE"]}
        sides = (as_list(*astuple(model)) for model in (self.model_m, self.model_y))
        oracle = reference.session.R["oracle_replay"]
        return oracle(r_data(), *sides, self.seed, self.calls, as_list(**given))

    def in_r(self, r: reference.Reference) -> dict:
        return r._answer(["replay", *astuple(self)], self.run_in_r)

    def error(self, r: reference.Reference, fits: list | None = None) -> float:
        """The largest difference from R, relative for numbers above one."""
        ours = self.in_python(fits)
        return np.max(
            [
                (np.abs(np.subtract(ours[name], values)) / np.maximum(np.abs(values), 1)).max()
                for name, values in self.in_r(r).items()
            ]
        )


@cache
def r_data():
    return reference.session.to_r(data())


def script(number: int) -> Script:
    rng = np.random.default_rng(number)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    (m, *family_m), (y, *family_y) = MEDIATORS[number % len(MEDIATORS)], pick(OUTCOMES)
    treat, is_boot = pick(["t", "t", "arm", "dose"]), bool(rng.integers(2))
    arguments = {"treat": treat, "mediator": m, "sims": int(rng.integers(8, 20)), "boot": is_boot}
    arguments |= pick([{}, {}, {"covariates": {"x": 0.5}}, {"conf_level": 0.9}])
    if treat == "dose":
        arguments |= pick([{}, {"control_value": 0.5, "treat_value": 1.75}])
    if is_boot:
        arguments |= pick([{}, {"boot_ci_type": "bca"}])
    else:
        arguments |= pick([{}, {"robust_se": True}, {"robust_se": "HC1"}, {"cluster": "school"}])
    pool = PLAIN_TERMS + OTHER_TERMS * (not is_boot and "cluster" not in arguments)
    chosen = [pick(pool), "x"]
    if not ({"age", "z"} & set(chosen[0].replace("(", " ").replace(",", " ").split())):
        chosen.append(pick(["urban", "site", "grade"]))
    for_m = [pick([treat, f"{treat} * x", f"x:{treat} + {treat}"]), *chosen]
    for_y = [pick([f"{treat} + {m}", f"{m} * {treat}", f"({treat} + {m} + x)^2"]), *chosen]
    for_y += [f"I({m}^2)"] * (is_boot and m == "m" and bool(rng.integers(2)))
    weights = pick(["", "", "w"])
    return Script(
        RModel(f"{m} ~ {' + '.join(rng.permutation(for_m))}", *family_m, weights),
        RModel(f"{y} ~ {' + '.join(rng.permutation(for_y))}", *family_y, weights),
        int(rng.integers(-(10**9), 10**9)),
        arguments,
        pick([1, 1, 2]),
    )


if __name__ == "__main__":
    answers, errors = reference.Reference("sweep"), []
    for number in range(int(sys.argv[1])):
        try:
            errors.append(script(number).error(answers))
        except MediationError as refusal:
            print(number, "is refused:", refusal)
        else:
            if not errors[-1] < 1e-6:
                print(number, "differs by", errors[-1], script(number))
    print(f"{len(errors)} analyses compared; the largest difference is {np.max(errors):.1e}.")
