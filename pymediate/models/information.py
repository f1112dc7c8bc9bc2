"""The information that each resample holds on a design's coefficients."""

from functools import cache

import numpy as np

from pymediate.arrays import Array, chunks, spread_evenly

# Information is the identity on the full sample, so these are shares of it.
LITTLE_INFORMATION = 2e-3
_SINGLE_RIDGE, _DOUBLE_RIDGE = 2e-6, 1e-12
_MOST_STORED_PRODUCTS = 2**24


class Information:
    """Solves weighted normal equations for a block of resamples.

    `rows` is a design in coordinates that make the full sample's information the identity.
    Information only shapes a step, so single precision costs a millionth of that step.
    """

    def __init__(self, rows: Array) -> None:
        self.rows, self._single = rows, rows.astype(np.float32)
        first, second = np.triu_indices(rows.shape[1])
        self._products = None
        if len(rows) * len(first) <= _MOST_STORED_PRODUCTS:
            columns = np.ascontiguousarray(self._single.T)
            self._products = (columns[first] * columns[second]).T

    def solve(
        self, weights: Array, score: Array, extra: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each resample's step, and its least informed direction.

        The length of that direction is about one over the share of information left along it.
        `extra` is added to every information matrix, as a penalty is.
        """
        width, single = score.shape[1], weights.astype(np.float32, copy=False)
        if self._products is not None:
            grams = np.take(single @ self._products, _unpacking(width), axis=1).astype(float)
        else:
            grams = np.reshape([_gram(self._single, row) for row in single], (-1, width, width))
        step, probe = _solve(grams if extra is None else grams + extra, score, _SINGLE_RIDGE)
        # Where little information is left, as without an outlier, single precision is too coarse.
        for k in np.flatnonzero(np.linalg.norm(probe, axis=1) > 1 / LITTLE_INFORMATION):
            exact = _gram(self.rows, weights[k].astype(float)) + (0 if extra is None else extra)
            step[k], probe[k] = _solve(exact[None], score[k, None], _DOUBLE_RIDGE)
        return step, probe


def free_direction(probe: Array, least_information: float = 1e-4) -> Array:
    """Return the unit vector along each `probe` that has next to no information, or else zeros."""
    size = np.linalg.norm(probe, axis=1, keepdims=True)
    return np.where(size > 1 / least_information, probe / size, 0)


def _solve(information: Array, score: Array, ridge: float) -> tuple[Array, Array]:
    """Solve for the step, and for a fixed vector: one step of inverse iteration."""
    width = score.shape[1]
    information.reshape(-1, width * width)[:, :: width + 1] += ridge
    sides = np.empty((*score.shape, 2))
    sides[..., 0], sides[..., 1] = score, 0.5 + spread_evenly(width)
    solution = np.linalg.solve(information, sides)
    return solution[..., 0], solution[..., 1]


def _gram(rows: Array, weights: Array) -> Array:
    gram = np.zeros((rows.shape[1], rows.shape[1]))
    for part in chunks(len(rows), 4096):
        drawn = np.flatnonzero(weights[part])
        scaled = rows[part][drawn] * np.sqrt(weights[part][drawn, None])
        gram += scaled.T @ scaled
    return gram


@cache
def _unpacking(width: int) -> Array:
    """Return where each entry of a symmetric matrix lies in its packed upper triangle."""
    first, second = np.triu_indices(width)
    positions = np.empty((width, width), dtype=int)
    positions[first, second] = positions[second, first] = np.arange(len(first))
    return positions
