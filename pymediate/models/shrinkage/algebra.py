"""Linear algebra on stacks of small matrices."""

import numpy as np
from scipy.linalg.lapack import dposv, dpotrs

from pymediate.arrays import Array

# From this width on, threads can share the work of `solve_ridge`.
WIDE = 128


def solve_ridge(grams: Array, weights: Array, sides: Array) -> Array:
    """Solve (gram + diag(weight)) x = side for each row of `sides[i]`. Both stacks are spent."""
    # Contiguous stacks let the reshaping and LAPACK work in place.
    grams, sides, width = np.ascontiguousarray(grams), np.ascontiguousarray(sides), grams.shape[-1]
    grams.reshape(len(grams), -1)[:, :: width + 1] += weights
    if width >= WIDE:
        # NumPy's factorisation releases the interpreter's lock, and SciPy's does not.
        for root, side in zip(np.linalg.cholesky(grams), sides.mT, strict=True):
            side[:] = dpotrs(root.T, side)[0]
        return sides
    # NumPy has no stacked Cholesky solve, and its general one takes up to twice as long.
    for gram, side in zip(grams.mT, sides.mT, strict=True):
        if dposv(gram, side, 1, 1, 1)[-1]:
            raise np.linalg.LinAlgError("A precision matrix is not positive definite.")
    return sides
