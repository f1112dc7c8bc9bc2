"""The result of `evalue`."""

from dataclasses import dataclass

import pandas as pd

from pymediate.results.names import row_names
from pymediate.summary import Summarized, Summary, lay_out, number_cells


@dataclass(frozen=True, eq=False, repr=False)
class EValues(Summarized):
    """E-values of mediation effects. It prints as its summary."""

    _table: pd.DataFrame
    conf_level: float
    _facts: dict[str, str]
    notes: tuple[str, ...]

    def tidy(self) -> pd.DataFrame:
        """Return each effect as a risk ratio, with `evalue` and `evalue_ci`.

        The second is that of the limit nearer to one, and is one if the interval holds one.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """Return the table."""
        level = f"{100 * self.conf_level:g}% CI"
        columns = {
            "estimate": "Risk Ratio",
            "conf_low": f"{level} Lower",
            "conf_high": f"{level} Upper",
            "evalue": "E-value",
            "evalue_ci": "E-value of CI",
        }
        table = self._table.set_axis(row_names(self._table))[list(columns)].rename(columns=columns)
        heading = "Unmeasured Confounding of the Mediator and the Outcome"
        return lay_out("E-values", {heading: number_cells(table)}, self._facts, self.notes)
