"""Weighted least squares on plain arrays, for analyses that build their own designs."""

import numpy as np

from pymediate.arrays import Array, triangular_root
from pymediate.models.exponential.families import Gaussian
from pymediate.models.exponential.newton import Likelihood, NewtonRefitter
from pymediate.models.links import Identity
from pymediate.sampling import Sample


class LeastSquares:
    """A design of full rank. Rows of zero weight take no part.

    Attributes
    ----------
    rows
        The design times `basis`, which makes its weighted columns orthonormal.
    """

    def __init__(self, matrix: Array, sample: Sample) -> None:
        self.matrix, self._sample = matrix, sample
        self.basis = np.linalg.inv(triangular_root(matrix, sample.mass))
        self.rows = matrix @ self.basis

    @property
    def leverage(self) -> Array:
        """Each row's leverage."""
        return self._sample.weights * np.einsum("ik,ik->i", self.rows, self.rows)

    def coefficients(self, response: Array) -> Array:
        """Return the coefficients of a response."""
        mass = self._sample.mass
        first = self.basis @ ((mass * response) @ self.rows)
        # A second pass regains the digits that a response far from zero costs.
        return first + self.basis @ ((mass * (response - self.matrix @ first)) @ self.rows)

    def residuals(self, response: Array) -> Array:
        """Return what the design leaves of a response."""
        return response - self.matrix @ self.coefficients(response)

    def loadings(self, contrast: Array) -> Array:
        """Return how far a unit of each row's response moves a contrast of the coefficients."""
        return self._sample.weights * (self.rows @ (contrast @ self.basis))

    def refitter(self, response: Array) -> NewtonRefitter:
        """Return the regression of a response in the form that the bootstrap uses."""
        coefficients = self.coefficients(response)
        fitted = self.matrix @ coefficients
        return NewtonRefitter(
            Likelihood(Gaussian(), Identity(), response),
            coefficients,
            fitted,
            self.rows,
            self.basis,
            self._sample.weights,
            float(np.average((response - fitted) ** 2, weights=self._sample.mass)),
            is_mediator=False,
        )
