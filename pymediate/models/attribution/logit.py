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
    """Return the information about coefficients[category, column], flattened."""
    size, width = len(shares), len(x)
    total, own = np.zeros((size * width, size * width)), np.zeros((size, width, width))
    for part in chunks(len(mass), CHUNK):
        rooted = x[:, part] * np.sqrt(mass[part])
        spread = (shares[:, None, part] * rooted).reshape(size * width, -1)
        total -= spread @ spread.T
        own += (spread @ rooted.T).reshape(own.shape)
    diagonal = np.arange(size)
    total.reshape(size, width, size, width)[diagonal, :, diagonal] += own
    return total


def fit_logit(x: Array, counts: Array, ridge: Array, start: Array | None = None) -> Array:
    """Return coefficients[category, column] for counts[category, pattern]. The first are zero."""
    mass = counts.sum(axis=0)
    seen, mass = counts @ x.T / mass.sum(), mass / mass.sum()
    penalty = np.diag(np.tile(ridge, len(counts) - 1))

    def evaluate(coefficients: Array) -> tuple[float, Array]:
        shares = coefficients @ x
        value = np.vdot(seen, coefficients) - mass @ normalize(shares)
        return value - np.vdot(ridge * coefficients, coefficients) / 2, shares[1:]

    current = np.zeros((len(counts), len(x))) if start is None else start
    value, shares = evaluate(current)
    # A refit starts near its end, so it keeps one information matrix while that converges quickly.
    can_reuse = start is not None and len(penalty) >= _MANY_COEFFICIENTS
    factor, promised, move = None, np.inf, np.zeros_like(current)
    for _ in range(_MOST_STEPS):
        score = (seen[1:] - (mass * shares) @ x.T - ridge * current[1:]).ravel()
        step = dgetrs(*factor, score)[0] if can_reuse and factor else None
        if step is None or not score @ step < _QUICK_FALL * promised:
            factor = dgetrf(information(x, shares, mass) + penalty)[:2]
            step = dgetrs(*factor, score)[0]
        move[1:] = step.reshape(-1, len(x))
        if (promised := score @ step) < 1e-13:
            return current + move
        while (trial := evaluate(current + move))[0] < value - 1e-14:
            move /= 2
        current, (value, shares) = current + move, trial
    return current
