"""A regression as R's `lm` and `glm` leave it.

`glm` stops once the deviance settles, and takes its covariance from the step before the last.
Both show in the fourth to sixth digit, so its iterations are repeated here, from its start.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import dependent_columns
from pymediate.design.matrix import Design
from pymediate.errors import EstimationError
from pymediate.models import links
from pymediate.models.covariance import residual_factor
from pymediate.models.exponential.newton import Likelihood
from pymediate.sampling import Sample

_MOST_STEPS = 25
_EPSILON = float(np.finfo(float).eps)
# The log determinant, relative to the full sample's, under which a resample's rank is checked.
_MAYBE_SINGULAR = -12
_MOST_PRODUCTS = 2**22
# A fit that ends at this many times its least deviance has diverged.
_DIVERGED = 5


@dataclass(frozen=True)
class Solution:
    """Fits, one a row, with the working weights of their last step."""

    coefficients: Array
    weights: Array


@dataclass(frozen=True)
class Regression:
    """A model on R's columns.

    Attributes
    ----------
    weights, trials
        The weights as given, and each row's number of binomial trials.
    epsilon
        The relative change in deviance at which the iterations stop.
    """

    design: Design
    likelihood: Likelihood
    weights: Array
    trials: Array
    is_lm: bool
    has_free_scale: bool
    epsilon: float

    @cached_property
    def prior(self) -> Array:
        """Each row's weight in the likelihood."""
        return self.weights * self.trials

    @cached_property
    def start(self) -> Array:
        """The means that the iterations start from."""
        y, size = (
            self.likelihood.observed,
            self.weights if (self.trials == 1).all() else self.trials,
        )
        starts = {"binary": (size * y + 0.5) / (size + 1), "counts": y + 0.1}
        return starts.get(self.likelihood.family.support, y)

    @cached_property
    def fit(self) -> Solution:
        """The fit on the rows as they are."""
        return self._iterate(np.ones((1, len(self.prior))))

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""
        n_rows, width = self.design.matrix.shape
        return n_rows * (width**2 / 20 + 30) * (1 if self.likelihood.is_linear else 5)

    def mean(self, eta: Array) -> Array:
        """Return the inverse link, which R keeps just inside 0 to 1 for a probability."""
        link = self.likelihood.link
        mean = link.mean(eta)
        if isinstance(link, links.Logit | links.Probit | links.CLogLog):
            np.clip(mean, _EPSILON, 1 - _EPSILON, out=mean)
        return mean

    def dispersion(self, fits: Solution) -> Array:
        """Return each fit's dispersion, as R's `summary` does."""
        if not self.has_free_scale:
            return np.ones(len(fits.weights))
        n_free = len(self.prior) - np.count_nonzero(fits.coefficients, axis=1)
        return np.einsum("dn,dn->d", fits.weights, self._residuals(fits) ** 2) / n_free

    def covariance(self, kind: str, clusters: Array | None) -> Array:
        """Return the covariance that R's mediate() draws from."""
        if kind == "cluster" and (self.weights != 1).any():
            # R fits the model again for this, and takes its working weights for the given ones.
            return replace(self, weights=self.fit.weights[0])._covariance(kind, clusters)
        return self._covariance(kind, clusters)

    def _covariance(self, kind: str, clusters: Array | None) -> Array:
        """Return `vcov`, `vcovHC` for "HC0" to "HC3", or `vcovCL` for "cluster"."""
        weights, (n_rows, width) = self.fit.weights[0], self.design.matrix.shape
        inverse = np.linalg.inv(triangular_root(self.design.matrix, weights))
        if kind == "model":
            return self.dispersion(self.fit)[0] * inverse @ inverse.T
        rows = self.design.matrix @ inverse
        sample = Sample(np.ones(n_rows), np.ones(n_rows), clusters)
        leverage = weights * np.einsum("ik,ik->i", rows, rows)
        scores = weights * self._residuals(self.fit)[0]
        scores *= residual_factor(kind, leverage, sample, width)
        if not np.isfinite(scores).all():
            raise EstimationError(
                f"A row of {self.design.role} has a coefficient to itself, so R's {kind} "
                'covariance is not a number. Pass robust_se="HC1", or use mediate().'
            )
        if kind == "cluster" and self.is_lm:
            scores *= np.sqrt((n_rows - 1) / (n_rows - width))
        terms = sample.independent_terms(rows * scores[:, None]) @ inverse.T
        return terms.T @ terms

    def refit(self, counts: Array) -> Solution:
        """Fit each resample. As in R, a column that one leaves aliased is dropped from it."""
        is_odd = ~(np.linalg.slogdet(self._gram(counts * self.prior))[1] > _MAYBE_SINGULAR)
        fits = self._iterate(np.where(is_odd[:, None], 1.0, counts) if is_odd.any() else counts)
        for k in np.flatnonzero(is_odd):
            self._check_levels(counts[k])
            matrix = self.design.matrix
            aliased = dependent_columns(triangular_root(matrix, counts[k]))
            kept = np.delete(np.arange(matrix.shape[1]), aliased)
            narrowed = replace(self, design=replace(self.design, matrix=matrix[:, kept]))
            own = narrowed._iterate(counts[k][None])
            fits.coefficients[k] = 0
            fits.coefficients[k, kept], fits.weights[k] = own.coefficients[0], own.weights[0]
        return fits

    @cached_property
    def _basis(self) -> Array:
        """Takes coefficients of whitened columns, which keep the equations well conditioned."""
        return np.linalg.inv(triangular_root(self.design.matrix, self.prior))

    @cached_property
    def _rows(self) -> Array:
        return self.design.matrix @ self._basis

    @cached_property
    def _products(self) -> Array:
        first, second = np.triu_indices(self._rows.shape[1])
        columns = self._rows.T.copy()
        return (columns[first] * columns[second]).T

    def _gram(self, weights: Array) -> Array:
        rows, width = self._rows, self._rows.shape[1]
        if rows.size * width > 2 * _MOST_PRODUCTS or len(weights) == 1:
            return np.array([(rows.T * own) @ rows for own in weights])
        gram, (first, second) = np.empty((len(weights), width, width)), np.triu_indices(width)
        gram[:, first, second] = gram[:, second, first] = weights @ self._products
        return gram

    def _solve(self, weights: Array, responses: Array) -> Array:
        sides = (weights * responses) @ self._rows
        return np.linalg.solve(self._gram(weights), sides[..., None])[..., 0]

    def _iterate(self, counts: Array) -> Solution:
        observed, prior = self.likelihood.observed, counts * self.prior
        if self.likelihood.is_linear:
            return Solution(self._solve(prior, observed) @ self._basis.T, prior)
        family = self.likelihood.family
        is_canonical = type(self.likelihood.link) is family.canonical_link
        found, weights = np.zeros((len(prior), len(self._basis))), np.empty_like(prior)
        mean, active = self.start[None], np.arange(len(prior))
        eta, deviance = _link(self.likelihood.link, mean), self._deviance(prior, mean)
        least, last = np.full((2, len(prior)), np.inf)
        for step in range(_MOST_STEPS):
            slope = self._slope(eta, mean)
            ratio = slope if is_canonical else slope * slope / family.variance(mean)
            weights[active] = own = prior * ratio
            proposed = self._solve(own, eta + (observed - mean) / slope)
            before = deviance
            eta, mean, deviance = self._step(proposed, found[active] if step else None, prior)
            found[active] = proposed
            least[active], last[active] = np.minimum(least[active], deviance), deviance
            going = np.abs(deviance - before) >= self.epsilon * (np.abs(deviance) + 0.1)
            if not going.any():
                break
            if not going.all():
                active, prior, eta, mean, deviance = (
                    part[going] for part in (active, prior, eta, mean, deviance)
                )
        if (last > _DIVERGED * (least + 1)).any():
            raise EstimationError(
                f"R's glm() diverges on {self.design.role}, or on a resample of it, so its "
                "numbers there are rounding noise that cannot be replayed. Use mediate()."
            )
        return Solution(found @ self._basis.T, weights)

    def _step(
        self, proposed: Array, last: Array | None, prior: Array
    ) -> tuple[Array, Array, Array]:
        """Halve in place each step that gives an impossible mean."""
        low, high = self.likelihood.family.limits
        for _ in range(_MOST_STEPS):
            eta = proposed @ self._rows.T
            mean = self.mean(eta)
            if not low < mean.min() <= mean.max() < high:
                # A row that was not drawn is free to have an impossible mean.
                eta = np.where(prior > 0, eta, _link(self.likelihood.link, self.start))
                mean = self.mean(eta)
            is_bad = ~((mean.min(axis=1) > low) & (mean.max(axis=1) < high))
            if not is_bad.any():
                return eta, mean, self._deviance(prior, mean)
            if last is None:
                break
            proposed[is_bad] = (proposed[is_bad] + last[is_bad]) / 2
        raise EstimationError(
            f"R's glm() finds no valid coefficients for {self.design.role}, or for a resample of "
            "it, from its default start. Use mediate(), which starts from your fit."
        )

    def _slope(self, eta: Array, mean: Array) -> Array:
        link = self.likelihood.link
        if isinstance(link, links.Probit | links.CLogLog):
            return np.maximum(link.slope(eta, mean), _EPSILON)
        return link.slope(eta, mean)

    def _deviance(self, prior: Array, mean: Array) -> Array:
        y, family = self.likelihood.observed, self.likelihood.family
        if family.support == "counts":
            by_row = 2 * (special.xlogy(y, y) - y + mean - y * np.log(mean))
        elif family.support != "binary":
            by_row = family.deviance(y, mean)
        elif (y != y.round()).any():
            by_row = 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))
        else:
            by_row = (1 - y) - mean
            np.log(np.abs(by_row, out=by_row), out=by_row)
            by_row *= -2
        return np.einsum("dn,dn->d", prior, np.broadcast_to(by_row, prior.shape))

    def _residuals(self, fits: Solution) -> Array:
        eta = fits.coefficients @ self.design.matrix.T
        mean = self.mean(eta)
        return (self.likelihood.observed - mean) / self._slope(eta, mean)

    def _check_levels(self, counts: Array) -> None:
        for code, factor in self.design.factors.items():
            is_named = factor.levels is not None and set(factor.levels) != {False, True}
            if is_named and not np.isin(factor.fitted, factor.fitted[counts > 0]).all():
                raise EstimationError(
                    f"A resample lacks a level of {code}, at which R stops with an error. Merge "
                    "its rare levels, or use mediate(), which leaves such resamples out."
                )


def _link(link: links.Link, mean: Array) -> Array:
    """Return the linear predictor that gives a mean."""
    match link:
        case links.Logit():
            return special.logit(mean)
        case links.Probit():
            return special.ndtri(mean)
        case links.CLogLog():
            return np.log(-np.log1p(-mean))
        case links.Log():
            return np.log(mean)
        case links.Power(power=power):
            return mean**power
        case links.Wrapped(original=original):
            return original(mean)
    return mean
