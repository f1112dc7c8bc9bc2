"""The data in one order and on one scale, so that neither can affect a result."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from pymediate.arrays import Array, triangular_root
from pymediate.models.attribution.classes import N_CELLS

_NORMAL_QUARTILE_RANGE = 1.349
_DECIMALS = 9


@dataclass(frozen=True)
class Rows:
    """Distinct rows, sorted by cell, outcome, secondary outcome and covariates.

    Attributes
    ----------
    x
        The distinct patterns of covariates, [column, pattern]: ones, then uncorrelated columns
        with unit variance. `root` maps them back to the user's.
    secondary
        (the user's values - `centre`) / `scale`, or zeros if there are none.
    """

    cell: Array
    outcome: Array
    secondary: Array
    pattern: Array
    counts: Array
    x: Array
    root: Array
    centre: float
    scale: float

    @classmethod
    def collect(
        cls, cell: Array, outcome: Array, secondary: Array | None, matrix: Array, counts: Array
    ) -> "Rows":
        """Merge equal rows. `matrix` starts with an intercept and has full rank."""
        patterns, pattern = _distinct(matrix)
        root = triangular_root(patterns, np.bincount(pattern, counts) / counts.sum())
        x = linalg.solve_triangular(root, patterns.T, trans="T")
        x[0] = 1
        centre, scale = (0.0, 1.0) if secondary is None else _units(secondary, counts)
        standard = 0 * counts if secondary is None else (secondary - centre) / scale
        keys, row = _distinct(np.column_stack([cell, outcome, standard.round(_DECIMALS), pattern]))
        cell, outcome, pattern = keys.T[[0, 1, 3]].astype(int)
        merged = np.bincount(row, counts)
        return cls(cell, outcome, keys[:, 2].copy(), pattern, merged, x, root, centre, scale)

    def standardize(self, matrix: Array) -> Array:
        """Return x[column, row] for new rows of the user's covariates."""
        return linalg.solve_triangular(self.root, matrix.T, trans="T")

    def shifted(self, shifts: Array | None) -> "Rows":
        """Take each cell's shift, if any, off the secondary outcome."""
        return (
            self if shifts is None else replace(self, secondary=self.secondary - shifts[self.cell])
        )

    def tally(self, counts: Array) -> Array:
        """Total the counts of the rows by [outcome, cell, pattern]."""
        shape = (2, N_CELLS, self.x.shape[1])
        place = np.ravel_multi_index((self.outcome, self.cell, self.pattern), shape)
        return np.bincount(place, counts, np.prod(shape)).reshape(shape)

    def regress(self, by_outcome: bool = False) -> tuple[Array, Array]:
        """Regress the secondary outcome on cells and covariates. Return shifts and residuals."""
        cells = np.eye(N_CELLS)[self.cell]
        cases = [cells * self.outcome[:, None]] if by_outcome else []
        design = np.column_stack([cells, *cases, self.x[1:, self.pattern].T])
        weight = np.sqrt(self.counts)
        fitted = np.linalg.lstsq(design * weight[:, None], self.secondary * weight, rcond=None)[0]
        return fitted[:N_CELLS], self.secondary - design @ fitted


def _distinct(matrix: Array) -> tuple[Array, Array]:
    """Do what np.unique(axis=0) does, several times faster."""
    order = np.lexsort(matrix.T[::-1])
    ordered = matrix[order]
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    inverse = np.empty(len(order), dtype=int)
    inverse[order] = np.cumsum(is_new) - 1
    return ordered[is_new], inverse


def _units(values: Array, counts: Array) -> tuple[float, float]:
    """Return a centre, and a scale that outliers leave alone and whose sign follows the skew."""
    distinct, position = np.unique(values, return_inverse=True)
    mass = np.bincount(position, counts) / counts.sum()
    low, centre, high = np.interp([0.25, 0.5, 0.75], np.cumsum(mass) - mass / 2, distinct)
    scale = (high - low) / _NORMAL_QUARTILE_RANGE
    return float(centre), float(np.copysign(scale, mass @ (distinct - centre)))
