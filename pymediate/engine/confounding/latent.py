"""Probabilities of binary responses whose latent errors are correlated."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.models.links import Link, Logit, Probit


@dataclass(frozen=True)
class LatentError:
    """The error u of a binary response: a mixture of centered normals, by share and 1 / SD."""

    link: Link
    deviation: float
    mixture: tuple[tuple[float, float], ...]

    def below(self, center: Array, spread: Array) -> Array:
        """Return Pr(u < center + spread z), for a standard normal z."""
        return np.sum(
            [
                share * special.ndtr(center / np.sqrt(sharpness**-2 + spread**2))
                for share, sharpness in self.mixture
            ],
            axis=0,
        )

    def below_and_past(self, center: Array, spread: Array | float, cut: Array) -> Array:
        """Return Pr(u < center + spread z, and z > -cut)."""
        parts = ((share, np.hypot(1 / sharpness, spread)) for share, sharpness in self.mixture)
        return np.sum(
            [share * both_below(center / size, cut, spread / size) for share, size in parts], axis=0
        )


NORMAL = LatentError(Probit(), 1.0, ((1.0, 1.0),))
# Monahan and Stefanski's (1992) mixture, which is within 3e-9 of the logistic distribution.
LOGISTIC = LatentError(
    Logit(),
    np.pi / np.sqrt(3),
    (
        (0.003246343272134, 1.365340806296348),
        (0.051517477033972, 1.059523971016916),
        (0.195077912673858, 0.830791313765644),
        (0.315569823632818, 0.650732166639391),
        (0.274149576158423, 0.508135425366489),
        (0.131076880695470, 0.396313345166341),
        (0.027912418727972, 0.308904252267995),
        (0.001449567805354, 0.238212616409306),
    ),
)


def both_below(first: Array, second: Array, correlation: Array | float) -> Array:
    """Return the standard bivariate normal distribution function, by Owen's (1956) formula."""
    h, k = (np.where(np.abs(limit) < 1e-100, 1e-100, limit) for limit in (first, second))
    rest = np.sqrt(1 - correlation**2)
    return (
        (special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2
        - special.owens_t(h, (k / h - correlation) / rest)
        - special.owens_t(k, (h / k - correlation) / rest)
    )


def truncated_moments(eta: Array, observed: Array) -> tuple[Array, Array]:
    """Return the mean and variance of a probit's error, given its response."""
    sign = 2 * observed - 1
    mean = sign * np.sqrt(2 / np.pi) / special.erfcx(-sign * eta / np.sqrt(2))
    return mean, 1 - mean * (mean + eta)
