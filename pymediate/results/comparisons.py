"""The result of `test_tmint` and `test_modmed`."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.results.plot import plot_effects
from pymediate.summary import Summarized, Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarized):
    """Tests that two effects are equal. It prints as its summary, which has a line for each.

    R's fields `statistic`, `p_value` and `conf_int` are numbers if there is one test, and else
    arrays that follow `names`. Indexing or iterating gives the tests one at a time.

    Attributes
    ----------
    method
        What was tested.
    null_value
        0 for differences of effects, and 1 for their ratios, which a ratio scale gives.
    """

    _table: pd.DataFrame
    _draws: Array
    _shown: tuple[tuple[int, str], ...]
    _: KW_ONLY
    method: str
    null_value: float
    conf_level: float
    notes: tuple[str, ...]
    _compared: str
    _facts: dict[str, str]
    alternative: str = "two-sided"

    @property
    def names(self) -> tuple[str, ...]:
        """The effect that each test is of."""
        return tuple(name for _, name in self._shown)

    @property
    def statistic(self) -> Any:
        """The estimated difference or ratio."""
        return self._column("estimate")

    @property
    def p_value(self) -> Any:
        """The two-sided p-value of `null_value`."""
        return self._column("p_value")

    @property
    def conf_int(self) -> tuple[Any, Any]:
        """The percentile limits or, after the delta method, the normal ones."""
        return self._column("conf_low"), self._column("conf_high")

    @property
    def draws(self) -> pd.DataFrame:
        """The draws of each statistic."""
        return pd.DataFrame(self._draws[:, self._rows], columns=list(self.names))

    def tidy(self) -> pd.DataFrame:
        """Return a row for each effect that was compared, with the columns of `mediate`'s."""
        return self._table.copy()

    def summary(self) -> Summary:
        """Return a line for each test, with what was compared."""
        return summarize(
            self.method,
            self._compared,
            self._table.iloc[self._rows].set_axis(list(self.names)),
            conf_level=self.conf_level,
            n_draws=len(self._draws),
            facts=self._facts,
            notes=self.notes,
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the statistics with their intervals."""
        rows = self._table.iloc[sorted(self._rows)]
        label = f"{self._compared} ({100 * self.conf_level:g}% CI)"
        arms = list(rows["arm"].unique())
        is_short = rows.groupby("effect")["arm"].nunique().max() == 1
        rows, arms = (rows.assign(arm="average"), ["average"]) if is_short else (rows, arms[::-1])
        effects = list(rows["effect"].unique())
        return plot_effects(rows, effects, arms, label, self.null_value, ax)

    def __len__(self) -> int:
        return len(self._shown)

    def __getitem__(self, position: int) -> "Comparison":
        row, name = self._shown[position]
        table = self._table.iloc[[row]].reset_index(drop=True)
        return replace(self, _table=table, _draws=self._draws[:, [row]], _shown=((0, name),))

    def __iter__(self) -> Iterator["Comparison"]:
        return (self[position] for position in range(len(self)))

    @property
    def _rows(self) -> list[int]:
        return [row for row, _ in self._shown]

    def _column(self, name: str) -> Any:
        values = np.asarray(self._table[name])[self._rows]
        return values if len(values) > 1 else float(values[0])
