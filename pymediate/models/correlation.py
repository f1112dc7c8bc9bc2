"""The correlation matrix of the mediators' normal scores, as parameters."""

from dataclasses import dataclass, field

import numpy as np

from pymediate.arrays import Array

_LEAST_EIGENVALUE = 1e-6


@dataclass(frozen=True)
class Correlations:
    """`params` holds each pair's inverse hyperbolic tangent, or nothing if all are zero.

    They come last among a problem's parameters. The first `n_copies` mediators appear again at
    the end, with the same correlations among them and none with the rest. `kept` says which of
    all these a problem has, if it leaves some out.
    """

    size: int = 1
    params: Array = field(default_factory=lambda: np.empty(0))
    n_copies: int = 0
    kept: tuple[int, ...] | None = None

    def matrix(self, params: Array) -> Array:
        """Return matrix[draw, mediator, mediator]."""
        size, copies = self.size, self.n_copies
        matrix = np.tile(np.eye(size + copies), (len(params), 1, 1))
        if len(self.params):
            matrix[:, :size, :size] = from_pairs(np.tanh(params[:, -len(self.params) :]), size)
            matrix[:, size:, size:] = matrix[:, :copies, :copies]
        return matrix if self.kept is None else matrix.take(self.kept, 1).take(self.kept, 2)

    def root(self, params: Array) -> Array:
        """Return the Cholesky root of each draw's matrix, once that is made valid."""
        return np.linalg.cholesky(positive_definite(self.matrix(params)))


def from_pairs(pairs: Array, size: int) -> Array:
    """Turn correlations[..., pair] into matrices."""
    matrix, (first, second) = np.ones((*pairs.shape[:-1], size, size)), np.triu_indices(size, 1)
    matrix[..., first, second] = matrix[..., second, first] = pairs
    return matrix


def positive_definite(matrix: Array) -> Array:
    """Raise any eigenvalue that is not positive, as pairwise estimates allow, and rescale."""
    values, vectors = np.linalg.eigh(matrix)
    raised = (vectors * np.maximum(values, _LEAST_EIGENVALUE)[..., None, :]) @ vectors.swapaxes(
        -1, -2
    )
    deviations = np.sqrt(np.diagonal(raised, axis1=-2, axis2=-1))
    return raised / deviations[..., None] / deviations[..., None, :]
