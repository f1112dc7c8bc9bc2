"""Poisson draws by Ahrens and Dieter's (1982) algorithm PD, which R uses.

A mean under 10 takes one uniform. A larger one takes as many as its rejections need, so where each
draw starts can only be found one draw after another.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, compress, islice
from math import exp, factorial, floor, log, pi, sqrt
from operator import length_hint
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy import special

from pymediate.arrays import Array, chunks

_LARGE = 10
_MOST_BY_INVERSION = 35
_BLOCK = 2**15
# Uniforms to look ahead for each large mean. They take 2.5 on average, and at most about 2.6.
_AHEAD = 2.7
_NORMAL_PEAK = 1 / sqrt(2 * pi)
_LOG_2 = log(2)
_EXPONENTIAL_STEPS = [*accumulate(_LOG_2**k / factorial(k) for k in range(1, 16)), 1.0]
_BYTE = 256
_LEAST_NORMALS = special.ndtri(np.arange(_BYTE) / _BYTE)
_normal_quantile = NormalDist().inv_cdf


def draw(means: Array, take: Callable[[int], Array], peek: Callable[[int], Array]) -> Array:
    """Return a count for each positive mean. `take` uses uniforms up, and `peek` looks ahead."""
    counts = np.empty(len(means), dtype=np.int32)
    for block in chunks(len(means), _BLOCK):
        own, found = means[block], counts[block]
        is_large = own >= _LARGE
        if not is_large.any():
            found[:] = _invert(own, take(len(own)))
            continue
        large = own.compress(is_large)
        size = len(own) + int((_AHEAD - 1) * len(large)) + 64
        while (walk := _walk(large, is_large, peek(size))) is None:
            size *= 2
        extra, sampled = walk
        lengths = np.ones(len(own), dtype=np.intp)
        lengths[is_large] = extra + 2
        starts = lengths.cumsum() - lengths
        uniforms, first = take(starts[-1] + lengths[-1]), starts.compress(is_large)
        normals = special.ndtri((np.floor(uniforms[first] * 2**27) + uniforms[first + 1]) / 2**27)
        proposed = large + np.sqrt(large) * normals
        proposed[list(sampled)] = list(sampled.values())
        found[is_large] = proposed
        found[~is_large] = _invert(own[~is_large], uniforms[starts[~is_large]])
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


def _walk(means: Array, is_large: Array, ahead: Array) -> tuple[Array, dict[int, int]] | None:
    """Find how many uniforms each large mean takes beyond the two of its normal proposal.

    Also returns the counts that are not that proposal's, or None if `ahead` is too short.
    Nine draws in ten are settled by comparing two bytes, which is all that Python has time for.
    """
    spreads = np.sqrt(means)
    # A proposal above its bar is accepted at once. One below it takes a third uniform.
    bars = (_BYTE * special.ndtr((np.floor(means - 1.1484) - means) / spreads)).astype(np.uint8)
    bars_left, codes_left = iter(bars.tobytes()), iter(_codes(ahead, spreads.min()))
    is_start = np.zeros(len(is_large) + len(means), dtype=bool)
    is_start[np.flatnonzero(is_large) + np.arange(len(means))] = True
    uniforms: Any = ahead.data
    mean_of, sampled = means.data, dict[int, int]()
    last_draw, last_code = len(means) - 1, len(ahead) - 3

    def settle() -> int:
        k, at = last_draw - length_hint(bars_left), last_code - length_hint(codes_left)
        sampled[k], end = _draw_one(mean_of[k], uniforms, at)
        if extra := end - at - 2:
            next(islice(codes_left, extra - 1, None))
        return extra

    pairs = zip(bars_left, compress(codes_left, is_start.tobytes()), strict=False)
    try:
        extra = [
            0 if code > bar else 1 if 0 < code < bar and next(codes_left) >= 0 else settle()
            for bar, code in pairs
        ]
    except (IndexError, StopIteration):
        return None
    return (np.frombuffer(bytearray(extra), np.uint8), sampled) if extra[last_draw:] else None


def _codes(ahead: Array, least_spread: float) -> bytes:
    """Return the top byte of each uniform, or 0 if a proposal from there may fail the squeeze."""
    tops = (_BYTE * ahead).astype(np.uint8)
    reach = np.where(_LEAST_NORMALS < 0, 1 / least_spread - _LEAST_NORMALS, 0)
    failing = np.minimum(_BYTE * reach**3 / (6 * least_spread), _BYTE - 1)
    limits = tops[:-2].tobytes().translate(failing.astype(np.uint8).tobytes())
    return (tops[:-2] * (tops[2:] > np.frombuffer(limits, np.uint8))).tobytes()


def _draw_one(mean: float, uniforms: Sequence[float], at: int) -> tuple[int, int]:
    """Return the count that starts at a position, and the position after it."""
    spread = sqrt(mean)
    normal = _normal_quantile((floor(uniforms[at] * 2.0**27) + uniforms[at + 1]) * 2.0**-27)
    count, at = floor(mean + spread * normal), at + 2
    if count >= 0:
        if count >= floor(mean - 1.1484):
            return count, at
        uniform, gap, at = uniforms[at], mean - count, at + 1
        if 6.0 * mean * mean * uniform >= gap * gap * gap:
            return count, at
        poisson, normal = _masses(mean, spread, count)
        if normal * (1.0 - uniform) <= poisson:
            return count, at
    # What the Poisson law has over the normal one is sampled under a Laplace hat.
    while True:
        exponential, at = _exponential(uniforms, at)
        side, at = 2.0 * uniforms[at] - 1.0, at + 1
        score = 1.8 + exponential if side >= 0.0 else 1.8 - exponential
        if score > -0.6744:
            count = floor(mean + spread * score)
            poisson, normal = _masses(mean, spread, count)
            if 0.1069 / mean * abs(side) <= (poisson - normal) * exp(exponential):
                return count, at


def _masses(mean: float, spread: float, count: int) -> tuple[float, float]:
    """Return the paper's approximations to the Poisson and the discrete normal probability."""
    k = float(count)
    gap = mean - k
    if count < 10:
        poisson = exp(-mean) * mean**k / factorial(count)
    else:
        v, stirling = gap / k, (1 / 12) / k
        if -0.25 <= v <= 0.25:
            # The paper's polynomial for (log(1 + v) - v) / v**2.
            high = (((0.125006 * v - 0.1384794) * v + 0.1421878) * v - 0.1661269) * v
            exponent = gap * v * ((((high + 0.2000118) * v - 0.2500068) * v + 0.3333333) * v - 0.5)
        else:
            exponent = k * log(1.0 + v) - gap
        stirling -= 4.8 * stirling * stirling * stirling
        poisson = _NORMAL_PEAK / sqrt(k) * exp(exponent - stirling)
    x, b = (0.5 - gap) * (0.5 - gap) / mean, (1 / 24) / mean
    sixth = b / 7.0 * (((x - 15.0) * x + 45.0) * x - 15.0)
    hermite = 1.0 + b * (x - 1.0 + 0.3 * b * ((x - 6.0) * x + 3.0 + sixth))
    return poisson, _NORMAL_PEAK / spread * hermite * exp(-0.5 * x)


def _exponential(uniforms: Sequence[float], at: int) -> tuple[float, int]:
    """Return a standard exponential by Ahrens and Dieter's (1972) algorithm SA, and its end."""
    fraction, whole, size = 2.0 * uniforms[at], 0.0, 1
    while fraction <= 1.0:
        fraction, whole = 2.0 * fraction, whole + _LOG_2
    fraction, at = fraction - 1.0, at + 1
    if fraction <= _LOG_2:
        return whole + fraction, at
    least = uniforms[at]
    while fraction > _EXPONENTIAL_STEPS[size - 1]:
        least, size = min(least, uniforms[at + size]), size + 1
    return whole + _LOG_2 * least, at + size
