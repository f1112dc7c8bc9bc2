"""Poisson draws by Ahrens and Dieter's (1982) algorithm PD, which R uses.

A mean under 10 takes one uniform. A larger one takes as many as its rejections need, so those
draws are made one after another.
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np
from scipy import special

from pymediate.arrays import Array, chunks

_LARGE = 10
_MOST_BY_INVERSION = 35
_BLOCK = 2**15
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The paper's polynomial for (log(1 + v) - v) / v**2, from the highest power down.
_LOG_SERIES = (0.125006, -0.1384794, 0.1421878, -0.1661269, 0.2000118, -0.2500068, 0.3333333, -0.5)
_LOG_2 = math.log(2)
_EXPONENTIAL_STEPS = [*accumulate(_LOG_2**k / math.factorial(k) for k in range(1, 16)), 1.0]


def draw(means: Array, take: Callable[[int], Array], peek: Callable[[int], Array]) -> Array:
    """Return a count for each positive mean. `take` uses uniforms up, and `peek` looks ahead."""
    counts = np.empty(len(means), dtype=np.int32)
    for block in chunks(len(means), _BLOCK):
        own, found = means[block], counts[block]
        is_large = own >= _LARGE
        if not is_large.any():
            found[:] = _invert(own, take(len(own)))
            continue
        large, spare = np.flatnonzero(is_large), 2 * int(is_large.sum()) + 64
        while True:
            try:
                found[large], extra = _walk(own[large], large, peek(len(own) + spare))
                break
            except (IndexError, StopIteration):
                spare *= 2
        shifts = np.zeros(len(own), dtype=int)
        shifts[large] = np.diff(extra, prepend=0)
        positions = np.arange(len(own)) + shifts.cumsum()
        found[~is_large] = _invert(own[~is_large], take(positions[-1] + 1)[positions[~is_large]])
    return counts


def _invert(means: Array, uniforms: Array) -> Array:
    """Return the least count whose distribution function reaches each uniform."""
    mass = np.exp(-means)
    left, counts = uniforms - mass, np.zeros(len(means), dtype=np.int8)
    for k in range(1, _MOST_BY_INVERSION + 1):
        is_beyond = left > 0
        if not is_beyond.any():
            break
        counts += is_beyond
        mass *= means
        mass *= 1 / k
        left -= mass
    return counts


def _walk(means: Array, places: Array, ahead: Array) -> tuple[Array, Array]:
    """Draw the large means, which stand at `places` among draws that take one uniform each.

    Returns the counts, and after each how many uniforms more than one a draw have been taken.
    The loop only finds where each draw ends, unless it may fail the squeeze.
    """
    # The normal that would start at each position, and a spread from which it passes the squeeze.
    normals = special.ndtri((np.floor(ahead[:-2] * 2**27) + ahead[1:-1]) * 2.0**-27)
    reach, spreads = _LARGE**-0.5 - normals, np.sqrt(means)
    enough = np.where(normals > -(_LARGE**0.5), reach * reach * reach / (6 * ahead[2:]), np.inf)
    least = (np.floor(means - 1.1484) - means) / spreads
    normal_at, enough_at, uniforms, mean_of = normals.data, enough.data, ahead.data, means.data
    ends, tested, at = list[int](), {}, 0
    gaps = np.diff(places, prepend=-1) - 1
    for gap, sure, spread in zip(gaps.tolist(), least.data, spreads.data, strict=True):
        at += gap
        if normal_at[at] >= sure:
            at += 2
        elif spread >= enough_at[at]:
            at += 3
        else:
            mean = mean_of[len(ends)]
            count = math.floor(mean + spread * normal_at[at])
            if count >= 0 and 6 * mean * mean * uniforms[at + 2] >= (mean - count) ** 3:
                at += 3
            else:
                rest = iter(range(at + 2, len(uniforms)))
                tested[len(ends)] = _after_squeeze(mean, count, map(uniforms.__getitem__, rest))
                at = next(rest)
        ends.append(at)
    stops = np.array(ends)
    counts = np.floor(means + spreads * normals[np.append(0, stops[:-1]) + gaps])
    counts[list(tested)] = list(tested.values())
    return counts, stops - 1 - places


def _after_squeeze(mean: float, count: int, uniforms: Iterator[float]) -> int:
    """Test the normal proposal exactly, and failing that sample from a Laplace hat."""
    if count >= 0:
        poisson, normal = _masses(mean, count)
        if normal * (1 - next(uniforms)) <= poisson:
            return count
    while True:
        exponential, side = _exponential(uniforms), 2 * next(uniforms) - 1
        score = 1.8 + math.copysign(exponential, side)
        if score > -0.6744:
            count = math.floor(mean + math.sqrt(mean) * score)
            poisson, normal = _masses(mean, count)
            if 0.1069 / mean * abs(side) <= (poisson - normal) * math.exp(exponential):
                return count


def _masses(mean: float, count: int) -> tuple[float, float]:
    """Return the paper's approximations to the Poisson and the discrete normal probability."""
    gap = mean - count
    if count < 10:
        poisson = math.exp(-mean) * mean**count / math.factorial(count)
    else:
        v, stirling, series = gap / count, 1 / (12 * count), 0.0
        for coefficient in _LOG_SERIES:
            series = series * v + coefficient
        exponent = count * v * v * series if abs(v) <= 0.25 else count * math.log(1 + v) - gap
        poisson = (
            _NORMAL_PEAK / math.sqrt(count) * math.exp(exponent - stirling + 4.8 * stirling**3)
        )
    x, b1 = (0.5 - gap) ** 2 / mean, 1 / (24 * mean)
    b2 = 0.3 * b1 * b1
    b3 = b1 * b2 / 7
    hermite = 1 + b1 * (x - 1) + b2 * ((x - 6) * x + 3) + b3 * (((x - 15) * x + 45) * x - 15)
    return poisson, _NORMAL_PEAK / math.sqrt(mean) * hermite * math.exp(-x / 2)


def _exponential(uniforms: Iterator[float]) -> float:
    """Return a standard exponential, by Ahrens and Dieter's (1972) algorithm SA."""
    fraction, whole = 2 * next(uniforms), 0.0
    while fraction <= 1:
        fraction, whole = 2 * fraction, whole + _LOG_2
    fraction -= 1
    if fraction <= _LOG_2:
        return whole + fraction
    size = next(k for k, step in enumerate(_EXPONENTIAL_STEPS, 1) if fraction <= step)
    return whole + _LOG_2 * min([next(uniforms) for _ in range(size)])
