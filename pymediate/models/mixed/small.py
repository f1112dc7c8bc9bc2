"""Algebra on a small matrix for each fit and group, held as [j, k, fit, group]."""

import numpy as np

from pymediate.arrays import Array


def times(left: Array, right: Array) -> Array:
    """Multiply matrices, twice as fast as `einsum` does."""
    product = np.multiply(left[:, 0, None], right[0], order="C")
    for k in range(1, len(right)):
        product += left[:, k, None] * right[k]
    return product


def apply(matrix: Array, vector: Array) -> Array:
    """Multiply vector[k, fit, group] by a matrix."""
    return times(matrix, vector[:, None])[:, 0]


def by_fit(matrix: Array) -> Array:
    """Return matrix[fit, j, k] as one that all groups share."""
    return matrix.transpose(1, 2, 0)[..., None]


def between(outer: Array, inner: Array) -> Array:
    """Return A B A' for A = outer[fit, j, k] and B = inner[j, k, fit, group]."""
    (n_fits, size, _), n_groups = outer.shape, inner.shape[-1]
    both = (outer[:, :, None, :, None] * outer[:, None, :, None, :]).reshape(n_fits, size**2, -1)
    product = np.empty((size**2, n_fits, n_groups))
    np.matmul(both, inner.reshape(size**2, -1, n_groups).swapaxes(0, 1), out=product.swapaxes(0, 1))
    return product.reshape(size, size, n_fits, n_groups)


def invert_precision(root: Array, information: Array) -> tuple[Array, Array]:
    """Return the inverse and the log determinant of I + L'ML, for L = root[fit, j, k]."""
    matrix = between(root.swapaxes(1, 2), information)
    determinant = np.ones(matrix.shape[2:])
    for k in range(len(matrix)):
        pivot = matrix[k, k] + 1
        determinant *= pivot
        matrix[k, k] = 1
        matrix[k] /= pivot
        for j in (j for j in range(len(matrix)) if j != k):
            factor = matrix[j, k].copy()
            matrix[j, k] = 0
            matrix[j] -= factor * matrix[k]
    return matrix, np.log(determinant)


def cholesky(matrix: Array) -> Array:
    """Return lower triangular roots, with NaN where NumPy's would raise for the whole batch."""
    root = np.zeros_like(matrix)
    for k in range(len(matrix)):
        column = matrix[k:, k] - (root[k:, :k] * root[k, :k]).sum(axis=1)
        root[k:, k] = column / np.sqrt(column[0])
    return root


def flatten(values: Array) -> Array:
    """Turn values[..., fit, group] into one row for each fit."""
    return np.moveaxis(values, -2, 0).reshape(values.shape[-2], -1)
