"""One stage's regression, with the unpenalised columns projected out and the rest scaled."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array

# A column has no variation left when this share of its deviation, or of its mean, remains.
_EXPLAINED, _ROUNDING = 1e-9, 1e-14
_SAME_DIRECTION = 1e-7


class Adjustment:
    """Least squares on the free columns, of which the first is the intercept."""

    def __init__(self, free: Array) -> None:
        self._center = free[:, 1:].mean(axis=0)
        self._centered = free[:, 1:] - self._center
        # A fold can lack a category, which leaves its column constant.
        self._centered[:, np.ptp(free[:, 1:], axis=0) == 0] = 0
        norms = np.linalg.norm(self._centered, axis=0)
        norms[norms == 0] = 1
        self._inverse = np.linalg.pinv(self._centered / norms, 1e-11) / norms[:, None]

    def coefficients(self, columns: Array) -> Array:
        """Return coefficients[free column, column]."""
        means = columns.mean(axis=0)
        slopes = self._inverse @ (columns - means)
        return np.vstack([means - self._center @ slopes, slopes])

    def residuals(self, columns: Array) -> Array:
        """Return what the free columns leave unexplained, stored column by column."""
        rest = np.asfortranarray(columns - columns.mean(axis=0))
        rest -= self._centered @ (self._inverse @ rest)
        return rest

    def basis(self) -> Array:
        """Return orthonormal columns that span the free ones, which must be independent."""
        return np.linalg.qr(np.column_stack([np.ones(len(self._centered)), self._centered]))[0]


@dataclass(frozen=True)
class Stage:
    """The problem that the solver sees. Projecting the free columns out is exact (Frisch-Waugh).

    Attributes
    ----------
    x, y
        Predictors and responses. One that is left out is all zeros, so it gets no coefficient.
    original
        For each predictor: itself, the earlier one that it copies, or -1 if it does not vary.
    """

    x: Array
    y: Array
    x_scale: Array
    y_scale: Array
    original: Array

    @classmethod
    def prepare(cls, x: Array, y: Array, adjustment: Adjustment, standardize: bool) -> "Stage":
        """Scale by each column's own deviation, before adjustment, as glmnet does."""
        x, x_scale = _scaled_residuals(x, adjustment, standardize)
        y, y_scale = _scaled_residuals(y, adjustment, standardize)
        original = _originals(x)
        x[:, original != np.arange(len(original))] = 0
        return cls(x, y, x_scale, y_scale, original)

    @property
    def is_used(self) -> Array:
        """Which predictors can have a coefficient."""
        return self.original == np.arange(len(self.original))

    def in_data_units(self, coefficients: Array) -> Array:
        """Undo the scaling of coefficients[predictor, response]."""
        # Adding zero clears the sign that the solver leaves on its zeros.
        return coefficients * self.y_scale / self.x_scale[:, None] + 0.0


def _scaled_residuals(
    columns: Array, adjustment: Adjustment, standardize: bool
) -> tuple[Array, Array]:
    rest, deviation = adjustment.residuals(columns), columns.std(axis=0)
    is_flat = rest.std(axis=0) <= _EXPLAINED * deviation + _ROUNDING * np.abs(columns.mean(axis=0))
    scale = np.where(is_flat | (not standardize), 1.0, deviation)
    rest[:, is_flat] = 0
    rest /= scale
    return rest, scale


def _originals(x: Array) -> Array:
    """Find multiples of earlier columns, comparing only those with the same projection."""
    norms = np.linalg.norm(x, axis=0)
    original = np.where(norms > 0, np.arange(len(norms)), -1)
    varying = np.flatnonzero(norms)
    # Any fixed direction without structure will do. It decides only which pairs are compared.
    direction = np.random.default_rng(0).normal(size=len(x))
    keys = np.abs(direction @ x)[varying] / norms[varying]
    order = np.argsort(keys)
    for run in np.split(varying[order], np.flatnonzero(np.diff(keys[order]) > _SAME_DIRECTION) + 1):
        run = np.sort(run)
        while len(run) > 1:
            units = x[:, run] / norms[run]
            gaps = units * np.sign(units[:, 0] @ units) - units[:, :1]
            is_copy = np.linalg.norm(gaps, axis=0) < _SAME_DIRECTION
            original[run[is_copy]] = run[0]
            run = run[~is_copy]
    return original
