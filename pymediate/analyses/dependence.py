"""What several mediators share: correlated errors, and so correlated estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array, symmetric_root
from pymediate.engine.copula import Copula
from pymediate.engine.problem import Mediator, Problem
from pymediate.errors import ModelError
from pymediate.models.correlation import Correlations, from_pairs, positive_definite
from pymediate.sampling import Sample

_COLLINEAR = 0.99999


@dataclass(frozen=True)
class Dependence:
    """The mediators' residual correlations, NaN for one that has none.

    `copula` is their estimator, if the effects depend on them.
    """

    matrix: Array
    copula: Copula | None = None

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        return 0 if self.copula is None else self.copula.cost

    def __call__(self, params: Array, counts: Array) -> Array:
        """Return the correlations' parameters on resamples, given the models' own."""
        assert self.copula is not None
        start = self.matrix[np.triu_indices(len(self.matrix), 1)]
        return np.arctanh(self.copula.estimate(params, counts, start).clip(-_COLLINEAR, _COLLINEAR))


def read_dependence(
    problem: Problem, sample: Sample, *, correlated: bool
) -> tuple[Problem, Dependence]:
    """Estimate the correlations, and add them to the problem's parameters if they matter."""
    size, matters = len(problem.mediators), correlated and not problem.is_sum
    among = [k for k, mediator in enumerate(problem.mediators) if _has_scores(mediator, matters)]
    matrix = np.where(np.eye(size), 1, np.nan)
    problem = replace(problem, correlations=Correlations(size))
    if len(among) < 2:
        return problem, Dependence(matrix)
    copula = Copula.of(problem, sample.weights, among)
    (pairs,) = copula.estimate(problem.params[None], sample.repeats[None])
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
    return replace(problem, correlations=correlations), Dependence(matrix, copula)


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
    """Return the mediator models' rows, and the correlations' rows, of a joint covariance root.

    Each model keeps its own covariance, which `roots` gives. The correlations between their
    estimates are those of the rows' stacked influences.
    """
    terms = [_orthonormal(sample.independent_terms(m.model.influence())) for m in problem.mediators]
    width = sum(part.shape[1] for part in terms)
    if dependence.copula is not None:
        pairs = np.tanh(problem.correlations.params)
        influence = dependence.copula.influence(problem.params, pairs, sample.repeats)
        terms.append(sample.independent_terms(influence))
    stacked = np.hstack(terms)
    covariance, start = stacked.T @ stacked, 0
    for root in roots:
        # With few clusters the influences leave directions out, which are drawn independently.
        own = slice(start, start := start + root.shape[1])
        covariance[own, own] = np.eye(root.shape[1])
    shared = symmetric_root(covariance)
    return block_diag(*roots) @ shared[:width], shared[width:]


def _orthonormal(terms: Array) -> Array:
    """Return the nearest columns that are uncorrelated and of unit size, as far as they span."""
    norms = np.linalg.norm(terms, axis=0)
    terms = terms / np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(terms.T @ terms)
    spanned = vectors[:, values > 1e-9]
    return terms @ (spanned / np.sqrt(values[values > 1e-9])) @ spanned.T
