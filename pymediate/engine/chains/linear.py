"""A chain of straight lines, along which means and normal errors pass in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.affine import NORMAL_LADDER, Line, straight_between
from pymediate.engine.integrand import Integrands, Rung
from pymediate.engine.joint.normal import NormalErrors
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem
from pymediate.models.links import Identity


@dataclass(frozen=True, kw_only=True)
class LinearChain(NormalErrors):
    """`lines` holds each mediator's lines in the mediators that it reads, then the outcome's."""

    lines: list[dict[int, Line]]

    @property
    def sums_rows_first(self) -> bool:
        return all(map(self._is_linear, range(len(self.lines))))

    @property
    def cost(self) -> float:
        return 1e3 if self.sums_rows_first else 8.0 * self.n_rows * len(self.scenarios)

    def values(self, params: Array) -> Iterator[Array]:
        return self._means(params, None)

    def total(self, params: Array, weights: Array) -> Array:
        if not self._is_linear(-1):
            return super().total(params, weights)
        sums = np.atleast_2d(weights).sum(axis=1, keepdims=True)
        shares = weights / np.where(sums > 0, sums, 1)
        batches = [slice(None)] if self.sums_rows_first else self.batches(len(params))
        means = [
            np.stack(list(self._means(params[at], shares[at] if len(shares) > 1 else shares)), -1)
            for at in batches
        ]
        return np.concatenate(means) * sums[..., None]

    @property
    def _predictors(self) -> tuple[Predictor, ...]:
        return (*self.mediators, self.outcome)

    def _is_linear(self, j: int) -> bool:
        """Whether a model's average needs only the averages of what it reads."""
        own, lines = self._predictors[j], self.lines[j].values()
        is_shared = all(slopes.shape[1] == 1 for line in lines for slopes in line.slopes)
        return isinstance(own.link, Identity) and not own.varying and is_shared

    def _means(self, params: Array, shares: Array | None) -> Iterator[Array]:
        """Yield the outcome's means on each row, or their average by shares[draw, row]."""
        predictors, last = self._predictors, len(self.mediators)
        first_averaged = last + 1 if shares is None else 0 if self.sums_rows_first else last
        slope = cache(lambda j, k, arm: self.lines[j][k].slope(predictors[j], params, arm))
        means: dict[tuple[int, ...], Array] = {}

        @cache
        def base(j: int, arm: int) -> Array:
            """A model's linear predictor at the centers of its lines."""
            own = predictors[j]
            if shares is None or j < first_averaged:
                return own.at(params, arm)
            eta = (own.coefficients(params) * (shares @ own.matrices[arm])).sum(axis=1)
            return (eta if own.offset is None else eta + shares @ own.offset)[:, None]

        @cache
        def read(j: int, arms: tuple[int, ...]) -> Array:
            """A mediator's mean as model `j` takes it."""
            if shares is None or not len(arms) <= first_averaged <= j:
                return means[arms]
            return np.vecdot(means[arms], shares.astype(self.precision))[:, None]

        def mean(arms: tuple[int, ...]) -> Array:
            """That of the last of the models that `arms` govern."""
            j, arm = len(arms) - 1, arms[-1]
            link, lines = predictors[j].link_at(params), self.lines[j].items()
            moves = (slope(j, k, arm) * (read(j, arms[: k + 1]) - line.center) for k, line in lines)
            eta = sum(moves, base(j, arm))
            if isinstance(link, Identity) or not lines:
                return link.mean(eta)
            # How far each mediator's error moves this linear predictor, by all routes.
            reach = [
                np.full((len(params), 1), k == j, self.precision) for k in range(len(predictors))
            ]
            for later in reversed(range(j + 1)):
                for k in self.lines[later]:
                    reach[k] = reach[k] + reach[later] * slope(later, k, arms[later])
            reach[j] = 0 * reach[j]
            return link.normal_mean(eta, self.spread(params, reach[:-1]), self.nodes)

        for t, governing in self.scenarios:
            for arms in (governing[: k + 1] for k in range(last)):
                if arms not in means:
                    means[arms] = mean(arms)
            yield mean((*governing, t))


def linear_chain_rung(problem: Problem) -> Rung | None:
    """Return the closed form, if it applies."""
    size = len(problem.mediators)
    paths = [Path.of(problem, k, j) for k in range(size) for j in problem.readers(k)]
    if not _passes_on(problem, paths):
        return None
    ends = [straight_between(path) for path in paths]
    if None in ends:
        return None

    def prepare(rows: Array, draws: Array) -> Integrands:
        predictors = [
            Predictor.of(problem.model_at(j), problem.starts[j], problem.arms, rows)
            for j in range(size + 1)
        ]
        lines: list[dict[int, Line]] = [{} for _ in predictors]
        for path, own in zip(paths, ends, strict=True):
            assert own is not None
            lines[path.reader][path.index] = Line.into(predictors[path.reader], path, own, rows)
        return lambda nodes: LinearChain(
            mediators=tuple(predictors[:-1]),
            outcome=predictors[-1],
            scenarios=problem.scenarios,
            lines=lines,
            laws=[mediator.model.law for mediator in problem.mediators],
            correlations=problem.correlations,
            nodes=nodes,
        )

    is_exact = all(path.outcome.link.is_closed_form for path in paths)
    return Rung(prepare, (1,) if is_exact else NORMAL_LADDER, problem.has_pole)


def _passes_on(problem: Problem, paths: list[Path]) -> bool:
    """Whether each model needs only its mediators' means, or else finds them normal."""
    models = [problem.model_at(j) for j in range(len(problem.mediators) + 1)]
    if any(model.n_indices or model.design.joins(problem.names) for model in models):
        return False
    readers, must_be_normal = {path.reader for path in paths}, set[int]()
    for path in reversed(paths):
        if path.reader in must_be_normal or not isinstance(path.outcome.link, Identity):
            must_be_normal.add(path.index)
    return all(model.law.support != "finite" for model in models[:-1]) and all(
        models[k].law.support == "real"
        and (isinstance(models[k].link, Identity) or k not in readers)
        for k in must_be_normal
    )
