"""A Cox baseline as a few parameters, and the links that read them.

Survival to a time needs only the log of the cumulative hazard there, which joins the intercept.
The restricted mean also needs the curve's shape. With v(u) the log of the share of that
cumulative hazard which is reached by u, it is the integral of exp(-exp(eta + v(u))) over u. That
is smooth in v, so a few fixed values of v stand in for all the events, each with a weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import make_interp_spline

from pymediate.arrays import Array, chunks
from pymediate.models.links import Link, normal_rule

# In v. Together these keep the restricted mean within about 1e-6 of the time.
_SPACING, _BINS, _DEGREE = 0.3, 64, 7
# How far below the fit's least v the nodes reach, for the sake of resamples.
_MARGIN = 2.0
# The cumulative hazard of a resample with no event by the time.
_NO_HAZARD = 1e-30
# Beyond these, exp(-exp(x)) is 1 or 0.
_FLAT_BELOW, _FLAT_ABOVE = -25.0, 4.0
_MOST_DIRECT, _NODES_AT_ONCE = 1024, 16


class Survival(Link):
    """The chance of no event, at the log of a cumulative hazard."""

    def mean(self, eta: Array) -> Array:
        hazard = np.exp(eta)
        return np.exp(np.negative(hazard, out=hazard), out=hazard)


@dataclass(frozen=True)
class RestrictedMean(Link):
    """The mean time up to `time`. The extras are the shares of it spent at each of `nodes`."""

    time: float
    nodes: Array
    shares: Array | None = None

    def bind(self, extras: Array) -> Link:
        return replace(self, shares=extras)

    def mean(self, eta: Array) -> Array:
        if eta.size <= _MOST_DIRECT:
            return self._summed(eta)
        return _interpolated(self._summed, eta.clip(_FLAT_BELOW, _FLAT_ABOVE - self.nodes.item(0)))

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        deviates, weights = np.array(normal_rule(nodes), dtype=center.dtype).T

        def averaged(points: Array) -> Array:
            # Nodes go in batches, as each call of `mean` builds a table.
            total = np.zeros((len(center), points.shape[1]), center.dtype)
            for part in chunks(nodes, _NODES_AT_ONCE):
                eta = points[:, None] + deviates[part, None] * spread[:, None]
                total += weights[part] @ self.mean(eta.reshape(len(eta), -1)).reshape(eta.shape)
            return total

        if spread.shape[-1] > 1 or not np.ptp(center) < center.shape[1] * _step(center) / 2:
            return averaged(center)
        return _interpolated(averaged, center)

    def _summed(self, eta: Array) -> Array:
        assert self.shares is not None
        lost = np.expm1(-np.exp(eta[:, None] + self.nodes[:, None].astype(eta.dtype)))
        sums = self.shares @ lost[0] if len(eta) == 1 else (self.shares[:, None] @ lost)[:, 0]
        return self.time * (1 + sums)


def _step(eta: Array) -> float:
    return 1 / 8 if eta.dtype == np.float32 else 1 / 32


def _interpolated(function: Callable[[Array], Array], eta: Array) -> Array:
    """Evaluate each draw's smooth function on a lattice, and read eta[draw, row] off by cubics."""
    within = eta * (1 / _step(eta))
    cell = np.floor(within)
    within -= cell
    # A draw that has no value keeps its NaN through `within`.
    if np.isnan(cell.min()):
        cell = np.nan_to_num(cell)
    low, high = int(cell.min()), int(cell.max())
    table = function((np.arange(low - 1, high + 3) * _step(eta)).astype(eta.dtype)[None])
    before, start, stop, after = (table[:, k : k + high - low + 1] for k in range(4))
    square, cube = (before + stop) / 2 - start, (after - before) / 6 + (start - stop) / 2
    at = cell.astype(np.intp)
    at += (np.arange(len(eta)) * (high - low + 1) - low)[:, None]
    values: Array = cube.take(at)
    for coefficient in (square, stop - start - square - cube, start):
        values *= within
        values += coefficient.take(at)
    return values


class Level:
    """The log of the cumulative hazard at `time`, from its jumps at `times`."""

    link: Link = Survival()

    def __init__(self, times: Array, time: float) -> None:
        self._count = int(np.searchsorted(times, time, "right"))

    def __call__(self, jumps: Array) -> Array:
        """Turn jumps[time, draw] into parameters[draw, parameter]."""
        return np.log(np.maximum(jumps[: self._count].sum(axis=0), _NO_HAZARD))[:, None]

    def derivatives(self, jumps: Array) -> Array:
        """Return derivatives[time, parameter] with respect to one curve's jumps[time]."""
        hazard = max(float(jumps[: self._count].sum()), _NO_HAZARD)
        return (np.arange(len(jumps)) < self._count)[:, None] / hazard


class LevelAndShape(Level):
    """The level, and then the weights of `RestrictedMean`. `jumps` are the fitted ones."""

    def __init__(self, times: Array, time: float, jumps: Array) -> None:
        super().__init__(times, time)
        self._widths = np.diff(times[: self._count], append=time)[:, None] / time
        depth = np.log(jumps[: self._count].sum() / jumps[0]) + _MARGIN
        # A spline is least accurate at its ends, so some nodes lie above the greatest v.
        nodes = _SPACING * np.arange(-np.ceil(depth / _SPACING), 4)
        self._spline = make_interp_spline(nodes, np.eye(len(nodes)), _DEGREE)
        self._low = nodes[0]
        self._by_bin = self._spline(np.arange(self._low, 0.1, _SPACING / _BINS))
        self.link = RestrictedMean(time, nodes)

    def __call__(self, jumps: Array) -> Array:
        level, n_bins = super().__call__(jumps), len(self._by_bin)
        # Over the lowest node's share. Below that node, the time lost is in proportion to it.
        reached = np.nan_to_num(
            np.cumsum(jumps[: self._count], axis=0) / np.exp(level.T + self._low)
        )
        widths = self._widths * np.minimum(reached, 1)
        above = np.log(reached.clip(1, np.exp(-self._low))) * (_BINS / _SPACING)
        bins = above.astype(np.intp)
        upper = widths * (above - bins)
        bins += n_bins * np.arange(len(level))
        binned = np.bincount(bins.ravel(), (widths - upper).ravel(), n_bins * len(level))
        binned += np.bincount(bins.ravel() + 1, upper.ravel(), len(binned))
        return np.hstack([level, binned.reshape(len(level), -1) @ self._by_bin])

    def derivatives(self, jumps: Array) -> Array:
        hazard = np.cumsum(jumps[: self._count])
        slopes = self._spline(np.log(hazard / hazard[-1]), 1) * self._widths
        shape = np.zeros((len(jumps), slopes.shape[1]))
        shape[: self._count] = np.cumsum((slopes / hazard[:, None])[::-1], axis=0)[::-1]
        shape[: self._count] -= slopes.sum(axis=0) / hazard[-1]
        return np.hstack([super().derivatives(jumps), shape])
