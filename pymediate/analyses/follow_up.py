"""What the analyses that start from a result of `mediate` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from pymediate.analyses import options
from pymediate.analyses.methods import Inference
from pymediate.analyses.setup import Setup
from pymediate.engine.problem import Problem
from pymediate.errors import ArgumentError
from pymediate.inference.base import Draws
from pymediate.inference.blocks import numerical_work
from pymediate.results.effect_table import EffectTable
from pymediate.results.estimates import C, Estimates
from pymediate.results.mediation import MediationResult
from pymediate.results.origin import Origin
from pymediate.results.pooled import PooledResult

F = TypeVar("F", bound=Callable[..., EffectTable])
T = TypeVar("T", bound=EffectTable)


def read_result(function: str, result: object) -> MediationResult:
    """Return `result`, if `mediate` gave it."""
    if not isinstance(result, MediationResult):
        raise ArgumentError(
            f"{function} needs a result of mediate(); got {type(result).__name__}. Call mediate "
            "on the two fitted models first."
        )
    return result


def read_origin(function: str, result: object) -> Origin:
    """Return the models and arguments behind a result."""
    if isinstance(result, PooledResult):
        raise ArgumentError(
            f"{function} needs the fitted models, and a pooled result has none of its own. Call it "
            "on the result of each imputed data set."
        )
    if (origin := read_result(function, result)._origin) is None:
        raise ArgumentError(
            f"{function} needs the fitted models, which a result loses when it is pickled, as "
            "happens on the way back from another process. Call mediate again in this one."
        )
    return origin


def generator_for(origin: Origin, rng: Any) -> np.random.Generator:
    """Return the caller's generator or, by default, the one that the result started from."""
    return options.read_rng(origin.arguments["rng"] if rng is None else rng)


@dataclass(frozen=True)
class Rerun:
    """A result's analysis, ready to run again on variants of its problem."""

    result: MediationResult
    inference: Inference

    @classmethod
    def of(
        cls,
        function: str,
        result: MediationResult,
        *,
        sims: int | None = None,
        conf_level: float | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **unknown: Any,
    ) -> "Rerun":
        """Read the settings of a call of `function`. Those left out are the result's."""
        options.check_known(function, unknown, ["sims", "conf_level", "rng", "n_jobs", "progress"])
        origin = read_origin(function, result)
        inference = Inference(
            origin.setup,
            [],
            result.method,
            result.boot_ci_type,
            options.read_sims(result.sims if sims is None else sims),
            options.read_conf_level(result.conf_level if conf_level is None else conf_level),
            result.target == "population",
            generator_for(origin, rng),
            options.read_runner(n_jobs, progress),
        )
        return cls(result, inference)

    @property
    def setup(self) -> Setup:
        """The result's own."""
        return self.inference.setup

    def means(self, problems: Sequence[Problem]) -> Draws:
        """Return the problems' means on shared draws, as the outputs of each in turn."""
        with numerical_work():
            return replace(self.inference, problems=problems).run()[0]

    def estimates(self, means: Draws, contrasts: C) -> Estimates[C]:
        """Summarize some contrasts as the result did its own."""
        with numerical_work():
            is_plug_in = self.result.method != "quasi-bayes"
            return Estimates.of(means, contrasts, self.inference.level, is_plug_in=is_plug_in)

    def table(
        self,
        kind: type[T],
        title: str,
        estimates: Estimates[Any],
        rows: pd.DataFrame,
        facts: dict[str, str],
        notes: Sequence[str],
        **fields: Any,
    ) -> T:
        """Return a result whose `rows` are repeated for any categories that they lack."""
        result, sims = self.result, self.inference.sims
        if result.categories is not None and "category" not in rows:
            rows = pd.concat(
                [rows.assign(category=c) for c in result.categories], ignore_index=True
            )
        known = result._facts()
        known |= {"Simulations": f"{sims}"} if "Simulations" in known else {}
        return kind(
            estimates,
            rows,
            title=title,
            conf_level=self.inference.level,
            notes=tuple(dict.fromkeys([*notes, *result._notes, *estimates.notes])),
            _method=result._method_line(),
            _facts=known | facts,
            **fields,
        )


def each_imputation(function: F) -> F:
    """Let a follow-up take a pooled result, by running it on each imputed data set and pooling."""

    @wraps(function)
    def pooled(result: MediationResult, *arguments: Any, **settings: Any) -> EffectTable:
        if not isinstance(result, PooledResult):
            return function(result, *arguments, **settings)
        if settings.get("conf_level") is None:
            settings["conf_level"] = result.conf_level
        tables = [function(own, *arguments, **settings) for own in result._members]
        first = tables[0]
        notes = [*(table.notes for table in tables), result._notes]
        pooling = replace(result._pooling, level=first.conf_level)
        return replace(
            first,
            _estimates=pooling([table._estimates for table in tables]),
            notes=tuple(dict.fromkeys(note for own in notes for note in own)),
            _method=result._method_line(),
            _facts=first._facts | {"Imputations": result._facts()["Imputations"]},
        )

    return cast(F, pooled)
