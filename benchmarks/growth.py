"""Time every public call as its input grows, and print one Markdown table.

    uv run python -m benchmarks.growth [words]

Each column after the second has ten times the rows, covariates, factor levels or draws of the base.
What a call starts from, such as fits or a result, is made beforehand.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

import pymediate as pm
from benchmarks import likelihood
from benchmarks.cases import SIMS, Side, gamma, linear, load, logit, poisson
from benchmarks.gam import gam
from benchmarks.hazards import AALEN, COX
from benchmarks.multilevel import EVENT as MIXED_EVENT
from benchmarks.multilevel import INTERCEPTS
from benchmarks.quantile import median
from benchmarks.timer import measure
from pymediate import models

SEEDED = {"rng": 1, "progress": False}
M, Y, EVENT = linear("m ~ treat"), linear("y ~ treat * m"), logit("event ~ treat + m")


@dataclass(frozen=True)
class Input:
    rows: int = 1000
    width: int = 3
    levels: int = 3
    sims: int = SIMS

    @cached_property
    def data(self) -> pd.DataFrame:
        data, rng = load(f"{self.rows}x{self.width}")[0], np.random.default_rng(1)
        urged, noise = rng.integers(2, size=self.rows), rng.normal(size=self.rows)
        high, trial = 1 * (data["m"] > 0.25), urged * rng.choice([-1, 1], self.rows)
        return data.assign(
            site=pd.Categorical(rng.permutation(self.rows) % self.levels),
            high=high,
            urged=urged,
            moved=np.where(noise + 3 * urged > 1.5, high, 1 - high),
            took=1 * (2 * data["treat"] + noise > 1),
            dose=data["m"] + 2 * urged,
            trial=trial,
            pushed=1 * (data["m"] + trial > 0.25),
        )

    @property
    def adjust(self) -> list[str]:
        return [*(f"x{k}" for k in range(self.width)), "site"]

    @property
    def draws(self) -> dict:
        return SEEDED | {"sims": self.sims}

    def formula(self, start: str) -> str:
        return " + ".join([start, *self.adjust])

    def fit(self, side: Side):
        return _fit(replace(self, sims=SIMS), side)


@cache
def _fit(size: Input, side: Side):
    return side.fit(size.formula(side.formula), size.data)


BASE = Input()
INPUTS = {
    "200 rows": replace(BASE, rows=200),
    "Base": BASE,
    "Rows": replace(BASE, rows=10_000),
    "Covariates": replace(BASE, width=30),
    "Levels": replace(BASE, levels=30),
    "Draws": replace(BASE, sims=10_000),
}
Prepare = Callable[[Input], Callable[[], object]]


def on_fits(function, *sides: Side | list[Side], **options) -> Prepare:
    def prepare(size: Input):
        fits = [[*map(size.fit, s)] if isinstance(s, list) else size.fit(s) for s in sides]
        return partial(function, *fits, **options, **size.draws)

    return prepare


mediated = partial(on_fits, pm.mediate, treat="treat")


def following(function, outcome: Side = EVENT) -> Prepare:
    return lambda size: partial(function, mediated(M, outcome)(size)())


def on_data(call) -> Prepare:
    return lambda size: partial(call, size.data, size)


def fitter(function, start: str, **options) -> Prepare:
    return on_data(lambda data, size: function(size.formula(start), data, **options))


def pooled(size: Input):
    return partial(pm.pool, [mediated(M, EVENT)(size)()] * 5)


def replayed(size: Input):
    fits = size.fit(M), size.fit(EVENT)
    return partial(pm.r.replay, *fits, treat="treat", seed=1, sims=size.sims, progress=False)


def multimediate(*fits, sims, **options):
    return pm.multimediate(*fits, treat="treat", J=sims, **options)


def regts(data, size: Input):
    roles = {"exposures": ["treat", "urged"], "mediators": ["m", "visits"], "outcome": "y"}
    return pm.mediate_regts(data, **roles, adjust=size.adjust, draws=size.sims, burn=500, **SEEDED)


def mmm(data, size: Input):
    roles = {"exposures": ["treat", "urged"], "mediators": ["m", "visits"], "outcomes": ["y"]}
    return pm.mediate_mmm(data, **roles, adjust=size.adjust, **SEEDED).tidy()


def attribute(data, size: Input):
    roles = {"exposures": ["treat", "high"], "outcome": "event", "adjust": size.adjust}
    return pm.attribute(data, **roles, **size.draws)


TWO = [M, linear("spent ~ treat")], logit("event ~ treat + m + spent")
PARTS = {"treat": "treat", "mediator": "spent", "outcome": "y"}
COMPLIERS = linear("took ~ treat"), linear("m ~ treat + took"), linear("y ~ treat + took + m")
OUTCOMES = {
    "linear": Y,
    "logit": EVENT,
    "ordered": likelihood.GRADE,
    "negative binomial": likelihood.counts(likelihood.NEGATIVE_BINOMIAL, "count ~ treat + m"),
    "Weibull": likelihood.TIME,
    "additive hazards": AALEN,
    "quantile": median("y ~ treat + m"),
    "GAM": gam("y ~ treat", "m"),
    "two-part": Side(models.two_part, "spent ~ treat + m"),
}
CALLS: dict[str, Prepare] = {
    **{f"mediate, {name} outcome": mediated(M, side) for name, side in OUTCOMES.items()},
    "mediate, Cox outcome": mediated(M, COX, quantity="survival", time=1.5),
    "mediate, Poisson mediator": mediated(poisson("count ~ treat"), likelihood.ON_COUNT),
    "mediate, Gamma mediator": mediated(gamma("time ~ treat"), logit("event ~ treat + time")),
    "mediate, lmer": mediated(*INTERCEPTS),
    "mediate, glmer": mediated(INTERCEPTS[0], MIXED_EVENT),
    "mediate, linear bootstrap": mediated(M, Y, boot=True),
    "mediate, logit bootstrap": mediated(M, EVENT, boot=True),
    "mediate, clusters": mediated(M, EVENT, cluster="group"),
    "mediate, chain": mediated([M, linear("spent ~ treat + m")], TWO[1]),
    "multimediate": on_fits(multimediate, *TWO),
    "mediate_two_part": on_data(
        lambda d, size: pm.mediate_two_part(d, **PARTS, adjust=size.adjust, **size.draws)
    ),
    "mediations": on_data(
        lambda d, size: pm.mediations([d], "treat", ["m", "spent"], "y", size.adjust, **size.draws)
    ),
    "medsens": following(partial(pm.medsens, **SEEDED), Y),
    "test_tmint": following(pm.test_tmint, Y),
    "test_modmed": following(lambda r: pm.test_modmed(r, {"x0": 0}, {"x0": 1}, **SEEDED)),
    "controlled_direct": following(lambda result: pm.controlled_direct(result, 0)),
    "four_way": following(lambda result: pm.four_way(result, 0)),
    "effect_curve": following(lambda result: pm.effect_curve(result, "x0")),
    "evalue, table and summary": following(lambda r: (pm.evalue(r), pm.table(r), str(r))),
    "pool": pooled,
    "mediate_sed": on_data(
        lambda d, size: pm.mediate_sed("y", "high", "treat", d, si=True, boot=True, **size.draws)
    ),
    "mediate_pd": on_data(
        lambda d, size: pm.mediate_pd("event", "high", "treat", "urged", d, **size.draws)
    ),
    "mediate_ped": on_data(lambda d, size: pm.mediate_ped("seen", "pushed", "treat", "trial", d)),
    "mediate_ced": on_data(
        lambda d, size: pm.mediate_ced("event", "high", "moved", "treat", "urged", d, **size.draws)
    ),
    "multimed": on_data(
        lambda d, size: pm.multimed("y", "m", "spent", "treat", size.adjust, data=d, **size.draws)
    ),
    "ivmediate": on_fits(pm.ivmediate, *COMPLIERS, enc="treat"),
    "mediate_tsls": on_fits(
        pm.mediate_tsls,
        linear("dose ~ treat + urged"),
        linear("y ~ treat + dose"),
        treat="treat",
        boot=True,
    ),
    "attribute": on_data(attribute),
    "mediate_mmm": on_data(mmm),
    "mediate_regts": on_data(regts),
    "r.replay": replayed,
    "models.lm": fitter(models.lm, "y ~ treat"),
    "models.glm": fitter(models.glm, "event ~ treat", family="binomial"),
    "models.polr": fitter(models.polr, "grade ~ treat"),
    "models.rq": fitter(models.rq, "y ~ treat"),
    "models.lmer": fitter(models.lmer, "y ~ treat + (1 | group)"),
    "models.glmer": fitter(models.glmer, "event ~ treat + (1 | group)"),
    "models.survreg": fitter(models.survreg, "time ~ treat", event="seen"),
    "models.tobit": fitter(models.tobit, "spent ~ treat"),
    "models.aalen": fitter(models.aalen, "time ~ treat", event="seen"),
    "models.two_part": fitter(models.two_part, "spent ~ treat"),
}


def milliseconds(prepare: Prepare, size: Input) -> str:
    try:
        return f"{1000 * measure(prepare(size), 0.3)[0]:.0f}"
    except pm.MediationError as refusal:
        print(refusal, file=sys.stderr)
        return "refused"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    print(f"| Call | {' | '.join(INPUTS)} |\n|---|{'--:|' * len(INPUTS)}")
    for name, prepare in CALLS.items():
        if not words or any(word in name for word in words):
            cells = [milliseconds(prepare, size) for size in INPUTS.values()]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for module in () if words else ("pymediate", "statsmodels.api"):
        start = partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
        print(f"\n`import {module}` takes {measure(start)[0]:.2f} s, with Python's start.")


if __name__ == "__main__":
    main(sys.argv[1:])
