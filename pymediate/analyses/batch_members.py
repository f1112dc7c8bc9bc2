"""The analyses of a batch, as descriptions that any process can fit and run."""

from collections.abc import Container, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses.mediate import mediate, read_setup
from pymediate.analyses.options import naming
from pymediate.analyses.setup import Setup
from pymediate.analyses.variables import find_name
from pymediate.arrays import chunks
from pymediate.design.dialect.expressions import Scope
from pymediate.design.dialect.terms import parse
from pymediate.design.frame import Frame
from pymediate.design.writing import quoted
from pymediate.errors import DataError
from pymediate.inference.blocks import Runner, numerical_work
from pymediate.models.fitters.by_name import Family, plain_frame
from pymediate.results.mediation import MediationResult
from pymediate.results.origin import Origin


@dataclass(frozen=True)
class Recipe:
    """What the analyses share.

    Attributes
    ----------
    joiner
        "+" or "*", between the treatment and the mediator.
    terms, names
        The covariates, and the caller's names that they can use.
    settings
        Arguments of `mediate`.
    """

    families: tuple[Family, Family]
    joiner: str
    terms: list[str]
    weights: Any
    names: dict[str, Any]
    settings: dict[str, Any]

    def adjustment(self, columns: Container[Any]) -> str:
        """Return the covariates as the end of a formula."""
        return "".join(f" + {quoted(x)}" if x in columns else f" + ({x})" for x in self.terms)


@dataclass(frozen=True)
class Table:
    """A copy of those columns of a data set that a batch uses.

    `columns` gives the column for each name given, and every analysis needs those in `shared`.
    """

    frame: pd.DataFrame
    columns: dict[str, str]
    shared: list[str]

    @classmethod
    def of(cls, data: Any, roles: Mapping[str, Sequence[str]], recipe: Recipe) -> "Table":
        """Find the names that each argument in `roles` gives."""
        source, text = Frame(data, 0), " ".join(recipe.terms)
        others = {"weights": recipe.weights, "cluster": recipe.settings.get("cluster")}
        named = {key: [name] for key, value in others.items() if (name := _as_name(value))}
        columns = {
            name: find_name(argument, name, source.names, "a column of the data")
            for argument, names in {**roles, **named}.items()
            for name in names
        }
        # Here an unknown name is still compared with all the columns.
        formula = f"{quoted(columns[roles['outcome'][0]])} ~ 1{recipe.adjustment(source.names)}"
        parse(formula, Scope(dict.fromkeys(data.columns), recipe.names))
        shared = [name for name in data.columns if str(name) in text]
        shared += [columns[name] for (name,) in named.values()]
        kept = {name: source.column(name) for name in [*columns.values(), *shared]}
        for name in (name for name, column in kept.items() if np.ndim(column) > 1):
            raise DataError(
                f"Several columns are named {name!r}. Rename them, or drop all but one."
            )
        return cls(plain_frame(kept, set(columns.values()), text), columns, shared)


def _as_name(given: Any) -> str | None:
    given = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
    return given if isinstance(given, str) else None


@dataclass(frozen=True)
class Analysis:
    """One treatment, mediator and outcome, which are the `columns` in that order."""

    label: str
    recipe: Recipe
    table: Table
    columns: tuple[str, str, str]
    rng: int | np.random.Generator

    def arguments(self) -> dict[str, Any]:
        """Fit both models, and return the arguments of `mediate`."""
        recipe, (family_m, family_y), (t, m, y) = self.recipe, self.recipe.families, self.columns
        frame = self.table.frame[list(dict.fromkeys([t, m, y, *self.table.shared]))].copy()
        frame[m], frame[y] = family_m.response(frame[m]), family_y.response(frame[y])
        adjust = recipe.adjustment(frame.columns)
        formula_m = f"{quoted(m)} ~ {quoted(t)}{adjust}"
        formula_y = f"{quoted(y)} ~ {quoted(t)} {recipe.joiner} {quoted(m)}{adjust}"
        return recipe.settings | {
            "model_m": family_m.fit(formula_m, frame, recipe.weights, recipe.names),
            "model_y": family_y.fit(formula_y, frame, recipe.weights, recipe.names),
            "treat": t,
            "rng": self.rng,
        }

    def run(self, n_jobs: int | None, progress: bool | None) -> MediationResult:
        """Return the result without its models."""
        with naming(self.label), numerical_work():
            result = mediate(**self.arguments(), n_jobs=n_jobs, progress=progress)
        return replace(result, _origin=None)


class _Refitted(Origin):
    """An origin that fits its models again if they are asked for.

    Fits cannot come back from another process, and each would hold its own copy of the data.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = replace(analysis, rng=deepcopy(analysis.rng))

    @cached_property
    def _arguments(self) -> Mapping[str, Any]:
        with numerical_work():
            call = signature(mediate).bind(**self._analysis.arguments())
        call.apply_defaults()
        return call.arguments

    @cached_property
    def setup(self) -> Setup:
        with numerical_work():
            return read_setup(self._arguments)


def run_all(analyses: list[Analysis], runner: Runner) -> list[MediationResult]:
    """Give whole analyses to worker processes if there are enough. Else share out each one's draws.

    Threads never take whole analyses, whose time goes to the interpreter.
    """
    origins = [_Refitted(analysis) for analysis in analyses]
    n_jobs: int | None
    progress: bool | None
    if 1 < runner.n_processes <= len(analyses):
        n_jobs, progress = 1, False
    else:
        # A slow analysis gets a bar of its own, below that of the batch.
        n_jobs, progress = runner.n_jobs, False if runner.progress is False else None
        runner = replace(runner, n_jobs=1)
    results = runner.map(
        lambda block: analyses[block.start].run(n_jobs, progress),
        chunks(len(analyses), 1),
        0,
        "Analysing",
    )
    return [replace(one, _origin=origin) for one, origin in zip(results, origins, strict=True)]
