"""Array types and the linear algebra that several layers share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Array | slice

ALL_ROWS = slice(None)
_CHUNK = 8192


def chunks(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into nearly equal slices of at most `size`."""
    count = -(-total // max(size, 1))
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]


def triangular_root(matrix: Array, weights: Array | None = None) -> Array:
    """Return the square upper triangular R with R'R = X'WX and no negative diagonal entry.

    QR keeps the digits that forming X'WX would lose, and going by chunks bounds its memory.
    """
    width = matrix.shape[1]
    root: Any = np.zeros((width, width))
    for rows in chunks(len(matrix), max(_CHUNK, 4 * width)):
        part = matrix[rows] if weights is None else matrix[rows] * np.sqrt(weights[rows, None])
        root = np.linalg.qr(np.vstack([root, part]), mode="r")
    return root * np.where(np.diag(root) < 0, -1.0, 1.0)[:, None]


def symmetric_root(covariance: Array) -> Array:
    """Return the symmetric square root of a covariance matrix, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    root: Array = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    return root


def spread_evenly(count: int) -> Array:
    """Return `count` points of (0, 1) such that any run of them covers it evenly."""
    golden_ratio = (np.sqrt(5) - 1) / 2
    points: Array = (0.5 + golden_ratio * np.arange(count)) % 1
    return points
