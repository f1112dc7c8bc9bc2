"""The Laplace priors, as normal priors whose precisions are drawn."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.models.shrinkage.streams import Streams

_AMPLE_ROWS = 4


@dataclass(frozen=True)
class Prior:
    """Each pair is a Gamma distribution's shape and rate.

    Attributes
    ----------
    exposures, mediators
        For the shrinkage of an exposure's paths, and of a mediator's path to the outcome. The
        paper has (1, 0.1) for both, under which intervals miss a fifth of the real effects.
    precision
        For the inverse of each error variance.
    probit_variance
        Of the normal prior on each direction of a probit's linear predictor that is not shrunk.
    """

    is_flat: bool = False
    is_correlated: bool = True
    exposures: tuple[float, float] | None = None
    mediators: tuple[float, float] = (1.0, 5.0)
    precision: tuple[float, float] = (0.0, 0.0)
    probit_variance: float = 100.0

    def for_exposures(self, df: int, p: int) -> tuple[float, float]:
        """Return `exposures` or its default, which shrinks more where they could fit the noise."""
        return self.exposures or (1.0, 0.2 if df >= _AMPLE_ROWS * p else 0.1)


class Shrinkage:
    """Draws each coefficient's weight: its prior precision, times its equation's error variance.

    Coefficients lie in one row: the exposures' for each mediator, and then the outcome's.
    """

    def __init__(self, prior: Prior, df: int, p: int, q: int) -> None:
        self._p, self._q = p, q
        self._owner = np.concatenate([np.tile(np.arange(p), q + 1), p + np.arange(q)])
        pairs = [prior.for_exposures(df, p), prior.mediators]
        shapes, self._rates = np.repeat(pairs, [p, q], axis=0).T
        self._shapes = shapes + np.bincount(self._owner)

    def noise(self, streams: Streams, sweeps: int) -> tuple[Array, ...]:
        """Return the random numbers of some sweeps."""
        size = (sweeps, len(self._owner))
        gammas = streams.draw("standard_gamma", self._shapes, size=(sweeps, len(self._shapes)))
        return gammas, streams.normal(*size) ** 2 / 2, streams.draw("random", size=size)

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
