"""Estimates with their intervals, one above another."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from pymediate.errors import ArgumentError
from pymediate.results import canvas
from pymediate.results.names import EFFECT_NAMES, name_routes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {key: name if name.isupper() else name.capitalize() for key, name in EFFECT_NAMES.items()}
_MOST_LINES = 400
_ARM_GAP = 0.24
# What the arguments `treatment` and `effect_type` of a plot select.
ARMS = {"both": ["treated", "control"], **{arm: [arm] for arm in ("control", "treated", "average")}}
EFFECT_TYPES = {"indirect": "acme", "direct": "ade", "total": "total"}


def split_lines(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield one effect's rows for each mediator and category, with the words that name them."""
    keys = [
        key for key in ("mediator", "part", "category") if key in rows and rows[key].nunique() > 1
    ]
    rows = name_routes(rows)
    for values, part in rows.groupby(keys, sort=False) if keys else [((), rows)]:
        yield "".join(f": {value}" for value in values), part


def plot_effects(
    table: pd.DataFrame,
    effects: Sequence[str],
    arms: Sequence[str],
    label: str,
    null: float,
    ax: "Axes | None",
) -> "Axes":
    """Plot rows of a `tidy()` table. As in R, control-arm effects are open and dotted."""
    import matplotlib.pyplot as plt

    lines = [
        (_LABELS[effect] + suffix, effect, rows)
        for effect in effects
        for suffix, rows in split_lines(table[table["effect"] == effect])
    ]
    if not 0 < len(lines) <= _MOST_LINES:
        raise ArgumentError(
            f"This plot would have {len(lines):,} lines, and takes from 1 to {_MOST_LINES}. Choose "
            "with effect_type, or plot some rows of tidy()."
        )
    names, ink, markers = [line[0] for line in lines], plt.rcParams["text.color"], {}
    legend = {arm: f"{arm.capitalize()} arm" for arm in arms if arm != "average"}
    legend |= {"average": "Average"} if legend and "average" in arms else {}
    size = canvas.rows_size(names, label, 0.45 if len(lines) > 3 else 0.7, [*legend.values()])
    ax = canvas.new_axes(ax, *size)
    ax.axvline(null, **canvas.NULL_LINE)
    for position, (_, effect, rows) in enumerate(lines):
        shown = ["average"] if effect == "total" else arms
        for k, arm in enumerate(shown):
            row = rows[rows["arm"] == arm].iloc[0]
            y, is_control = position + _ARM_GAP * (k - (len(shown) - 1) / 2), arm == "control"
            limits = [row["conf_low"], row["conf_high"]]
            ax.plot(limits, [y, y], color=ink, linewidth=1.4, linestyle=":" if is_control else "-")
            (marker,) = ax.plot(
                [row["estimate"]],
                [y],
                "s" if arm == "average" and len(arms) > 1 else "o",
                color=ink,
                markerfacecolor=ax.get_facecolor() if is_control else ink,
            )
            if arm in legend:
                markers[legend[arm]] = marker
    canvas.name_rows(ax, names, label)
    if markers:
        canvas.legend_above(ax, markers.values(), list(markers))
    return ax
