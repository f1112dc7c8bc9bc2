"""Shares with their bounds, and probabilities along the secondary outcome."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.errors import ArgumentError
from pymediate.results import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_shares(table: pd.DataFrame, label: str, conf_level: float, ax: "Axes | None") -> "Axes":
    """Plot a table of `probabilities()`: bounds as bars, intervals as lines."""
    import matplotlib.pyplot as plt

    names = [f"{text}  {code}" for code, text in table["label"].items()]
    ax = canvas.new_axes(ax, *canvas.rows_size(names, label, 0.35, ["Estimate"]))
    ink, y = plt.rcParams["text.color"], np.arange(len(table))
    widths = table["upper"] - table["lower"]
    ax.barh(y, widths, 0.55, left=table["lower"], color="0.8", edgecolor="0.6", label="Bounds")
    if table["conf_low"].notna().any():
        name = f"{100 * conf_level:g}% interval"
        ax.hlines(y, table["conf_low"], table["conf_high"], color=ink, linewidth=1.4, label=name)
    ax.plot(table["estimate"], y, "o", color=ink, markersize=5, clip_on=False, label="Estimate")
    ax.set_xlim(0, min(1, 1.05 * table[["estimate", "upper", "conf_high"]].max().max()))
    canvas.name_rows(ax, names, label)
    ax.tick_params(axis="y", pad=8)
    canvas.legend_above(ax, *ax.get_legend_handles_labels())
    return ax


def plot_curves(panels: Sequence[tuple[str, pd.DataFrame | None]], name: str, ax: Any) -> Array:
    """Plot four titled tables, with a row for each value and a column for each class.

    Dashed lines mark where the most probable class changes.
    """
    import matplotlib.pyplot as plt

    if ax is None:
        _, ax = plt.subplots(
            2, 2, figsize=(10, 6.5), sharex=True, sharey=True, layout="constrained"
        )
    if np.size(ax) != len(panels):
        raise ArgumentError("ax must hold four Axes, as from plt.subplots(2, 2).")
    axes, lines = np.reshape(ax, (2, 2)), {}
    for panel, (title, curves) in zip(axes.flat, panels, strict=True):
        panel.set_title(canvas.wrapped(title, 40), fontsize="medium", **canvas.PLAIN)
        panel.set_ylim(-0.03, 1.03)
        panel.spines[["top", "right"]].set_visible(False)
        if curves is None:
            panel.text(0.5, 0.5, "Nobody", ha="center", transform=panel.transAxes)
            continue
        for k, (label, curve) in enumerate(curves.items()):
            if curve.any():
                (lines[label],) = panel.plot(
                    curve, color=f"C{k}", linestyle="-" if k < 10 else "-."
                )
        values = curves.index.to_numpy()
        for k in np.flatnonzero(np.diff(curves.to_numpy().argmax(axis=1))).tolist():
            panel.axvline(values[k : k + 2].mean(), color="0.6", linestyle="--", linewidth=0.8)
    for bottom, left in zip(axes[1], axes[:, 0], strict=True):
        bottom.set_xlabel(canvas.wrapped(name, 40), **canvas.PLAIN)
        left.set_ylabel("Probability")
    labels = sorted(map(str, lines))
    legend = axes[0, 1].legend(
        [lines[label] for label in labels],
        [canvas.wrapped(label, 36) for label in labels],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    plt.setp(legend.get_texts(), **canvas.PLAIN)
    return axes
