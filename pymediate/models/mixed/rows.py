"""The rows of a binomial or Poisson mixed model: their likelihood, and their sums by group.

Rows' values lie as [row, fit], and groups' as [..., fit, group].
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pymediate.arrays import Array
from pymediate.models.exponential.newton import Likelihood
from pymediate.models.mixed import small

_NUDGE = 1e-7


class ByGroup:
    """Some columns, set apart for each group."""

    def __init__(self, columns: Array, codes: Array) -> None:
        self._shape, self._n_groups = columns.shape[1:], int(codes.max()) + 1
        flat = columns.reshape(len(codes), -1)
        n_rows, width = flat.shape
        places = codes[:, None] + self._n_groups * np.arange(width)
        self._matrix: Any = sparse.csr_array(
            (flat.ravel(), places.ravel(), width * np.arange(n_rows + 1))
        )
        self._transposed: Any = self._matrix.T.tocsr()

    def sums(self, weights: Array) -> Array:
        """Return each group's sums of the columns, by weights[row, fit]."""
        sums = (self._transposed @ weights).reshape(*self._shape, self._n_groups, -1)
        return np.ascontiguousarray(sums.swapaxes(-1, -2))

    def combine(self, coefficients: Array) -> Array:
        """Return each row's sum of the columns, times its group's coefficients."""
        return self._matrix @ coefficients.swapaxes(-1, -2).reshape(-1, coefficients.shape[-2])


class GroupedRows:
    """A response with fixed columns `x`, random columns `z`, and each row's group."""

    def __init__(self, likelihood: Likelihood, x: Array, z: Array, codes: Array) -> None:
        self._likelihood = replace(likelihood, observed=likelihood.observed[:, None])
        self.derivatives = self._likelihood.derivatives
        self.is_canonical = type(likelihood.link) is likelihood.family.canonical_link
        self._is_binary = likelihood.family.support == "binary"
        self.x, self._codes = x, codes
        self.z, self._ones = ByGroup(z, codes), ByGroup(np.ones(len(z)), codes)
        self.zz, self.zx = (ByGroup(z[:, :, None] * other[:, None], codes) for other in (z, x))
        self._upper = np.triu_indices(x.shape[1])
        self._xx = x[:, self._upper[0]] * x[:, self._upper[1]]

    def curvature(self, eta: Array, score: Array, weights: Array) -> Array:
        """Return the observed information, given the score and the expected one."""
        if self.is_canonical:
            return weights
        return (score - self.derivatives(eta + _NUDGE)[0]) / _NUDGE

    def weight_slope(self, eta: Array, score: Array, weights: Array) -> Array:
        """Return the derivative of the expected information."""
        if not self.is_canonical:
            return (self.derivatives(eta + _NUDGE)[1] - weights) / _NUDGE
        if not self._is_binary:
            return weights
        slope = score + (0.5 - self._likelihood.observed)
        slope *= weights
        return np.add(slope, slope, out=slope)

    def log_likelihood(self, eta: Array, score: Array) -> Array:
        """Return each group's, up to a constant."""
        y = self._likelihood.observed
        if self._is_binary:
            missed = np.abs(score if self.is_canonical else y - self._likelihood.link.mean(eta))
            return self._ones.sums(np.log(np.subtract(1, missed, out=missed), out=missed))
        if self.is_canonical:
            return self._ones.sums(y * (eta - np.log(np.maximum(y, 1))) + score)
        mean = self._likelihood.link.mean(eta)
        return self._ones.sums(y * np.log(mean / np.maximum(y, 1)) + (y - mean))

    def mode_to_mean(self, eta: Array, score: Array, weights: Array, covariance: Array) -> Array:
        """Return the first-order distance from each group's conditional mode to its mean.

        A normal law about the mode would overstate a count or a rare event, however many groups.
        """
        if self.is_canonical:
            third = -self.weight_slope(eta, score, weights)
        else:
            low, high = (self.derivatives(eta + h)[0] for h in (-1e-3, 1e-3))
            third = (low - 2 * score + high) / 1e-6
        return small.apply(covariance, self.z.sums(third * self.zz.combine(covariance))) / 2

    def counted(self, counts: Array) -> Array:
        """Turn counts[fit, group] into counts[row, fit]."""
        return np.ascontiguousarray(counts.T).take(self._codes, axis=0)

    def gradient(self, score: Array, counts: Array) -> Array:
        """Return x'score for each fit, by counts[row, fit]."""
        return _total(score, counts, self.x)

    def information(self, weights: Array, counts: Array) -> Array:
        """Return x'Wx for each fit, by counts[row, fit]."""
        packed, (first, second) = _total(weights, counts, self._xx), self._upper
        information = np.empty((len(packed), *[self.x.shape[1]] * 2))
        information[:, first, second] = information[:, second, first] = packed
        return information


def _total(values: Array, counts: Array, columns: Array) -> Array:
    """A row that was not drawn is free to have an impossible mean."""
    is_shared = values.shape[1] == 1
    sums = counts.T @ (values * columns) if is_shared else (counts * values).T @ columns
    return sums if np.isfinite(sums).all() else np.where(counts > 0, counts * values, 0).T @ columns
