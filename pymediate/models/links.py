"""Link functions, and their means over a normal linear predictor.

Every method keeps the dtype of its input, so draws can be evaluated in single precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special
from statsmodels.genmod.families import links as sm_links

from pymediate.arrays import Array


class Link:
    """The map from a linear predictor, or several along a first axis, to a mean.

    Attributes
    ----------
    floor
        The least linear predictor at which the mean is defined.
    is_closed_form
        Whether `normal_mean` is exact at any number of nodes.
    can_explode
        Whether the mean grows so fast, or has a pole, that its average may be infinite.
    outputs
        How many means it gives. Several lie along a new first axis.
    cost
        Roughly the time that each takes, in units of a logit's.
    """

    floor = -np.inf
    is_closed_form = False
    can_explode = False
    outputs = 1
    cost = 1

    def bind(self, extras: Array) -> "Link":
        """Return the link at extras[draw, extra], for linear predictors of shape [draw, row]."""
        return self

    def mean(self, eta: Array) -> Array:
        """Return the mean at a linear predictor."""
        raise NotImplementedError

    def slope(self, eta: Array, mean: Array) -> Array:
        """Return the derivative of the mean."""
        raise NotImplementedError

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        """Return the expected mean when the linear predictor is normal."""
        (point, weight), *others = normal_rule(nodes)
        total = weight * self.mean(center + point * spread)
        for point, weight in others:
            total += weight * self.mean(center + point * spread)
        return total

    def means_at(self, bases: list[Array], part: Array) -> Iterator[Array]:
        """Yield mean[draw, node, row] at each base[draw, row] plus part[draw, node, row or 1]."""
        for base in bases:
            eta = part + base[..., None, :]
            mean = self.mean(eta.reshape(*eta.shape[:-2], -1))
            yield mean.reshape(*mean.shape[:-1], *eta.shape[-2:])

    def mirrored(self) -> "Link":
        """Return the link of the opposite event, for a linear predictor of the opposite sign."""
        return Mirrored(self)

    def complement(self) -> "Link":
        """Return the link of the opposite event, for the same linear predictor."""
        return _Complement(self)

    def with_lower_cap(self) -> "Link":
        """Return the link with its mean held further from its pole, if it has one."""
        return self


@cache
def normal_rule(nodes: int) -> list[tuple[float, float]]:
    """Return points and weights for a standard normal.

    Gauss-Hermite is best while the integrand is gentle. A steep one needs an even spacing.
    """
    if nodes <= 32:
        points, weights = special.roots_hermitenorm(nodes)
    else:
        points = np.linspace(-7.5, 7.5, nodes)
        weights = np.exp(-(points**2) / 2)
    return list(zip(points.tolist(), (weights / weights.sum()).tolist(), strict=True))


class Identity(Link):
    is_closed_form = True

    def mean(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.ones_like(eta)

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        return center


class Log(Link):
    is_closed_form = True
    can_explode = True

    def mean(self, eta: Array) -> Array:
        # A wild draw must stay finite in single precision, to be ranked among the others.
        return np.exp(eta.clip(-70, 70) if eta.dtype == np.float32 else eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return mean

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        return np.exp(center + spread**2 / 2)


class Logit(Link):
    def mean(self, eta: Array) -> Array:
        odds_against = np.negative(eta)
        np.exp(odds_against, out=odds_against)
        odds_against += 1
        return np.divide(1, odds_against, out=odds_against)

    def slope(self, eta: Array, mean: Array) -> Array:
        return mean * (1 - mean)

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        # The odds factor into one exponential a row and one a node, unless the latter overflows.
        if np.abs(spread).max() > 4:
            return super().normal_mean(center, spread, nodes)
        odds_against = np.exp(-center)
        total, part = np.zeros_like(center), np.empty_like(center)
        for point, weight in normal_rule(nodes):
            odds = np.exp(point * spread)
            total += np.divide(weight * odds, np.add(odds_against, odds, out=part), out=part)
        return total

    def means_at(self, bases: list[Array], part: Array) -> Iterator[Array]:
        if not -40 < part.min() <= part.max() < 40:
            yield from super().means_at(bases, part)
            return
        odds = np.exp(part)
        for base in bases:
            total = odds + np.exp(-base)[:, None]
            yield np.divide(odds, total, out=total)

    def mirrored(self) -> Link:
        return self


class Probit(Link):
    is_closed_form = True

    def mean(self, eta: Array) -> Array:
        return _single_precision_ndtr(eta) if eta.dtype == np.float32 else special.ndtr(eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.exp(-0.5 * eta**2) * (2 * np.pi) ** -0.5

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        return self.mean(center * (1 / np.sqrt(1 + spread**2)))

    def mirrored(self) -> Link:
        return self


def _single_precision_ndtr(x: Array) -> Array:
    """Abramowitz and Stegun 26.2.17, good to 1e-7 and several times faster than SciPy's."""
    t = np.abs(x)
    t += 1 / 0.2316419
    np.divide(1 / 0.2316419, t, out=t)
    tail = t * (1.330274429 * (2 * np.pi) ** -0.5)
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.319381530):
        tail += coefficient * (2 * np.pi) ** -0.5
        tail *= t
    np.square(x, out=t)
    t *= -0.5
    tail *= np.exp(t, out=t)
    tail -= x > 0
    return np.abs(tail, out=tail)


class CLogLog(Link):
    def mean(self, eta: Array) -> Array:
        hazard = np.exp(eta)
        return 1 - np.exp(-hazard) if eta.dtype == np.float32 else -np.expm1(-hazard)

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.exp(eta - np.exp(eta))


@dataclass(frozen=True)
class Power(Link):
    """The link mean ** power, held at its value at `floor` for lower linear predictors."""

    power: float
    floor: float

    @property
    def can_explode(self) -> bool:  # type: ignore[override]
        return self.power < 0

    def with_lower_cap(self) -> Link:
        return Power(self.power, self.floor / 3**self.power) if self.power < 0 else self

    def mean(self, eta: Array) -> Array:
        held = np.maximum(eta, self.floor)
        return 1 / np.sqrt(held) if self.power == -2 else held ** (1 / self.power)

    def slope(self, eta: Array, mean: Array) -> Array:
        # NaN makes a refit step back from a linear predictor that has no mean.
        return np.where(eta > self.floor, mean / (self.power * eta), np.nan)


@dataclass(frozen=True)
class Mirrored(Link):
    original: Link

    def mean(self, eta: Array) -> Array:
        return 1 - self.original.mean(-eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return self.original.slope(-eta, 1 - mean)


@dataclass(frozen=True)
class _Complement(Link):
    original: Link

    def mean(self, eta: Array) -> Array:
        return 1 - self.original.mean(eta)


@dataclass(frozen=True)
class Wrapped(Link):
    """Any other statsmodels link, a user's own included."""

    original: Any

    def mean(self, eta: Array) -> Array:
        return np.asarray(self.original.inverse(eta), dtype=eta.dtype)

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.asarray(self.original.inverse_deriv(eta), dtype=eta.dtype)


# An inverse link has a pole, near which one draw could outweigh all the others.
_CAP_OVER_LARGEST_RESPONSE = 10


def read_link(link: Any, response: Array) -> Link:
    """Return the link that matches a statsmodels one."""
    # A subclass may compute anything, so the class that defines `inverse` decides.
    kind = next(cls for cls in type(link).__mro__ if "inverse" in vars(cls))
    if kind is sm_links.Power:
        if link.power == 1:
            return Identity()
        if link.power > 0:
            return Power(link.power, -np.inf if link.power == 0.5 else 0.0)
        if response.mean() > 0:
            cap = _CAP_OVER_LARGEST_RESPONSE * float(response.max())
            return Power(link.power, cap**link.power)
    if isinstance(link, sm_links.Probit):
        return Probit()
    known = {
        sm_links.Logit: Logit(),
        sm_links.Log: Log(),
        sm_links.CLogLog: CLogLog(),
        sm_links.LogLog: CLogLog().mirrored(),
    }
    return known.get(kind, Wrapped(link))
