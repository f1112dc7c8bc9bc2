"""The normal distribution function and its inverse, which are slow in SciPy.

Single precision takes Page's (1977) tanh(a x + b x ** 3), good to 2e-4, and the exact inverse of
that, so that most of their errors cancel.
"""

import numpy as np
from scipy import special

from pymediate.arrays import Array

_A, _B = 0.7978846, 0.0356774


def centered_ndtr(x: Array) -> Array:
    """Return the normal distribution function less a half."""
    if x.dtype != np.float32:
        return special.ndtr(x) - 0.5
    cubic = np.square(x)
    cubic *= _B
    cubic += _A
    cubic *= x
    return np.multiply(np.tanh(cubic, out=cubic), 0.5, out=cubic)


def score_between(below: Array, above: Array) -> Array:
    """Return the normal score that has these probabilities on its two sides."""
    if below.dtype != np.float32:
        return np.copysign(special.ndtri(np.minimum(below, above)), below - above)
    # Cardano's formula.
    third, half = _A / (3 * _B), np.log(below / above)
    half *= 1 / (4 * _B)
    root = np.sqrt(np.square(half) + third**3)
    root += half
    np.log(root, out=root)
    root *= 1 / 3
    np.exp(root, out=root)
    root -= third / root
    return root
