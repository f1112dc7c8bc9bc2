"""A picture of how well each part of a two-part model fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special, stats

from pymediate.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS, _MOST_POINTS = 10, 2000


def plot_parts(
    chances: Array,
    is_off: Array,
    scores: Array,
    weights: Array,
    dist: str,
    axes: "Sequence[Axes] | None",
) -> "tuple[Axes, Axes]":
    """Plot the calibration of the chances, and the amounts' normal `scores` against their due."""
    import matplotlib.pyplot as plt

    left, right = (
        plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")[1] if axes is None else axes
    )
    _plot_calibration(chances, is_off, weights, left)
    _plot_quantiles(scores, weights[is_off], right)
    left.set(title="Being off the limit", xlabel="Fitted chance", ylabel="Observed share (95% CI)")
    right.set(title=f"The amount, as {dist}", xlabel="Normal quantile", ylabel="Quantile residual")
    for ax in (left, right):
        ax.axline((middle := sum(ax.get_xlim()) / 2, middle), slope=1, color="0.5", linewidth=0.8)
        ax.locator_params(nbins=5)
        ax.spines[["top", "right"]].set_visible(False)
    return left, right


def _plot_calibration(chances: Array, is_off: Array, weights: Array, ax: "Axes") -> None:
    edges = np.quantile(chances, np.arange(1, _BINS) / _BINS)
    table = pd.DataFrame({"fitted": chances, "seen": is_off, "all": 1, "squares": weights})
    sums = table.mul(weights, axis=0).groupby(np.searchsorted(edges, chances)).sum()
    seen, size = sums["seen"] / sums["all"], sums["all"] ** 2 / sums["squares"]
    # Jeffreys' interval, which has a width even where a bin is all of one kind.
    low, high = stats.beta.interval(0.95, seen * size + 0.5, (1 - seen) * size + 0.5)
    ax.vlines(sums["fitted"] / sums["all"], low, high, linewidth=1)
    ax.plot(sums["fitted"] / sums["all"], seen, "o", markersize=4)


def _plot_quantiles(scores: Array, weights: Array, ax: "Axes") -> None:
    order, size = np.argsort(scores), weights.sum() ** 2 / (weights @ weights)
    levels = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    due = special.ndtri(levels)
    shown = np.unique(np.searchsorted(due, np.linspace(due[0], due[-1], _MOST_POINTS)))
    band = stats.beta.interval(0.95, levels[shown] * size + 0.5, (1 - levels[shown]) * size + 0.5)
    low, high = special.ndtri(band)
    ax.fill_between(due[shown], low, high, color="0.88")
    ax.plot(due[shown], scores[order][shown], ".", markersize=4)
