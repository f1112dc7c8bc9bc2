"""Ordered logit and probit: statsmodels' OrderedModel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special, stats

from pymediate.arrays import Array
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit, Model, Use
from pymediate.models.categorical import category_labels, check_none_lost, describe
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.likelihood.surface import Scores
from pymediate.sampling import Sample

_DISTRIBUTIONS = {
    type(stats.logistic): links.Logit(),
    type(stats.norm): links.Probit(),
    type(stats.gumbel_l): links.CLogLog(),
    type(stats.gumbel_r): links.CLogLog().mirrored(),
}


def _thresholds(log_gaps: Array) -> Array:
    """Return thresholds[draw, threshold]. The first is zero, as the design has an intercept.

    Drawing the gaps on the log scale keeps the thresholds in order.
    """
    return np.pad(np.cumsum(np.exp(log_gaps), axis=1), [(0, 0), (1, 0)])


@dataclass(frozen=True)
class _CategoryShares(links.Link):
    distribution: links.Link
    outputs: int
    thresholds: Array | None = None

    @property
    def is_closed_form(self) -> bool:  # type: ignore[override]
        return self.distribution.is_closed_form

    def bind(self, extras: Array) -> links.Link:
        return replace(self, thresholds=_thresholds(extras).T[:, :, None])

    def mean(self, eta: Array) -> Array:
        return _differences(self.distribution.mean(self.thresholds - eta))

    def normal_mean(self, center: Array, spread: Array, nodes: int) -> Array:
        return _differences(self.distribution.normal_mean(self.thresholds - center, spread, nodes))


def _differences(cumulative: Array) -> Array:
    shares = np.concatenate([cumulative, np.ones_like(cumulative[:1])])
    shares[1:] -= cumulative
    return shares


@dataclass(frozen=True)
class _OrderedScores(Scores):
    distribution: links.Link
    codes: Array

    def __call__(self, eta: Array, extras: Array) -> Array:
        codes, n_gaps, link = self.codes, extras.shape[1], self.distribution
        has_upper, has_lower, thresholds = codes <= n_gaps, codes > 0, _thresholds(extras)
        upper = thresholds.take(np.minimum(codes, n_gaps), axis=1) - eta[0]
        lower = thresholds.take(np.maximum(codes - 1, 0), axis=1) - eta[0]
        at_upper, at_lower = link.mean(upper), link.mean(lower)
        share = np.maximum(np.where(has_upper, at_upper, 1) - at_lower * has_lower, 1e-300)
        by_upper = link.slope(upper, at_upper) * has_upper / share
        by_lower = link.slope(lower, at_lower) * has_lower / share
        scores = np.empty((1 + n_gaps, *share.shape))
        scores[0] = by_lower - by_upper
        for gap, score in enumerate(scores[1:]):
            np.subtract(by_upper * (codes > gap), by_lower * (codes > gap + 1), out=score)
            score *= np.exp(extras[:, gap, None])
        return scores


class OrderedFit(Fit):
    """The `Fit` of an OrderedModel."""

    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        distribution = _DISTRIBUTIONS.get(type(fit.model.distr))
        if distribution is None:
            raise ModelError(
                f"{role} is an ordered model with the {fit.model.distr.name} distribution, which "
                'is not supported. Use distr="logit" or "probit".'
            )
        self._distribution = distribution

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        all_codes = np.asarray(self.fit.model.endog, dtype=int)
        used, codes = np.unique(all_codes[rows], return_inverse=True)
        check_none_lost(self, len(used), len(np.unique(all_codes)))
        labels = category_labels(self, rows, codes)
        params, order = np.asarray(self.fit.params, dtype=float), self.formula.order
        cuts = self.fit.model.transform_threshold_params(params)[1:][used[:-1]]
        # An unused category sends the optimizer after an infinite threshold, so start afresh.
        has_unused = len(used) < self.fit.model.k_levels
        if has_unused or not np.isfinite(cuts).all():
            params, cuts = (
                np.zeros_like(params),
                special.ndtri(np.bincount(codes).cumsum()[:-1] / len(codes)),
            )
        design = self.formula.design.take(rows).with_column("Intercept", np.ones(len(rows)))
        # The intercept is minus the first threshold.
        to_ours = np.eye(len(params))[[*order, *range(len(order), len(params))]]
        to_ours[len(order)] *= -1
        model = LikelihoodModel(
            design,
            _OrderedScores(self._distribution, codes),
            np.append(params[order], -cuts[0])[None],
            np.log(np.maximum(np.diff(cuts), 1e-6)),
            sample,
            offset=self.read_offset()[rows],
            is_refit=self.loses_rows(rows) or has_unused,
            fitted_covariance=None
            if has_unused
            else lambda: to_ours @ np.asarray(self.fit.cov_params()) @ to_ours.T,
        )
        model.link = _CategoryShares(self._distribution, len(used))
        return describe(model, self, codes, labels, is_ordered=True)
