"""Integration when the outcome's linear predictor is a straight line in the mediator."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pymediate.arrays import Array, spread_evenly
from pymediate.engine.integrand import Integrands, PathIntegrand, Rung
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.models.laws import Law
from pymediate.models.links import Identity

NORMAL_LADDER = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024, 2048)


@dataclass(frozen=True)
class Line:
    """The change in some columns for one unit of a mediator's response, about a `center`.

    `slopes` holds each arm's as [column, row], with a single row if all share it.
    """

    columns: Array
    slopes: list[Array]
    center: float

    @classmethod
    def into(cls, outcome: Predictor, path: Path, ends: tuple[float, float], rows: Array) -> "Line":
        """Return the line between two responses, and put the design at its center in `outcome`."""
        (low, high), slopes, model = ends, [], path.mediator
        center = 0.0 if model.law.support == "binary" else float(model.observed.mean())
        for arm, matrix in enumerate(outcome.matrices):
            start = path.moving_at(arm, np.array([low]), rows)
            slope = (path.moving_at(arm, np.array([high]), rows) - start) / (high - low)
            matrix[:, path.moving_columns] = start + slope * (center - low)
            slopes.append(slope.T)
        return cls(path.moving_columns, slopes, center)

    def slope(self, outcome: Predictor, params: Array, arm: int) -> Array:
        """Return the slope of the outcome's linear predictor, as [draw, row or 1]."""
        return outcome.part(params, self.slopes[arm], self.columns)


@dataclass(frozen=True, kw_only=True)
class _Affine(PathIntegrand):
    """`outcome` holds the design at the center of `line`."""

    line: Line
    nodes: int
    law: Law

    def lines(self, params: Array) -> list[tuple[Array, Array]]:
        """Return each arm's linear predictor at the center, and its slope."""
        return [
            (self.outcome.at(params, arm), self.line.slope(self.outcome, params, arm))
            for arm in range(len(self.line.slopes))
        ]

    def mediator_means(self, params: Array) -> list[Array]:
        """Return each arm's mean response, less the center."""
        means = []
        for arm in range(len(self.line.slopes)):
            mean = self.mediator.mean(params, arm)
            mean -= self.line.center
            means.append(mean)
        return means


class AtMean(_Affine):
    """An identity link: only the mediator's mean matters."""

    def values(self, params: Array) -> Iterator[Array]:
        lines, means = self.lines(params), self.mediator_means(params)
        for t, (s,) in self.scenarios:
            yield lines[t][0] + lines[t][1] * means[s]


class Moments(AtMean):
    """Two identity links: rows are summed before the draws come in."""

    @property
    def cost(self) -> float:
        return 4.0 * len(self.moving_columns) * self.outcome.matrices[0].shape[1]

    @property
    def sums_rows_first(self) -> bool:
        return True

    def in_precision(self, precision: type[np.floating]) -> Self:
        return self

    def total(self, params: Array, weights: Array) -> Array:
        weights, arms = np.atleast_2d(weights), len(self.line.slopes)
        columns, positions = self._distinct_columns
        sums = weights @ columns
        alpha, beta = (_with_one(p.coefficients(params)) for p in (self.mediator, self.outcome))
        moving = beta[:, self.moving_columns]

        def through_mediator(t: int, s: int) -> Array:
            slopes = self.line.slopes[t].T
            if len(slopes) == 1:
                return moving @ slopes[0] * (sums[:, positions[s]] * alpha).sum(axis=1)
            design = columns[:, positions[s]]
            if len(weights) == 1:
                return (moving @ ((slopes.T * weights) @ design) * alpha).sum(axis=1)
            return ((moving @ slopes.T * weights) @ design * alpha).sum(axis=1)

        bases = [(sums[:, at] * beta).sum(axis=1) for at in positions[arms:]]
        totals = [bases[t] + through_mediator(t, s) for t, (s,) in self.scenarios]
        return np.column_stack(totals)[:, None]

    @cached_property
    def _distinct_columns(self) -> tuple[Array, list[Array]]:
        """The columns of both models in each arm, once each, and where each design's lie.

        Every design ends with its offset, the mediator's less the center.
        """
        designs = []
        for predictor, shift in ((self.mediator, -self.line.center), (self.outcome, 0.0)):
            offset = np.full(self.n_rows, shift)
            offset += 0 if predictor.offset is None else predictor.offset
            designs += [np.vstack([matrix.T, offset]) for matrix in predictor.matrices]
        seen: dict[bytes, int] = {}
        positions = [
            np.array([seen.setdefault(column.tobytes(), len(seen)) for column in design])
            for design in designs
        ]
        return np.frombuffer(b"".join(seen)).reshape(len(seen), -1).T, positions


def _with_one(coefficients: Array) -> Array:
    return np.column_stack([coefficients, np.ones(len(coefficients))])


class TwoPoints(_Affine):
    """A binary mediator: sum over its two values."""

    def values(self, params: Array) -> Iterator[Array]:
        link, shares = self.outcome.link_at(params), self.mediator_means(params)
        ends = [(link.mean(base), link.mean(base + slope)) for base, slope in self.lines(params)]
        for t, (s,) in self.scenarios:
            low, high = ends[t]
            yield low + shares[s] * (high - low)


class NormalPredictor(_Affine):
    """A normal mediator, which makes the outcome's linear predictor normal too."""

    @property
    def cost(self) -> float:
        return super().cost + 2.0 * self.nodes * self.n_rows

    def values(self, params: Array) -> Iterator[Array]:
        lines, means = self.lines(params), self.mediator_means(params)
        link = self.outcome.link_at(params)
        deviation = np.sqrt(self.law.dispersion(self.mediator.extras(params)))
        for t, (s,) in self.scenarios:
            base, slope = lines[t]
            center = slope * means[s]
            center += base
            yield link.normal_mean(center, slope * deviation, self.nodes)


def affine_rung(path: Path) -> Rung | None:
    """Return the quickest method that needs a straight line, if one applies."""
    link, support = path.outcome.link, path.mediator.law.support
    kind: type[_Affine]
    if isinstance(link, Identity):
        is_summable = isinstance(path.mediator.link, Identity) and not path.problem.is_mixed
        kind = Moments if is_summable else AtMean
    elif support in ("binary", "real"):
        kind = TwoPoints if support == "binary" else NormalPredictor
    else:
        return None
    ends = straight_between(path)
    if ends is None:
        return None

    def prepare(rows: Array, draws: Array) -> Integrands:
        fields = path.on_rows(rows)
        line = Line.into(fields["outcome"], path, ends, rows)
        return lambda nodes: kind(**fields, line=line, nodes=nodes, law=path.mediator.law)

    needs_nodes = kind is NormalPredictor and not link.is_closed_form
    return Rung(prepare, NORMAL_LADDER if needs_nodes else (1,), path.problem.has_pole)


def straight_between(path: Path) -> tuple[float, float] | None:
    """Return two responses that fix the line, or None if the outcome design is not one.

    The design is tried across the whole range that the mediator can reach, and at its observed
    values, where any bend that the fit could estimate must show.
    """
    model, factors = path.mediator, path.outcome.design.factors_of(path.name)
    is_plain = all(factor.is_bare and factor.levels is None for factor in factors)
    if model.law.support == "binary" or (is_plain and path.scale.is_affine):
        return 0, 1
    rows = np.arange(len(model.observed))
    ends = path.scale.clip(path.response_range)
    inside = ends[0] + (ends[1] - ends[0]) * spread_evenly(len(rows))
    probes = [model.observed, np.round(inside) if model.law.support == "counts" else inside]
    for arm in path.slope_arms:
        start, stop = (path.moving_at(arm, ends[k : k + 1], rows) for k in (0, 1))
        tolerance = 1e-6 * np.abs(stop - start).max(axis=0) + 1e-13 * np.abs(start).max(axis=0)
        if not np.isfinite(tolerance).all():
            return None
        for probe in probes:
            line = start + (stop - start) * ((probe - ends[0]) / (ends[1] - ends[0]))[:, None]
            if not (np.abs(path.moving_at(arm, probe, rows) - line) <= tolerance).all():
                return None
    return ends[0], ends[1]
