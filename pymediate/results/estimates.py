"""Effects with their intervals and p-values, from draws of the counterfactual means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.effects import JOINT, Effects
from pymediate.inference import intervals
from pymediate.inference.base import Draws

NUMBERS = ("estimate", "std_error", "conf_low", "conf_high", "p_value")


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays that end in [output, effect], and whether extreme draws rule their means."""

    effects: Effects
    estimate: Array
    std_error: Array
    conf_low: Array
    conf_high: Array
    p_value: Array
    draws: Array
    has_wild_draws: bool

    @classmethod
    def of(cls, means: Draws, effects: Effects, level: float, *, is_plug_in: bool) -> "Estimates":
        """Summarize the draws, with BCa intervals if they come with a jackknife."""
        draws = effects(means.draws)
        estimate, std_error = effects(means.estimate), draws.std(axis=0, ddof=1)
        ordered = np.sort(draws, axis=0)
        is_wild = bool(intervals.has_wild_tails(ordered[..., ~effects.is_proportion]).any())
        if is_wild:
            std_error = intervals.robust_spread(draws)
        elif not is_plug_in:
            estimate = effects.centers(ordered)
        if means.jackknife is None or means.jackknife_weights is None:
            low, high = intervals.percentile_interval(ordered, level)
        else:
            skew = intervals.jackknife_acceleration(
                effects(means.jackknife), means.jackknife_weights
            )
            low, high = intervals.bca_interval(draws, estimate, skew, level)
        p_value = intervals.simulation_p_value(draws - effects.null, estimate - effects.null)
        return cls(effects, estimate, std_error, low, high, p_value, draws, is_wild)


def label_rows(effects: Effects, categories: Sequence[Any] | None) -> pd.DataFrame:
    """Return the columns of a table that name its rows: every effect, for each category in turn."""
    labels = effects.labels * (1 if categories is None else len(categories))
    table = pd.DataFrame([(label.effect, label.arm) for label in labels], columns=["effect", "arm"])
    if effects.paths:
        table["part" if effects.are_parts else "mediator"] = [
            JOINT if label.path is None else label.path for label in labels
        ]
    if categories is not None:
        table["category"] = [category for category in categories for _ in effects.labels]
    return table


def without_parts(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows that split a two-part mediator's effect."""
    if "part" not in table:
        return table
    return table[table["part"] == JOINT].drop(columns="part").reset_index(drop=True)
