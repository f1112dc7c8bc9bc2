"""The heat map of the indirect effects, and the bars of the strongest paths."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymediate.results import canvas
from pymediate.results.mmm.tables import arrows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POSITIVE, _NEGATIVE = "#b2182b", "#2166ac"


def heat_map(effects: pd.DataFrame, top: int, standardized: bool, ax: "Axes | None") -> "Axes":
    """Draw the `top` rows and columns of `effects` by largest entry, in their own order."""
    sizes = np.abs(effects.to_numpy())
    rows, columns = (np.sort(np.argsort(-sizes.max(axis=k), kind="stable")[:top]) for k in (1, 0))
    exposures, outcomes = effects.index[rows].tolist(), effects.columns[columns].tolist()
    (width, height), (length, thickness) = canvas.extent(exposures), canvas.extent(outcomes)
    ax = canvas.new_axes(
        ax,
        2 + width + max(3.2, 1.7 * thickness * len(outcomes)),
        1 + 0.7 * length + max(2.2, (height + 0.03) * len(exposures)),
    )
    limit = sizes.max() or 1.0
    shown = effects.to_numpy()[np.ix_(rows, columns)]
    image = ax.imshow(shown, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    canvas.name_rows(ax, exposures, _axis_label("Outcome", len(columns), effects.shape[1]))
    canvas.name_columns(ax, outcomes)
    ax.spines[:].set_visible(True)
    ax.set_ylabel(_axis_label("Exposure", len(rows), len(effects)))
    ax.tick_params(length=0)
    ax.figure.colorbar(image, ax=ax, label=_effect_label(standardized))
    return ax


def path_bars(paths: pd.DataFrame, standardized: bool, ax: "Axes | None") -> "Axes":
    """Draw rows of `paths()`, the strongest on top."""
    values = paths["standardized" if standardized else "estimate"].to_numpy()
    names = arrows(*(paths[role].tolist() for role in ("exposure", "mediator", "outcome")))
    label = f"{_effect_label(standardized)} along the path"
    width, height = canvas.rows_size(names, label, 0.28)
    ax = canvas.new_axes(ax, width, max(height, 2))
    ax.barh(range(len(paths)), values, color=[_POSITIVE if v > 0 else _NEGATIVE for v in values])
    ax.axvline(0, color="0.4", linewidth=0.8)
    canvas.name_rows(ax, names, label)
    if paths.empty:
        ax.set_title("No path was selected")
    return ax


def _axis_label(role: str, shown: int, total: int) -> str:
    return role + f" (strongest {shown} of {total:,})" * (shown < total)


def _effect_label(standardized: bool) -> str:
    return "Standardized indirect effect" if standardized else "Indirect effect"
