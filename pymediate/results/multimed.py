"""The result of `multimed`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.designs.varying import EFFECT_NAMES
from pymediate.errors import ArgumentError
from pymediate.results import canvas
from pymediate.results.plot import EFFECT_TYPES, plot_effects
from pymediate.results.tabular import TabularResult, cell, interval, pick
from pymediate.summary import Summary, estimate_cells, number_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ARMS = ("treated", "control", "average")
_EFFECTS = dict(zip(EFFECT_NAMES, product(("acme", "ade"), _ARMS), strict=True))
LABELS = {**_EFFECTS, "tau": ("total", "average")}
_ROW_NAMES = [f"{effect.upper()} ({arm})" for effect, arm in _EFFECTS.values()]
# Each sensitivity parameter's column, its name in the summary, and its axis label.
_SCALES = {
    "sigma": ("sigma", "sigma", "SD of the interaction, sigma"),
    "R2-residual": ("r2star", "R2s", "Share of the residual variance"),
    "R2-total": ("r2tilde", "R2t", "Share of the total variance"),
}


def _curves(name: str) -> tuple[Any, Any, Any]:
    k = EFFECT_NAMES.index(name)
    return (
        property(lambda result: result._bounds[k, 0].copy()),
        property(lambda result: result._bounds[k, 1].copy()),
        property(lambda result: result._limits[k].copy()),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultimedResult(TabularResult):
    """Effects under a homogeneous interaction, and their bounds as it varies between units.

    R's fields are the grids `sigma`, `r2star` and `r2tilde`, the total effect `tau` with
    `tau_ci`, and `_lb`, `_ub` and `_ci` along the grid for each of `d0`, `d1`, `d_ave`, `z0`,
    `z1` and `z_ave`. An interval has its lower and upper limits in two rows.
    """

    design: str
    conf_level: float
    _grid: pd.DataFrame
    _bounds: Array
    _limits: Array

    sigma = property(lambda self: self._grid["sigma"].to_numpy(copy=True))
    r2star = property(lambda self: self._grid["r2star"].to_numpy(copy=True))
    r2tilde = property(lambda self: self._grid["r2tilde"].to_numpy(copy=True))
    tau, tau_ci = cell("tau"), interval("tau")
    d0_lb, d0_ub, d0_ci = _curves("d0")
    d1_lb, d1_ub, d1_ci = _curves("d1")
    d_ave_lb, d_ave_ub, d_ave_ci = _curves("d_ave")
    z0_lb, z0_ub, z0_ci = _curves("z0")
    z1_lb, z1_ub, z1_ci = _curves("z1")
    z_ave_lb, z_ave_ub, z_ave_ci = _curves("z_ave")

    def sensitivity(self) -> pd.DataFrame:
        """Return the bounds and their interval for each effect, arm and point of the grid."""
        parts = [
            pd.DataFrame({"effect": effect, "arm": arm, **self._grid}).assign(
                lower=bounds[0], upper=bounds[1], conf_low=limits[0], conf_high=limits[1]
            )
            for (effect, arm), bounds, limits in zip(
                _EFFECTS.values(), self._bounds, self._limits, strict=True
            )
        ]
        return pd.concat(parts, ignore_index=True)

    def thresholds(self) -> pd.DataFrame:
        """Return the first point of the grid at which the bounds, or their interval, hold zero.

        It is NaN where they never do.
        """
        table = pd.DataFrame(list(_EFFECTS.values()), columns=["effect", "arm"])
        for scale, (kind, ends) in product(
            self._grid, {"bounds": self._bounds, "ci": self._limits}.items()
        ):
            holds = (ends[:, 0] <= 0) & (ends[:, 1] >= 0)
            first = self._grid[scale].to_numpy()[holds.argmax(axis=1)]
            table[f"{scale}_{kind}"] = np.where(holds.any(axis=1), first, np.nan)
        return table

    def summary(self) -> Summary:
        """Return R's tables: the effects, and where their bounds first reach zero."""
        estimates = self._table.set_axis([*_ROW_NAMES, "Total Effect"])
        headers = [
            f"{name}({kind})" for _, name, _ in _SCALES.values() for kind in ("bounds", "CI")
        ]
        thresholds = self.thresholds().iloc[:, 2:].set_axis(_ROW_NAMES).set_axis(headers, axis=1)
        tables = {
            "Estimates under the Homogeneous Interaction Assumption": estimate_cells(
                estimates, self.conf_level
            ),
            "Sensitivity Parameters at Which Each Effect First Reaches Zero": number_cells(
                thresholds
            ),
        }
        title = "Causal Mediation Analysis with Confounding by an Alternative Mechanism"
        return self._lay_out(title, tables)

    def plot(
        self,
        ax: Any = None,
        *,
        type: str | Sequence[str] = "point",
        tgroup: str | Sequence[str] = _ARMS,
        effect_type: str | Sequence[str] = tuple(EFFECT_TYPES),
        xlim: tuple[float, float] | None = None,
        ylim: tuple[float, float] | None = None,
    ) -> Any:
        """Plot the estimates, or the bounds and their band against a sensitivity parameter.

        Parameters
        ----------
        ax
            The axes to draw on, one for each panel. By default, those of a new figure.
        type
            Any of "point", "sigma", "R2-residual" and "R2-total". The first is one panel. Each
            other has a panel for each effect and arm.
        tgroup
            Any of "treated", "control" and "average".
        effect_type
            Any of "indirect", "direct" and "total". The last has no sensitivity panel.
        xlim, ylim
            The limits of the sensitivity panels.

        Returns
        -------
        The axes, or an array of them if there are several panels.
        """
        types, arms = pick("type", type, ["point", *_SCALES]), pick("tgroup", tgroup, _ARMS)
        effects = [EFFECT_TYPES[e] for e in pick("effect_type", effect_type, list(EFFECT_TYPES))]
        curves = [
            (scale, list(_EFFECTS.values()).index((effect, arm)))
            for effect, scale, arm in product(effects, types, arms)
            if scale != "point" and effect != "total"
        ]
        has_points = "point" in types
        if not (curves or has_points):
            raise ArgumentError('The total effect does not depend on sigma. Use type="point".')
        count = has_points + len(curves)
        axes = canvas.new_panels(ax, count, max(len(arms), 2), 4.4, 3) if curves else [ax]
        for panel, (scale, k) in zip(axes[has_points:], curves, strict=True):
            self._plot_bounds(panel, scale, k)
            panel.set(xlim=xlim, ylim=ylim)
        if has_points:
            label = f"Effect under a homogeneous interaction ({100 * self.conf_level:g}% CI)"
            axes[0] = plot_effects(self._table, effects, arms, label, 0.0, axes[0])
        return axes[0] if len(axes) == 1 else np.array(axes)

    def _plot_bounds(self, ax: "Axes", scale: str, k: int) -> None:
        import matplotlib.pyplot as plt

        column, _, label = _SCALES[scale]
        grid, ink = self._grid[column].to_numpy(), plt.rcParams["text.color"]
        ax.fill_between(grid, *self._limits[k], color="0.5", alpha=0.3, linewidth=0)
        ax.plot(grid, self._bounds[k].T, color=ink, linewidth=1.4)
        ax.axhline(self._bounds[k, 0, 0], color=ink, linestyle="--", linewidth=0.8)
        ax.axhline(0, color="0.5", linewidth=0.8)
        canvas.label_axes(ax, label, _ROW_NAMES[k])
        ax.margins(x=0)
        ax.locator_params(axis="x", nbins=5)
