"""Decide how to compute a problem's means for given draws, and compute the estimate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.engine import accuracy
from pymediate.engine.domain import check_domain
from pymediate.engine.integrand import VALUE_NS, Integrand, Integrands, Rung
from pymediate.engine.means import RowAverage, SubsampleAverage
from pymediate.engine.problem import Problem
from pymediate.engine.rows import WeightedRows, distinct_rows
from pymediate.engine.rungs import choose_rung
from pymediate.engine.stability import check_limits, with_lower_caps
from pymediate.inference.base import Means, Plan
from pymediate.sampling import Sample, group_sums

_TILE_ROWS = 2048
# A tile that serves only a few draws costs most to build, so it holds up to this many values.
_PASSING_VALUES = 2**14
_EXTREME_ROWS = 8
_WORTH_SHORTCUT_NS = 6e7


def plan_means(
    problem: Problem,
    sample: Sample,
    draws: Array,
    resampled: bool,
    level: float = 0.95,
    step: float = 1,
) -> Plan:
    """Plan the means at `draws`, which will come with counts if `resampled`.

    `level` is that of the intervals that the draws are for. They spread `step` standard errors.
    """
    rows, groups = distinct_rows(problem)
    planner = _Planner(problem, choose_rung(problem), rows, draws, step)
    by_row = planner.exact_by_row()
    estimate = np.tensordot(rows.weights, by_row, 1)
    means: Means | None = None if resampled or problem.is_mixed else planner.on_subsample(estimate)
    if means is None:
        means = replace(
            planner.on_rows(rows, by_row),
            sampling_weights=sample.weights if sample.is_weighted else None,
            merge=None if groups is None else group_sums(groups, np.ones(len(groups))),
        )
    by_row = by_row if groups is None else by_row[groups]
    return Plan(estimate, by_row, means, partial(planner.verify, level))


@dataclass(frozen=True)
class _Planner:
    problem: Problem
    rung: Rung
    rows: WeightedRows
    draws: Array
    step: float

    def exact_by_row(self) -> Array:
        """Return means[row, output, scenario] at the fitted parameters."""
        problem, probe, fitted = self.problem, self._probe, self.problem.params
        is_exact = len(self.rung.ladder) == 1
        on_probe = (
            self._on_probe if is_exact else cache(self.rung.prepare(probe.index, fitted[None]))
        )
        plenty = min(self.rung.ladder, key=lambda nodes: abs(nodes - 32))
        ample = on_probe(plenty)
        check_domain(problem, ample, probe.weights)
        errors = self._accuracy.standard_errors / self.step
        by_row = cache(lambda nodes: on_probe(nodes).by_row(fitted))
        # A node of a chain, or a Sobol point of a few rows, stands for many values of the link.
        cost = max(ample.outcome.link.cost, ample.cost / (VALUE_NS * ample.n_rows * plenty))
        nodes = accuracy.choose_for_estimate(self.rung, by_row, probe, cost, errors * self._slack)
        if probe is self.rows:
            return by_row(nodes)
        size = _PASSING_VALUES // on_probe(nodes).points
        tiles = _tiles(self.rung, self.rows, fitted[None], nodes, np.float64, size)
        return np.vstack([tile.by_row(fitted) for _, tile in tiles])

    def on_rows(self, rows: WeightedRows, exact: Array | None = None) -> RowAverage:
        """Return the average over `rows`, corrected to give `exact` at the fitted parameters."""
        (rung, nodes, on_probe), precision = self._for_draws, self._accuracy.precision
        if rows is self._probe:
            tiles = [(slice(None), on_probe)]
        else:
            tiles = list(_tiles(rung, rows, self.draws, nodes, precision, 2**13 // nodes))
        rough = np.vstack([tile.by_row(self.problem.params) for _, tile in tiles])
        return RowAverage(tiles, rows.weights, (rough if exact is None else exact) - rough)

    def on_subsample(self, estimate: Array) -> SubsampleAverage | None:
        """Return an average over fewer rows if that is quicker, and accurate on the pilot draws.

        All rows are evaluated one standard error along each direction of the draws. That fixes
        the linear part of the means, and leaves only their slight curvature to the subsample.
        """
        fitted, n_rows = self.problem.params, len(self.rows.index)
        is_quick = self._on_probe(self._accuracy.nodes).sums_rows_first
        if is_quick or n_rows < 3 * _TILE_ROWS or len(self.draws) < 4 * len(fitted) + 50:
            return None
        steps, to_steps = _principal_steps(self.draws - fitted)
        checked = accuracy.pilot_draws(fitted, self.draws)
        points = np.vstack([checked, fitted + steps])
        (rung, nodes, on_probe), precision = self._for_draws, self._accuracy.precision
        size = _PASSING_VALUES // on_probe.points
        tiles = _tiles(rung, self.rows, points, nodes, precision, size)
        whole = np.sum([tile.total(points, self.rows.weights[at]) for at, tile in tiles], axis=0)
        size = _TILE_ROWS
        while 2 * size < n_rows:
            rows = self._probe if size == _TILE_ROWS else self.rows.subsample(size, self._extremes)
            subsample = self.on_rows(rows)
            rough = subsample(points)
            missed = whole - rough
            gradient = np.tensordot(to_steps, missed[len(checked) :] - missed[0], 1)
            means = SubsampleAverage(subsample, fitted, estimate - rough[0], gradient)
            if accuracy.departure_error(means(checked), whole[: len(checked)], self.rung) < 1:
                return means
            size *= 3
        return None

    def verify(self, level: float, params: Array, means: Array) -> None:
        """Raise if the intervals depend on where an infinite mean was cut short."""
        if self.rung.can_explode:
            chosen = self._accuracy
            used, other = (
                self._on_probe(nodes).in_precision(chosen.precision)
                for nodes in (chosen.nodes, chosen.more_nodes)
            )
            check_limits(used, with_lower_caps(other), self._probe.weights, level, params, means)

    @cached_property
    def _extremes(self) -> Array:
        """The rows with the most extreme linear predictors, which may rule an unbounded mean."""
        if len(self.rows.index) <= _TILE_ROWS:
            return np.empty(0, dtype=int)
        ends = []
        for model in self.problem.models:
            matrix = model.design.matrix
            eta = (matrix @ model.params[: matrix.shape[1]] + model.offset)[self.rows.index]
            order = np.argpartition(eta, [_EXTREME_ROWS, -_EXTREME_ROWS])
            ends += [order[:_EXTREME_ROWS], order[-_EXTREME_ROWS:]]
        return np.unique(ends)

    @cached_property
    def _probe(self) -> WeightedRows:
        """The rows on which errors of integration are measured."""
        return self.rows.subsample(_TILE_ROWS, self._extremes)

    @cached_property
    def _on_probe(self) -> Integrands:
        return cache(self.rung.prepare(self._probe.index, self.draws))

    @property
    def _slack(self) -> float:
        """How much more error the probe may show, as noise averages out over the other rows."""
        spreads = [np.linalg.norm(rows.weights) for rows in (self._probe, self.rows)]
        return float(spreads[0] / spreads[1]) if self.rung.is_random else 1.0

    @cached_property
    def _accuracy(self) -> accuracy.DrawAccuracy:
        return accuracy.choose_for_draws(
            self.rung, self._on_probe, self._probe, self.problem.params, self.draws, self._slack
        )

    @cached_property
    def _for_draws(self) -> tuple[Rung, int, Integrand]:
        """The method and the nodes that the draws take, and their integrand on the probe."""
        chosen, probe = self._accuracy, self._probe
        plain = self._on_probe(chosen.nodes).in_precision(chosen.precision)
        for rung in (
            self.rung.shortcuts if plain.cost * len(self.draws) > _WORTH_SHORTCUT_NS else ()
        ):
            short = rung.prepare(probe.index, self.draws)(1).in_precision(chosen.precision)
            if short.cost > 0.6 * plain.cost:
                break
            if chosen.accepts(rung, short, plain, probe):
                return rung, 1, short
        return self.rung, chosen.nodes, plain


def _tiles(
    rung: Rung,
    rows: WeightedRows,
    draws: Array,
    nodes: int,
    precision: type[np.floating],
    size: int,
) -> Iterator[tuple[slice, Integrand]]:
    for part in chunks(len(rows.index), max(_TILE_ROWS, size)):
        yield part, rung.prepare(rows.index[part], draws)(nodes).in_precision(precision)


def _principal_steps(departures: Array) -> tuple[Array, Array]:
    """Return steps of one standard deviation that span the departures, and the map onto them."""
    departures = departures[: 50 * departures.shape[1]]
    scale = np.abs(departures).max(axis=0)
    scale[scale == 0] = 1
    _, sizes, directions = np.linalg.svd(departures / scale, full_matrices=False)
    spans = sizes > 1e-10 * sizes[0]
    sizes, directions = sizes[spans, None] / np.sqrt(len(departures)), directions[spans]
    return directions * sizes * scale, (directions / sizes / scale).T
