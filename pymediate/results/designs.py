"""The results of the experimental designs: estimates of the ACME, or bounds on it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pymediate.results import canvas
from pymediate.results.plot import plot_effects
from pymediate.results.tabular import TabularResult, cell, interval
from pymediate.summary import Summary, estimate_cells, number_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ARMS = {"d0": ("acme", "control"), "d1": ("acme", "treated")}
COMPLIER_ARMS = {"d0_p": ("complier_acme", "control"), "d1_p": ("complier_acme", "treated")}
_TITLE = "Design-Based Causal Mediation Analysis"
_DESIGNS = {
    "SED.NP.NOSI": "Single Experiment Design without Sequential Ignorability",
    "SED.NP.SI": "Single Experiment Design with Sequential Ignorability",
    "PD": "Parallel Design (Interaction Allowed)",
    "PD.NINT": "Parallel Design (with No Interaction Assumption)",
    "PED": "Parallel Encouragement Design",
    "CED": "Crossover Encouragement Design",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DesignEstimates(TabularResult):
    """The ACME under control and under treatment, as `d0` and `d1`, with `d0_ci` and `d1_ci`."""

    design: str
    conf_level: float
    boot: bool

    d0, d0_ci, d1, d1_ci = cell("d0"), interval("d0"), cell("d1"), interval("d1")

    def summary(self) -> Summary:
        """Return R's table, with the sample and the method."""
        names = [f"{self._name} ({arm})" for arm in self._table["arm"]]
        cells = estimate_cells(self._table.set_axis(names), self.conf_level)
        return self._lay_out(_TITLE, {_DESIGNS[self.design]: cells})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the two estimates with their intervals."""
        label = f"{self._name} ({100 * self.conf_level:g}% CI)"
        return plot_effects(self._table, ["acme"], ["treated", "control"], label, 0.0, ax)

    @property
    def _name(self) -> str:
        return "Pliable ACME" if self.design == "CED" else "ACME"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DesignBounds(TabularResult):
    """Sharp bounds on the ACME under control and under treatment, as the pairs `d0` and `d1`."""

    design: str

    d0, d1 = (interval(name, ("lower", "upper")) for name in ARMS)

    def summary(self) -> Summary:
        """Return R's table, with the sample."""
        bounds = self._table[["lower", "upper"]].set_axis(["Lower Bound", "Upper Bound"], axis=1)
        cells = number_cells(bounds.set_axis(self._row_names()))
        return self._lay_out(_TITLE, {_DESIGNS[self.design]: cells})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each pair of bounds as a bar."""
        import matplotlib.pyplot as plt

        names, label = self._row_names(), "Sharp bounds, without sampling error"
        ax = canvas.new_axes(ax, *canvas.rows_size(names, label, 0.5))
        ax.axvline(0, **canvas.NULL_LINE)
        for place, ends in enumerate(self._table[["lower", "upper"]].to_numpy()):
            ax.plot(ends, [place, place], "|-", color=plt.rcParams["text.color"], markersize=10)
        canvas.name_rows(ax, names, label)
        return ax

    def _row_names(self) -> list[str]:
        names = {"acme": "Population ACME" if self.design == "PED" else "ACME"}
        rows = zip(self._table["effect"], self._table["arm"], strict=True)
        return [f"{names.get(effect, 'Complier ACME')} ({arm})" for effect, arm in rows]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EncouragementBounds(DesignBounds):
    """Those bounds, and the compliers' as `d0_p` and `d1_p`. As in R, these are not p-values."""

    d0_p, d1_p = (interval(name, ("lower", "upper")) for name in COMPLIER_ARMS)
