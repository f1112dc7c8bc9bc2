"""Negative binomial and zero-inflated counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from statsmodels.discrete import count_model, discrete_model

from pymediate.arrays import Array
from pymediate.design.extra_columns import add_columns
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit, Model, Use
from pymediate.models.laws import Atom, NegativeBinomial, alpha_from_root
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.likelihood.surface import Scores
from pymediate.sampling import Sample

MODEL_CLASSES = (
    discrete_model.NegativeBinomial,
    discrete_model.NegativeBinomialP,
    count_model.ZeroInflatedPoisson,
    count_model.ZeroInflatedNegativeBinomialP,
)


@dataclass(frozen=True)
class _CountScores(Scores):
    """A Poisson count, or with an extra a negative binomial. A second index inflates the zeros."""

    observed: Array
    inflation: links.Link | None

    def __call__(self, eta: Array, extras: Array) -> Array:
        y, mean = self.observed, np.exp(eta[0])
        scores = np.empty((len(eta) + extras.shape[1], *mean.shape))
        scores[0], log_zero = y - mean, -mean
        if extras.shape[1]:
            alpha, (counts, positions) = alpha_from_root(extras), self._distinct
            rise = special.digamma(counts + 1 / alpha) - special.digamma(1 / alpha)
            scores[0] /= 1 + alpha * mean
            log_zero = -np.log1p(alpha * mean) / alpha
            by_alpha = scores[0] - log_zero - rise.take(positions, axis=1) / alpha
            scores[-1] = by_alpha * (2 * extras / alpha)
        if self.inflation is not None:
            share, is_zero = self.inflation.mean(eta[1]), y == 0
            # The chance that a row is one of the extra zeros, given its count.
            inflated = is_zero * share / (share + (1 - share) * np.exp(log_zero))
            scores *= 1 - inflated
            variance = np.maximum(share * (1 - share), 1e-300)
            scores[1] = (inflated - share) * self.inflation.slope(eta[1], share) / variance
        return scores

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        return np.unique(self.observed, return_inverse=True)


@dataclass(frozen=True)
class _InflatedMean(links.Link):
    inflation: links.Link
    can_explode = True

    def mean(self, eta: Array) -> Array:
        return links.Log().mean(eta[0]) * (1 - self.inflation.mean(eta[1]))


class CountFit(Fit):
    """The `Fit` of any of `MODEL_CLASSES`."""

    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        model = fit.model
        main = getattr(model, "model_main", model)
        if (
            getattr(main, "loglike_method", "nb2") != "nb2"
            or getattr(main, "parameterization", 2) != 2
        ):
            raise ModelError(
                f"{role} is a negative binomial whose variance is not mean + alpha * mean**2, "
                'the only one supported. Fit it with loglike_method="nb2", or p=2.'
            )
        self._observed = np.asarray(model.endog, dtype=float)
        if (self._observed < 0).any() or (self._observed % 1).any():
            raise ModelError(
                f"The response of {role}, {self.formula.response.code}, is not a count of whole "
                "numbers from zero up. Use a Gamma or quasi-Poisson model."
            )
        self._inflation: links.Link | None = None
        if main is not model:
            self._inflation = links.Logit() if model.inflation == "logit" else links.Probit()
            design, self._inflation_columns = add_columns(
                self.formula, model.exog_infl, "exog_infl"
            )
            self.formula = replace(self.formula, design=design)

    def _is_lost(self, params: Array, n_inflation: int) -> bool:
        """Whether the optimizer ran onto a plateau, as it can whatever the data say."""
        alpha = params[n_inflation + len(self.formula.order) :]
        if not np.isfinite(params).all() or (alpha < 0).any():
            return True
        return n_inflation > 0 and bool(
            (self.fit.model.exog_infl @ params[:n_inflation]).max() < -6
        )

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        design, order, inflation = self.formula.design, self.formula.order, self._inflation
        params, columns = np.asarray(self.fit.params, dtype=float), [np.arange(len(order))]
        n_inflation = 0 if inflation is None else self.fit.model.k_inflate
        if inflation is not None:
            columns.append(self._inflation_columns)
        if self._is_lost(params, n_inflation):
            params = np.where(np.arange(len(params)) < n_inflation + len(order), 0, 0.5)
        # statsmodels has the inflation's coefficients, then the count's, then alpha.
        width, n_linear = design.matrix.shape[1], n_inflation + len(order)
        extras = np.sqrt(np.maximum(params[n_linear:], 1e-3))
        to_ours = np.zeros((len(columns) * width + len(extras), len(params)))
        to_ours[columns[0], n_inflation + order] = 1
        if inflation is not None:
            to_ours[width + columns[1], np.arange(n_inflation)] = 1
        to_ours[len(columns) * width :, n_linear:] = 0.5 / extras
        model = LikelihoodModel(
            design.take(rows),
            _CountScores(self._observed[rows], inflation),
            (to_ours @ params)[: len(columns) * width].reshape(-1, width),
            extras,
            sample,
            offset=self.read_offset()[rows],
            columns=columns,
            is_refit=self.loses_rows(rows),
            fitted_covariance=lambda: to_ours @ np.asarray(self.fit.cov_params()) @ to_ours.T,
        )
        model.observed, model.units = self._observed[rows], f"mean of {self.formula.response.label}"
        model.link, model.law = links.Log(), NegativeBinomial()
        if inflation is not None:
            model.law = Atom(model.law, model.link, 0.0, inflation)
            model.link, model.n_indices = _InflatedMean(inflation), 2
        return model
