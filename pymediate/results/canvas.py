"""What all plots share: figures with room for their labels, and users' names kept as text."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymediate.errors import ArgumentError, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
NULL_LINE: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 0.8, "zorder": 1}
MOST_PANELS = 100
# The room, in inches, of a character and of a line in the default font.
_CHARACTER, _LINE = 0.08, 0.17
# In characters: a tick's label, and what fits along the plotting area, of about 4.6 inches.
_TICK, _ACROSS, _UPRIGHT = 42, 56, 40
_MOST_LINES = 6


def wrapped(text: object, width: int = _ACROSS) -> str:
    """Break text into lines, of which a paragraph keeps the first few."""
    # textwrap does not break at a no-break space, so "(95% CI)" stays whole.
    lines = str(text).replace("% CI)", "%\xa0CI)").splitlines()
    filled = (textwrap.fill(line, width, max_lines=_MOST_LINES) for line in lines)
    return "\n".join(filled).replace("\xa0", " ")


def extent(names: Iterable[object], width: int = _TICK) -> tuple[float, float]:
    """Return the width and height, in inches, that the largest of some labels takes."""
    labels = [wrapped(name, width).split("\n") for name in names] or [[""]]
    longest = max(len(line) for lines in labels for line in lines)
    return _CHARACTER * longest, _LINE * max(map(len, labels))


def new_axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    """Return `ax`, or else the axes of a new figure."""
    return new_panels(ax, 1, 1, width, height)[0]


def new_panels(ax: Any, count: int, columns: int, width: float, height: float) -> list["Axes"]:
    """Return the axes in `ax`, or else `count` new ones, each of the given size."""
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes

    if ax is not None:
        panels = list(np.ravel(np.array(ax, dtype=object)))
        if len(panels) != count or not all(isinstance(panel, Axes) for panel in panels):
            raise ArgumentError(
                f"This plot has {count} panel{'s' * (count > 1)}, so ax must hold {count} Axes "
                f"of matplotlib; got {listing(panels)}."
            )
        return panels
    if count > MOST_PANELS:
        raise ArgumentError(
            f"This plot would have {count} panels, and a figure holds up to {MOST_PANELS}. "
            "Choose fewer."
        )
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def rows_size(
    names: Sequence[object], label: str, row_height: float, legend: Sequence[str] = ()
) -> tuple[float, float]:
    """Return the size of a figure with a row for each name, a label below and a legend above."""
    width, height = extent(names)
    margin = 0.7 + extent([label], _ACROSS)[1] + legend_height(legend)
    return 5 + max(width, 1), margin + len(names) * max(row_height, height + 0.1)


def name_rows(ax: "Axes", names: Sequence[object], label: str, most: int | None = None) -> None:
    """Name the rows 0, 1, ... from the top, or at most `most` of them, and label the values."""
    ticks = range(0, len(names), -(-len(names) // most) if most else 1)
    ax.set_yticks(ticks, [wrapped(names[k], _TICK) for k in ticks], **PLAIN)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    label_axes(ax, label)


def name_columns(ax: "Axes", names: Sequence[object]) -> None:
    """Name the columns 0, 1, ..., at a slant if the names would not fit side by side."""
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    labels = [wrapped(name, _TICK) for name in names]
    ax.set_xticks(range(len(names)), labels, **PLAIN, **(slant if are_slanted(names) else {}))


def are_slanted(names: Sequence[object]) -> bool:
    """Whether `name_columns` slants these names."""
    return len(names) * (extent(names)[0] + 2 * _CHARACTER) > _UPRIGHT * _CHARACTER


def label_axes(ax: "Axes", x: object, y: object = None) -> None:
    """Label the axes, and drop the frame's other two sides."""
    ax.set_xlabel(wrapped(x), **PLAIN)
    if y is not None:
        ax.set_ylabel(wrapped(y, _UPRIGHT), **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)


def legend_above(ax: "Axes", handles: Iterable[Any], names: Sequence[str]) -> None:
    """Put a legend over the axes, where it hides nothing."""
    legend = ax.legend(
        list(handles),
        [wrapped(name) for name in names],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=_legend_columns(names),
        frameon=False,
        borderaxespad=0,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text in legend.get_texts():
        text.set(**PLAIN)


def legend_height(names: Sequence[str]) -> float:
    """Return the inches that `legend_above` takes."""
    return -(-len(names) // _legend_columns(names)) * (extent(names, _ACROSS)[1] + 0.06)


def _legend_columns(names: Sequence[str]) -> int:
    return max(int(_ACROSS * _CHARACTER / (extent(names, _ACROSS)[0] + 0.4)), 1)
