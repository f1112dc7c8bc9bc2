"""Quantile regression: one level for an outcome, and the whole process for a mediator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from pymediate.arrays import Array, symmetric_root
from pymediate.design.aliasing import independent_columns
from pymediate.design.matrix import Design
from pymediate.errors import ModelError
from pymediate.models.base import Fit, Model, Refitter, Use
from pymediate.models.covariance import Covariance, check_enough_rows, residual_factor
from pymediate.models.information import Information, free_direction
from pymediate.models.laws import Law, Support
from pymediate.models.links import Identity, Link
from pymediate.models.quantile.solver import CLOSE, EXACT, ROUGH, Program
from pymediate.sampling import Sample


def _cosine_rule(count: int) -> tuple[Array, Array]:
    """Return levels that crowd into the tails, where quantiles move fastest, and their shares."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    return (1 - np.cos(angles)) / 2, np.sin(angles) / np.sin(angles).sum()


LEVELS, SHARES = _cosine_rule(64)
_FINE_LEVELS, _FINE_SHARES = _cosine_rule(1024)
_FEW_DISTINCT_ROWS = 64
# In rows times indices, which the engine holds at once.
_MOST_VALUES = 2**23
# In typical residuals: fitted values this close are equal.
_TIED = 1e-6


@dataclass(frozen=True)
class QuantileProcess(Law):
    """A mediator that equals its k-th linear index with the k-th share of its link."""

    support: Support = "quantiles"

    def center(self, eta: Array) -> Array:
        return eta

    def dispersion(self, extras: Array) -> Array:
        return np.ones((len(extras), 1))

    def window(self, center: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        return center.min(axis=0), center.max(axis=0)


@dataclass(frozen=True)
class _MeanOfLevels(Link):
    shares: Array

    def mean(self, eta: Array) -> Array:
        return self.shares.astype(eta.dtype) @ np.moveaxis(eta, 0, -2)


class QuantileFit(Fit):
    """The `Fit` of QuantReg."""

    joins_others = False

    def read_covariance(self) -> Covariance:
        # QuantReg ignores cov_type.
        return Covariance("nid", "nid")

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        observed, response = np.asarray(self.fit.model.endog, dtype=float), self.formula.response
        if observed.ndim > 1 or len(np.unique(observed[rows])) <= 2:
            raise ModelError(
                f"The response of {self.role}, {response.code}, is not a number with more than two "
                "values, which quantile regression needs. Use a binomial, ordered or nominal model."
            )
        design, level = self.formula.design.take(rows), float(self.fit.q)
        start = np.asarray(self.fit.params, dtype=float)[self.formula.order]
        if use.is_mediator:
            count = _count_for_steps(design.matrix) if use.meets_steps else len(LEVELS)
            return _Process(count, design, observed[rows], start, LEVELS, sample)
        model = _Quantile(design, observed[rows], start, np.array([level]), sample)
        model.units = f"conditional {level:g} quantile of {response.label}"
        return model


class _Regression(Model):
    """Fits at some levels, from QuantReg's own coefficients, which only approach one."""

    _gap, _refit_gap = EXACT, CLOSE

    def __init__(
        self, design: Design, observed: Array, start: Array, levels: Array, sample: Sample
    ) -> None:
        self.design, self.observed, self.offset = design, observed, np.zeros(len(observed))
        columns, root = independent_columns(design)
        check_enough_rows(design.role, len(columns), sample)
        basis = np.zeros((len(start), len(columns)))
        basis[columns] = np.linalg.inv(root)
        self._rows, self._levels = design.matrix @ basis, levels
        sizes = np.abs(observed - design.matrix @ start)
        # The mean would follow one outlier, and the median is zero when most rows are tied.
        spread = np.median(np.abs(observed - np.median(observed))[observed != np.median(observed)])
        self._unit = max(float(np.median(sizes)), 1e-3 * float(spread))
        self._basis = basis * self._unit
        self._coefficients = start + self._steps(start, levels) @ self._basis.T
        self.params = self._coefficients.ravel()

    def refitter(self) -> Refitter:
        fits = self._programs(), self._levels, self._coefficients
        return QuantileRefitter(self._rows, *fits, self._basis, self._refit_gap)

    def _programs(self) -> list[Program]:
        return [Program(self._rows, self._residuals(fit)) for fit in self._coefficients]

    def _residuals(self, coefficients: Array) -> Array:
        return (self.observed - self.design.matrix @ coefficients) / self._unit

    def _steps(self, start: Array, levels: Array) -> Array:
        weights = np.broadcast_to(1.0, (len(levels), len(self._rows)))
        program = Program(self._rows, self._residuals(start))
        return self._checked(program.solve(weights, levels, self._gap))

    def _checked(self, steps: Array) -> Array:
        if not np.isfinite(steps).all():
            raise ModelError(
                f"The quantile regression of {self.design.role} did not converge. Rescale its "
                "response and covariates, and check them for wild values."
            )
        return steps


class _Process(_Regression):
    """Fitted quantiles are jagged in the level, so each index is their mean over a stretch.

    A resample smooths the jags by itself, and is refitted at `LEVELS` only.
    """

    law = QuantileProcess()
    notes = ("The mediator follows model_m refitted at all its quantiles, whatever its own q.",)
    _gap = _refit_gap = ROUGH

    def __init__(self, count: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        nearby = _FINE_LEVELS.reshape(len(LEVELS), -1)
        weights = np.ones((nearby.shape[1], len(self._rows)))
        pairs = zip(self._programs(), nearby, strict=True)
        steps = self._checked(np.array([fit.solve_nearby(weights, at, ROUGH) for fit, at in pairs]))
        fine = self._coefficients[:, None] + steps @ self._basis.T
        shares = _FINE_SHARES.reshape(count, -1, 1)
        means = (fine.reshape(*shares.shape[:2], -1) * shares).sum(axis=1) / shares.sum(axis=1)
        self.params, self.n_indices = means.ravel(), count
        self.link = _MeanOfLevels(shares.sum(axis=(1, 2)))

    def refitter(self) -> Refitter:
        places = (np.arange(self.n_indices or 1) + 0.5) / (self.n_indices or 1) * len(LEVELS) - 0.5
        blend = [np.interp(places, np.arange(len(LEVELS)), own) for own in np.eye(len(LEVELS))]
        return _Interpolated(super().refitter(), np.transpose(blend))

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        raise ModelError(
            "model_m is a quantile regression, and the mediator's distribution needs its extreme "
            'quantiles too, whose errors are not normal. Use method="bootstrap".'
        )


def _count_for_steps(matrix: Array) -> int:
    """Return the indices that a threshold needs. Rows that differ cross it at different levels."""
    count = len(_FINE_LEVELS) // (1 if len(np.unique(matrix, axis=0)) <= _FEW_DISTINCT_ROWS else 4)
    while count > len(LEVELS) and count * len(matrix) > _MOST_VALUES:
        count //= 2
    return count


@dataclass(frozen=True)
class _Interpolated:
    """Takes refits at `LEVELS` to the indices, by blend[index, level]."""

    refit: Refitter
    blend: Array

    @property
    def cost(self) -> float:
        return self.refit.cost

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        fits = self.blend @ np.reshape(self.refit(counts), (2, len(counts), len(LEVELS), -1))
        params, rivals = fits.reshape(2, len(counts), -1)
        return params, rivals


class _Quantile(_Regression):
    link = Identity()

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._level, (n_rows, width) = float(self._levels[0]), self._rows.shape
        self._bandwidth = _hall_sheather(self._level, n_rows)
        residuals = self._residuals(self.params)
        self._sides = np.sign(residuals) * (np.abs(residuals) > _TIED)
        on_fit = int((self._sides == 0).sum())
        # Any fit passes through as many rows as it has coefficients.
        if on_fit > 2 * width + self._bandwidth * n_rows:
            self.notes = (
                f"{on_fit} rows lie exactly on the quantile that {self.design.role} fits. With so "
                "many ties it moves in jumps, and the intervals are rough.",
            )

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        """Return the root of a sandwich whose bread has Hendricks and Koenker's local densities."""
        rows, level, width = self._rows, self._level, self._bandwidth
        low, high = self._steps(self.params, np.array([level - width, level + width]))
        rise = rows @ (high - low)
        density = np.where(rise > _TIED, 2 * width / rise, 0)
        bread = (rows.T * density) @ rows
        if self.notes or np.linalg.eigvalsh(bread)[0] <= 1e-9 * np.median(density):
            raise ModelError(
                f"The density of the response of {self.design.role} cannot be estimated at its "
                f"{level:g} quantile, as too many values are tied there or too few lie near it. "
                'Use method="bootstrap", a more central quantile, or an ordered or count model.'
            )
        if kind == "cluster":
            scores = level - (1 - self._sides) / 2
        else:
            leverage = np.einsum("ik,ik->i", rows, rows)
            factor = residual_factor(kind, leverage, sample, rows.shape[1])
            scores = np.sqrt(level * (1 - level)) * np.nan_to_num(factor, nan=1.0)
        terms = sample.independent_terms(rows * scores[:, None])
        return self._basis @ np.linalg.solve(bread, symmetric_root(terms.T @ terms))


def _hall_sheather(level: float, n_rows: int) -> float:
    """Return the half-width in levels over which to measure the density. It stays inside (0, 1)."""
    z = stats.norm.ppf(level)
    shape = 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1)
    width = float((stats.norm.ppf(0.975) ** 2 * shape / n_rows) ** (1 / 3))
    while width >= min(level, 1 - level):
        width /= 2
    return width


class QuantileRefitter:
    """Refits every level. `basis` takes a step of its program to a change in the coefficients."""

    def __init__(
        self,
        rows: Array,
        programs: list[Program],
        levels: Array,
        coefficients: Array,
        basis: Array,
        gap: float,
    ) -> None:
        self._programs, self._levels, self._gap = programs, levels, gap
        self._coefficients, self._basis = coefficients, basis
        self._information = Information(rows)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        return 500.0 * len(self._levels) * len(self._information.rows)

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Return the refitted parameters and their rivals; see `Refitter`."""
        weights, rows = counts.astype(float), self._information.rows
        fits = zip(self._programs, np.outer(self._levels, np.ones(len(counts))), strict=True)
        steps = np.stack([fit.solve_nearby(weights, at, self._gap) for fit, at in fits], axis=1)
        free = free_direction(self._information.solve(counts, np.zeros_like(steps[:, 0]))[1])
        for k in np.flatnonzero(free.any(axis=1)):
            # Rounding can carry a step far along what a resample leaves undetermined.
            shares, directions = np.linalg.eigh((rows.T * weights[k]) @ rows)
            unseen = directions[:, shares < 1e-12]
            steps[k] -= steps[k] @ unseen @ unseen.T
        params = self._coefficients + steps @ self._basis.T
        rivals = params + (free @ self._basis.T)[:, None]
        return params.reshape(len(counts), -1), rivals.reshape(len(counts), -1)
