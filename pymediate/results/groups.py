"""The effects within each group of a multilevel analysis: their table and their plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array, chunks
from pymediate.engine.effects import Effects
from pymediate.inference import intervals
from pymediate.results import canvas
from pymediate.results.estimates import NUMBERS, label_rows
from pymediate.results.plot import split_lines

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 40


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """Draws of means[draw, group, output, scenario], which are summarized on first use."""

    name: str
    labels: Any
    means: Array
    effects: Effects
    conf_level: float

    def tidy(self, categories: Sequence[Any] | None) -> pd.DataFrame:
        """Return the rows of `MediationResult.tidy()` for each group in turn."""
        rows = label_rows(self.effects, categories)
        table = rows.iloc[np.tile(np.arange(len(rows)), len(self.labels))].reset_index(drop=True)
        table["group"] = self.labels.repeat(len(rows))
        return table.assign(**{n: x.flatten() for n, x in zip(NUMBERS, self._numbers, strict=True)})

    @cached_property
    def _numbers(self) -> Array:
        means = self.means.reshape(len(self.means), -1, self.means.shape[-1])
        parts = chunks(means.shape[1], 2**16 // len(means))
        return np.hstack([self._summarize(means[:, part]) for part in parts])

    def _summarize(self, means: Array) -> Array:
        draws = np.sort(self.effects(means), axis=0)
        estimate, is_wild = self.effects.centers(draws), intervals.has_wild_tails(draws)
        is_wild[:, self.effects.is_proportion] = False
        estimate = np.where(is_wild, np.median(draws, axis=0), estimate)
        spread = np.where(is_wild, intervals.robust_spread(draws), draws.std(axis=0, ddof=1))
        limits = intervals.percentile_interval(draws, self.conf_level)
        p_value = intervals.simulation_p_value(
            draws - self.effects.null, estimate - self.effects.null
        )
        return np.array([estimate, spread, *limits, p_value])


def plot_groups(
    table: pd.DataFrame,
    series: dict[str, tuple[str, str]],
    name: str,
    label: str,
    null: float,
    ax: "Axes | None",
) -> "Axes":
    """Plot a line for each group. `series` gives the effect and arm under each legend entry."""
    groups = table["group"].drop_duplicates().tolist()
    drawn = [
        (text + suffix, arm, rows)
        for text, (effect, arm) in series.items()
        for suffix, rows in split_lines(table[(table["effect"] == effect) & (table["arm"] == arm)])
    ]
    legend = [text for text, _, _ in drawn]
    width, height = canvas.rows_size(groups[:_MOST_LABELS], label, 0.1 + 0.08 * len(drawn), legend)
    ax = canvas.new_axes(ax, width + 0.4, min(height, 16))
    ax.axvline(null, **canvas.NULL_LINE)
    markers = []
    size = 1.0 if len(groups) <= _MOST_LABELS else 0.35
    for k, (text, arm, rows) in enumerate(drawn):
        y = np.arange(len(groups)) + 0.7 * ((k + 0.5) / len(drawn) - 0.5)
        color, is_control = f"C{k}", arm == "control"
        limits = rows["conf_low"], rows["conf_high"]
        ax.hlines(y, *limits, color, "dotted" if is_control else "solid", linewidth=size)
        face = ax.get_facecolor() if is_control else color
        markers += ax.plot(rows["estimate"], y, "o", color=color, mfc=face, ms=4 * size, label=text)
    canvas.name_rows(ax, groups, label, _MOST_LABELS)
    canvas.label_axes(ax, label, name)
    canvas.legend_above(ax, markers, legend)
    return ax
