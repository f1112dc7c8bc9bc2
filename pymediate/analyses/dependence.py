"""What several mediators share: correlated errors, and so correlated estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pymediate.arrays import Array
from pymediate.design.scales import Transformed
from pymediate.engine.copula import Copula
from pymediate.engine.problem import Mediator, Problem
from pymediate.errors import ModelError
from pymediate.models.correlation import Correlations, from_pairs, positive_definite
from pymediate.models.covariance import join_roots
from pymediate.sampling import Sample

_COLLINEAR = 0.99999
_FEWEST_EXPECTED = 5


@dataclass(frozen=True)
class Dependence:
    """The mediators' residual correlations, NaN for one that has none.

    `copula` is their estimator, if the effects depend on them. `is_free` says which pairs have one
    at all: in a chain, a mediator's error is independent of all that come before it.
    """

    matrix: Array
    copula: Copula | None = None
    is_free: Array | bool = True

    def notes(self, problem: Problem, sample: Sample) -> list[str]:
        """Say so if a strong correlation rests on a few rows, as between two rare events."""
        notes = []
        for j, k in zip(*np.nonzero(np.triu(np.abs(self.matrix) > 0.7, 1)), strict=True):
            first, second = (problem.model_at(i).observed for i in (j, k))
            shares = [sample.repeats @ (x != np.median(x)) / sample.size for x in (first, second)]
            if sample.size * np.prod(shares) < _FEWEST_EXPECTED:
                notes.append(
                    f"The correlation of {problem.names[j]} and {problem.names[k]} is poorly "
                    "determined: both are so rare that chance would give hardly a row with both."
                )
        return notes

    def of_columns(self, problem: Problem) -> Array:
        """Return the correlations with their signs for the columns, which a model may reverse."""
        scales = [mediator.scale for mediator in problem.mediators[: len(self.matrix)]]
        signs = [np.sign(s.slope * s.unit) if isinstance(s, Transformed) else 1 for s in scales]
        return self.matrix * np.outer(signs, signs)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        return 0 if self.copula is None else self.copula.cost

    def __call__(self, params: Array, counts: Array) -> Array:
        """Return the correlations' parameters on resamples, given the models' own."""
        assert self.copula is not None
        start = self.matrix[np.triu_indices(len(self.matrix), 1)]
        found = self.copula.estimate(params, counts, start) * self.is_free
        return np.arctanh(found.clip(-_COLLINEAR, _COLLINEAR))


def read_dependence(
    problem: Problem, sample: Sample, n_confounders: int, *, correlated: bool
) -> tuple[Problem, Dependence]:
    """Estimate the correlations, and add them to the problem's parameters if they matter."""
    size, matters = len(problem.mediators), correlated and not problem.is_sum
    is_free = ~_descends(problem)
    # The mediators are drawn apart from a confounder that none of them follows.
    is_apart = is_free[:n_confounders, n_confounders:].all(axis=1)
    is_free[np.flatnonzero(is_apart), n_confounders:] = False
    if not is_free[np.triu_indices(size, 1)].any():
        return replace(problem, correlations=Correlations(size)), Dependence(np.eye(size))
    among = [k for k, mediator in enumerate(problem.mediators) if _has_scores(mediator, matters)]
    matrix = np.where(np.eye(size), 1, np.nan)
    problem = replace(problem, correlations=Correlations(size))
    if len(among) < 2:
        return problem, Dependence(matrix)
    copula = Copula.of(problem, sample.weights, among)
    (pairs,) = copula.estimate(problem.params[None], sample.repeats[None])
    pairs *= is_free[np.ix_(among, among)][np.triu_indices(len(among), 1)]
    for (j, k), value in zip(combinations(among, 2), pairs, strict=True):
        if not abs(value) < _COLLINEAR:
            raise ModelError(
                f"The mediators {problem.names[j]!r} and {problem.names[k]!r} are collinear: their "
                f"errors have a correlation of {value:.6f}, so neither can move without the other. "
                "Keep one of them."
            )
    matrix[np.ix_(among, among)] = positive_definite(from_pairs(pairs, len(among)))
    if not matters:
        return problem, Dependence(matrix)
    correlations = Correlations(size, np.arctanh(matrix[np.triu_indices(size, 1)]))
    return replace(problem, correlations=correlations), Dependence(
        matrix, copula, is_free[np.triu_indices(size, 1)]
    )


def _descends(problem: Problem) -> Array:
    """Return whether mediator k comes after mediator j along some chain, as [j, k]."""
    size = len(problem.mediators)
    found = np.zeros((size, size), dtype=bool)
    for j in reversed(range(size)):
        for k in set(problem.readers(j)) - {size}:
            found[j] |= found[k] | (np.arange(size) == k)
    return found


def _has_scores(mediator: Mediator, is_needed: bool) -> bool:
    """Whether its model places each response on a normal score."""
    try:
        mediator.model.check_law()
    except ModelError:
        if is_needed:
            raise
        return False
    if is_needed and not mediator.model.law.is_ordered:
        raise ModelError(
            f"The categories of {mediator.name!r} have no order, so it has no correlation with the "
            "other mediators, and this outcome model needs one. Fit it as ordered, or pass "
            "correlated=False to take the mediators as independent."
        )
    return mediator.model.law.is_ordered


def joint_root(
    problem: Problem, dependence: Dependence, roots: Sequence[Array], sample: Sample
) -> tuple[Array, Array]:
    """Return the mediator models' rows, and the correlations' rows, of a joint covariance root."""
    terms = [sample.independent_terms(model.influence()) for model in problem.models[:-1]]
    if dependence.copula is not None:
        pairs = np.tanh(problem.correlations.params)
        influence = dependence.copula.influence(problem.params, pairs, sample.repeats)
        terms.append(sample.independent_terms(influence * dependence.is_free))
    models, correlations = np.vsplit(join_roots(roots, terms), [problem.starts[-1]])
    if dependence.copula is not None:
        correlations = correlations + _through_extras(problem, dependence, models, sample)
    return models, correlations


def _through_extras(problem: Problem, dependence: Dependence, root: Array, sample: Sample) -> Array:
    """Return how the correlations follow the draws of the dispersions and thresholds.

    By symmetry they hardly follow the coefficients.
    """
    starts = zip(problem.starts, problem.models[:-1], strict=False)
    extras = np.hstack([start + model.layout()[1] for start, model in starts])
    errors = np.linalg.norm(root[extras], axis=1)
    extras, errors = extras[errors > 1e-6], errors[errors > 1e-6]
    moved = np.tile(problem.params, (len(extras) + 1, 1))
    moved[np.arange(len(extras)), extras] += errors
    *found, fitted = (dependence(own[None], sample.repeats[None])[0] for own in moved)
    changes = np.reshape(found, (len(extras), len(fitted))) - fitted
    return (changes.T / errors) @ root[extras]
