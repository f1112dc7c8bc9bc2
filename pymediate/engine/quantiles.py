"""Integration over a mediator given by its quantiles: a sum over their levels.

The quantiles move with each draw, and workers hold no formula code. So a curved outcome design
is tabulated over the mediator's range once, and read off by linear interpolation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.affine import Line, straight_between
from pymediate.engine.integrand import Integrands, PathIntegrand, Rung
from pymediate.engine.nodes import find_jumps
from pymediate.engine.path import Path
from pymediate.errors import ModelError

_LADDER = tuple(size * 2**k for k in range(8) for size in (16, 24))
# A table that all rows share can afford this many times the nodes.
_SHARED_REFINEMENT = 16
# As a share of the mediator's range: the two nodes of a jump lie this far from it.
_BESIDE_JUMP = 1e-7


@dataclass(frozen=True, kw_only=True)
class StraightLevels(PathIntegrand):
    """An outcome design that is a straight line needs no table. `outcome` holds its center."""

    line: Line

    @property
    def points(self) -> int:
        return self.mediator.n_indices or 1

    def values(self, params: Array) -> Iterator[Array]:
        link, arms = self.outcome.link_at(params), range(len(self.outcome.matrices))
        levels = [self.mediator.at(params, s).swapaxes(0, 1) - self.line.center for s in arms]
        bases = [self.outcome.at(params, t) for t in arms]
        slopes = [self.line.slope(self.outcome, params, t)[..., None, :] for t in arms]
        for t, (s,) in self.scenarios:
            (means,) = link.means_at([bases[t]], slopes[t] * levels[s])
            yield self.mediator.link.mean(np.moveaxis(means, -2, 0))


@dataclass(frozen=True, kw_only=True)
class Levels(PathIntegrand):
    """The mediator model's link averages over the levels, which are its linear indices.

    Attributes
    ----------
    tables
        The moving columns of each outcome arm, or of all, as [column, node, row]. There is one
        row if all are alike.
    is_defined
        Whether the design has a value from each node to the next, as [node, row].
    """

    nodes: Array
    tables: list[Array]
    is_defined: Array

    @property
    def points(self) -> int:
        return max(self.mediator.n_indices or 1, self.is_defined.size // self.n_rows)

    def values(self, params: Array) -> Iterator[Array]:
        link = self.outcome.link_at(params)
        coefficients = self.outcome.coefficients(params)[..., self.moving_columns]
        curves = [coefficients @ table.reshape(len(table), -1) for table in self.tables]
        arms, average = range(len(self.outcome.matrices)), self.mediator.link.mean
        places = [self._place(params, arm) for arm in arms]

        @cache
        def moving(table: int, s: int) -> Array:
            cells, beyond, _ = places[s]
            flat = curves[table].reshape(*coefficients.shape[:-2], -1)
            cells = cells + self.is_defined.size * np.arange(len(params))[:, None, None]
            low, high = (flat.take(cells + k, axis=-1) for k in (0, self.is_defined.shape[1]))
            sums = low + beyond * (high - low)
            for column, departure in self.outcome.departures(params, self.moving_columns):
                at, step = places[s][0], self.is_defined.shape[1]
                low, high = (self.tables[table][column].take(at + k) for k in (0, step))
                sums += departure[:, None] * (low + beyond * (high - low))
            return sums.astype(self.precision, copy=False)

        for t, (s,) in self.scenarios:
            eta = moving(t % len(curves), s) + self.outcome.at(params, t)[..., None, :]
            means = link.mean(eta.reshape(*eta.shape[:-2], -1))
            means, counted = means.reshape(*means.shape[:-1], *eta.shape[-2:]), places[s][2]
            total = average(np.moveaxis(np.where(counted, means, 0), -2, 0))
            yield total / average(counted.swapaxes(0, 1).astype(self.precision))

    def undefined(self, params: Array) -> Array:
        places = (self._place(params[None], arm) for arm in range(len(self.outcome.matrices)))
        is_left_out = [~counted[0] for _, _, counted in places]
        shares = [
            np.where(out.all(0), 1, self.mediator.link.mean(1.0 * out)) for out in is_left_out
        ]
        return np.max(shares, axis=0)

    def _place(self, params: Array, arm: int) -> tuple[Array, Array, Array]:
        """Return by [draw, level, row] the table's cell, how far into it, and if it is defined."""
        quantiles, nodes = self.mediator.at(params, arm).swapaxes(0, 1), self.nodes
        below = np.searchsorted(nodes[1:-1], quantiles)
        beyond = (quantiles - nodes[below]) / np.diff(nodes)[below]
        width = self.is_defined.shape[1]
        cells = below * width + np.arange(width)
        return cells, beyond, self.is_defined.take(cells)


def quantile_rung(path: Path) -> Rung:
    """Return the method for a mediator whose linear indices are its quantiles."""
    if (ends := straight_between(path)) is not None:
        return _straight_rung(path, ends)
    observed, jumps = path.mediator.observed, find_jumps(path)
    beside = _BESIDE_JUMP * np.ptp(observed)
    _check_no_ties_at(path, jumps, beside)
    arms = path.slope_arms

    def prepare(rows: Array, draws: Array) -> Integrands:
        fields, reached = path.on_rows(rows), np.vstack([path.problem.params, draws])
        spans = np.array([fields["mediators"][0].span(reached, arm) for arm in path.arms])
        low, high = spans.min(), spans.max()
        is_shared = all(len(path.moving_at(arm, observed[:1], rows)) == 1 for arm in arms)
        tabulated = rows[:1] if is_shared else rows

        def integrand(count: int) -> Levels:
            even = np.linspace(low, high, count * (_SHARED_REFINEMENT if is_shared else 1))
            # The data's own quantiles put nodes where a skewed mediator mostly lies.
            usual = np.quantile(observed, (np.arange(len(even) // 2) + 0.5) / (len(even) // 2))
            nodes = np.unique(np.concatenate([even, usual, jumps - beside, jumps + beside]))
            responses, at = nodes.repeat(len(tabulated)), np.tile(tabulated, len(nodes))
            tables = [
                path.moving_at(arm, responses, at).T.reshape(-1, len(nodes), len(tabulated))
                for arm in arms
            ]
            is_defined: Array = np.asarray(np.isfinite(tables).all(axis=(0, 1)))
            tables = [np.where(is_defined, table, 0) for table in tables]
            is_defined[:-1] &= is_defined[1:]
            return Levels(**fields, nodes=nodes, tables=tables, is_defined=is_defined)

        return integrand

    return Rung(prepare, _LADDER, path.problem.has_pole)


def _straight_rung(path: Path, ends: tuple[float, float]) -> Rung:
    def prepare(rows: Array, draws: Array) -> Integrands:
        fields = path.on_rows(rows)
        integrand = StraightLevels(**fields, line=Line.into(fields["outcome"], path, ends, rows))
        return lambda _: integrand

    return Rung(prepare, can_explode=path.problem.has_pole)


def _check_no_ties_at(path: Path, jumps: Array, beside: float) -> None:
    """Fitted quantiles pile up on a tied value, and rounding would decide their side of a jump."""
    for jump in jumps:
        if (np.abs(path.mediator.observed - jump) <= beside).sum() > 1:
            raise ModelError(
                f"model_y jumps at {path.name} = {path.scale.column(np.array([jump]))[0]:g}, "
                "a value that several rows share, so the quantiles of model_m fall on neither "
                "side of it. Put the threshold between two observed values."
            )
