"""Tobit outcomes, and parametric durations as outcome or mediator."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from pymediate.arrays import Array
from pymediate.errors import ModelError
from pymediate.models.base import Fit, Model, Use
from pymediate.models.exponential.families import ExponentialLaw, Gaussian
from pymediate.models.fitters.censored import Survreg
from pymediate.models.laws import Law, Statistics, Support
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.links import Identity, Link, Log
from pymediate.models.location_scale import Error, Logistic, clipped_normal_mean, scale_of
from pymediate.sampling import Sample

_TABLE: list[float] = np.linspace(-12, 12, 1025).tolist()
_TABLE_SCALES = 6


@dataclass(frozen=True)
class _Scaled(Link):
    """A link that needs each draw's scale."""

    scale: Array = field(default_factory=lambda: np.ones((1, 1)), kw_only=True)

    def bind(self, extras: Array) -> Link:
        return replace(self, scale=scale_of(extras))


@dataclass(frozen=True)
class _ClippedMean(_Scaled):
    lower: float
    upper: float
    is_closed_form = True

    def mean(self, eta: Array) -> Array:
        return clipped_normal_mean(eta, self.scale, self.lower, self.upper)

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        return clipped_normal_mean(center, np.hypot(self.scale, spread), self.lower, self.upper)


@dataclass(frozen=True)
class _MeanTime(_Scaled):
    error: Error
    is_closed_form = True
    can_explode = True

    def mean(self, eta: Array) -> Array:
        return Log().mean(eta) * self.error.mean_of_exp(self.scale)

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        return self.mean(center + spread**2 / 2)


@dataclass(frozen=True)
class _Survival(_Scaled):
    """The chance of passing `point`, a time on the scale of the linear predictor."""

    error: Error
    point: float

    def mean(self, eta: Array) -> Array:
        return 1 - self.error.cdf.mean((self.point - eta) * (1 / self.scale))


@dataclass(frozen=True)
class _RestrictedMean(_Scaled):
    error: Error
    time: float
    cost = 4

    def mean(self, eta: Array) -> Array:
        z = (float(np.log(self.time)) - eta) * (1 / self.scale)
        if z.dtype != np.float32:
            return self.time * self.error.restricted_share(z, self.scale)
        # The special functions are slow, so draws read a table, which is straight at both ends.
        steps = (z - _TABLE[0]) * (1 / (_TABLE[1] - _TABLE[0]))
        cells = steps.clip(0, len(_TABLE) - 2).astype(np.int32)
        logs, slopes = self._log_table
        at = cells + len(_TABLE) * np.arange(len(z), dtype=np.int32)[:, None]
        return self.time * np.exp(logs.take(at) + (steps - cells.astype(z.dtype)) * slopes.take(at))

    @cached_property
    def _log_table(self) -> tuple[Array, Array]:
        """Computed at a few scales, and interpolated to those of the draws."""
        log_scales = np.log(self.scale[:, 0], dtype=float)
        middle, half = (log_scales.max() + log_scales.min()) / 2, np.ptp(log_scales) / 2 + 1e-6
        at = chebyshev.chebpts1(_TABLE_SCALES + int(8 * half))
        shares = self.error.restricted_share(np.array(_TABLE), np.exp(middle + half * at)[:, None])
        series = np.linalg.solve(chebyshev.chebvander(at, len(at) - 1), np.log(shares))
        logs = chebyshev.chebvander((log_scales - middle) / half, len(at) - 1) @ series
        return logs.astype(np.float32), np.diff(logs, append=0).astype(np.float32)


@dataclass(frozen=True)
class _LogTimeLaw(Law):
    error: Error
    support: Support = "positive"

    def center(self, eta: Array) -> Array:
        return np.exp(eta)

    def dispersion(self, extras: Array) -> Array:
        return scale_of(extras)

    def window(self, center: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        low, high = self.error.limits(float(special.ndtr(-reach)))
        return center * np.exp(dispersion * low), center * np.exp(dispersion * high)

    def cdf(self, responses: Array, center: Array, dispersion: Array) -> Array:
        return self.error.cdf.mean(np.log(responses / center) / dispersion)

    def statistics(self, points: Array, log_widths: Array, center: Array) -> Statistics:
        on_log_scale = log_widths - np.log(points)
        return np.log(points), on_log_scale - on_log_scale.max(axis=0)

    def weights(self, statistics: Statistics, eta: Array, dispersion: Array) -> Array:
        log_points, log_widths = statistics
        z = (log_points - eta[:, None]) * (1 / dispersion[:, None])
        logs = self.error.log_density(z)
        logs += log_widths
        return np.exp(logs, out=logs)


class _NormalLaw(ExponentialLaw):
    def dispersion(self, extras: Array) -> Array:
        return scale_of(extras) ** 2


class _CensoredFit(Fit):
    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        if fit.model.weights is not None:
            self.weights = fit.model.weights

    def _model(self, rows: Array, sample: Sample) -> LikelihoodModel:
        params, order = np.asarray(self.fit.params), self.formula.order
        model = LikelihoodModel(
            self.formula.design.take(rows),
            self.fit.model.scores(rows),
            params[None, order],
            params[len(order) :],
            sample,
            is_refit=self.loses_rows(rows),
        )
        model.observed = np.asarray(self.fit.model.endog, dtype=float)[rows]
        model.units = f"mean of {self.formula.response.label}"
        return model


class TobitFit(_CensoredFit):
    """The `Fit` of `tobit`. Effects are on the mean of the observed response."""

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        self.refuse_as_mediator(use, "a tobit model", "Use pymediate.models.two_part.")
        model = self._model(rows, sample)
        model.link = _ClippedMean(self.fit.model.lower, self.fit.model.upper)
        return model


class SurvregFit(_CensoredFit):
    """The `Fit` of `survreg`."""

    quantities = ("mean", "survival", "rmst", "location")

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        fitted: Survreg = self.fit.model
        if use.is_mediator and fitted.scores(rows).side.any():
            raise ModelError(
                f"The mediator {self.formula.response.label} is censored in some rows. model_y "
                "takes those times for exact, while model_m describes the uncensored ones, so the "
                "effects would fit neither. Leave event out to study the time as it was observed."
            )
        model, error, time = self._model(rows, sample), fitted.error, use.time or 0.0
        label, is_logged = self.formula.response.label, fitted.dist != "gaussian"
        model.law = (
            _LogTimeLaw(error) if is_logged else _NormalLaw(Gaussian(), Identity(), "real", -np.inf)
        )
        if use.quantity == "survival":
            model.link = _Survival(error, float(np.log(time)) if is_logged else time)
            model.units = f"probability that {label} passes {time:g}"
            model.is_probability = True
        elif use.quantity == "rmst":
            model.link = _RestrictedMean(error, time) if is_logged else _ClippedMean(0.0, time)
            model.units = f"mean of {label}, restricted to {time:g}"
        elif not is_logged:
            model.link = Identity()
        elif use.quantity == "location":
            model.link, model.units = Log(), f"exp of the linear predictor of {label}"
        else:
            model.link = _MeanTime(error)
            if isinstance(error, Logistic):
                self._check_finite_mean(model, sample, use)
        return model

    def _check_finite_mean(self, model: LikelihoodModel, sample: Sample, use: Use) -> None:
        log_scale, error = (
            model.extras[0],
            np.linalg.norm(model.covariance_root("model", sample)[-1]),
        )
        if log_scale + 3 * error >= 0:
            other = 'quantity="rmst", "survival" or "location", or ' * (not use.is_mediator)
            raise ModelError(
                f"{self.role} is log-logistic with a scale of {np.exp(log_scale):.2f}, at or near "
                f'1, where its mean is infinite. Use {other}dist="lognormal".'
            )
