"""The Laplace priors, as normal priors whose precisions are drawn."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array


@dataclass(frozen=True)
class Prior:
    """Each pair is a Gamma distribution's shape and rate.

    Attributes
    ----------
    exposures, mediators
        For the shrinkage of an exposure's paths, and of a mediator's path to the outcome.
    precision
        For the inverse of each error variance.
    probit_variance
        Of the normal prior on each direction of a probit's linear predictor that is not shrunk.
    """

    is_flat: bool = False
    is_correlated: bool = True
    exposures: tuple[float, float] = (1.0, 0.1)
    mediators: tuple[float, float] = (1.0, 0.1)
    precision: tuple[float, float] = (0.0, 0.0)
    probit_variance: float = 100.0


class Shrinkage:
    """Draws each coefficient's weight: its prior precision, times its equation's error variance.

    Coefficients lie in one row: the exposures' for each mediator, and then the outcome's.
    """

    def __init__(self, prior: Prior, p: int, q: int, chains: int) -> None:
        self._p, self._q, self._chains = p, q, chains
        self._owner = np.concatenate([np.tile(np.arange(p), q + 1), p + np.arange(q)])
        shapes, self._rates = np.repeat([prior.exposures, prior.mediators], [p, q], axis=0).T
        self._shapes = shapes + np.bincount(self._owner)

    def noise(self, rng: np.random.Generator, sweeps: int) -> tuple[Array, ...]:
        """Return the random numbers of some sweeps."""
        size = (sweeps, self._chains, len(self._owner))
        gammas = rng.standard_gamma(self._shapes, (sweeps, self._chains, len(self._shapes)))
        return gammas, rng.standard_normal(size) ** 2 / 2, rng.random(size)

    def weights(self, sizes: Array, gammas: Array, halves: Array, uniforms: Array) -> Array:
        """Draw the shrinkage and then the weights, given each |coefficient| / error SD."""
        p, q = self._p, self._q
        shared = sizes[:, :-q].reshape(-1, q + 1, p).sum(axis=1)
        totals = np.concatenate([shared, sizes[:, -q:]], axis=1)
        shrinkage = (gammas / (self._rates + totals)).take(self._owner, axis=1)
        # The inverse Gaussian draw of Michael, Schucany and Haas (1976). Unlike NumPy's `wald`,
        # this form has no cancellation, and allows a coefficient of zero.
        pull = shrinkage * sizes
        shifted = pull + halves
        root = shifted + np.sqrt(halves * (shifted + pull))
        is_small = uniforms * (root + pull) <= root
        return shrinkage**2 * np.where(is_small, 1 / root, root / pull**2)
