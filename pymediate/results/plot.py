"""Estimates with their intervals, one above another."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from pymediate.results.names import EFFECT_NAMES, name_routes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = EFFECT_NAMES | {"total": "Total effect"}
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
    if ax is None:
        height = 1.1 + len(lines) * (0.45 if len(lines) > 3 else 0.7)
        _, ax = plt.subplots(figsize=(6, height), layout="constrained")
    ink, markers = plt.rcParams["text.color"], {}
    ax.axvline(null, color="0.6", linestyle="--", linewidth=0.8, zorder=1)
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
