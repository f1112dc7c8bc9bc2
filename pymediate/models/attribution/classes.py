"""The response classes, and what the four risks alone say about their shares.

A class is the digits Y00 Y01 Y10 Y11. A cell is 2 * first exposure + second exposure.
Risks are [..., cell, pattern] and shares [..., class, pattern], for patterns of covariates.
"""

from functools import cache, lru_cache
from itertools import combinations

import numpy as np

from pymediate.arrays import Array

N_CELLS = 4
_MONOTONE = ("0000", "0001", "0011", "0101", "0111", "1111")
_ALL = tuple(f"{k:04b}" for k in range(16))
# Moving along this changes the six monotone shares and none of the risks.
_FREE_DIRECTION = np.array([0, 1, -1, -1, 1, 0])[:, None]


def class_codes(monotone: bool) -> tuple[str, ...]:
    """Return the classes that may exist."""
    return _MONOTONE if monotone else _ALL


@cache
def responses(monotone: bool) -> Array:
    """Return the outcome[cell, class]."""
    return np.array([list(map(int, code)) for code in class_codes(monotone)]).T


def maximum_entropy(risks: Array, monotone: bool) -> Array:
    """Return the most even shares that give these risks (Darroch and Borkent, 1994)."""
    if not monotone:
        occurs, chance = responses(False)[:, :, None] == 1, risks[..., None, :]
        return np.where(occurs, chance, 1 - chance).prod(axis=-3)
    neither, second, first, both = np.moveaxis(risks, -2, 0)
    span = np.where(both > neither, both - neither, 1)
    return _monotone_shares(risks, (first - neither) * (second - neither) / span)


def monotone_extremes(risks: Array) -> tuple[Array, Array]:
    """Return the two ends of the segment of monotone shares that give these risks."""
    neither, second, first, both = np.moveaxis(risks, -2, 0)
    fewest, most = first + second - neither - both, np.minimum(first, second) - neither
    return _monotone_shares(risks, np.maximum(fewest, 0)), _monotone_shares(risks, most)


def _monotone_shares(risks: Array, parallel: Array) -> Array:
    neither, second, first, both = np.moveaxis(risks, -2, 0)
    excess, none = both - first - second + neither, np.zeros_like(both)
    base = np.stack([1 - both, excess, first - neither, second - neither, none, neither], axis=-2)
    return np.maximum(base + _FREE_DIRECTION * parallel[..., None, :], 0)


def greatest(objective: Array, risks: Array) -> Array:
    """Return the largest `objective @ shares` over all 16 shares that give these risks.

    By duality it is the lowest of a few planes, which do not depend on the risks.
    """
    planes = _planes(tuple(objective.tolist()))
    return (planes[:, :1] + planes[:, 1:] @ risks).min(axis=-2)


@lru_cache(maxsize=1024)
def _planes(objective: tuple[float, ...]) -> Array:
    """Return the planes through five classes' values that pass below none of the others."""
    corners, bases, inverses = _bases()
    values = np.array(objective)
    planes = np.einsum("bij,bj->bi", inverses, values[bases])
    is_above = (planes @ corners.T >= values - 1e-11).all(axis=1)
    return np.unique(planes[is_above].round(13), axis=0)


@cache
def _bases() -> tuple[Array, Array, Array]:
    corners = np.column_stack([np.ones(16), responses(False).T])
    bases = np.array(list(combinations(range(16), 5)))
    bases = bases[np.abs(np.linalg.det(corners[bases])) > 0.5]
    return corners, bases, np.linalg.inv(corners[bases])
