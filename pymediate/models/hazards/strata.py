"""A Cox baseline for each stratum, as parameters that follow the coefficients.

Each stratum's level joins its own intercept, which is all that survival needs. The restricted
mean also has to know whose shape to use, so a second linear index holds the stratum's number.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array
from pymediate.models.hazards.baseline import Level, LevelAndShape
from pymediate.models.hazards.risk_sets import RiskSets
from pymediate.models.links import Link


@dataclass(frozen=True)
class _ByStratum(Link):
    """The link of the stratum that the second index names. `ends` divides the extras."""

    links: list[Link]
    ends: Array

    def bind(self, extras: Array) -> Link:
        parts = zip(self.links, np.hsplit(extras, self.ends[:-1]), strict=True)
        return replace(self, links=[link.bind(own) for link, own in parts])

    def mean(self, eta: Array) -> Array:
        return self._each(eta, lambda link, rows: link.mean(eta[0].take(rows, axis=1)))

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        def averaged(link: Link, rows: Array) -> Array:
            own = spread[0] if spread.shape[-1] == 1 else spread[0].take(rows, axis=1)
            return link.normal_mean(center[0].take(rows, axis=1), own, nodes)

        return self._each(center, averaged)

    def _each(self, eta: Array, function: Callable[[Link, Array], Array]) -> Array:
        # All draws agree on the number, but for failed ones.
        numbers, means = np.rint(np.fmax.reduce(eta[1])), np.full_like(eta[0], np.nan)
        for number, link in enumerate(self.links):
            if len(rows := np.flatnonzero(numbers == number)):
                means[:, rows] = function(link, rows)
        return means


@dataclass(frozen=True)
class _EventFree(Link):
    """The restricted mean of a stratum with no event by `time`."""

    time: float

    def mean(self, eta: Array) -> Array:
        return 0 * eta + self.time


class Baselines:
    """Turns jumps into every stratum's level, and then every stratum's shape."""

    def __init__(self, sets: RiskSets, quantity: str, time: float, jumps: Array) -> None:
        self._parts = sets.parts
        self._each = [
            LevelAndShape(sets.times[part], time, jumps[part])
            if quantity == "rmst" and (sets.times[part] <= time).any()
            else Level(sets.times[part], time)
            for part in sets.parts
        ]
        widths = np.array([each(jumps[part, None]).size for each, part in self._pairs()])
        levels = np.cumsum(widths) - widths
        self._order = np.append(levels, np.delete(np.arange(widths.sum()), levels))
        self.link, self.n_indices = self._each[0].link, None
        if quantity == "rmst" and len(widths) > 1:
            links = [e.link if type(e) is LevelAndShape else _EventFree(time) for e in self._each]
            self.link, self.n_indices = _ByStratum(links, np.cumsum(widths - 1)), 2

    def __call__(self, jumps: Array) -> Array:
        """Turn jumps[time, draw] into parameters[draw, parameter]."""
        return np.hstack([each(jumps[part]) for each, part in self._pairs()])[:, self._order]

    def derivatives(self, jumps: Array) -> Array:
        """Return derivatives[time, parameter] with respect to the fitted jumps[time]."""
        blocks = [each.derivatives(jumps[part]) for each, part in self._pairs()]
        derivatives: Array = block_diag(*blocks)[:, self._order]
        return derivatives

    def joined(self, slopes: Array, baselines: Array, *, is_change: bool = False) -> Array:
        """Return params[draw], or changes in them, from the slopes and intercepts and these."""
        count = len(self._each)
        first = np.hstack([slopes[:, :-count], slopes[:, -count:] + baselines[:, :count]])
        second = np.zeros_like(first)
        second[:, -count:] = 0 if is_change else np.arange(count)
        return np.hstack([first, *[second] * (self.n_indices == 2), baselines[:, count:]])

    def _pairs(self) -> "zip[tuple[Level, slice]]":
        return zip(self._each, self._parts, strict=True)
