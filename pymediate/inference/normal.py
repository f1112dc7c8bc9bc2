"""Intervals and p-values from a standard error."""

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.inference.allowance import Allowance


def describe_normal(
    estimate: Array, error: Array, level: float, allowance: Allowance | None = None
) -> Array:
    """Return the rows of `intervals.describe`. With an allowance, the limits are Student's."""
    tail, spread = (1 + level) / 2, error * (1 if allowance is None else allowance.shortfall**0.5)
    score = -np.abs(estimate) / np.where(estimate == 0, 1, spread)
    df = None if allowance is None else allowance.df
    reach = spread * (special.ndtri(tail) if df is None else special.stdtrit(df, tail))
    beyond = special.ndtr(score) if df is None else special.stdtr(df, score)
    return np.array([estimate, error, estimate - reach, estimate + reach, 2 * beyond])
