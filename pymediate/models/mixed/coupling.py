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
from pymediate.models.mixed.model import Grouping, MixedModel
from pymediate.sampling import group_sums

# The share of an entry's information that the other coefficients must leave for it to count.
_IDENTIFIED = 1e-8


@dataclass(frozen=True)
class Coupling:
    """The estimate of C and what it moves. Its entries pair the two models' `typical_moves`.

    It is also the `Derived` parameter of a resample of groups, to first order.

    Attributes
    ----------
    root
        A root of the estimate's covariance.
    influence
        What one more copy of a group, known by one of its `first_rows`, adds to the estimate.
    shifts
        How the outcome's parameters move with each entry, as [entry, parameter].
    pairs
        For each entry, what the mediator's data leave unknown of its move, and the outcome's move.
        Both are of each model's departures, as [entry, departure].
    """

    estimate: Array
    root: Array
    influence: Array
    first_rows: Array
    shifts: Array
    pairs: tuple[Array, Array]

    @classmethod
    def of(cls, mediator: MixedModel, outcome: MixedModel) -> "Coupling":
        """Estimate it for two models of the same rows, whose groups are the same or nested."""
        codes, first_rows = outcome.groups, outcome.grouping.first_rows
        in_m, in_y = mediator.typical_moves(), outcome.typical_moves()
        scores, unknown = _mediator_side(mediator, outcome.grouping, in_m)
        moves = np.zeros((len(outcome.params), len(in_m) * len(in_y)))
        shifts = np.einsum("gj,ck->cgjk", scores, in_y)
        moves[-outcome.n_departures :] = shifts.reshape(outcome.n_departures, -1)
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
        influence = group_sums(codes, residuals) @ apart @ covariance
        everywhere = in_y.T.repeat(len(first_rows), axis=1)
        pairs = unknown.repeat(len(in_y), axis=0), np.tile(everywhere, (len(in_m), 1))
        return cls(estimate, own_root, influence, first_rows, (moves - absorbed).T, pairs)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        return float(self.influence.size)

    def __call__(self, params: Array, counts: Array) -> Array:
        """Return the estimate in each resample."""
        return self.estimate + (counts[:, self.first_rows] - 1.0) @ self.influence


def _mediator_side(mediator: MixedModel, groups: Grouping, moves: Array) -> tuple[Array, Array]:
    """Return the score of each of the outcome's `groups`, and what is unknown of each move."""
    z, own = mediator.design.matrix[:, mediator.random_columns] @ moves, mediator.grouping
    coarser = min(own, groups, key=lambda grouping: len(grouping.labels))
    scores = group_sums(coarser.codes, mediator.scores) @ z
    roots = np.linalg.pinv(moves) @ mediator.conditional_roots
    information = own.products(z * mediator.weights[:, None], z)
    unknown = np.eye(len(moves)) - roots @ roots.mT @ information
    if coarser is not own:
        # Its groups may be alike within the outcome's, so that their summed scores vary more than
        # it expects. The covariance is then that much larger than the regression on them.
        expected = (information @ unknown).sum(axis=0)
        unknown = unknown @ np.linalg.lstsq(expected, scores.T @ scores, rcond=None)[0]
    return scores[coarser.codes[groups.first_rows]], (moves @ unknown).T.reshape(len(moves), -1)


def _with_groups(model: MixedModel) -> Any:
    """Return the matrix that takes the parameters to each row's linear predictor."""
    matrix, rows = model.design.matrix, np.arange(len(model.design.matrix))
    design: Any = sparse.csr_array(matrix)
    design.resize((len(rows), len(model.params)))
    for column, at in model.departures(rows):
        design += sparse.csr_array((matrix[:, column], (rows, at)), design.shape)
    return design
