"""The results of the analyses that follow up `mediate` with other effects."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.effects import Contrasts
from pymediate.errors import ArgumentError, listing
from pymediate.results import canvas
from pymediate.results.estimates import NUMBERS, Estimates
from pymediate.results.names import row_names
from pymediate.results.plot import plot_effects
from pymediate.summary import Summarized, Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class EffectTable(Summarized):
    """Some effects with their intervals and draws. It prints as its summary."""

    _estimates: Estimates[Any]
    _rows: pd.DataFrame
    _: KW_ONLY
    title: str
    conf_level: float
    notes: tuple[str, ...]
    _method: str
    _facts: dict[str, str]

    @property
    def scale(self) -> str:
        """How the counterfactual means are contrasted."""
        return self._contrasts.scale

    @property
    def draws(self) -> pd.DataFrame:
        """The draws, with a column for each row of the summary."""
        draws = self._estimates.draws
        return pd.DataFrame(draws.reshape(len(draws), -1), columns=row_names(self._rows), copy=True)

    def tidy(self) -> pd.DataFrame:
        """Return a row for each effect, and for each category if the outcome has them."""
        return self._table()

    def summary(self) -> Summary:
        """Return the table, with the contrast, units, sample and method."""
        table = self._shown()
        return summarize(
            self.title,
            self._method,
            table.set_axis(row_names(table)),
            conf_level=self.conf_level,
            n_draws=len(self._estimates.draws),
            facts=self._facts,
            notes=self.notes,
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the effects, but not the proportions, with their intervals."""
        effects = [e for e in self._rows["effect"].unique() if not e.startswith("prop_")]
        table, null = self._table().assign(arm="average"), self._contrasts.null[0]
        return plot_effects(table, effects, ["average"], self._axis_label, null, ax)

    @property
    def _contrasts(self) -> Contrasts:
        return self._estimates.effects

    @property
    def _axis_label(self) -> str:
        units = self._facts["Units"]
        return f"{units[0].upper()}{units[1:]} ({100 * self.conf_level:g}% CI)"

    def _table(self) -> pd.DataFrame:
        return self._rows.assign(**{n: getattr(self._estimates, n).flatten() for n in NUMBERS})

    def _shown(self) -> pd.DataFrame:
        return self._table()


class FourWayResult(EffectTable):
    """The total effect in four parts."""

    def tidy(self) -> pd.DataFrame:
        """Return the four parts and the total, with each one's `proportion` of the total."""
        table, shares = self._table(), self.proportions()
        table = table[~table["effect"].str.startswith("prop_")].reset_index(drop=True)
        own = shares["estimate"].to_numpy().reshape(len(table) // 5, -1)[:, :4]
        return table.assign(proportion=np.pad(own, [(0, 0), (0, 1)], constant_values=1).ravel())

    def proportions(self) -> pd.DataFrame:
        """Return the parts' shares, and those of interaction, of mediation and of either."""
        table = self._table()
        return table[table["effect"].str.startswith("prop_")].reset_index(drop=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EffectCurve(EffectTable):
    """Every effect of `mediate` at each `value` of a `variable`."""

    variable: str
    _is_continuous: bool

    def plot(
        self, ax: "Axes | None" = None, *, effects: Any = ("acme", "ade"), arm: str = "average"
    ) -> "Axes":
        """Plot some effects of one arm against the variable, with pointwise intervals."""
        table, wanted, is_numeric = self._table(), np.atleast_1d(effects), self._is_continuous
        is_in_arm = (table["arm"] == arm) | (table["effect"] == "total")
        table = table[table["effect"].isin(wanted) & is_in_arm]
        if table.empty or not set(wanted) <= set(table["effect"]):
            raise ArgumentError(
                f"effects must be among {listing(self._rows['effect'].unique())}, and arm one of "
                f"{listing(self._rows['arm'].unique())}; got {effects!r} and {arm!r}."
            )
        places, labels = pd.factorize(table["value"])
        table = table.assign(x=table["value"] if is_numeric else places)
        lines = table.groupby(_line_names(table), sort=False)
        are_shares = set(wanted) == {"prop_mediated"}
        names, ticks, handles = [str(name) for name, _ in lines], labels.tolist(), []
        width, height = 6.0, 3.8 + canvas.legend_height(names)
        if not is_numeric and canvas.are_slanted(ticks):
            length, thickness = canvas.extent(ticks)
            width, height = max(width, 2 + 1.7 * thickness * len(ticks)), height + 0.7 * length
        ax = canvas.new_axes(ax, width, height)
        null = 0 if are_shares else self._contrasts.null[0]
        ax.axhline(null, **canvas.NULL_LINE)
        for k, (name, rows) in enumerate(lines):
            rows = rows.sort_values("x")
            x = rows["x"] if is_numeric else rows["x"] + 0.3 * ((k + 0.5) / len(lines) - 0.5)
            style = "-" if is_numeric else "o"
            handles += ax.plot(x, rows["estimate"], style, color=f"C{k}", label=name)
            if is_numeric:
                ax.fill_between(
                    x, rows["conf_low"], rows["conf_high"], color=f"C{k}", alpha=0.2, linewidth=0
                )
            else:
                ax.vlines(x, rows["conf_low"], rows["conf_high"], f"C{k}")
        if not is_numeric:
            canvas.name_columns(ax, ticks)
        label = "Proportion mediated" if are_shares else self._axis_label
        canvas.label_axes(ax, self.variable, label)
        canvas.legend_above(ax, handles, names)
        return ax

    def _shown(self) -> pd.DataFrame:
        table = self._table()
        is_main = table["effect"].isin(["acme", "ade", "total"]) & (table["arm"] == "average")
        table = table[is_main]
        lines = pd.factorize(_line_names(table))[0]
        return table.iloc[np.argsort(lines, kind="stable")]


def _line_names(table: pd.DataFrame) -> Array:
    return np.array(row_names(table.drop(columns=["value", "arm"])))
