"""The covariance C between the random coefficients of a mediator's model and of the outcome's.

Each model was fitted as if C were zero. Given the mediator's data, a group's outcome coefficients
have the mean C's, where s is the group's score in the mediator's model. So C is a set of further
fixed coefficients of the outcome's model, which one step of least squares estimates.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pymediate.arrays import Array
from pymediate.models.mixed.model import MixedModel
from pymediate.sampling import group_sums

# The share of an entry's information that the other coefficients must leave for it to count.
_IDENTIFIED = 1e-8


@dataclass(frozen=True)
class Coupling:
    """The estimate of C, as [mediator's term, outcome's term] flattened, and what it moves.

    It is also the `Derived` parameter of a resample of groups, to first order.

    Attributes
    ----------
    root
        A root of the estimate's covariance.
    influence
        What one more copy of a group, known by one of its `first_rows`, adds to the estimate.
    shifts
        How the outcome's parameters move with each entry, as [entry, parameter].
    unexplained
        The share of a group's departures that the mediator's data leave unknown, as
        [term of the covariance, term, group].
    """

    estimate: Array
    root: Array
    influence: Array
    first_rows: Array
    shifts: Array
    unexplained: Array

    @classmethod
    def of(cls, mediator: MixedModel, outcome: MixedModel) -> "Coupling":
        """Estimate it for two models of the same rows and groups, which may differ in order."""
        codes, first_rows = outcome.groups, outcome.grouping.first_rows
        own = mediator.design.matrix[:, mediator.random_columns]
        scores = outcome.grouping.products(own, mediator.scores[:, None])[..., 0]
        n_terms, n_params = len(outcome.random_columns), len(outcome.params)
        moves = np.zeros((n_params, scores.shape[1] * n_terms))
        for k, (_, at) in enumerate(outcome.departures(first_rows)):
            moves[at, k::n_terms] = scores
        design, weights = _with_groups(outcome), outcome.weights[:, None]
        added, root = design @ moves, outcome.joint_root
        absorbed = root @ (root.T @ (design.T @ (weights * added)))
        left = added - design @ absorbed
        sizes = np.sqrt((weights * added**2).sum(axis=0)) + 1e-300
        values, vectors = np.linalg.eigh(added.T @ (weights * left) / np.outer(sizes, sizes))
        kept = values > _IDENTIFIED
        own_root = vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None]
        covariance, width = own_root @ own_root.T, outcome.design.matrix.shape[1]
        apart = added - outcome.design.matrix @ absorbed[:width]
        estimate = covariance @ (outcome.scores @ apart)
        residuals = outcome.scores - outcome.weights * (left @ estimate)
        roots = mediator.conditional_roots
        information = mediator.grouping.products(own * mediator.weights[:, None], own)
        unexplained = np.eye(own.shape[1]) - roots @ roots.mT @ information
        influence = group_sums(codes, residuals) @ apart @ covariance
        return cls(estimate, own_root, influence, first_rows, (moves - absorbed).T, unexplained.T)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        return float(self.influence.size)

    def __call__(self, params: Array, counts: Array) -> Array:
        """Return the estimate in each resample."""
        return self.estimate + (counts[:, self.first_rows] - 1.0) @ self.influence


def _with_groups(model: MixedModel) -> Any:
    """Return the matrix that takes the parameters to each row's linear predictor."""
    matrix, rows = model.design.matrix, np.arange(len(model.design.matrix))
    design: Any = sparse.csr_array(matrix)
    design.resize((len(rows), len(model.params)))
    for column, at in model.departures(rows):
        design += sparse.csr_array((matrix[:, column], (rows, at)), design.shape)
    return design
