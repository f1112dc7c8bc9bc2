"""The likelihood of the correlation of two normal scores, each seen as a point or an interval."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from pymediate.arrays import Array

STRONGEST = 0.995
_ANGLES, _ANGLE_WEIGHTS = special.roots_sh_legendre(10)
_MOST_STEPS = 20
# In standard errors.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Scores:
    """The interval low[fit, row] to high[fit, row]. A first or last response has an open one."""

    low: Array
    high: Array
    is_first: Array
    is_last: Array

    @cached_property
    def is_point(self) -> Array:
        """Which rows' scores are seen exactly."""
        return (self.high - self.low < 1e-6).all(axis=0) & ~self.is_first & ~self.is_last

    @cached_property
    def are_points(self) -> bool:
        """Whether they all are."""
        return self.low is self.high or bool(self.is_point.all())

    def ends(self, rows: Array) -> list[tuple[Array, Array]]:
        """Return finite ends with signs, such that P(score in the interval) is a signed sum.

        It is the sum of sign * cdf(end), plus one for a last response. A binary one has one end.
        """
        is_first, is_last = self.is_first[rows], self.is_last[rows]
        low, high = self.low[:, rows], self.high[:, rows]
        ends = [(np.where(is_last, low, high), np.where(is_last, -1.0, 1.0))]
        is_between = ~is_first & ~is_last
        return ends + [(low, -1.0 * is_between)] * bool(is_between.any())


class Pair:
    """Two mediators' scores on the same rows."""

    def __init__(self, first: Scores, second: Scores) -> None:
        self._first, self._second = first, second

    def solve(self, weights: Array, start: float | None) -> Array:
        """Return the best correlation under each of weights[fit, row], by secants from `start`."""
        if start is None:
            return np.array([self._root(weights[0])])
        at, scores = np.full(len(weights), start), self.score(np.full(len(weights), start))
        total, information = (weights * scores).sum(axis=1), (weights * scores**2).sum(axis=1)
        for _ in range(_MOST_STEPS):
            room = (1 - np.abs(at)) / 2
            step = (at + (total / information).clip(-room, room)).clip(-STRONGEST, STRONGEST) - at
            at += step
            if not (step**2 * information > _TOLERANCE**2).any():
                break
            before, total = total, (weights * self.score(at)).sum(axis=1)
            secant = np.divide(before - total, step, np.zeros(len(at)), where=np.abs(step) > 1e-9)
            information = np.where(secant > 0, secant, information)
        return at

    def influence(self, weights: Array, repeats: Array, correlation: float) -> Array:
        """Return each row's influence on the inverse hyperbolic tangent of the estimate."""
        mass, room = weights * repeats, 1 - correlation**2
        if self._first.are_points and self._second.are_points:
            a, b = (own.high[0] for own in (self._first, self._second))
            return weights * (a * b - correlation * (a**2 + b**2) / 2) / (room * mass.sum())
        if abs(correlation) >= STRONGEST:
            return np.zeros(len(weights))
        below, scores, above = (
            self.score(np.array([correlation + h]))[0] for h in (-1e-4, 0, 1e-4)
        )
        information = mass @ (below - above) / 2e-4
        # Near the edge the error has no bound, and one unit of this scale is wide.
        return weights * scores / np.maximum(information * room, np.sqrt(mass @ scores**2))

    def score(self, correlation: Array) -> Array:
        """Return the derivative of each row's log-likelihood, as [fit, row]."""
        first, second, r = self._first, self._second, correlation[:, None]
        scores = np.empty_like(first.high)
        kinds = first.is_point + 2 * second.is_point
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            if kind == 0:
                scores[:, rows] = _two_intervals(first, second, rows, r)
            elif kind == 3:
                scores[:, rows] = _two_points(first.high[:, rows], second.high[:, rows], r)
            else:
                point, interval = (first, second) if kind == 1 else (second, first)
                scores[:, rows] = _point_and_interval(point.high[:, rows], interval, rows, r)
        return scores

    def _root(self, weights: Array) -> float:
        def total(correlation: float) -> float:
            return float(self.score(np.array([correlation]))[0] @ weights)

        # Going outward keeps clear of the far ends, where an outlier's likelihood underflows.
        side, inner = float(np.copysign(1, total(0.0))), 0.0
        for outer in (0.6 * side, 0.9 * side, 0.97 * side, STRONGEST * side):
            if total(outer) * side < 0:
                return optimize.brentq(total, inner, outer, xtol=1e-8)
            inner = outer
        return inner


def _two_points(a: Array, b: Array, r: Array) -> Array:
    room = 1 - r**2
    return r / room + (a * b * (1 + r**2) - r * (a**2 + b**2)) / room**2


def _point_and_interval(point: Array, interval: Scores, rows: Array, r: Array) -> Array:
    deviation, is_last = np.sqrt(1 - r**2), interval.is_last[rows]
    ends = [((end - r * point) / deviation, end, sign) for end, sign in interval.ends(rows)]
    slope = sum(sign * np.exp(-0.5 * z**2) * (r * end - point) for z, end, sign in ends)
    # The chance is taken from the nearer tail, where it has its digits.
    flip = np.where(is_last | ((ends[0][0] > 0) & ~interval.is_first[rows]), -1, 1)
    chance = sum(flip * sign * special.ndtr(flip * z) for z, _, sign in ends)
    return slope / (np.sqrt(2 * np.pi) * deviation**3 * np.maximum(chance, 1e-300))


def _two_intervals(first: Scores, second: Scores, rows: Array, r: Array) -> Array:
    """The rectangle's probability is that under independence, plus the integral of its slope.

    The slope is a signed sum of the density at the corners (Plackett, 1954).
    """
    ends = first.ends(rows), second.ends(rows)
    apart = [
        sum((sign * special.ndtr(end) for end, sign in own), 1.0 * scores.is_last[rows])
        for own, scores in zip(ends, (first, second), strict=True)
    ]
    chance, slope, angle = apart[0] * apart[1], np.zeros_like(apart[0]), np.arcsin(r)
    for a, sign_a in ends[0]:
        for b, sign_b in ends[1]:
            product, squares, sign = a * b, (a**2 + b**2) / 2, sign_a * sign_b / (2 * np.pi)
            heights = (
                weight * np.exp((product * sine - squares) / (1 - sine**2))
                for sine, weight in zip(
                    np.sin(np.multiply.outer(_ANGLES, angle)), _ANGLE_WEIGHTS, strict=True
                )
            )
            chance += sign * angle * sum(heights)
            slope += sign * np.exp((product * r - squares) / (1 - r**2))
    return slope / (np.sqrt(1 - r**2) * np.maximum(chance, 1e-9 * apart[0] * apart[1] + 1e-300))
