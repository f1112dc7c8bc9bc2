"""What the results that are one small table of effects share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy import special

from pymediate.arrays import Array
from pymediate.errors import look_up
from pymediate.inference.intervals import percentile_interval
from pymediate.results.plot import ARMS, EFFECT_TYPES, plot_effects
from pymediate.summary import Cells, Summarized, Summary, lay_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cell(name: str, column: str = "estimate") -> Any:
    """Return a read-only attribute for one number in the row under R's `name`."""
    return property(lambda result: float(result._table.at[name, column]))


def interval(name: str, ends: tuple[str, str] = ("conf_low", "conf_high")) -> Any:
    """Return a read-only attribute for a row's two limits."""
    return property(lambda result: tuple(float(result._table.at[name, end]) for end in ends))


def effect_table(labels: Mapping[str, tuple[str, str]], **columns: Any) -> pd.DataFrame:
    """Return a table for `tidy()`, given each row's name in R with its effect and its arm."""
    table = pd.DataFrame(list(labels.values()), index=list(labels), columns=["effect", "arm"])
    return table.assign(**columns)


def from_draws(draws: Array, level: float) -> dict[str, Array]:
    """Return the columns of standard errors and percentile limits."""
    low, high = percentile_interval(draws, level)
    return {"std_error": draws.std(axis=0, ddof=1), "conf_low": low, "conf_high": high}


def from_errors(estimate: Array, errors: Array, level: float) -> dict[str, Array]:
    """Return the columns of standard errors and normal limits."""
    margin = special.ndtri((1 + level) / 2) * errors
    return {"std_error": errors, "conf_low": estimate - margin, "conf_high": estimate + margin}


def pick(argument: str, given: str | Sequence[str], choices: Sequence[str]) -> list[str]:
    """Return the one or more `choices` that were given."""
    values = list(given) if isinstance(given, list | tuple) and given else [given]
    return [look_up(argument, value, {choice: choice for choice in choices}) for value in values]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TabularResult(Summarized):
    """A table of effects that prints as its summary.

    Attributes
    ----------
    nobs, n_dropped
        The rows used, and the rows of the data that were not.
    sims, n_failed
        The draws or resamples, if any, and the resamples among them that were left out.
    """

    _table: pd.DataFrame
    _facts: Mapping[str, str]
    _notes: tuple[str, ...] = ()
    nobs: int
    n_dropped: int
    sims: int | None = None
    n_failed: int = 0

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions that the summary prints."""
        failed = (
            f"{self.n_failed} of {self.sims} resamples did not determine the effects, and were "
            "left out."
        )
        return (*self._notes, *[failed] * (self.n_failed > 0))

    def tidy(self) -> pd.DataFrame:
        """Return a row for each effect and arm."""
        return self._table.reset_index(drop=True).copy()

    def summary(self) -> Summary:
        """Return R's table, with the sample and the method."""
        raise NotImplementedError

    def _lay_out(self, title: str, tables: Mapping[str, Cells]) -> Summary:
        dropped = f"{self.n_dropped} row{'s' * (self.n_dropped != 1)} dropped"
        facts = {**self._facts, "Sample Size Used": f"{self.nobs} ({dropped})"}
        facts |= {"Simulations": str(self.sims)} if self.sims else {}
        return lay_out(title, tables, facts, self.notes)


def plot_table(
    table: pd.DataFrame,
    ax: "Axes | None",
    treatment: str,
    effect_type: str | Sequence[str],
    label: str,
) -> "Axes":
    """Plot the chosen rows of a table with their intervals."""
    present = set(table["arm"][table["effect"] == "acme"])
    choices = [name for name, arms in ARMS.items() if present.issuperset(arms)]
    arms = ARMS[pick("treatment", [treatment], choices)[0]]
    effects = [EFFECT_TYPES[kind] for kind in pick("effect_type", effect_type, list(EFFECT_TYPES))]
    return plot_effects(table, effects, arms, label, 0.0, ax)
