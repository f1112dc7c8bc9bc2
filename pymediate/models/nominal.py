"""Multinomial logit: statsmodels' MNLogit."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.models.base import Fit, Model, Use
from pymediate.models.categorical import category_labels, check_none_lost, describe
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.likelihood.surface import Scores
from pymediate.models.links import Link
from pymediate.sampling import Sample


@dataclass(frozen=True)
class _Softmax(Link):
    """Each index is the log odds of a category against the first."""

    outputs: int = 2

    def mean(self, eta: Array) -> Array:
        shares = np.concatenate([np.zeros_like(eta[:1]), eta])
        shares -= shares.max(axis=0)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=0)
        return shares


@dataclass(frozen=True)
class _NominalScores(Scores):
    indicators: Array

    def __call__(self, eta: Array, extras: Array) -> Array:
        return self.indicators[:, None] - _Softmax().mean(eta)[1:]


class NominalFit(Fit):
    """The `Fit` of an MNLogit."""

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        all_codes, order = np.asarray(self.fit.model.endog, dtype=int), self.formula.order
        used, codes = np.unique(all_codes[rows], return_inverse=True)
        check_none_lost(self, len(used), len(np.unique(all_codes)))
        labels = category_labels(self, rows, codes)
        coefficients = np.asarray(self.fit.params, dtype=float).T[:, order]
        # statsmodels lays its covariance out equation by equation.
        positions = (order + len(order) * np.arange(len(coefficients))[:, None]).ravel()
        has_unused = len(used) <= len(coefficients)
        if has_unused or not np.isfinite(coefficients).all():
            coefficients = np.zeros((len(used) - 1, len(order)))
        model = LikelihoodModel(
            self.formula.design.take(rows),
            _NominalScores((codes == np.arange(1, len(used))[:, None]).astype(float)),
            coefficients,
            np.empty(0),
            sample,
            is_refit=self.loses_rows(rows) or has_unused,
            fitted_covariance=None
            if has_unused
            else lambda: np.asarray(self.fit.cov_params())[np.ix_(positions, positions)],
        )
        model.link, model.n_indices = _Softmax(len(used)), len(used) - 1
        return describe(model, self, codes, labels, is_ordered=False)
