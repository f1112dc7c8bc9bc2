"""The exponential families: what fitting needs of them, and their law as a mediator."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from pymediate.arrays import Array
from pymediate.models import laws, links
from pymediate.models.laws import Law, Statistics, Support, from_logs


class Family:
    """A response distribution.

    Up to terms without y, its log density is `log_base(y) - deviance(y, mean) / (2 * dispersion)`.

    Attributes
    ----------
    limits
        The least and greatest mean.
    canonical_link
        The link under which the score is just the residual, if there is one.
    """

    name: str
    support: Support
    limits = (0.0, np.inf)
    has_dispersion = True
    canonical_link: type[links.Link] | None = None

    def variance(self, mean: Array) -> Array:
        """Return the variance at unit dispersion."""
        raise NotImplementedError

    def deviance(self, y: Array, mean: Array) -> Array:
        raise NotImplementedError

    def canonical(self, mean: Array) -> Array:
        raise NotImplementedError

    def window(self, mean: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        raise NotImplementedError

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        raise NotImplementedError

    def log_base(self, y: Array) -> Array:
        return np.zeros_like(y)

    def law(self, link: links.Link, observed: Array) -> Law:
        """Return the distribution of a mediator of this family."""
        least_mean = -np.inf if self.support == "real" else 1e-4 * float(observed.mean())
        return ExponentialLaw(self, link, self.support, least_mean)

    def misfit(self, y: Array, mean: Array) -> Array:
        """Return the quantity whose average over rows determines the dispersion."""
        return (y - mean) ** 2 / self.variance(mean)

    def dispersion(self, mean_misfit: Array, n_over_df: Array) -> Array:
        """Return the dispersion of a mediator. It is Pearson's, as in R."""
        return mean_misfit * n_over_df


@dataclass(frozen=True)
class ExponentialLaw(Law):
    """A family's distribution about its mean, which a draw cannot take below `least_mean`."""

    family: Family
    link: links.Link
    support: Support
    least_mean: float

    def center(self, eta: Array) -> Array:
        return np.maximum(self.link.mean(eta), self.least_mean)

    def window(self, center: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        return self.family.window(center, dispersion, reach)

    def cdf(self, responses: Array, center: Array, dispersion: Array) -> Array:
        return self.family.cdf(responses, center, dispersion)

    def statistics(self, points: Array, log_widths: Array, center: Array) -> Statistics:
        family, log_base = self.family, self.family.log_base(points) + log_widths
        half_deviance = family.deviance(points, center) / 2
        return family.canonical(center), points - center, half_deviance, log_base - log_base.max(0)

    def weights(self, statistics: Statistics, eta: Array, dispersion: Array) -> Array:
        canonical, departure, half_deviance, log_base = statistics
        weights = (self.family.canonical(self.center(eta)) - canonical)[:, None] * departure
        weights -= half_deviance
        weights *= 1 / dispersion[:, None]
        weights += log_base
        return from_logs(weights)


class Gaussian(Family):
    name = "Gaussian"
    support = "real"
    limits = (-np.inf, np.inf)
    canonical_link = links.Identity

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def deviance(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def canonical(self, mean: Array) -> Array:
        return mean

    def window(self, mean: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        half_width = reach * dispersion**0.5
        return mean - half_width, mean + half_width

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return special.ndtr((y - mean) / np.sqrt(dispersion))


class Binomial(Family):
    name = "binomial"
    support = "binary"
    limits = (0.0, 1.0)
    has_dispersion = False
    canonical_link = links.Logit

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)


class Poisson(Family):
    name = "Poisson"
    support = "counts"
    has_dispersion = False
    canonical_link = links.Log

    def variance(self, mean: Array) -> Array:
        return mean

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * special.kl_div(y, mean)

    def canonical(self, mean: Array) -> Array:
        return np.log(mean)

    def window(self, mean: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        return laws.count_window(mean, 0, reach)

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return special.gammaincc(y + 1, mean)

    def log_base(self, y: Array) -> Array:
        return special.xlogy(y, y) - y - special.gammaln(y + 1)


class NegativeBinomial(Family):
    """A count whose `alpha` was given to the fit, and so is not estimated."""

    name = "negative binomial"
    support = "counts"
    has_dispersion = False

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def variance(self, mean: Array) -> Array:
        return mean + self.alpha * mean**2

    def law(self, link: links.Link, observed: Array) -> Law:
        return _KnownAlpha(link, alpha=self.alpha)


@dataclass(frozen=True)
class _KnownAlpha(laws.NegativeBinomial):
    alpha: float = 1.0

    def dispersion(self, extras: Array) -> Array:
        return np.full((len(extras), 1), self.alpha, dtype=extras.dtype)


class Gamma(Family):
    name = "Gamma"
    support = "positive"

    def variance(self, mean: Array) -> Array:
        return mean**2

    def deviance(self, y: Array, mean: Array) -> Array:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def canonical(self, mean: Array) -> Array:
        return -1 / mean

    def window(self, mean: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        tail, shape = float(special.ndtr(-reach)), 1 / dispersion
        low = max(float(special.gammaincinv(shape, tail)), 1e-200)
        return mean * dispersion * low, mean * dispersion * special.gammainccinv(shape, tail)

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return special.gammainc(1 / dispersion, y / (mean * dispersion))

    def log_base(self, y: Array) -> Array:
        return -np.log(y)

    def misfit(self, y: Array, mean: Array) -> Array:
        return self.deviance(y, mean)

    def dispersion(self, mean_misfit: Array, n_over_df: Array) -> Array:
        """Return one over the maximum-likelihood shape, as in R.

        The shape solves log(a) - digamma(a) = s. The start and the steps are Minka's (2002).
        """
        s = mean_misfit / 2
        shape = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
        for _ in range(4):
            gap = np.log(shape) - special.digamma(shape) - s
            shape = 1 / (1 / shape + gap / (shape - shape**2 * special.zeta(2, shape)))
        return 1 / shape


class InverseGaussian(Family):
    name = "inverse Gaussian"
    support = "positive"

    def variance(self, mean: Array) -> Array:
        return mean * mean * mean

    def deviance(self, y: Array, mean: Array) -> Array:
        return (y / mean - 1) ** 2 / y

    def canonical(self, mean: Array) -> Array:
        return -0.5 / mean**2

    def window(self, mean: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        # Where the deviance residual is `reach`.
        ratio = np.exp(2 * np.arcsinh(reach * np.sqrt(mean * dispersion) / 2))
        return mean / ratio, mean * ratio

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return np.asarray(stats.invgauss.cdf(y, mean * dispersion, scale=1 / dispersion))

    def log_base(self, y: Array) -> Array:
        return -1.5 * np.log(y)
