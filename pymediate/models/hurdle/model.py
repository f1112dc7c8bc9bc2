"""A two-part model on the rows of an analysis, made of two generalized linear models."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import block_diag

from pymediate.arrays import Array
from pymediate.design.aliasing import independent_columns
from pymediate.design.matrix import Design
from pymediate.design.scales import Transformed
from pymediate.errors import DataError
from pymediate.models.base import Model, Refitter
from pymediate.models.covariance import join_roots
from pymediate.models.exponential import families
from pymediate.models.exponential.model import GeneralizedLinearModel
from pymediate.models.exponential.newton import Likelihood
from pymediate.models.hurdle.link import TwoPartMean
from pymediate.models.laws import Atom
from pymediate.models.links import Identity, Log
from pymediate.sampling import Sample

# Rows on either side of the limit. The amount needs this many beyond its coefficients.
_FEWEST = 3


def check_counts(amount: Design, distances: Array, what: str, limit: str) -> None:
    """Raise if too few rows lie at the limit, or off it, to fit the parts."""
    is_off = distances > 0
    n_at, n_off, width = (
        int((~is_off).sum()),
        int(is_off.sum()),
        len(independent_columns(amount)[0]),
    )
    if n_at == 0:
        raise DataError(
            f"{what} has no zeros (values at {limit}), so a two-part model has nothing to add. Use "
            "an ordinary model, such as smf.ols on its log, or pass the right limit."
        )
    if n_at < _FEWEST:
        raise DataError(
            f"{what} has too few zeros to model: {n_at} at {limit}, and at least {_FEWEST} are "
            "needed. Use an ordinary model."
        )
    if n_off < width + _FEWEST or np.ptp(distances[is_off]) == 0:
        raise DataError(
            f"{what} has too few positive values (off {limit}) to model: {n_off}, of which "
            f"{len(np.unique(distances[is_off]))} differ, for {width} coefficients. Use fewer "
            "terms, or a binary model."
        )
    if np.linalg.matrix_rank(_standardized(amount.matrix[is_off])) < width:
        raise DataError(
            f"{what} has too few positive values (off {limit}) to determine every coefficient: a "
            "category or an arm has none, which is also separation. Merge it with another."
        )


def _standardized(matrix: Array) -> Array:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)


class TwoPartModel(Model):
    """`designs` and `starts` are the amount's, and then the chance's of being off the limit."""

    n_indices = 2

    def __init__(
        self,
        designs: tuple[Design, Design],
        starts: tuple[Array, Array],
        distances: Array,
        link: TwoPartMean,
        sample: Sample,
    ) -> None:
        self._off = off = np.flatnonzero(distances > 0)
        is_logged, is_gamma = link.dist == "lognormal", link.dist == "gamma"
        self.link, self.offset = link, np.zeros(len(distances))
        self.observed = special.xlogy(1, distances) if is_logged else distances
        chance = Likelihood(families.Binomial(), link.chance, 1.0 * (distances > 0))
        family = families.Gamma() if is_gamma else families.Gaussian()
        amount = Likelihood(family, Log() if is_gamma else Identity(), self.observed[off])
        self._chance = _part(designs[1], "zero part", chance, starts[1], sample)
        self._amount = _part(
            designs[0].take(off), "amount part", amount, starts[0], self._among_off(sample)
        )
        self.design = designs[0] if designs[0] is designs[1] else designs[0].beside(designs[1])
        width, sizes = self.design.matrix.shape[1], [len(start) for start in starts]
        positions = np.r_[: sizes[0], 2 * width, 2 * width - sizes[1] : 2 * width]
        self._to_params = np.eye(2 * width + 1)[:, positions]
        self.part_params = np.append(self._amount.params, self._chance.params)
        self.params = self._to_params @ self.part_params
        at_limit = -np.inf if is_logged else 0.0
        self.law = Atom(self._amount.law, amount.link, at_limit, link.chance.complement())
        limit, transform = link.limit, "log" if is_logged else "identity"
        self.scale = Transformed(transform, shift=-limit.sign * limit.value, unit=limit.sign)

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        return self._to_params @ self.part_root(kind, sample)

    def part_root(self, kind: str, sample: Sample) -> Array:
        """Return the root for `part_params`. Only clusters can make the two parts correlated."""
        roots = [
            self._amount.covariance_root(kind, self._among_off(sample)),
            self._chance.covariance_root(kind, sample),
        ]
        if sample.clusters is None:
            return block_diag(*roots)
        return join_roots(roots, [sample.independent_terms(own) for own in self._influences()])

    def influence(self) -> Array:
        return np.hstack(self._influences())

    def refitter(self) -> Refitter:
        parts = self._amount.refitter(), self._chance.refitter()
        return _BothParts(*parts, self._off, self._to_params)

    def _influences(self) -> list[Array]:
        own = self._amount.influence()
        amount = np.zeros((len(self.observed), own.shape[1]))
        amount[self._off] = own
        return [amount, self._chance.influence()]

    def _among_off(self, sample: Sample) -> Sample:
        weights, off = sample.weights[self._off], self._off
        clusters = None if sample.clusters is None else pd.factorize(sample.clusters[off])[0]
        if clusters is not None and clusters.max() == 0:
            raise DataError("All the positive values lie in one cluster. Cluster at a finer level.")
        return Sample(weights / weights.mean(), sample.repeats[off], clusters)


def _part(
    design: Design, name: str, likelihood: Likelihood, start: Array, sample: Sample
) -> GeneralizedLinearModel:
    is_amount = likelihood.family.has_dispersion
    return GeneralizedLinearModel(
        replace(design, role=f"the {name} of {design.role}"),
        likelihood,
        start,
        sample,
        offset=np.zeros(len(design.matrix)),
        trials=np.ones(len(design.matrix)),
        has_free_scale=is_amount,
        is_least_squares=likelihood.is_linear,
        is_mediator=is_amount,
        needs_refit=True,
    )


@dataclass(frozen=True)
class _BothParts:
    amount: Refitter
    chance: Refitter
    off: Array
    to_params: Array

    @property
    def cost(self) -> float:
        return self.amount.cost + self.chance.cost

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        fits = [self.amount(counts.take(self.off, axis=1)), self.chance(counts)]
        params, rivals = np.concatenate(fits, axis=2) @ self.to_params.T
        return params, rivals
