"""A censored response of the form eta + scale * error, which tobit and survreg share."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.models import links
from pymediate.models.likelihood.surface import Scores


class Error:
    """A standard error distribution. `cdf` is its distribution function, as a link."""

    cdf: links.Link

    def log_density(self, z: Array) -> Array:
        raise NotImplementedError

    def log_survival(self, z: Array) -> Array:
        raise NotImplementedError

    def fall(self, z: Array) -> Array:
        """Return minus the derivative of the log density."""
        raise NotImplementedError

    def hazard(self, z: Array) -> Array:
        raise NotImplementedError

    def limits(self, tail: float) -> tuple[float, float]:
        """Return the points beyond each of which lies the probability `tail`."""
        raise NotImplementedError

    def mean_of_exp(self, scale: Array) -> Array:
        """Return E exp(scale * error)."""
        raise NotImplementedError

    def restricted_share(self, z: Array, scale: Array) -> Array:
        """Return E min(exp(scale * (error - z)), 1): a restricted mean, over its limit."""
        raise NotImplementedError


class Normal(Error):
    cdf = links.Probit()

    def log_density(self, z: Array) -> Array:
        return -0.5 * z**2 - 0.5 * float(np.log(2 * np.pi))

    def log_survival(self, z: Array) -> Array:
        return special.log_ndtr(-z)

    def fall(self, z: Array) -> Array:
        return z

    def hazard(self, z: Array) -> Array:
        return np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))

    def limits(self, tail: float) -> tuple[float, float]:
        low = float(special.ndtri(tail))
        return low, -low

    def mean_of_exp(self, scale: Array) -> Array:
        return np.exp(scale**2 / 2)

    def restricted_share(self, z: Array, scale: Array) -> Array:
        return np.exp(scale * (scale / 2 - z) + special.log_ndtr(z - scale)) + special.ndtr(-z)


class Extreme(Error):
    """The smallest extreme value: the log of an exponential."""

    cdf = links.CLogLog()

    def log_density(self, z: Array) -> Array:
        return z - np.exp(z)

    def log_survival(self, z: Array) -> Array:
        return -np.exp(z)

    def fall(self, z: Array) -> Array:
        return np.exp(z) - 1

    def hazard(self, z: Array) -> Array:
        return np.exp(z)

    def limits(self, tail: float) -> tuple[float, float]:
        return float(np.log(tail)), float(np.log(-np.log(tail)))

    def mean_of_exp(self, scale: Array) -> Array:
        return special.gamma(1 + scale)

    def restricted_share(self, z: Array, scale: Array) -> Array:
        hazard = np.exp(np.maximum(z, -60))
        return self.mean_of_exp(scale) * special.gammainc(scale, hazard) * hazard**-scale


class Logistic(Error):
    cdf = links.Logit()

    def log_density(self, z: Array) -> Array:
        size = np.abs(z)
        return -size - 2 * np.log(1 + np.exp(-size))

    def log_survival(self, z: Array) -> Array:
        return special.log_expit(-z)

    def fall(self, z: Array) -> Array:
        return 2 * self.cdf.mean(z) - 1

    def hazard(self, z: Array) -> Array:
        return self.cdf.mean(z)

    def limits(self, tail: float) -> tuple[float, float]:
        return float(np.log(tail)), -float(np.log(tail))

    def mean_of_exp(self, scale: Array) -> Array:
        # Infinite from a scale of one up. A rare draw there only has to be larger than the rest.
        return 1 / np.sinc(np.minimum(scale, 0.999))

    def restricted_share(self, z: Array, scale: Array) -> Array:
        return special.hyp2f1(1, scale, 1 + scale, -np.exp(z.clip(-60, 60)))


@dataclass(frozen=True)
class CensoredScores(Scores):
    """The one extra is the log of the scale. Without it the scale is one.

    `side` is 0 for an exact response, 1 if the true one is above it, and -1 if it is below,
    which only a symmetric error may have.
    """

    error: Error
    observed: Array
    side: Array

    def __call__(self, eta: Array, extras: Array) -> Array:
        z, inverse_scale = self._standardize(eta, extras)
        censored = np.flatnonzero(self.side)
        fall = np.array(self.error.fall(z))
        fall[:, censored] = self.side[censored] * self.error.hazard(
            z[:, censored] * self.side[censored]
        )
        scores = np.empty((1 + extras.shape[1], *z.shape))
        np.multiply(fall, inverse_scale, out=scores[0])
        scores[1:] = fall * z - (self.side == 0)
        return scores

    def unit(self, extras: Array) -> float:
        return float(np.exp(extras.sum()))

    def log_likelihood(self, eta: Array, extras: Array) -> Array:
        """Return each row's log-likelihood, as [draw, row]."""
        z, inverse_scale = self._standardize(eta, extras)
        exact = self.error.log_density(z) + np.log(inverse_scale)
        return np.where(self.side == 0, exact, self.error.log_survival(z * self.side))

    def _standardize(self, eta: Array, extras: Array) -> tuple[Array, Array]:
        inverse_scale = np.exp(-extras.sum(axis=1, keepdims=True))
        return (self.observed - eta[0]) * inverse_scale, inverse_scale


def scale_of(extras: Array) -> Array:
    """Return scale[draw, 1]."""
    return np.exp(extras.sum(axis=1, keepdims=True))


def clipped_normal_mean(center: Array, scale: Array, lower: float, upper: float) -> Array:
    """Return the mean of a normal variable that is held between two limits."""

    def excess(z: Array) -> Array:
        return z * Normal.cdf.mean(z) + np.exp(-0.5 * z**2) * (2 * np.pi) ** -0.5

    mean = center if lower == -np.inf else lower + scale * excess((center - lower) / scale)
    return mean if upper == np.inf else mean - scale * excess((center - upper) / scale)
