"""Keep a wide model's covariates out of the rows that a chain repeats.

The columns that no scenario moves add one number a row to the linear predictor. Those numbers
are appended to each draw's parameters, where a constant column reads them as its departures.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.matrix import Design
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem
from pymediate.models.base import Model

# Fewer columns are quicker to repeat than to look up.
_FEWEST_FOLDED = 12


@dataclass(frozen=True)
class Appender:
    """Appends a zero to params[draw], and then each of `parts` on its rows."""

    parts: list[Predictor]

    def __call__(self, params: Array) -> Array:
        if not self.parts:
            return params
        sums = (part.at(params, 0) for part in self.parts)
        return np.hstack([params, np.zeros((len(params), 1)), *sums])


class _Folded(Model):
    """A model on the columns `kept` and a constant. Positions count from its own parameters."""

    def __init__(
        self, model: Model, design: Design, kept: Array, zero: int, positions: pd.Series
    ) -> None:
        self._model, self._kept, self._zero, self._positions = model, kept, zero, positions
        self.design, self.link = design, model.link
        self.offset, self.params = model.offset, model.params

    @property
    def groups(self) -> Array | None:
        return self._model.groups

    def layout(self) -> tuple[Array, Array]:
        coefficients, extras = self._model.layout()
        return np.append(coefficients[self._kept], self._zero), extras

    def departures(self, rows: Array) -> list[tuple[int, Array]]:
        kept = self._kept.tolist()
        own = [(kept.index(k), at) for k, at in self._model.departures(rows) if k in kept]
        return [*own, (len(kept), self._positions.loc[rows].to_numpy())]

    def check_law(self) -> None:
        self._model.check_law()


def folding(problem: Problem) -> Callable[[Array], tuple[Problem, Appender]]:
    """Return what folds every wide model after the first, for use on some distinct rows."""
    changed, size = {*problem.arms[0], *problem.names}, len(problem.mediators)
    narrowed = {}
    for j in range(1, size + 1):
        model = problem.model_at(j)
        design, kept = _moving_part(model.design, changed)
        if model.design.matrix.shape[1] - len(kept) >= _FEWEST_FOLDED and not model.n_indices:
            narrowed[j] = design, kept

    def fold(rows: Array) -> tuple[Problem, Appender]:
        models, parts = [problem.model_at(j) for j in range(size + 1)], list[Predictor]()
        for j, (design, kept) in narrowed.items():
            model, start = models[j], problem.starts[j]
            zero = len(problem.params) - start
            positions = zero + 1 + len(parts) * len(rows) + pd.Series(range(len(rows)), rows)
            models[j] = _Folded(model, design, kept, zero, positions)
            if j < size:
                models[j].law, models[j].observed = model.law, model.observed
            others = np.delete(np.arange(model.design.matrix.shape[1]), kept)
            parts.append(Predictor.of(model, start, [{}], rows).on_columns(others))
        append = Appender(parts)
        mediators = tuple(m._replace(model=models[k]) for k, m in enumerate(problem.mediators))
        placed = append(problem.params[None])[0], problem.starts
        return replace(problem, mediators=mediators, outcome=models[-1], placed=placed), append

    return fold


def _moving_part(design: Design, changed: set[str]) -> tuple[Design, Array]:
    """Return the terms that read a changed variable, then a constant, and their columns."""
    terms, kept = [], list[int]()
    for term in design.terms:
        if term.variables & changed:
            start = len(kept)
            kept += range(term.columns.start, term.columns.stop)
            terms.append(replace(term, columns=slice(start, len(kept))))
    factors = {code: design.factors[code] for term in terms for code, _ in term.parts}
    read = changed.union(*(term.variables for term in terms))
    narrow = replace(
        design,
        matrix=design.matrix[:, kept],
        column_names=tuple(design.column_names[k] for k in kept),
        terms=tuple(terms),
        factors=factors,
        data={name: column for name, column in design.data.items() if name in read},
    )
    return narrow.with_column("covariates", np.ones(len(design.matrix))), np.array(kept, dtype=int)
