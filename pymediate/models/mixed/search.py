"""Minimize a mixed model's deviance for many resamples at once.

The random coefficients' covariance is held as the free entries of a triangular root, on which
scale a variance of zero is an ordinary point.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from pymediate.arrays import Array, triangular_root

# In deviance: the gain of a last step, which is still taken.
RESAMPLE_TOLERANCE, FIT_TOLERANCE = 3e-3, 1e-9
# In deviance: how far short of the maximum a user's fit may be without a note.
CONVERGED = 0.01
# Resamples times rows. With fewer, the interpreter takes longer than the arithmetic.
COUNTS_AT_ONCE = 2**19
_MOST_STEPS, _LAST_STEPS = 120, 30
_FIRST_RADIUS, _LEAST_RADIUS = 0.1, 1e-7
_LEAST_START = 0.08

# The rows and columns of the root's free entries.
Free: TypeAlias = tuple[Array, ...]
# Takes points[fit, entry], or one for them all, and which fits they belong to. Returns each
# fit's deviance, gradient and Hessian.
Objective: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]


def free_entries(covariance: Array, free: Free) -> Array:
    """Return the free entries of the root of a covariance, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return triangular_root((vectors * np.sqrt(np.maximum(values, 1e-12))).T).T[free]


def root_of(theta: Array, free: Free) -> Array:
    """Return root[fit, j, k] from its free entries."""
    size = free[0].max() + 1
    root = np.zeros((len(theta), size, size))
    root[:, free[0], free[1]] = theta
    return root


def off_the_boundary(theta: Array, free: Free) -> Array:
    """Move a start away from variances of zero, where the gradient always vanishes."""
    return np.where((free[0] == free[1]) & (np.abs(theta) < _LEAST_START), _LEAST_START, theta)


def stopped_short(role: str, shortfall: float) -> str:
    """Return the note for a fit whose deviance was that far above the least."""
    return (
        f"The fit of {role} stopped {shortfall / 2:.2g} short of its greatest "
        "log-likelihood. The effects use the estimates at that maximum."
    )


def minimize(objective: Objective, start: Array, n_fits: int, tolerance: float) -> Array:
    """Return the best point for each fit, or NaN if it fails.

    Newton's steps keep within a trusted radius, as the deviance is quartic near a zero variance.
    """
    point, active = np.tile(start, (n_fits, 1)), np.arange(n_fits)
    found = np.full_like(point, np.nan)
    radius = np.full(n_fits, _FIRST_RADIUS + np.abs(start).max() / 2)
    deviance, gradient, hessian = objective(start[None], active)
    earlier = np.full(n_fits, np.inf)
    for left in range(_MOST_STEPS, 0, -1):
        if left == _LAST_STEPS:
            earlier[active] = deviance
        step, length, is_last = _step(gradient, hessian, radius, tolerance)
        # No step gains on a ridge of equally good fits, as when a variance is zero.
        is_stuck = ~(radius > _LEAST_RADIUS) | ~np.isfinite(deviance)
        is_done = is_last | (is_stuck & (np.abs(gradient).max(axis=1) < 1e-2))
        is_done &= np.isfinite(deviance)
        found[active[is_done]] = (point + step)[is_done]
        going = ~(is_done | is_stuck)
        if not going.any():
            return found
        active, point, step, length, radius, deviance, gradient, hessian = (
            x[going] for x in (active, point, step, length, radius, deviance, gradient, hessian)
        )
        trial = objective(point + step, active)
        is_better = trial[0] < deviance
        for kept, new in zip(
            (point, deviance, gradient, hessian), (point + step, *trial), strict=True
        ):
            kept[is_better] = new[is_better]
        radius = np.where(is_better, np.maximum(radius, 1.5 * length), length / 3)
    # A zero variance among others leaves a curved valley, along which steps gain next to nothing.
    is_level = earlier[active] - deviance < CONVERGED / 10
    found[active[is_level]] = point[is_level]
    return found


def covariance_moves(root: Array, free: Free) -> Array:
    """Return how the covariance moves with each free entry, as [fit, entry, pair of columns]."""
    rows, columns = free
    moves = np.eye(root.shape[1])[rows][:, :, None] * root[:, :, columns].swapaxes(1, 2)[:, :, None]
    return (moves + moves.swapaxes(2, 3)).reshape(len(root), len(rows), -1)


def variance_derivatives(
    root: Array, free: Free, expected: Array, observed: Array, counts: Array, df: Array | None
) -> tuple[Array, Array]:
    """Differentiate a normal deviance, given each group's expected and observed squared score.

    `df` is that of a residual variance that was profiled out. The Hessian leaves out the links
    between groups through the fixed coefficients, which affect only the number of steps.
    """
    (rows, columns), size = free, root.shape[1]
    expected, observed = (
        part.reshape(size**2, -1, counts.shape[1]).swapaxes(0, 1) for part in (expected, observed)
    )
    total = observed @ counts[:, :, None]
    slope = (expected @ counts[:, :, None] - total).reshape(-1, size, size)
    pairs = (2 * observed - expected) @ (expected * counts[:, None]).swapaxes(1, 2)
    pairs = pairs.reshape(-1, *[size] * 4).swapaxes(2, 3).reshape(pairs.shape)
    if df is not None:
        pairs -= total * total.swapaxes(1, 2) / df[:, None, None]
    moves = covariance_moves(root, free)
    hessian = moves @ pairs @ moves.swapaxes(1, 2)
    hessian += 2 * slope[:, rows[:, None], rows] * (columns[:, None] == columns)
    return 2 * (slope @ root)[:, rows, columns], hessian


def _step(
    gradient: Array, hessian: Array, radius: Array, tolerance: float
) -> tuple[Array, Array, Array]:
    """Return a step downhill, its longest side, and whether it reaches a minimum."""
    symmetric = (hessian + hessian.swapaxes(1, 2)) / 2
    values, vectors = np.linalg.eigh(np.where(np.isfinite(symmetric), symmetric, 0))
    slopes = np.einsum("fjk,fj->fk", vectors, gradient)
    lengths = np.abs(slopes) / np.maximum(np.abs(values), 1e-8)
    # The gradient vanishes at a variance of zero even where that is a saddle.
    is_saddle = values < -1e-2
    lengths = np.maximum(lengths, 0.05 * is_saddle)
    gain = (np.minimum(lengths, 1 + radius[:, None]) * np.abs(slopes)).sum(axis=1)
    is_last = (gain < tolerance) & ~is_saddle.any(axis=1)
    # A last step is not checked, so it must not go far along a flat direction.
    lengths[is_last[:, None] & (lengths > 0.05)] = 0
    lengths = np.minimum(lengths, radius[:, None])
    step = np.einsum("fjk,fk->fj", vectors, -np.copysign(lengths, slopes))
    return step, lengths.max(axis=1), is_last
