"""Where to put quadrature nodes for a mediator's distribution, and the design at them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pymediate.arrays import Array, spread_evenly
from pymediate.design.factors import Factor
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.errors import ModelError
from pymediate.models.laws import Law, Statistics

_PANEL_POINTS, _PANEL_WEIGHTS = special.roots_legendre(4)
_SCAN_POINTS = 512
_MOST_JUMPS = 100
# In standard deviations: how far from zero the center of a bell-shaped count lies.
_CLEAR = 3.0


@dataclass(frozen=True)
class Nodes:
    """The nodes of one arm, or of all.

    Attributes
    ----------
    moving
        The moving columns of each outcome arm, or of all of them, as [column, node, row]. There is
        one row if all are alike.
    is_defined
        Where the outcome design has a value. Other nodes get no weight.
    """

    statistics: Statistics
    moving: list[Array]
    is_defined: Array

    @classmethod
    def at(cls, path: Path, rows: Array, center: Array, points: Array, widths: Array) -> "Nodes":
        """Evaluate the outcome design at the nodes."""
        law, shape = path.mediator.law, points.shape
        moving = [
            np.ascontiguousarray(path.moving_at(arm, points.ravel(), np.tile(rows, shape[0])).T)
            for arm in path.slope_arms
        ]
        is_defined = np.all([np.isfinite(columns).all(axis=0) for columns in moving], axis=0)
        for columns in moving:
            columns[:, ~is_defined] = 0
        moving = [columns.reshape(len(columns), *shape) for columns in moving]
        if all((columns == columns[..., :1]).all() for columns in moving):
            moving = [np.ascontiguousarray(columns[..., :1]) for columns in moving]
        statistics = law.statistics(points, np.log(widths), center)
        return cls(statistics, moving, is_defined.reshape(shape))

    def astype(self, dtype: type[np.floating]) -> "Nodes":
        """Return the same nodes in another precision."""
        return replace(
            self,
            statistics=tuple(
                a.astype(dtype) if a.dtype.kind == "f" else a for a in self.statistics
            ),
            moving=[columns.astype(dtype, copy=False) for columns in self.moving],
        )


def center_span(path: Path, mediator: Predictor, draws: Array, arm: int) -> Array:
    """Return each row's fitted center, then its least and greatest over the draws."""
    law, fitted = path.mediator.law, path.problem.params[None]
    ends = np.sort(law.center(mediator.span(np.vstack([fitted, draws]), arm)), axis=0)
    return np.vstack([law.center(mediator.at(fitted, arm)), ends])


def widest_dispersion(law: Law, mediator: Predictor, draws: Array) -> float:
    """Return a dispersion that few draws pass."""
    return float(np.quantile(law.dispersion(mediator.extras(draws)), 0.9))


def place_nodes(
    law: Law, centers: Array, dispersion: float, count: int, jumps: Array, denser: int = 1
) -> tuple[Array, Array]:
    """Return points[node, row] and their widths, covering each row's least and greatest center.

    More nodes also reach further into the tails, so an infinite mean shows as a failure to settle.
    """
    reach = min(0.75 + np.log2(count), 9.0)
    low, _ = law.window(centers[0], dispersion, reach)
    _, high = law.window(centers[1], dispersion, reach)
    # Each row's even grid starts at another phase, so that errors at a kink cancel over rows.
    phase, most, count = spread_evenly(len(low)), count * max(denser, 16), count * denser
    if law.support == "counts":
        is_at_zero = law.window(centers[0], dispersion, min(reach, _CLEAR))[0] == 0
        count = _count_nodes((high - low).astype(int) + 1, is_at_zero, count, most)
        stride = np.ceil((high - low + 1) / count)
        points = low + np.floor(phase * stride) + np.arange(count)[:, None] * stride
        return points, np.ones_like(points)
    is_logged = law.support == "positive"
    if is_logged:
        low, high, jumps = np.log(low), np.log(high), np.log(jumps)
    if len(jumps):
        edges = np.vstack([np.linspace(low, high, count // 4 + 1), jumps[:, None].clip(low, high)])
        edges.sort(axis=0)
        half = np.diff(edges, axis=0)[:, None] / 2
        points = (edges[:-1, None] + half * (1 + _PANEL_POINTS[:, None])).reshape(-1, len(low))
        widths = (half * _PANEL_WEIGHTS[:, None]).reshape(points.shape)
    else:
        points = low + (high - low) * (np.arange(count)[:, None] + phase) / count
        widths = np.ones_like(points)
    return (np.exp(points), widths * np.exp(points)) if is_logged else (points, widths)


def _count_nodes(widths: Array, is_at_zero: Array, count: int, most: int) -> int:
    """Return `count`, or about `most` to skip no count in a row whose bell is not clear of zero."""
    widest, needed = int(widths.max()), int(widths.max(where=is_at_zero, initial=0))
    if not 0 < needed <= most:
        return min(widest, count)
    return widest if widest <= max(most // 4, 1.5 * needed) else max(needed, count)


def find_jumps(path: Path) -> Array:
    """Return the responses at which the outcome design jumps, the same for every row.

    A threshold that differs by row is not found. It is integrated by sheer number of nodes.
    """
    model, design = path.mediator, path.outcome.design
    factors = [
        factor
        for factor in design.factors_of(path.name)
        if not factor.is_bare and factor.variables <= {path.name, *path.problem.arms[0]}
    ]
    if model.law.support == "counts" or not factors:
        return np.empty(0)
    spacing = np.geomspace if model.law.support == "positive" else np.linspace
    observed = np.quantile(model.observed, np.linspace(0, 1, _SCAN_POINTS), method="nearest")
    low, high = path.response_range
    scan = np.union1d(spacing(low, high, _SCAN_POINTS), observed)
    found = []
    for factor in factors:
        depends_on_arm = len(factor.variables) > 1
        for arm in path.arms if depends_on_arm else [0]:
            found.append(_bisect(path, factor, arm, scan))
    jumps = np.unique(np.concatenate(found))
    return jumps if len(jumps) <= _MOST_JUMPS else np.empty(0)


def _bisect(path: Path, factor: Factor, arm: int, scan: Array) -> Array:
    """Halve each step of `scan` for as long as one half keeps nearly all of the factor's change."""

    def evaluate(responses: Array) -> Array:
        changes = path.changes(arm, responses)
        values = path.outcome.design.evaluate(factor, changes).reshape(len(responses), -1)
        return np.where(np.isfinite(values), values, 1e300)

    def change(before: Array, after: Array) -> Array:
        return np.abs(after - before).max(axis=1)

    values = evaluate(scan)
    noise = 1e-9 * np.median(np.abs(values[np.abs(values) < 1e300]))
    low, high, at_low, at_high = scan[:-1], scan[1:], values[:-1], values[1:]
    for _ in range(36):
        middle = (low + high) / 2
        at_middle = evaluate(middle)
        left, right = change(at_low, at_middle), change(at_middle, at_high)
        keep = np.maximum(left, right) > 0.75 * (left + right) + noise
        is_left = left > right
        low, high = np.where(is_left, low, middle)[keep], np.where(is_left, middle, high)[keep]
        at_high = np.where(is_left[:, None], at_middle, at_high)[keep]
        at_low = np.where(is_left[:, None], at_low, at_middle)[keep]
        if not keep.any():
            return np.empty(0)
    _check_no_lone_value(path, factor, np.intersect1d(low, high))
    return (low + high) / 2


def _check_no_lone_value(path: Path, factor: Factor, lone: Array) -> None:
    if len(lone):
        raise ModelError(
            f"The term {factor.code} in model_y singles out exact values of {path.name!r}, such "
            f"as {path.scale.column(lone)[0]:g}, which the continuous distribution of model_m "
            "never takes. Model the mediator as binary or as a count, or use ranges of it."
        )
