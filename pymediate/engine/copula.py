"""Estimate the correlations of the mediators' normal scores, given their fitted models."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem
from pymediate.models.laws import Atom, Law
from pymediate.models.pairwise import Pair, Scores

_LEAST_TAIL = 1e-13


@dataclass(frozen=True)
class _Margin:
    predictor: Predictor
    law: Law
    observed: Array

    def scores(self, params: Array) -> Scores:
        """Return where each row's response puts its normal score."""
        law, observed, eta = self.law, self.observed, self.predictor.at(params, 0)
        extras = self.predictor.extras(params)
        if law.support == "real":
            standardized = (observed - law.center(eta)) / np.sqrt(law.dispersion(extras))
            return Scores(standardized, standardized, *np.zeros((2, len(observed)), dtype=bool))
        if law.support in ("binary", "finite"):
            mean = self.predictor.link_at(params).mean(eta)
            shares = np.array([1 - mean, mean]) if law.support == "binary" else mean
            below = np.pad(np.cumsum(shares, axis=0), [(1, 0), (0, 0), (0, 0)])
            codes = observed.astype(int)[None, None]
            low, high = (np.take_along_axis(below, codes + k, axis=0)[0] for k in (0, 1))
            is_first, is_last = observed == 0, observed == len(shares) - 1
        else:
            low, high = law.cumulative(observed, eta, extras)
            least = law.value if isinstance(law, Atom) else 0 if law.support == "counts" else np.nan
            is_first, is_last = observed == least, np.zeros(len(observed), dtype=bool)
        low, high = (special.ndtri(p.clip(_LEAST_TAIL, 1 - _LEAST_TAIL)) for p in (low, high))
        return Scores(low, high, is_first, is_last)


@dataclass(frozen=True)
class Copula:
    """The estimator, as plain arrays. Correlations go by pairs, in the order of `combinations`."""

    margins: list[_Margin]
    weights: Array

    @classmethod
    def of(cls, problem: Problem, weights: Array, among: list[int]) -> "Copula":
        """Return the estimator for some of the mediators."""
        rows, margins = np.arange(len(weights)), []
        for k in among:
            model = problem.mediators[k].model
            predictor = Predictor.of(model, problem.starts[k], [{}], rows)
            margins.append(_Margin(predictor, model.law, model.observed))
        return cls(margins, weights)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        rough = sum(margin.law.support != "real" for margin in self.margins)
        return (10.0 + 200 * rough) * len(self.margins) * len(self.weights)

    def estimate(self, params: Array, counts: Array, start: Array | None = None) -> Array:
        """Return correlations[fit, pair] at params[fit] on resamples counts[fit, row]."""
        scores, weights = [margin.scores(params) for margin in self.margins], counts * self.weights
        # Where both scores are seen, the estimate is Pearson's, and one product gives them all.
        stacked = np.stack([own.high for own in scores], axis=1)
        products = stacked * weights[:, None] @ stacked.swapaxes(1, 2)
        deviations = np.sqrt(np.einsum("fkk->fk", products))
        found = (products / deviations[:, None] / deviations[..., None])[
            :, *np.triu_indices(len(scores), 1)
        ]
        for k, (first, second) in enumerate(combinations(scores, 2)):
            if not (first.are_points and second.are_points):
                found[:, k] = Pair(first, second).solve(
                    weights, None if start is None else start[k]
                )
        return found

    def influence(self, params: Array, correlations: Array, repeats: Array) -> Array:
        """Return each row's influence on the inverse hyperbolic tangent of each correlation."""
        scores = [margin.scores(params[None]) for margin in self.margins]
        pairs = zip(combinations(scores, 2), correlations, strict=True)
        by_pair = [Pair(*pair).influence(self.weights, repeats, value) for pair, value in pairs]
        return np.array(by_pair).T
