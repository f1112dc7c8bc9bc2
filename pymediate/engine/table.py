"""A shortcut for the draws when integrating each row is costly.

If the moving columns are the same in every row, a row's mean depends on the row only through two
numbers: the linear predictors of its mediator and of its outcome. Each draw is then integrated
at a few values of each, and the rows are read off a polynomial through those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from pymediate.arrays import Array, chunks
from pymediate.engine.accuracy import pilot_draws
from pymediate.engine.affine import NORMAL_LADDER
from pymediate.engine.integrand import Integrands, PathIntegrand, Rung
from pymediate.engine.nodes import Nodes, find_jumps, place_nodes
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.models.laws import Law

# The points along each linear predictor, and the nodes of the mediator.
_SIZES = ((5, 48), (7, 96), (10, 192), (14, 192))
_POOLED = 2000
_CACHE_VALUES = 2**17


@dataclass(frozen=True)
class _Axis:
    """The Gauss points of the values that a linear predictor takes.

    Errors of interpolation at those cancel best over the rows.
    """

    middle: float
    half: float
    points: Array
    to_series: Array

    @classmethod
    def of(cls, predictor: Predictor, draws: Array, size: int) -> "_Axis":
        pooled = np.ravel([predictor.at(draws, arm) for arm in range(len(predictor.matrices))])
        middle, half = (pooled.max() + pooled.min()) / 2, np.ptp(pooled) / 2 + 1e-9
        values = np.sort(pooled)[:: 1 + len(pooled) // _POOLED] - middle
        # The even values keep the points apart when the rows take few values.
        values = np.append(values / half, np.linspace(-1, 1, size))
        basis, _ = np.linalg.qr(chebyshev.chebvander(values, size - 1))
        points = np.linalg.eigvalsh((basis.T * values) @ basis)
        to_series = np.linalg.inv(chebyshev.chebvander(points, size - 1))
        return cls(float(middle), float(half), middle + half * points, to_series)

    def basis(self, eta: Array, weights: Array | float = 1.0) -> Array:
        """Return weighted Chebyshev polynomials at eta[draw, row], as [draw, degree, row]."""
        basis = np.empty((len(self.points), *eta.shape), eta.dtype)
        twice = (eta - self.middle) * (2 / self.half)
        basis[0] = weights
        np.multiply(twice, weights / 2, out=basis[1])
        for k in range(2, len(basis)):
            np.multiply(twice, basis[k - 1], out=basis[k])
            basis[k] -= basis[k - 2]
        return basis.swapaxes(0, 1)


@dataclass(frozen=True, kw_only=True)
class Table(PathIntegrand):
    """`nodes` has a row for each point of the first axis, which is the mediator's."""

    law: Law
    nodes: Nodes
    axes: tuple[_Axis, _Axis]

    @property
    def points(self) -> int:
        return 2

    @property
    def cost(self) -> float:
        per_point = (
            4.0 * self.n_rows + 10.0 * len(self.nodes.is_defined) * self.outcome.link.outputs
        )
        return per_point * len(self.axes[0].points)

    def in_precision(self, precision: type[np.floating]) -> Self:
        return replace(super().in_precision(precision), nodes=self.nodes.astype(precision))

    def values(self, params: Array) -> Iterator[Array]:
        arms, (first, second) = range(len(self.outcome.matrices)), self.axes
        series = list(self._series(params))
        along = [series[t % len(series)] @ second.basis(self.outcome.at(params, t)) for t in arms]
        bases = [first.basis(self.mediator.at(params, s)) for s in arms]
        for t, (s,) in self.scenarios:
            yield np.einsum("dki,...dki->...di", bases[s], along[t])

    def total(self, params: Array, weights: Array) -> Array:
        """Sum the polynomials over the rows first, once for all the outputs."""
        arms, (first, second) = range(len(self.outcome.matrices)), self.axes
        outputs, size = self.outcome.link.outputs, len(first.points)
        weights = weights.astype(self.precision, copy=False)
        moments = {scenario: np.empty((len(params), size, size)) for scenario in self.scenarios}
        for at in chunks(len(params), _CACHE_VALUES // (self.n_rows * size)):
            own = weights if weights.ndim == 1 else weights[at]
            left = [first.basis(self.mediator.at(params[at], s), own) for s in arms]
            right = [second.basis(self.outcome.at(params[at], t)).swapaxes(1, 2) for t in arms]
            for (t, (s,)), summed in moments.items():
                summed[at] = left[s] @ right[t]
        sums = np.empty((len(params), outputs, len(self.scenarios)))
        for at in chunks(len(params), _CACHE_VALUES // (self.nodes.is_defined.size * outputs)):
            series = list(self._series(params[at]))
            for k, scenario in enumerate(self.scenarios):
                products = series[scenario.outcome_arm % len(series)] * moments[scenario][at]
                sums[at, :, k] = products.sum(axis=(-2, -1)).reshape(outputs, -1).T
        return sums

    def _series(self, params: Array) -> Iterator[Array]:
        """Yield coefficients[draw, first degree, second degree] for each arm, or for all."""
        first, second = (
            np.tile(axis.points.astype(self.precision), (len(params), 1)) for axis in self.axes
        )
        dispersion = self.law.dispersion(self.mediator.extras(params))
        weights = self.law.weights(self.nodes.statistics, first, dispersion) * self.nodes.is_defined
        weights /= weights.sum(axis=1, keepdims=True)
        left, right = (axis.to_series.astype(self.precision) for axis in self.axes)
        link = self.outcome.link_at(params)
        for columns in self.nodes.moving:
            (means,) = link.means_at([second], self.moving_part(params, columns))
            yield left @ (weights.swapaxes(1, 2) @ means) @ right.T


def with_tables(path: Path, rung: Rung) -> Rung:
    """Offer tables of growing size as shortcuts for `rung`, if they apply.

    They are accurate over all the rows and not in each, so a group's own effects cannot use them.
    """
    has_indices = path.mediator.n_indices or path.outcome.n_indices
    if rung.can_explode or len(rung.ladder) == 1 or has_indices or path.problem.is_mixed:
        return rung
    if len(path.moving_at(0, path.mediator.observed[:1], np.arange(2))) > 1:
        return rung
    # A straight line in a normal mediator has no kink to resolve.
    fewer = 4 if rung.ladder == NORMAL_LADDER else 1
    return replace(rung, shortcuts=[_table_rung(path, k, count // fewer) for k, count in _SIZES])


def _table_rung(path: Path, size: int, count: int) -> Rung:
    law = path.mediator.law

    def prepare(rows: Array, draws: Array) -> Integrands:
        fields, pilot = path.on_rows(rows), pilot_draws(path.problem.params, draws)
        (mediator,) = fields["mediators"]
        first, second = (_Axis.of(part, pilot, size) for part in (mediator, fields["outcome"]))
        centers, widest = law.center(first.points), law.dispersion(mediator.extras(pilot)).max()
        ends = np.array([[centers.min()], [centers.max()]])
        points, widths = place_nodes(law, ends, float(widest), count, find_jumps(path))
        if law.support == "counts" and points[1, 0] - points[0, 0] > 1:
            low = max(2 * points[0, 0] - points[1, 0], 0)
            points, widths = _graded_counts(low, points[-1, 0], count)
        shared = (np.repeat(part, size, axis=1) for part in (points, widths))
        nodes = Nodes.at(path, np.zeros(size, dtype=int), centers, *shared)
        table = Table(**fields, law=law, nodes=nodes, axes=(first, second))
        return lambda _: table

    return Rung(prepare)


def _graded_counts(low: float, high: float, count: int) -> tuple[Array, Array]:
    """Return counts that thin out as they grow, as a skewed law allows, and trapezoid widths."""
    points = np.unique(np.rint(np.geomspace(low + 8, high + 8, 2 * count))) - 8
    return points[:, None], np.gradient(np.r_[low - 1, points, high + 1])[1:-1, None]
