"""A mediator's distribution given its linear indices, in the form that integration needs."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.models.links import Link, Log

Support: TypeAlias = Literal["binary", "finite", "counts", "positive", "real", "quantiles", "atom"]
Statistics: TypeAlias = tuple[Array, ...]

_SMALL_COUNT = 1000


class Law:
    """A distribution that moves with a center and widens with a dispersion.

    A binary or finite law needs none of the methods: the model's link gives its probabilities.
    A law with real support is normal.
    """

    support: Support
    is_ordered = True

    def center(self, eta: Array) -> Array:
        """Return center[draw, row]."""
        raise NotImplementedError

    def dispersion(self, extras: Array) -> Array:
        """Return dispersion[draw, 1] from the parameters that follow the coefficients."""
        return np.exp(extras[:, :1])

    def window(self, center: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        """Return limits beyond which lies about as little as beyond `reach` normal deviates."""
        raise NotImplementedError

    def statistics(self, points: Array, log_widths: Array, center: Array) -> Statistics:
        """Return what `weights` needs of points[node, row], which lie about a fitted `center`."""
        raise NotImplementedError

    def weights(self, statistics: Statistics, eta: Array, dispersion: Array) -> Array:
        """Return weights[draw, node, row], in proportion to each node's probability."""
        raise NotImplementedError

    def cumulative(self, responses: Array, eta: Array, extras: Array) -> tuple[Array, Array]:
        """Return the chance of less than responses[row], and of no more, as [draw, row]."""
        center, dispersion = self.center(eta), self.dispersion(extras)
        at_most = self.cdf(responses, center, dispersion)
        if self.support != "counts":
            return at_most, at_most
        return (responses > 0) * self.cdf(np.maximum(responses - 1, 0), center, dispersion), at_most

    def cdf(self, responses: Array, center: Array, dispersion: Array) -> Array:
        """Return the distribution function."""
        raise NotImplementedError


@dataclass(frozen=True)
class Finite(Law):
    """A mediator with the responses 0, 1, ..., one for each of its categories."""

    is_ordered: bool = True
    support: Support = "finite"


@dataclass(frozen=True)
class Atom(Law):
    """A probability of its own at one value, which counts as the least, and otherwise `rest`.

    The model has two linear indices. `link` takes the first to the mean of `rest`, and `chance`
    takes the second to the probability of `value`.
    """

    rest: Law
    link: Link
    value: float
    chance: Link
    support: Support = "atom"

    @property
    def is_two_part(self) -> bool:
        """Whether `rest` never takes the atom's value."""
        return self.rest.support != "counts"

    def cumulative(self, responses: Array, eta: Array, extras: Array) -> tuple[Array, Array]:
        chance, is_atom = self.chance.mean(eta[1]), responses == self.value
        low, high = self.rest.cumulative(responses, eta[0], extras)
        if self.is_two_part:
            high = np.where(is_atom, 0, high)
        return np.where(is_atom, 0, chance + (1 - chance) * low), chance + (1 - chance) * high


def from_logs(log_weights: Array) -> Array:
    """Turn log weights[draw, node, row] into weights, in place and without overflow."""
    log_weights -= log_weights.max(axis=1, keepdims=True)
    return np.exp(log_weights, out=log_weights)


@dataclass(frozen=True)
class NegativeBinomial(Law):
    """A count with variance mean + alpha * mean ** 2. Its one extra is the root of alpha.

    On that scale a Poisson count, at zero, is an ordinary value and not a limit. Without the
    extra it is all but Poisson.
    """

    link: Link = Log()  # noqa: RUF009
    support: Support = "counts"

    def center(self, eta: Array) -> Array:
        return np.maximum(self.link.mean(eta), 1e-8)

    def dispersion(self, extras: Array) -> Array:
        return alpha_from_root(extras[:, :1].sum(axis=1, keepdims=True))

    def window(self, center: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        return count_window(center, dispersion, reach)

    def cdf(self, responses: Array, center: Array, dispersion: Array) -> Array:
        return special.betainc(1 / dispersion, responses + 1, 1 / (1 + dispersion * center))

    def statistics(self, points: Array, log_widths: Array, center: Array) -> Statistics:
        is_shared = (points == points[:, :1]).all() and points.max() < _SMALL_COUNT
        distinct = points[:, :1] if is_shared else points
        counts, positions = np.unique(distinct.astype(int), return_inverse=True)
        positions, log_widths = positions.reshape(distinct.shape), log_widths[:, :1]
        return distinct - (0 if is_shared else center), counts, positions, log_widths

    def weights(self, statistics: Statistics, eta: Array, dispersion: Array) -> Array:
        """Tilt the log probabilities at one mean, which all rows share, to each row's own."""
        points, counts, positions, log_widths = statistics
        is_small = points.shape[1] == 1 and counts[-1] < _SMALL_COUNT
        # A typical mean keeps the terms small enough for single precision.
        typical = 1.0 if is_small else 1.0 + counts.item(len(counts) // 2)
        size, mean = 1 / dispersion.astype(float), self.center(eta)
        table = special.gammaln(counts + size) - special.gammaln(size) - special.gammaln(counts + 1)
        table -= counts * np.log1p(size / typical)
        if not is_small:
            table -= table.max(axis=1, keepdims=True)
        table = table.astype(eta.dtype).take(positions, axis=1) + log_widths
        if not is_small:
            tilt = np.log1p(1 / (dispersion * typical)) - np.log1p(1 / (dispersion * mean))
            return from_logs(tilt[:, None] * points + table)
        # All rows share the same small counts, so the log probabilities are one matrix product.
        tilt = np.log(mean * (1 + dispersion) / (1 + dispersion * mean))
        log_zero = -np.log1p(dispersion * mean) / dispersion
        by_node = np.concatenate(np.broadcast_arrays(points, table, np.ones_like(points)), axis=2)
        logs = by_node @ np.stack([tilt, np.ones_like(tilt), log_zero], axis=1)
        return np.exp(logs, out=logs)


def count_window(mean: Array, alpha: float, reach: float) -> tuple[Array, Array]:
    """Return `Law.window` of a count with variance mean + alpha * mean ** 2, by Cornish-Fisher."""
    half_width, skew = reach * np.sqrt(mean * (1 + alpha * mean)), 1 + 2 * alpha * mean
    return np.floor(np.maximum(mean - half_width, 0)), np.ceil(
        mean + half_width + skew * reach**2 / 6
    )


def alpha_from_root(root: Array) -> Array:
    """Return a negative binomial's alpha, kept where its Gamma functions have digits to spare."""
    return root**2 + 1e-6
