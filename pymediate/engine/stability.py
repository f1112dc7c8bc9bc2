"""Check that no interval is set by an arbitrary choice in the far tails.

Under a log or inverse link, some draws can have an infinite mean while the fit has a finite one.
Their computed values then depend on how far the nodes reach, or on the cap near a pole. That does
no harm as long as they stay beyond the interval's limits.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from pymediate.arrays import Array
from pymediate.engine.accuracy import contrasts, unsettled
from pymediate.engine.integrand import Integrand
from pymediate.engine.predictor import Predictor

# As a share of the interval's width. The Monte Carlo error of 1000 draws is about 0.02.
_MOST_MOVED = 0.05


def with_lower_caps(integrand: Integrand) -> Integrand:
    """Return the integrand with both models' means held further from any pole."""

    def capped(predictor: Predictor) -> Predictor:
        return replace(predictor, link=predictor.link.with_lower_cap())

    return integrand.changed(capped, capped)


def check_limits(
    used: Integrand, other: Integrand, weights: Array, level: float, params: Array, means: Array
) -> None:
    """Raise if the intervals from `means` would move with `other` in place of `used`."""
    tail, draws = (1 - level) / 2, contrasts(means)
    margin = min(2 * tail, 0.5)
    low, high = np.quantile(draws, [margin, 1 - margin], axis=0)
    outer = ((draws <= low) | (draws >= high)).any(axis=1)
    moved = draws.copy()
    moved[outer] += contrasts(
        other.total(params[outer], weights) - used.total(params[outer], weights)
    )
    moved = np.where(np.isnan(moved), np.copysign(np.inf, draws - np.median(draws, axis=0)), moved)
    before, after = (np.quantile(d, [tail, 1 - tail], axis=0) for d in (draws, moved))
    # An interval that is itself blown up must not excuse a large move.
    width = np.minimum(before[1] - before[0], 20 * stats.iqr(draws, axis=0))
    tolerance = _MOST_MOVED * width + 1e-9 * np.abs(means).min()
    if not (np.abs(after - before) <= tolerance).all():
        raise unsettled("for so many draws that the intervals depend on it")
