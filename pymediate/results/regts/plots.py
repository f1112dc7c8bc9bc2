"""Forest and trace plots."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.results import canvas
from pymediate.results.regts.tables import headings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_IN_FOREST, MOST_TRACES = 60, 4
# Seven markers and ten colours give each of 70 kinds its own pair.
_MARKERS = "osD^v<>"


def plot_forest(table: pd.DataFrame, label: str, ax: "Axes | None") -> "Axes":
    """Give each exposure a line, and each kind of effect a colour. Open markers include zero."""
    from matplotlib.lines import Line2D

    strength = (table["estimate"].abs() / table["std_error"]).groupby(table["exposure"], sort=False)
    largest = strength.max().nlargest(MOST_IN_FOREST).index
    exposures = pd.Index([name for name in table["exposure"].unique() if name in largest])
    table = table[table["exposure"].isin(exposures)]
    kinds = table.groupby(headings(table), sort=False)
    names, legend = exposures.tolist(), [str(heading) for heading, _ in kinds]
    if len(exposures) < len(strength):
        label += f"\nThe {len(exposures)} clearest of {len(strength)} exposures"
    width, height = canvas.rows_size(names, label, 0.14 + 0.1 * len(kinds), legend)
    ax = canvas.new_axes(ax, width, min(height, 30))
    ax.axvline(0, **canvas.NULL_LINE)
    handles = []
    for k, (_, rows) in enumerate(kinds):
        y = exposures.get_indexer(pd.Index(rows["exposure"])) + 0.7 * ((k + 0.5) / len(kinds) - 0.5)
        style: dict[str, Any] = {"color": f"C{k}", "marker": _MARKERS[k % len(_MARKERS)]}
        ax.hlines(y, rows["conf_low"], rows["conf_high"], color=style["color"], linewidth=1.2)
        faces = [style["color"] if full else ax.get_facecolor() for full in rows["excludes_zero"]]
        ax.scatter(rows["estimate"], y, s=22, facecolors=faces, zorder=3, **style)
        handles.append(Line2D([], [], markersize=5, **style))
    canvas.legend_above(ax, handles, legend)
    canvas.name_rows(ax, names, label)
    return ax


def plot_traces(table: pd.DataFrame, draws: Array, ax: Any) -> Array:
    """Plot draws[row of the table, chain, draw], on one Axes for each row."""
    axes = canvas.new_panels(ax, len(table), 1, 7, 1.8)
    rows = zip(headings(table), table["exposure"], table["r_hat"], table["ess"], strict=True)
    for panel, chains, (heading, exposure, r_hat, ess) in zip(axes, draws, rows, strict=True):
        panel.plot(chains.T, linewidth=0.4, alpha=0.7)
        title = f"{exposure}: {heading} (R-hat {r_hat:.3f}, {ess:,.0f} effective draws)"
        panel.set_title(canvas.wrapped(title, 80), loc="left", fontsize="medium", **canvas.PLAIN)
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0)
    axes[-1].set_xlabel("Draw")
    return np.array(axes)
