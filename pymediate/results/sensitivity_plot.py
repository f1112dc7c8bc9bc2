"""Effects against the correlation of the errors, and over a confounder's R-squares."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymediate.results import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MESH = 201
_RHO = "Correlation of the two models' errors, \N{GREEK SMALL LETTER RHO}"


def plot_curves(
    tables: Mapping[str, pd.DataFrame], label: str, null: float, ax: "Axes | None"
) -> "Axes":
    """Plot each effect with its band. As in R, a dashed line marks its value where rho is zero."""
    ax, lines = canvas.new_axes(ax, 6, 4 + canvas.legend_height(list(tables))), []
    ax.axhline(null, color="0.5", linewidth=0.8)
    ax.axvline(0, color="0.5", linewidth=0.8)
    for k, (name, table) in enumerate(tables.items()):
        rho, color = table["rho"], f"C{k}"
        ax.fill_between(rho, table["conf_low"], table["conf_high"], color=color, alpha=0.2, lw=0)
        lines += ax.plot(rho, table["estimate"], color=color, label=name)
        ax.axhline(table["estimate"][rho == 0].item(), color=color, linestyle="--", linewidth=0.8)
    ax.set_xlim(-1, 1)
    canvas.label_axes(ax, _RHO, label)
    canvas.legend_above(ax, lines, list(tables))
    return ax


def plot_contours(
    name: str,
    table: pd.DataFrame,
    sign: int,
    limits: tuple[float, float],
    variance: str,
    null: float,
    levels: Sequence[float] | None,
    ax: "Axes | None",
) -> "Axes":
    """Plot an effect over the shares of two variances, of which a confounder can have `limits`."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import MaxNLocator
    from scipy.interpolate import CubicSpline

    ax = canvas.new_axes(ax, 5.4, 5)
    table, shares = table.dropna(), np.linspace(0, 1, _MESH)[:-1] ** 2
    # Effects are nearly straight in rho / sqrt(1 - rho^2), so a spline there loses nothing.
    known, wanted = (
        np.tan(np.arcsin(rho)) for rho in (table["rho"], sign * np.outer(shares, shares) ** 0.5)
    )
    values = CubicSpline(known, table["estimate"], extrapolate=False)(wanted)
    mesh, ink = (shares * limits[0], shares * limits[1], values), plt.rcParams["text.color"]
    low, high = np.nanmin(values), np.nanmax(values)
    chosen = MaxNLocator(10).tick_values(low, high) if levels is None else np.unique(levels)
    others = [level for level in chosen if abs(level - null) > 1e-9 * (high - low)]
    for own, width in ((others, 0.7), ([null] * bool(low < null < high), 2.2)):
        if own:
            lines = ax.contour(*mesh, own, colors=ink, linewidths=width, linestyles="solid")
            ax.clabel(lines, fmt="%g", fontsize="small")
    ax.set(xlim=(0, limits[0]), ylim=(0, limits[1]))
    ax.set_xlabel(f"Share of the mediator's {variance} variance explained")
    ax.set_ylabel(f"Share of the outcome's {variance} variance explained")
    way = "the same way" if sign > 0 else "opposite ways"
    ax.set_title(f"{name} if a confounder moves both {way}", fontsize="medium")
    return ax
