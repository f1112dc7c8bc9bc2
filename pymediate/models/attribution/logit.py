"""Multinomial logits on covariates x[column, pattern], with a ridge that keeps them finite."""

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from pymediate.arrays import Array, chunks

CHUNK = 8192
_MOST_STEPS = 100
# With this many coefficients, their information takes far longer than the rest of a step.
_MANY_COEFFICIENTS, _QUICK_FALL = 40, 0.1


def normalize(logs: Array) -> Array:
    """Turn log weights[class, row] into probabilities in place, and return their log totals."""
    top = np.maximum.reduce(logs)
    if len(logs) == 1:
        logs[:] = 1
        return top
    logs -= top
    totals = np.add.reduce(np.exp(logs, out=logs))
    logs *= 1 / totals
    return top + np.log(totals)


def information(x: Array, shares: Array, mass: Array) -> Array:
    """Return the information about coefficients[category, column], flattened.

    Leading axes of the arguments are separate models.
    """
    models, size, width = x.shape[:-2], shares.shape[-2], x.shape[-2]
    total = np.zeros((*models, size * width, size * width))
    for part in chunks(x.shape[-1], CHUNK):
        rooted = x[..., part] * np.sqrt(mass[..., None, part])
        spread = shares[..., None, part] * rooted[..., None, :, :]
        spread = spread.reshape(*models, size * width, -1)
        total -= spread @ spread.mT
        own = spread @ rooted.mT
        for start in range(0, size * width, width):
            block = slice(start, start + width)
            total[..., block, block] += own[..., block, :]
    return total


def fit_logits(x: Array, counts: Array, penalty: Array, start: Array | None = None) -> Array:
    """Return coefficients[model, category, column]. Those of the first category are zero.

    Each model has its own x[model, column, pattern] and counts[model, category, pattern]. They
    are joined only by `penalty`, a quadratic form in the other coefficients, flattened.
    """
    mass = counts.sum(axis=1)
    seen, mass = counts @ x.mT / mass.sum(), mass / mass.sum()
    models = np.arange(len(x))

    def evaluate(coefficients: Array) -> tuple[float, Array, Array]:
        shares, free = coefficients @ x, coefficients[:, 1:].ravel()
        value = np.vdot(seen, coefficients) - np.vdot(mass, normalize(shares.swapaxes(0, 1)))
        pull = penalty @ free
        return value - pull @ free / 2, shares[:, 1:], pull

    def factorize(shares: Array) -> tuple[Array, Array]:
        blocks, total = information(x, shares, mass), penalty.copy()
        total.reshape(2 * blocks.shape[:2])[models, :, models] += blocks
        factor: tuple[Array, Array] = dgetrf(total, overwrite_a=True)[:2]
        return factor

    current = np.zeros_like(seen) if start is None else start
    value, shares, pull = evaluate(current)
    # A refit starts near its end, so it keeps one information matrix while that converges quickly.
    can_reuse = start is not None and len(penalty) >= _MANY_COEFFICIENTS
    factor, promised, move = None, np.inf, np.zeros_like(current)
    for _ in range(_MOST_STEPS):
        score = (seen[:, 1:] - (mass[:, None] * shares) @ x.mT).ravel() - pull
        step = dgetrs(*factor, score)[0] if can_reuse and factor else None
        if step is None or not score @ step < _QUICK_FALL * promised:
            factor = factorize(shares)
            step = dgetrs(*factor, score)[0]
        move[:, 1:] = step.reshape(move[:, 1:].shape)
        if (promised := score @ step) < 1e-13:
            return current + move
        while (trial := evaluate(current + move))[0] < value - 1e-14:
            move /= 2
        # Towards a risk of 0 or 1, Newton's steps fall short and gain more than a parabola would.
        if trial[0] - value > 0.55 * promised:
            while (longer := evaluate(current + 2 * move))[0] > trial[0]:
                move, trial = 2 * move, longer
        current, (value, shares, pull) = current + move, trial
    return current
