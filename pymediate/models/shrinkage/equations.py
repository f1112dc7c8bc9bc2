"""Normal regressions on one design, seen through the triangular root of [design, responses].

The covariates have flat priors and are integrated out, so they only lower `df`. No step reads
the rows.
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np

from pymediate.arrays import Array
from pymediate.models.shrinkage.algebra import solve_ridge
from pymediate.models.shrinkage.prior import Prior
from pymediate.models.shrinkage.streams import Streams

# Each item has one entry a sweep, or is one sweep's entry.
Noise: TypeAlias = tuple[Any, ...]

_MOST_DRAWN_JOINTLY, _COVARIANCE_PERIOD = 256, 4


class Equations(ABC):
    """The state of some chains for one or more regressions.

    Attributes
    ----------
    shape
        The numbers of responses and of columns.
    coefficients
        [chain, response, column].
    scales
        The errors' SDs, as [chain, response, 1].
    """

    shape: tuple[int, int]
    coefficients: Array
    scales: Array

    def start(self, streams: Streams) -> tuple[Array, Array]:
        """Return a `state` with scattered chains, so that their agreement means something."""
        coefficients = streams.normal(1, *self.shape)[0] / np.sqrt(self.shape[1])
        return coefficients, np.ones((*coefficients.shape[:2], 1))

    @property
    def state(self) -> tuple[Array, Array]:
        """All that the next step needs besides the data."""
        return self.coefficients, self.scales

    def resumed(self, state: tuple[Array, Array]) -> Self:
        """Return equations in that state, which share the data with these."""
        resumed = copy(self)
        resumed.coefficients, resumed.scales = state
        return resumed

    @property
    def covariance(self) -> Array:
        """The errors' covariance, as [chain, response, response]."""
        return self.scales**2 * np.eye(self.scales.shape[1])

    def sizes(self) -> Array:
        """Return the shrunk coefficients' sizes in error SDs, as [chain, coefficient]."""
        return (np.abs(self.coefficients) / self.scales).reshape(len(self.scales), -1)

    @abstractmethod
    def noise(self, streams: Streams, sweeps: int) -> Noise:
        """Return the random numbers of some sweeps. Drawing them together is far quicker."""

    @abstractmethod
    def step(self, weights: Array, noise: Noise) -> None:
        """Draw a new state, given the weights that go with `sizes` and one sweep's noise."""


class Normal(Equations):
    """What the regressions with normal errors share."""

    def __init__(self, root: Array, width: int, df: int, prior: Prior) -> None:
        self._df, self._prior, self.shape = df, prior, (root.shape[-1] - width, width)
        # Copies are contiguous, as in a worker process, so that sums keep one order.
        self._root = root[:, :width, :width].copy()
        self._design, self._responses = (a.mT.copy() for a in np.split(root, [width], -1))
        self._gram = self._design @ self._design.mT
        self._products = self._responses @ self._design.mT

    def _normals(self, streams: Streams, sweeps: int) -> tuple[Array, Array]:
        """Return noise with the Gram matrix as its covariance, and standard noise.

        Adding such noise to the right side of the normal equations makes their solution a draw.
        """
        return streams.normal(sweeps, *self.shape) @ self._root, streams.normal(sweeps, *self.shape)


class Independent(Normal):
    """Uncorrelated errors. Each variance is drawn with its coefficients integrated out."""

    def noise(self, streams: Streams, sweeps: int) -> Noise:
        df = self._df + 2 * self._prior.precision[0]
        chi_squares = streams.draw("chisquare", df, size=(sweeps, self.shape[0], 1))
        return *self._normals(streams, sweeps), chi_squares

    def step(self, weights: Array, noise: Noise) -> None:
        of_data, of_prior, chi_squares = noise
        chains, responses, width = of_data.shape
        weights = weights.reshape(of_data.shape)
        grams = np.empty((chains, responses, width, width))
        grams[:] = self._gram[:, None]
        sides = np.empty((chains, responses, 2, width))
        sides[:, :, 0], sides[:, :, 1] = self._products, of_data + np.sqrt(weights) * of_prior
        solved = solve_ridge(
            grams.reshape(-1, width, width), weights.reshape(-1, width), sides.reshape(-1, 2, width)
        ).reshape(sides.shape)
        means = solved[:, :, 0]
        residuals = self._responses - means @ self._design
        squares = np.vecdot(residuals, residuals) + np.vecdot(weights * means, means)
        self.scales = np.sqrt((squares[..., None] + 2 * self._prior.precision[1]) / chi_squares)
        self.coefficients = means + self.scales * solved[:, :, 1]


class Correlated(Normal):
    """A full error covariance, with a uniform prior on its correlation matrix.

    The Laplace priors scale with the covariance's diagonal, so it is not inverse Wishart given the
    coefficients. But each scaled coefficient acts as an error vector of which one entry was seen,
    and the covariance's own prior as q + 1 more that were seen to be zero. Drawing the unseen
    entries makes the covariance inverse Wishart again, with nothing to reject.
    """

    def __init__(self, root: Array, width: int, df: int, prior: Prior) -> None:
        super().__init__(root, width, df, prior)
        # Correlated errors tie the equations, so draw as many together as is cheap.
        step, responses = max(_MOST_DRAWN_JOINTLY // width, 1), self.shape[0]
        self._blocks = [slice(k, k + step) for k in range(0, responses, step)]
        self._tiled = np.tile(self._gram, min(step, responses))[:, None]

    def start(self, streams: Streams) -> tuple[Array, Array]:
        coefficients, scales = super().start(streams)
        return coefficients, scales * np.eye(self.shape[0])

    @property
    def state(self) -> tuple[Array, Array]:
        return self.coefficients, self._error_root

    def resumed(self, state: tuple[Array, Array]) -> Self:
        resumed = super().resumed(state)
        resumed._set_covariance(state[1])
        return resumed

    @property
    def covariance(self) -> Array:
        return self._covariance

    def noise(self, streams: Streams, sweeps: int) -> Noise:
        q, width = self.shape
        partly_seen = width + q + 1 + 2 * self._prior.precision[0]
        # Where the rows pin the covariance down, drawing it in every sweep gains nothing.
        period = _COVARIANCE_PERIOD if self._df > q * partly_seen else 1
        count = -(-sweeps // period)
        # A rotation gathers all that was seen of a response's vectors into the first of them.
        first = streams.normal(count, q, 1, q)
        others = streams.wishart_roots(partly_seen - 1, q, count, q).mT
        roots = streams.inverse_wishart_roots(self._df + q * partly_seen - q - 1, q, count)
        of_covariance: list[Noise] = [()] * sweeps
        of_covariance[::period] = zip(np.concatenate([first, others], -2), roots, strict=True)
        return *self._normals(streams, sweeps), of_covariance

    def step(self, weights: Array, noise: Noise) -> None:
        of_data, of_prior, of_covariance = noise
        weights = weights.reshape(of_data.shape)
        self._draw_coefficients(weights / self.scales**2, of_data, of_prior)
        if of_covariance:
            self._draw_covariance(weights, *of_covariance)

    def _set_covariance(self, root: Array) -> None:
        self._error_root, self._covariance = root, root @ root.mT
        self.scales = np.sqrt(self._covariance.diagonal(0, 1, 2))[..., None]
        self._inverse = np.linalg.inv(self._covariance)
        self._sides = self._inverse @ self._products
        owns, width = [self._inverse[:, b, b] for b in self._blocks], self._gram.shape[-1]
        self._factors = [(np.linalg.cholesky(a), a.repeat(width, 2)[:, :, None]) for a in owns]

    def _draw_coefficients(self, precisions: Array, of_data: Array, of_prior: Array) -> None:
        """The data's precision is the Kronecker product of the errors' and the Gram matrix."""
        sides = self._sides + np.sqrt(precisions) * of_prior
        drawn = self.coefficients.copy()
        for block, (root, spread) in zip(self._blocks, self._factors, strict=True):
            side = sides[:, block] + root @ of_data[:, block]
            if len(self._blocks) > 1:
                drawn[:, block] = 0
                side -= self._inverse[:, block] @ drawn @ self._gram
            size = spread.shape[-1]
            drawn[:, block] = solve_ridge(
                (spread * self._tiled[..., :size]).reshape(-1, size, size),
                precisions[:, block].reshape(-1, size),
                side.reshape(-1, 1, size),
            ).reshape(side.shape)
        self.coefficients = drawn

    def _draw_covariance(self, weights: Array, unseen: Array, inverse_root: Array) -> None:
        seen = np.vecdot(weights * self.coefficients, self.coefficients)
        seen = np.sqrt(seen + 2 * self._prior.precision[1])[..., None] / self.scales
        # Among whitened errors, each response is one direction: set that, and leave the rest.
        directions = self._error_root / self.scales
        excess = unseen @ directions[..., None]
        excess[:, :, 0] -= seen
        whitened = (unseen - excess * directions[:, :, None]).reshape(len(seen), -1, seen.shape[1])
        residuals = self._responses - self.coefficients @ self._design
        errors = np.concatenate([residuals, self._error_root @ whitened.mT], axis=-1)
        self._set_covariance(np.linalg.cholesky(errors @ errors.mT) @ inverse_root)


class Flat(Normal):
    """Flat priors. The draws are independent, and each coefficient has least squares' t law."""

    def __init__(self, root: Array, width: int, df: int, prior: Prior) -> None:
        super().__init__(root, width, df, prior)
        self._inverse_root = np.linalg.inv(self._root)

    @property
    def covariance(self) -> Array:
        return self._covariance

    def noise(self, streams: Streams, sweeps: int) -> Noise:
        q, width = self.shape
        df, residuals = self._df - width, self._responses[..., width:]
        if self._prior.is_correlated:
            roots = residuals @ streams.inverse_wishart_roots(df + q - 1, q, sweeps)
        else:
            chi_squares = streams.draw("chisquare", df, size=(sweeps, q))
            variances = np.vecdot(residuals, residuals) / chi_squares
            roots = np.sqrt(variances)[..., None] * np.eye(q)
        errors = roots @ streams.normal(sweeps, q, width)
        draws = (self._responses[..., :width] + errors) @ self._inverse_root.mT
        return draws, roots @ roots.mT

    def step(self, weights: Array, noise: Noise) -> None:
        self.coefficients, self._covariance = noise
