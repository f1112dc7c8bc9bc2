"""Allow for an error that was estimated from few clusters, as Student's t does for few rows."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.inference.intervals import student_scales
from pymediate.sampling import group_sums

_ALIASED = 1e-10


@dataclass(frozen=True)
class Allowance:
    """An estimated variance's degrees of freedom, and the true variance over its expectation."""

    df: float
    shortfall: float = 1.0

    @classmethod
    def of_contrast(
        cls, matrix: Array, contrast: Array, mass: Array, clusters: Array
    ) -> "Allowance":
        """Return that of an uncorrected cluster sandwich, for a contrast in a linear regression.

        Both numbers come from its first two moments under independent normal errors (Bell and
        McCaffrey, 2002), so they count unequal clusters and covariates of whole clusters.
        """
        n_clusters, total = int(clusters.max()) + 1, mass.sum()
        # Centering stands for the intercept, which a hazard model holds in its baseline.
        x = matrix - mass @ matrix / total
        x *= np.sqrt(mass)[:, None]
        gram = x.T @ x
        sizes = np.sqrt(np.where(np.ptp(matrix, axis=0) > 0, np.diag(gram), np.inf))
        values, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
        kept = values > _ALIASED
        whiten = vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None]
        pull = x @ (whiten @ (contrast @ whiten))
        if not pull.any():
            return cls(n_clusters - 1, n_clusters / (n_clusters - 1))
        pull /= np.linalg.norm(pull)
        sums, own = group_sums(clusters, pull), np.bincount(clusters, pull**2)
        # The clusters' scores have covariance diag(own) - fitted fitted'.
        fitted = np.column_stack([sums @ x @ whiten, sums @ np.sqrt(mass / total)])
        absorbed = np.sum(fitted**2, axis=1)
        mean = max(1 - absorbed.sum(), 1 / n_clusters)
        squares = own @ (own - 2 * absorbed) + np.sum((fitted.T @ fitted) ** 2)
        return cls(np.clip(mean**2 / max(squares, _ALIASED), 1, n_clusters - 1), 1 / mean)

    def scales(self, count: int) -> Array:
        """Return what to multiply each of `count` normal errors by."""
        return self.shortfall**0.5 * student_scales(count, self.df)

    def widen(self, draws: Array, center: Array | float = 0.0) -> Array:
        """Move each draw from `center`, for effects that are differences."""
        scales = self.scales(len(draws)).reshape(-1, *[1] * (draws.ndim - 1))
        return center + scales * (draws - center)
