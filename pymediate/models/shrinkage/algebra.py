"""Linear algebra on stacks of small matrices."""

import numpy as np
from scipy.linalg.lapack import dposv, dpotrs

from pymediate.arrays import Array

# From this width on, threads can share the work of `solve_ridge`.
WIDE = 128


def transposed(matrices: Array) -> Array:
    """Transpose each matrix of a stack."""
    return matrices.swapaxes(-1, -2)


def solve_ridge(grams: Array, weights: Array, sides: Array) -> Array:
    """Solve (gram + diag(weight)) x = side for each row of `sides[i]`. Both stacks are spent."""
    width = grams.shape[-1]
    np.einsum("ijj->ij", grams)[:] += weights
    if width >= WIDE:
        # NumPy's factorisation releases the interpreter's lock, and SciPy's does not.
        for root, side in zip(np.linalg.cholesky(grams), transposed(sides), strict=True):
            side[:] = dpotrs(root.T, side)[0]
        return sides
    # NumPy has no stacked Cholesky solve, and its general one takes up to twice as long.
    for gram, side in zip(transposed(grams), transposed(sides), strict=True):
        _, side[:], failure = dposv(gram, side, 1, 1, 1)
        if failure:
            raise np.linalg.LinAlgError("A precision matrix is not positive definite.")
    return sides


def wishart_roots(rng: np.random.Generator, df: float, q: int, size: tuple[int, ...]) -> Array:
    """Return Bartlett's lower triangular B, where BB' is Wishart with an identity scale."""
    roots, diagonal = np.tril(rng.standard_normal((*size, q, q)), -1), np.arange(q)
    roots[..., diagonal, diagonal] = np.sqrt(rng.chisquare(df - diagonal, (*size, q)))
    return roots


def inverse_wishart_roots(
    rng: np.random.Generator, df: float, q: int, size: tuple[int, ...]
) -> Array:
    """Return B such that BB' is inverse Wishart with an identity scale."""
    return transposed(np.linalg.inv(wishart_roots(rng, df, q, size)))
