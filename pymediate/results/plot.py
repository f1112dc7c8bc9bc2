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

    if ax is None:
        _, ax = plt.subplots(figsize=(6, 1.1 + 0.7 * len(effects)), layout="constrained")
    ink, markers = plt.rcParams["text.color"], {}
    ax.axvline(0, color="0.6", linestyle="--", linewidth=0.8, zorder=1)
    for height, effect in enumerate(effects):
        shown = ["average"] if effect == "total" else arms
        for k, arm in enumerate(shown):
            row = table[(table["effect"] == effect) & (table["arm"] == arm)].iloc[0]
            y, is_control = height + _ARM_GAP * (k - (len(shown) - 1) / 2), arm == "control"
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
    ax.set_yticks(range(len(effects)), [_LABELS[effect] for effect in effects])
    ax.set_ylim(len(effects) - 0.5, -0.5)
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
