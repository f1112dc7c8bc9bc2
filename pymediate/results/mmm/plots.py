"""The heat map of the indirect effects, and the bars of the strongest paths."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.results.mmm.tables import arrows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_POSITIVE, _NEGATIVE = "#b2182b", "#2166ac"


def heat_map(effects: pd.DataFrame, top: int, standardized: bool, ax: "Axes | None") -> "Axes":
    """Draw the `top` rows and columns of `effects` by largest entry, in their own order."""
    sizes = np.abs(effects.to_numpy())
    rows, columns = (np.sort(np.argsort(-sizes.max(axis=k), kind="stable")[:top]) for k in (1, 0))
    ax = ax or _new_axes(3.5 + 0.3 * len(columns), 2.2 + 0.2 * len(rows))
    limit = sizes.max() or 1.0
    shown = effects.to_numpy()[np.ix_(rows, columns)]
    image = ax.imshow(shown, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    ax.set_yticks(range(len(rows)), list(map(str, effects.index[rows])), **_PLAIN)
    outcomes = list(map(str, effects.columns[columns]))
    ax.set_xticks(range(len(columns)), outcomes, rotation=45, ha="right", **_PLAIN)
    ax.set_ylabel(_axis_label("Exposure", len(rows), len(effects)))
    ax.set_xlabel(_axis_label("Outcome", len(columns), effects.shape[1]))
    ax.tick_params(length=0)
    ax.figure.colorbar(image, ax=ax, label=_effect_label(standardized))
    return ax


def path_bars(paths: pd.DataFrame, standardized: bool, ax: "Axes | None") -> "Axes":
    """Draw rows of `paths()`, the strongest on top."""
    ax = ax or _new_axes(7, 1.2 + 0.28 * max(len(paths), 3))
    values = paths["standardized" if standardized else "estimate"].to_numpy()
    names = arrows(*(paths[role].tolist() for role in ("exposure", "mediator", "outcome")))
    ax.barh(range(len(paths)), values, color=[_POSITIVE if v > 0 else _NEGATIVE for v in values])
    ax.axvline(0, color="0.4", linewidth=0.8)
    ax.set_yticks(range(len(paths)), names, **_PLAIN)
    ax.set_ylim(max(len(paths), 1) - 0.4, -0.6)
    if paths.empty:
        ax.set_title("No path was selected")
    ax.set_xlabel(f"{_effect_label(standardized)} along the path")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    return ax


def _new_axes(width: float, height: float) -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def _axis_label(role: str, shown: int, total: int) -> str:
    return role + f" (strongest {shown} of {total:,})" * (shown < total)


def _effect_label(standardized: bool) -> str:
    return "Standardized indirect effect" if standardized else "Indirect effect"
