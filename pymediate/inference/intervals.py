"""Intervals and p-values from draws. The draws lie along the first axis."""

import numpy as np
from scipy import special

from pymediate.arrays import Array, spread_evenly

_STRATA, _LARGEST_SCALE = 256, 100


def percentile_interval(draws: Array, level: float) -> Array:
    """Return limits[2, quantity], interpolated as R's `quantile` does by default."""
    limits: Array = np.quantile(draws, _tails(level), axis=0)
    return limits


def rank_interval(draws: Array, level: float) -> Array:
    """Return limits at the ranks (draws + 1) * tail, which hold `level` on average.

    R's interpolation holds only (draws - 1) / (draws + 1) of it: 94% for 95% from 200.
    """
    limits: Array = np.quantile(draws, _tails(level), axis=0, method="weibull")
    return limits


def bca_interval(draws: Array, estimate: Array, acceleration: Array, level: float) -> Array:
    """Return Efron's (1987) bias-corrected and accelerated limits[2, quantity]."""
    below = np.mean(draws < estimate, axis=0) + np.mean(draws == estimate, axis=0) / 2
    bias = special.ndtri(np.clip(below, 0.5 / len(draws), 1 - 0.5 / len(draws)))
    shifted = np.add.outer(special.ndtri(_tails(level)), bias)
    shares = special.ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-12))
    pairs = zip(draws.reshape(len(draws), -1).T, shares.reshape(2, -1).T, strict=True)
    return np.array([np.quantile(*pair) for pair in pairs]).T.reshape(shares.shape)


def jackknife_acceleration(left_out: Array, weights: Array) -> Array:
    """Return the acceleration from leave-one-out estimates, each standing for `weights` units."""
    influence = np.average(left_out, axis=0, weights=weights) - left_out
    squares, cubes = (np.tensordot(weights, influence**power, 1) for power in (2, 3))
    return cubes / np.where(squares > 0, 6 * squares**1.5, 1)


def simulation_p_value(draws: Array, estimate: Array) -> Array:
    """Return twice the share of draws on the rarer side of zero, as R does."""
    rarer = np.minimum(np.mean(draws > 0, axis=0), np.mean(draws < 0, axis=0))
    return np.where(estimate == 0, 1.0, np.minimum(1, 2 * rarer))


def describe(draws: Array, estimate: Array, null: Array | float, level: float) -> Array:
    """Return the estimate, standard error, percentile limits and p-value, along a first axis."""
    p_value = simulation_p_value(draws - null, estimate - null)
    limits = percentile_interval(draws, level)
    return np.array([estimate, draws.std(axis=0, ddof=1), *limits, p_value])


def robust_spread(draws: Array) -> Array:
    """Return half the range of the central 68%, which for normal draws is their deviation."""
    low, high = percentile_interval(draws, 0.6827)
    return (high - low) / 2


def has_wild_tails(draws: Array) -> Array:
    """Say whether a few extreme draws rule the mean or the deviation, as a log link allows."""
    far_low, low, middle, high, far_high = np.quantile(draws, [0.025, 0.16, 0.5, 0.84, 0.975], 0)
    mean, spread = draws.mean(axis=0), (high - low) / 2 + 1e-9 * np.abs(middle)
    is_pulled = np.abs(mean - draws.clip(far_low, far_high).mean(axis=0)) > 0.25 * spread
    is_stretched = (draws.std(axis=0) > 2.5 * spread) & (len(draws) >= 100)
    return is_pulled | is_stretched


def student_scales(count: int, df: Array | float) -> Array:
    """Return scales[draw, ...] that turn normal errors into Student's, for each of `df`.

    They run evenly through their distribution, so they add no noise and need no seed.
    """
    shares = (np.arange(_STRATA) + 0.5) / _STRATA
    half = np.asarray(df) / 2
    squares = special.gammaincinv(half, shares.reshape(-1, *[1] * half.ndim))
    scales = np.minimum(np.sqrt(half / squares), _LARGEST_SCALE)
    return scales[(spread_evenly(count) * _STRATA).astype(int)]


def _tails(level: float) -> Array:
    return np.array([(1 - level) / 2, (1 + level) / 2])
