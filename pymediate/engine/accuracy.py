"""Choose the number of nodes and the precision by measuring their error.

Errors are those of contrasts between scenarios, in units of the contrasts' standard errors,
which come from a few pilot draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.rows import WeightedRows
from pymediate.errors import EstimationError

# The promise is 0.01. The margin allows for the pilot's rough standard errors.
_TOLERANCE = 0.004
# For the noisiest contrast, in the difference of two noisy means. A typical one has far less.
_NOISE_TOLERANCE = 0.02
# Where more points would be slow, noise may reach what 1000 draws leave in a limit anyway.
_SLOW_NS_PER_ROW, _SLOW_ALLOWANCE = 600, 3
_ROUGH = 0.1
_TYPICAL_DRAWS = 12
_OUTLYING_RANKS = (0.8, 0.88, 0.93, 0.96, 0.98)
_ESTIMATE_TOLERANCE = 0.001
_ROUNDING = 1e-10
# In nodes times rows: the estimate is refined up to the first for digits, the second for need.
_CHEAP, _MOST = 2**15, 2**22
_FAR_REACHING, _MOST_IF_EXPLOSIVE = 32, 512
_NOT_WORTH_SINGLE_PRECISION_NS = 1e6
_PRECISIONS: tuple[type[np.floating], ...] = (np.float64, np.float32)


def contrasts(means: Array) -> Array:
    """Turn means[..., output, scenario] into the differences that effects are made of.

    They are those among the first four scenarios, and of each other one with the two of its arm.
    """
    first, second = np.triu_indices(4, 1, means.shape[-1])
    is_used = (second < 4) | (first // 2 == second % 2)
    return (means[..., first[is_used]] - means[..., second[is_used]]).reshape(*means.shape[:-2], -1)


def pilot_draws(fitted: Array, draws: Array) -> Array:
    """Return the fitted parameters, some typical draws, and some as far out as interval limits."""
    ranked = _by_distance(fitted, draws[:1000])
    outlying = ranked[(np.array(_OUTLYING_RANKS) * len(ranked)).astype(int)]
    return np.vstack([fitted, draws[:_TYPICAL_DRAWS], outlying])


def _by_distance(fitted: Array, draws: Array) -> Array:
    squares = (draws - fitted) ** 2
    return draws[np.argsort(squares @ (1 / np.maximum(squares.mean(axis=0), 1e-300)))]


def departure_error(approximate: Array, reference: Array, rung: Rung, forgiven: int = 0) -> float:
    """Return the error in how the pilot draws depart from the first, fitted, row, over its limit.

    It is the worst draw's, or for noise the root mean square, less some `forgiven` draws.
    """
    errors = contrasts((approximate[1:] - approximate[0]) - (reference[1:] - reference[0]))
    spread = _spread(reference)
    if rung.is_random:
        # An effect whose own error nearly cancels, as a middle category's, keeps the others' noise.
        spread = np.maximum(spread, np.median(spread) / 10)
    errors = np.nan_to_num(np.abs(errors) / spread, nan=np.inf, posinf=np.inf)
    errors = errors[np.argsort(errors.max(axis=1))[: max(len(errors) - forgiven, 1)]]
    if rung.is_random:
        return float(np.sqrt(np.mean(errors**2, axis=0)).max()) / _NOISE_TOLERANCE
    return float(errors.max()) / _TOLERANCE


@dataclass(frozen=True)
class DrawAccuracy:
    """How to evaluate the draws, and the means at some `pilot` draws that this was measured by."""

    nodes: int
    more_nodes: int
    precision: type[np.floating]
    pilot: Array
    draws: Array
    reference: Array | None = None

    @property
    def standard_errors(self) -> Array:
        """Those of the contrasts, roughly."""
        return np.empty(0) if self.reference is None else _spread(self.reference)

    def accepts(
        self, rung: Rung, shortcut: Integrand, plain: Integrand, probe: WeightedRows
    ) -> bool:
        """Whether a shortcut is accurate at the pilot draws, and no worse than rough at any."""
        if self.reference is None:
            return False
        if not departure_error(shortcut.total(self.pilot, probe.weights), self.reference, rung) < 1:
            return False
        farthest = _by_distance(self.pilot[0], self.draws)[-3:]
        errors = shortcut.total(farthest, probe.weights) - plain.total(farthest, probe.weights)
        return _worst(contrasts(errors), self.standard_errors) < _ROUGH


def choose_for_draws(
    rung: Rung,
    integrands: Integrands,
    probe: WeightedRows,
    fitted: Array,
    draws: Array,
    slack: float,
) -> DrawAccuracy:
    """Return the cheapest setting that agrees with one of twice the nodes."""
    pilot, ladder = pilot_draws(fitted, draws), _affordable(rung, probe)

    @cache
    def means(nodes: int, is_single: bool) -> Array:
        return integrands(nodes).in_precision(_PRECISIONS[is_single]).total(pilot, probe.weights)

    def rounding_error() -> float:
        single, double = (
            means(ladder[0], True),
            integrands(ladder[0]).total(pilot[:4], probe.weights),
        )
        errors = single[:4] - double
        return _worst(contrasts(errors[1:] - errors[0]), _spread(single))

    is_long = integrands(ladder[0]).cost * len(draws) > _NOT_WORTH_SINGLE_PRECISION_NS
    is_single = (
        is_long
        and np.isfinite(means(ladder[0], True)).all().item()
        and rounding_error() < (_NOISE_TOLERANCE / 2 if rung.is_random else _TOLERANCE / 3)
    )
    precision = _PRECISIONS[is_single]
    if len(ladder) == 1:
        return DrawAccuracy(ladder[0], ladder[0], precision, pilot, draws)
    for nodes, more in zip(ladder, ladder[2:], strict=False):
        reference = means(more, is_single)
        # Draws with an infinite mean never settle. The stability check decides if they matter.
        forgiven = len(pilot) // 3 if rung.can_explode and nodes >= _FAR_REACHING else 0
        is_slow = rung.is_random and integrands(nodes).cost > _SLOW_NS_PER_ROW * len(probe.index)
        limit = slack * (_SLOW_ALLOWANCE if is_slow else 1)
        if departure_error(means(nodes, is_single), reference, rung, forgiven) < limit:
            return DrawAccuracy(nodes, more, precision, pilot, draws, reference)
    raise unsettled("for many of the draws")


def choose_for_estimate(
    rung: Rung,
    by_row: Callable[[int], Array],
    probe: WeightedRows,
    node_cost: float,
    standard_errors: Array,
) -> int:
    """Return the nodes for the estimate, `by_row(nodes)`: exact to rounding where that is cheap."""
    ladder = _affordable(rung, probe)
    if len(ladder) == 1:
        return ladder[0]
    if rung.is_random:
        # The finer of two means has much less noise than their difference.
        standard_errors = np.maximum(standard_errors, np.median(standard_errors) / 10)
        standard_errors = standard_errors * _NOISE_TOLERANCE / _TOLERANCE

    def estimate(nodes: int) -> Array:
        return contrasts(np.tensordot(probe.weights, by_row(nodes), 1))

    previous, (least_error, best) = estimate(ladder[0]), (np.inf, 0)
    for nodes in ladder[2::2]:
        current = estimate(nodes)
        if np.abs(current - previous).max() <= _ROUNDING * np.abs(current).max():
            return nodes
        error = _worst(current - previous, standard_errors)
        least_error, best = min((least_error, best), (error, nodes))
        work = nodes * len(probe.index) * node_cost
        if least_error < _ESTIMATE_TOLERANCE and work >= _CHEAP:
            break
        previous = current
    if least_error > _TOLERANCE:
        raise unsettled("at the fitted coefficients")
    return best


def _affordable(rung: Rung, probe: WeightedRows) -> list[int]:
    most = min(_MOST // len(probe.index), _MOST_IF_EXPLOSIVE if rung.can_explode else _MOST)
    return [nodes for nodes in rung.ladder if nodes <= most]


def _spread(means: Array) -> Array:
    """Return the contrasts' typical departure, safe from a wild draw and from rounding error."""
    sizes = np.abs(contrasts(means[1 : 1 + _TYPICAL_DRAWS] - means[0]))
    sizes.sort(axis=0)
    spread = np.fmin(np.sqrt(np.mean(sizes**2, axis=0)), 2 * sizes[len(sizes) // 2])
    return spread + 1e-11 * np.abs(means[0]).max()


def _worst(errors: Array, standard_errors: Array) -> float:
    worst = float(np.max(np.abs(errors) / standard_errors))
    return worst if np.isfinite(worst) else np.inf


def unsettled(when: str) -> EstimationError:
    """Return the error for a mean that depends on where the integral is cut off."""
    return EstimationError(
        f"The counterfactual mean does not settle {when}: it is infinite, or is ruled by values "
        "far beyond the data. This happens near the pole of an inverse link, and when a log link "
        "meets a skewed mediator or a polynomial or spline in it. Use a log link for an inverse "
        "one; or in model_y use np.log(m), cr(m), or np.clip(m, low, high) at the observed range."
    )
