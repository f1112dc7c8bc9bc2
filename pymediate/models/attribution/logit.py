"""Multinomial logits on covariates x[column, pattern], with a ridge that keeps them finite."""

import numpy as np
from scipy import linalg, special

from pymediate.arrays import Array, chunks

CHUNK = 8192
_MOST_STEPS = 100
# With this many coefficients, their information takes far longer than the rest of a step.
_MANY_COEFFICIENTS, _QUICK_FALL = 40, 0.1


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
    share_of_total, mass = counts / mass.sum(), mass / mass.sum()
    penalty = np.diag(np.tile(ridge, len(counts) - 1))

    def evaluate(coefficients: Array) -> tuple[float, Array]:
        logs = special.log_softmax(coefficients @ x, axis=0)
        return (share_of_total * logs).sum() - (ridge * coefficients**2).sum() / 2, logs

    current = np.zeros((len(counts), len(x))) if start is None else start
    value, logs = evaluate(current)
    # A refit starts near its end, so it keeps one information matrix while that converges quickly.
    can_reuse = start is not None and len(penalty) >= _MANY_COEFFICIENTS
    factor, promised = None, np.inf
    for _ in range(_MOST_STEPS):
        shares = np.exp(logs[1:])
        score = ((share_of_total[1:] - mass * shares) @ x.T - ridge * current[1:]).ravel()
        step = linalg.lu_solve(factor, score, check_finite=False) if can_reuse and factor else None
        if step is None or not score @ step < _QUICK_FALL * promised:
            factor = linalg.lu_factor(information(x, shares, mass) + penalty, check_finite=False)
            step = linalg.lu_solve(factor, score, check_finite=False)
        move = np.vstack([np.zeros(len(x)), step.reshape(-1, len(x))])
        if (promised := score @ step) < 1e-13:
            return current + move
        while (trial := evaluate(current + move))[0] < value - 1e-15:
            move /= 2
        current, (value, logs) = current + move, trial
    return current
