"""Ordered logit and probit: statsmodels' OrderedModel."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special, stats

from pymediate.arrays import Array
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit, Model, Use
from pymediate.models.categorical import category_labels, check_none_lost, describe
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.likelihood.surface import Scores, Surface
from pymediate.sampling import Sample, group_sums

_NUDGE = 1e-5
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
    """A row's likelihood is the share of the errors between its lower and its upper end."""

    distribution: links.Link
    codes: Array

    def __call__(self, eta: Array, extras: Array) -> Array:
        by_end, _ = self.by_end(self.ends(eta[0], extras))
        by_gap = np.einsum("edi,eig,dg->gdi", by_end, self.below[:, self.codes], np.exp(extras))
        return np.concatenate([-by_end.sum(axis=0, keepdims=True), by_gap])

    def ends(self, eta: Array, extras: Array) -> Array:
        """Return ends[end, draw, row]. An open end is given any value."""
        thresholds = _thresholds(extras)
        return np.array([thresholds.take(self.codes + k, 1, mode="clip") - eta for k in (-1, 0)])

    def by_end(self, ends: Array) -> tuple[Array, Array]:
        """Return the log-likelihood's derivative in each end, and that in the end's probability."""
        cumulative, signs = self.distribution.mean(ends), self._signs
        share = signs[0] * cumulative[0] + np.where(signs[1], cumulative[1], 1)
        by_cumulative = signs / np.maximum(share, 1e-300)
        return by_cumulative * self.distribution.slope(ends, cumulative), by_cumulative

    def density(self, ends: Array) -> Array:
        """Return the errors' density."""
        return self.distribution.slope(ends, self.distribution.mean(ends))

    @cached_property
    def below(self) -> Array:
        """Whether each gap lies below each end, as [end, category, gap]."""
        count = self.codes.max() + 1
        return np.array([np.tri(count, count - 2, k) for k in (-2, -1)])

    @cached_property
    def by_category(self) -> sparse.csr_array:
        """Sums the rows of each category."""
        return group_sums(self.codes, np.ones(len(self.codes)))

    @cached_property
    def _signs(self) -> Array:
        return np.array([-1.0 * (self.codes > 0), self.codes < self.codes.max()])[:, None]


@dataclass(frozen=True)
class _OrderedSurface(Surface):
    """Rows are summed by category first, so the cost does not grow with the categories."""

    scores: _OrderedScores

    def gradient(self, steps: Array, weights: Array) -> Array:
        (eta,), extras = self.at(steps)
        by_end, _ = self.scores.by_end(self.scores.ends(eta, extras))
        if not np.isfinite(by_end.sum()):
            by_end[:, weights == 0] = 0
        by_end *= weights
        sums = np.array([(self.scores.by_category @ own.T).T for own in by_end])
        by_gap = (sums @ self.scores.below).sum(axis=0) * np.exp(extras)
        return np.hstack([-(by_end.sum(axis=0) @ self.rows[0]), by_gap])

    def information(self, step: Array, weights: Array) -> Array:
        scores, rows, ((eta,), extras) = self.scores, self.rows[0], self.at(step[None])
        ends, summed = scores.ends(eta, extras), scores.by_category
        by_end, by_cumulative = scores.by_end(ends)
        bend = (scores.density(ends + _NUDGE) - scores.density(ends - _NUDGE)) / (2 * _NUDGE)
        curvature = by_end * by_end.swapaxes(0, 1) - np.eye(2)[..., None] * by_cumulative * bend
        curvature = np.where(weights > 0, weights * curvature, 0)
        moves = scores.below * np.exp(extras)
        by_row = curvature.sum(axis=1)[..., None]
        mixed = -np.sum([(summed @ (rows * by_row[a])).T @ moves[a] for a in (0, 1)], axis=0)
        gaps = sum(
            (moves[a].T * (summed @ curvature[a, b])) @ moves[b] for a, b in np.ndindex(2, 2)
        )
        # The gaps are on the log scale, which has a curvature of its own.
        gaps -= np.diag(self.gradient(step[None], weights[None])[0, rows.shape[1] :])
        return np.block([[(rows.T * curvature.sum(axis=(0, 1))) @ rows, mixed], [mixed.T, gaps]])


class _OrderedModel(LikelihoodModel):
    surface_type = _OrderedSurface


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

    @property
    def to_ours(self) -> Array:
        """The orthogonal map from statsmodels' parameters. The intercept is minus a threshold."""
        order, count = self.formula.order, len(self.fit.params)
        to_ours = np.eye(count)[[*order, *range(len(order), count)]]
        to_ours[len(order)] *= -1
        return to_ours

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
        to_ours = self.to_ours
        model = _OrderedModel(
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
