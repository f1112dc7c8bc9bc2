"""Choose the number of nodes and the precision by measuring their error.

Errors are those of contrasts between scenarios, in units of the contrasts' standard errors,
which come from a few pilot draws.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand, Integrands, Rung
from pymediate.engine.rows import WeightedRows
from pymediate.errors import EstimationError

# The promise is 0.01. The margin allows for the pilot's rough standard errors.
TOLERANCE = 0.004
_TYPICAL_DRAWS = 12
_OUTLYING_RANKS = (0.8, 0.88, 0.93, 0.96, 0.98)
_ESTIMATE_TOLERANCE = 0.001
_ROUNDING = 1e-10
# In nodes times rows: the estimate is refined up to the first for digits, the second for need.
_CHEAP, _MOST = 2**15, 2**22
_NOT_WORTH_SINGLE_PRECISION_NS = 1e6
_PRECISIONS: tuple[type[np.floating], ...] = (np.float64, np.float32)


def contrasts(means: Array) -> Array:
    """Return the difference of every pair of scenarios."""
    first, second = np.triu_indices(means.shape[-1], 1)
    differences: Array = means[..., first] - means[..., second]
    return differences


def pilot_draws(fitted: Array, draws: Array) -> Array:
    """Return the fitted parameters, some typical draws, and some as far out as interval limits."""
    squares = (draws[:1000] - fitted) ** 2
    distances = (squares / np.maximum(squares.mean(axis=0), 1e-300)).sum(axis=1)
    outlying = np.argsort(distances)[(np.array(_OUTLYING_RANKS) * len(distances)).astype(int)]
    return np.vstack([fitted, draws[:_TYPICAL_DRAWS], draws[outlying]])


def departure_error(approximate: Array, reference: Array) -> float:
    """Return the worst error in how the pilot draws depart from the first, fitted, row."""
    true = contrasts(reference[1:] - reference[0])
    return _worst(contrasts(approximate[1:] - approximate[0]) - true, _spread(reference))


@dataclass(frozen=True)
class DrawAccuracy:
    """How to evaluate the draws, and the standard errors of the contrasts that this showed."""

    nodes: int
    precision: type[np.floating]
    standard_errors: Array


def choose_for_draws(
    rung: Rung, integrands: Integrands, probe: WeightedRows, fitted: Array, draws: Array
) -> DrawAccuracy:
    """Return the cheapest setting that agrees with one of twice the nodes."""
    pilot, ladder = pilot_draws(fitted, draws), _affordable(rung, probe)

    @cache
    def means(nodes: int, is_single: bool) -> Array:
        return integrands(nodes).in_precision(_PRECISIONS[is_single]).total(pilot, probe.weights)

    is_single = (
        integrands(ladder[0]).cost * len(draws) > _NOT_WORTH_SINGLE_PRECISION_NS
        and departure_error(means(ladder[0], True), means(ladder[0], False)) < TOLERANCE / 10
    )
    precision = _PRECISIONS[is_single]
    if len(ladder) == 1:
        return DrawAccuracy(ladder[0], precision, np.empty(0))
    for nodes, more in zip(ladder, ladder[2:], strict=False):
        reference = means(more, is_single)
        if departure_error(means(nodes, is_single), reference) < TOLERANCE:
            return DrawAccuracy(nodes, precision, _spread(reference))
    raise _unsettled()


def choose_for_estimate(
    rung: Rung, integrands: Integrands, probe: WeightedRows, fitted: Array, standard_errors: Array
) -> int:
    """Return the nodes for the estimate: exact to rounding where that is cheap."""
    ladder = _affordable(rung, probe)
    if len(ladder) == 1:
        return ladder[0]

    def estimate(integrand: Integrand) -> Array:
        return contrasts(probe.weights @ integrand.by_row(fitted))

    previous, (least_error, best) = estimate(integrands(ladder[0])), (np.inf, 0)
    for nodes in ladder[2::2]:
        current = estimate(integrands(nodes))
        if np.abs(current - previous).max() <= _ROUNDING * np.abs(current).max():
            return nodes
        error = _worst(current - previous, standard_errors)
        least_error, best = min((least_error, best), (error, nodes))
        if least_error < _ESTIMATE_TOLERANCE and nodes * len(probe.index) >= _CHEAP:
            break
        previous = current
    if least_error > TOLERANCE:
        raise _unsettled()
    return best


def _affordable(rung: Rung, probe: WeightedRows) -> list[int]:
    return [nodes for nodes in rung.ladder if nodes * len(probe.index) <= _MOST]


def _spread(means: Array) -> Array:
    """Return the contrasts' root mean square departure, kept above rounding error."""
    departures = contrasts(means[1 : 1 + _TYPICAL_DRAWS] - means[0])
    spread: Array = np.sqrt(np.mean(departures**2, axis=0)) + 1e-11 * np.abs(means[0]).max()
    return spread


def _worst(errors: Array, standard_errors: Array) -> float:
    worst = float(np.max(np.abs(errors) / standard_errors))
    return worst if np.isfinite(worst) else np.inf


def _unsettled() -> EstimationError:
    return EstimationError(
        "The mean of model_y over the mediator's distribution does not settle: it is infinite, or "
        "is ruled by mediator values far beyond the data. This happens when the outcome grows "
        "faster than the mediator's tail falls, as with a log link and a skewed or squared "
        "mediator. Enter the mediator in model_y on the log scale, or bound it with np.clip."
    )
