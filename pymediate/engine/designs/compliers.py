"""Counterfactual means among those who comply with an encouragement (Yamamoto 2013).

Those with treatment t under encouragement t are compliers or always take t. Those with t under
the other encouragement always take it. So the compliers are the first group less the second.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from pymediate.arrays import Array, chunks
from pymediate.engine.predictor import Predictor
from pymediate.models.links import Identity
from pymediate.sampling import Sample

# Pairs of a treatment and an encouragement, in the order of the predictors' arms.
GROUPS = ((0, 0), (0, 1), (1, 1), (1, 0))
_REACH = 6.5
_CELLS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Tile:
    """The three models on some rows.

    The arms of `treatment` are the encouragements, and those of `mediator` are `GROUPS`. Those of
    `outcome` are `GROUPS` at each of the mediator's two `ends`.
    """

    rows: slice
    treatment: Predictor
    mediator: Predictor
    outcome: Predictor

    def shares(self, params: Array) -> Array:
        """Return P(T = t | Z = z) as [t, z == t or not, draw, row]."""
        without, under = (self.treatment.mean(params, z) for z in (0, 1))
        return np.array([[1 - without, 1 - under], [under, without]])

    def centers(self, params: Array) -> Array:
        """Return the mediator's mean, with the axes of `shares`."""
        means = np.array([self.mediator.mean(params, arm) for arm in range(4)])
        return means.reshape(2, 2, *means.shape[1:])

    def etas(self, params: Array) -> Array:
        """Return the outcome's linear predictor at each end, then with the axes of `shares`."""
        etas = np.array([self.outcome.at(params, arm) for arm in range(8)])
        return etas.reshape(2, 2, 2, *etas.shape[1:])


@dataclass(frozen=True)
class Normal:
    """A normal mediator, in which the outcome's linear predictor is straight between `ends`.

    Integrals are sums over an even grid of standard scores. Where the compliers' density crosses
    zero the integrand has a pole. With that midway between two nodes, the sum converges
    geometrically to the principal value.

    Attributes
    ----------
    variance_at
        The position of the log of its variance among the parameters.
    """

    ends: tuple[float, float]
    variance_at: int
    step: float = 0.75
    reach: float = _REACH

    def scaled(self, tile: Tile, params: Array) -> tuple[Array, Array, Array]:
        """Return the mediator's means, and the outcome's intercepts and slopes, in its SDs."""
        (low, high), deviation = self.ends, np.exp(params[:, self.variance_at, None] / 2)
        at_low, at_high = tile.etas(params)
        slopes = (at_high - at_low) * (deviation / (high - low))
        return (tile.centers(params) - low) / deviation, at_low, slopes

    def tuned(self, tiles: list[Tile], params: Array) -> "Normal":
        """Return it with a grid that suits the fitted parameters, and draws about them."""
        gap = steepest = 0.0
        for tile in tiles:
            centers, _, slopes = self.scaled(tile, params[None])
            gap = max(gap, np.abs(centers[:, 0] - centers[:, 1]).max())
            if not isinstance(tile.outcome.link, Identity):
                steepest = max(steepest, np.abs(slopes).max())
        tilt = steepest * tiles[0].outcome.link.can_explode
        step = float(np.clip(0.75 / np.hypot(1, max(gap, steepest)), 0.02, None))
        return Normal(self.ends, self.variance_at, step, _REACH + 1.5 * tilt)

    @property
    def n_nodes(self) -> int:
        """The number of nodes of each integral."""
        return 2 * int(np.ceil(self.reach / self.step)) + 1

    def totals(self, tile: Tile, params: Array, shares: Array) -> Array:
        """Return the integral of the outcome in arm t over the mediator in arm s, as [t, s]."""
        centers, intercepts, slopes = self.scaled(tile, params)
        link, totals = tile.outcome.link, np.zeros_like(shares)
        for t, s, z in product((0, 1), repeat=3):
            starts = intercepts[t] + slopes[t] * centers[s, z]
            if s == t:
                nodes = self._nodes(np.zeros(()))
                mean = sum(weight * link.mean(starts[z] + slopes[t, z] * u) for u, weight in nodes)
            else:
                gap, pole = _crossing(shares[t], centers[t] - centers[s, z])
                middle, mean = (centers[t, 0] + centers[t, 1]) / 2 - centers[s, z], 0
                for u, weight in self._nodes((pole.clip(-50, 50) / self.step) % 1 - 0.5):
                    both, always = link.mean(starts + slopes[t] * u)
                    ratio = np.exp((gap * (u - middle)).clip(-300, 300))
                    odds = shares[t, 1] / (shares[t, 0] * ratio - shares[t, 1])
                    mean = mean + weight * (both + odds * (both - always))
            totals[t, s] += (1 - 2 * z) * shares[s, z] * mean
        return totals

    def negative_mass(self, tile: Tile, params: Array) -> Array:
        """Return how much of the mediator lies where the compliers' density is negative."""
        shares, centers = tile.shares(params), self.scaled(tile, params)[0]
        masses = []
        for t, s in product((0, 1), repeat=2):
            gap, pole = _crossing(shares[t], centers[t] - centers[s, 0])
            is_past = gap * (shares[t, 0] - shares[t, 1]) * (shares[t].min(axis=0) > 1e-9)
            masses.append(np.where(is_past == 0, 0, special.ndtr(np.sign(is_past) * pole)))
        return np.max(masses, axis=0)

    def _nodes(self, offset: Array) -> Iterator[tuple[Array, Array]]:
        for k in range(self.n_nodes):
            u = self.step * (k - self.n_nodes // 2 + offset)
            yield u, np.exp(-(u**2) / 2) * (self.step / np.sqrt(2 * np.pi))


def _crossing(shares: Array, centers: Array) -> tuple[Array, Array]:
    """Return the gap between two groups' means, and where their weighted densities are equal."""
    gap = centers[0] - centers[1]
    pole = (centers[0] + centers[1]) / 2 + np.log(np.abs(shares[1] / shares[0])) / gap
    return gap, np.nan_to_num(pole)


class Binary:
    """A mediator with two values, which are the `ends`."""

    n_nodes = 2

    def totals(self, tile: Tile, params: Array, shares: Array) -> Array:
        """Return the sum of the outcome in arm t over the mediator in arm s, as [t, s]."""
        joint = self._joint(tile, params, shares)
        outcomes = tile.outcome.link.mean(tile.etas(params))
        compliers = joint[:, :, 0] - joint[:, :, 1]
        means = (
            joint[:, :, 0] * outcomes[:, :, 0] - joint[:, :, 1] * outcomes[:, :, 1]
        ) / compliers
        return means[0, :, None] * compliers[0] + means[1, :, None] * compliers[1]

    def negative_mass(self, tile: Tile, params: Array) -> Array:
        """Return 1 where a value of the mediator has a negative probability among compliers."""
        joint = self._joint(tile, params, tile.shares(params))
        compliers = joint[:, :, 0] - joint[:, :, 1]
        return 1.0 * (compliers / compliers.sum(axis=0) < 0).any(axis=(0, 1))

    def _joint(self, tile: Tile, params: Array, shares: Array) -> Array:
        with_one = shares * tile.centers(params)
        return np.array([shares - with_one, with_one])


@dataclass(frozen=True)
class ComplierMeans:
    """E Y(t, M(s)) among the compliers with each row's covariates, averaged over the rows.

    Attributes
    ----------
    by_compliers
        Whether each row counts in proportion to its share of compliers.
    """

    tiles: list[Tile]
    law: Binary | Normal
    sample: Sample
    by_compliers: bool

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        return len(self.sample.weights) * 70 * self.law.n_nodes

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        mass = self.sample.mass if counts is None else counts * self.sample.weights
        mass = np.broadcast_to(mass, (len(params), mass.shape[-1]))
        totals = np.zeros((len(params), 5))
        for tile in self.tiles:
            for at in chunks(len(params), _CELLS_AT_ONCE // (tile.rows.stop - tile.rows.start)):
                terms, weights = self._terms(tile, params[at]), mass[at, tile.rows]
                if not np.isfinite(terms.sum()):
                    # A row that was not drawn is free to have no compliers.
                    terms[:, weights == 0] = 0
                totals[at] += np.einsum("kdi,di->dk", terms, weights)
        return (totals[:, :4] / totals[:, 4:])[:, None]

    def by_row(self, params: Array) -> Array:
        """Return means[row, output, scenario], whose average is the ratio to first order."""
        terms = np.concatenate([self._terms(tile, params[None]).T for tile in self.tiles])
        average = np.average(terms, axis=0, weights=self.sample.mass)
        ratio = average[..., :4] / average[..., 4:]
        return ratio + (terms[..., :4] - ratio * terms[..., 4:]) / average[..., 4:]

    def negative_mass(self, params: Array) -> Array:
        """Return each row's share of the mediator where the compliers' law is negative."""
        return np.hstack([self.law.negative_mass(tile, params[None])[0] for tile in self.tiles])

    def _terms(self, tile: Tile, params: Array) -> Array:
        """Return each row's part in the four numerators and the denominator, as [5, draw, row]."""
        shares = tile.shares(params)
        totals, compliers = self.law.totals(tile, params, shares), shares[1, 0] - shares[1, 1]
        terms = np.concatenate([totals.reshape(4, *compliers.shape), compliers[None]])
        return terms if self.by_compliers else terms / compliers
