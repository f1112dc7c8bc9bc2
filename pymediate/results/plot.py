"""Estimates with their intervals, one above another."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {"acme": "ACME", "ade": "ADE", "total": "Total effect"}
_ARM_GAP = 0.24


def plot_effects(
    table: pd.DataFrame, effects: Sequence[str], arms: Sequence[str], label: str, ax: "Axes | None"
) -> "Axes":
    """Plot rows of a `tidy()` table. As in R, control-arm effects are open and dotted."""
    import matplotlib.pyplot as plt

    has_categories = "category" in table
    lines = [
        (f"{_LABELS[effect]}: {category}" if has_categories else _LABELS[effect], effect, rows)
        for effect in effects
        for category, rows in table[table["effect"] == effect].groupby(
            "category" if has_categories else "effect", sort=False
        )
    ]
    if ax is None:
        height = 1.1 + len(lines) * (0.45 if has_categories else 0.7)
        _, ax = plt.subplots(figsize=(6, height), layout="constrained")
    ink, markers = plt.rcParams["text.color"], {}
    ax.axvline(0, color="0.6", linestyle="--", linewidth=0.8, zorder=1)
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
            if arm != "average":
                markers[f"{arm.capitalize()} arm"] = marker
    ax.set_yticks(range(len(lines)), [line[0] for line in lines], parse_math=False, usetex=False)
    ax.set_ylim(len(lines) - 0.5, -0.5)
    ax.set_xlabel(label, parse_math=False, usetex=False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    if markers:
        ax.legend(
            list(markers.values()),
            list(markers),
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=2,
            frameon=False,
            borderaxespad=0,
            handletextpad=0.2,
        )
    return ax
