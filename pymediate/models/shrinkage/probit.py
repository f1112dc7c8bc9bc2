"""A binary outcome, as the sign of a latent normal one (Albert and Chib 1993)."""

import numpy as np
from scipy import optimize, special

from pymediate.arrays import Array
from pymediate.models.shrinkage.algebra import solve_ridge
from pymediate.models.shrinkage.equations import Equations, Noise
from pymediate.models.shrinkage.prior import Prior
from pymediate.models.shrinkage.streams import Streams

_ROWS_ADDED = 1000


def is_separated(columns: Array) -> bool:
    """Whether some direction of the coefficients fits no row worse, and some rows ever better.

    A linear program on all rows grows far faster than they do, so it takes only those that object.
    """
    design = _signed(columns)
    gain, is_used = design.sum(axis=0), np.zeros(len(design), dtype=bool)
    is_used[:: -(-len(design) // _ROWS_ADDED)] = True
    while True:
        best = optimize.linprog(-gain, -design[is_used], np.zeros(is_used.sum()), bounds=(-1, 1))
        if best.fun is None or best.fun > -1e-5:
            return False
        margins = np.where(is_used, 0, design @ best.x)
        worst = np.argsort(margins)[:_ROWS_ADDED]
        if margins[worst[0]] > -1e-7:
            return True
        is_used[worst] = True


def _signed(columns: Array) -> Array:
    """Fold the outcome's signs into the design, so that every latent value is positive."""
    return columns[..., :-1] * np.where(columns[..., -1:] > 0, 1.0, -1.0)


class Probit(Equations):
    """The outcome's regression. Its first `free` columns are not shrunk.

    They span a part of the linear predictor, whose coordinates in an orthogonal basis of mean
    square one are independent normals. A prior on the coefficients themselves would shrink those of
    correlated covariates, such as a year and its square, and so leave confounding in.
    """

    def __init__(self, columns: Array, root: Array, free: int, prior: Prior) -> None:
        self._design = _signed(columns)
        self._root = root[:, :-1, :-1].copy()
        # That prior's precision is a multiple of the product of these rows of the root.
        rows, n = slice(None if prior.is_flat else free), columns.shape[1]
        self._root[:, rows] *= np.sqrt(1 + 1 / (n * prior.probit_variance))
        self._gram, self._free = self._root.mT @ self._root, free
        self.shape = (1, self._design.shape[-1])

    def sizes(self) -> Array:
        return np.abs(self.coefficients[:, 0, self._free :])

    def noise(self, streams: Streams, sweeps: int) -> Noise:
        n = self._design.shape[1]
        return (
            streams.normal(sweeps, *self.shape) @ self._root,
            streams.normal(sweeps, *self.shape),
            streams.draw("standard_exponential", size=(sweeps, 1, n)),
            streams.draw("chisquare", n, size=(sweeps, 1)),
        )

    def step(self, weights: Array, noise: Noise) -> None:
        of_data, of_prior, exponentials, chi_squares = noise
        chains, _, width = of_data.shape
        margins = self.coefficients @ self._design.mT
        latent = margins - special.ndtri_exp(special.log_ndtr(margins) - exponentials)
        products = latent @ self._design
        precisions = np.zeros((chains, width))
        precisions[:, self._free :] = weights
        grams = np.empty((chains, width, width))
        grams[:] = self._gram
        sides = np.concatenate([products, of_data + np.sqrt(precisions[:, None]) * of_prior], 1)
        solved = solve_ridge(grams, precisions, sides)
        means = solved[:, :1]
        # Drawing the latent values' common scale too speeds up mixing (Liu and Wu 1999).
        squares = np.vecdot(latent, latent) - np.vecdot(products, means)
        self.coefficients = means * np.sqrt(chi_squares / squares)[..., None] + solved[:, 1:]
