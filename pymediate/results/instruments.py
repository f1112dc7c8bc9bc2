"""The results of `ivmediate` and `mediate_tsls`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.errors import ArgumentError, listing
from pymediate.results.plot import EFFECT_TYPES
from pymediate.results.tabular import TabularResult, cell, interval, plot_table
from pymediate.summary import Summary, estimate_cells, number_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOCAL_LABELS = {
    "dc0": ("acme", "control"),
    "dc1": ("acme", "treated"),
    "zc0": ("ade", "control"),
    "zc1": ("ade", "treated"),
    "tauc": ("total", "average"),
}
TSLS_LABELS = {
    "d": ("acme", "average"),
    "z": ("ade", "average"),
    "tau": ("total", "average"),
    "n": ("prop_mediated", "average"),
}
_LOCAL_NAMES = ["LACME (control)", "LACME (treated)", "LANDE (control)", "LANDE (treated)", "LATE"]
_TSLS_NAMES = ["ACME", "ADE", "Total Effect", "Prop. Mediated"]


def _local_fields(name: str) -> tuple[Any, Any, Any]:
    k = list(LOCAL_LABELS).index(name)

    def limits(result: "IvMediationResult") -> Any:
        by_level = np.array([ends[:, k] for ends in result._limits.values()]).T
        return tuple(by_level[:, 0].tolist()) if len(result._limits) == 1 else by_level

    return (
        cell(name),
        property(lambda result: limits(result) if result._limits else None),
        property(lambda result: None if result._draws is None else result._draws[:, k].copy()),
    )


def _tsls_fields(name: str) -> tuple[Any, Any, Any, Any]:
    return cell(name), interval(name), cell(name, "p_value"), cell(name, "std_error")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IvMediationResult(TabularResult):
    """Mediation effects among compliers.

    R's fields are `dc0`, `dc1` (LACME), `zc0`, `zc1` (LANDE) and `tauc` (LATE). Each has an
    interval and draws, as in `dc0_ci` and `dc0_sims`, or None where they were not asked for. With
    several confidence levels an interval has a column for each. R's counts of rows that could not
    be integrated, as in `dc0_issue` and `dc0_inf`, are zero: no row is ever left out.

    Attributes
    ----------
    complier_share, first_stage_f
        The average effect of the encouragement on the treatment, and its F statistic.
    """

    enc: str
    treat: str
    mediator: str
    boot: bool
    conf_level: float | tuple[float, ...]
    complier_share: float
    first_stage_f: float
    _limits: Mapping[float, Array]
    _draws: Array | None

    dc0, dc0_ci, dc0_sims = _local_fields("dc0")
    dc1, dc1_ci, dc1_sims = _local_fields("dc1")
    zc0, zc0_ci, zc0_sims = _local_fields("zc0")
    zc1, zc1_ci, zc1_sims = _local_fields("zc1")
    tauc, tauc_ci, tauc_sims = _local_fields("tauc")
    dc0_issue = dc1_issue = zc0_issue = zc1_issue = dc0_inf = dc1_inf = zc0_inf = zc1_inf = 0

    def tidy(self, conf_level: float | None = None) -> pd.DataFrame:
        """Return a row for each effect and arm, at one of the levels: by default, the first."""
        if not self._limits:
            return super().tidy()
        low, high = self._limits[self._level(conf_level)]
        return super().tidy().assign(conf_low=low, conf_high=high)

    def summary(self, conf_level: float | None = None) -> Summary:
        """Return R's table, with the sample and the method."""
        table = self.tidy(conf_level).set_axis(_LOCAL_NAMES)
        title = "Causal Mediation Analysis with Treatment Noncompliance"
        if not self._limits:
            return self._lay_out(title, {"Point Estimates": _bare_cells(table)})
        method = "Nonparametric Bootstrap" if self.boot else "Quasi-Bayesian"
        cells = estimate_cells(table, self._level(conf_level))
        return self._lay_out(title, {f"{method} Confidence Intervals": cells})

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        treatment: str = "both",
        effect_type: str | Sequence[str] = tuple(EFFECT_TYPES),
        conf_level: float | None = None,
    ) -> "Axes":
        """Plot any of the "indirect", "direct" and "total" effects, in one arm or in "both"."""
        label = "Effect among compliers"
        label += f" ({100 * self._level(conf_level):g}% CI)" if self._limits else ""
        return plot_table(self.tidy(conf_level), ax, treatment, effect_type, label)

    def _level(self, level: float | None) -> float:
        if level is not None and level not in list(self._limits):
            raise ArgumentError(
                f"conf_level={level!r} is not among the levels computed, {listing(self._limits)}. "
                "Pass it to ivmediate."
            )
        return next(iter(self._limits)) if level is None else level


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TslsResult(TabularResult):
    """Mediation effects by two-stage least squares.

    R's fields are `d0`, `d1` (ACME), `z0`, `z1` (ADE), `n0`, `n1` (proportion mediated) and
    `tau_coef`. The arms are equal, as are the averages such as `d_avg`. Each has an interval, a
    p-value and a standard error, as in `d1_ci`, `d1_p`, `d1_se` and `tau_se`.

    Attributes
    ----------
    first_stage_f
        The effective F statistic of the instruments.
    """

    treat: str
    mediator: str
    boot: bool
    conf_level: float
    n_clusters: int | None
    first_stage_f: float

    d0, d0_ci, d0_p, d0_se = d1, d1_ci, d1_p, d1_se = _tsls_fields("d")
    z0, z0_ci, z0_p, z0_se = z1, z1_ci, z1_p, z1_se = _tsls_fields("z")
    n0, n0_ci, n0_p, n0_se = n1, n1_ci, n1_p, n1_se = _tsls_fields("n")
    d_avg, d_avg_ci, d_avg_p, d_avg_se = _tsls_fields("d")
    z_avg, z_avg_ci, z_avg_p, z_avg_se = _tsls_fields("z")
    n_avg, n_avg_ci, n_avg_p, n_avg_se = _tsls_fields("n")
    tau_coef, tau_ci, tau_p, tau_se = _tsls_fields("tau")
    interaction = False

    def summary(self) -> Summary:
        """Return R's table, with the sample and the method."""
        table = self._table.set_axis(_TSLS_NAMES)
        title = "Causal Mediation Analysis by Two-Stage Least Squares"
        if np.isnan(self.tau_se):
            return self._lay_out(title, {"Point Estimates": _bare_cells(table)})
        if self.sims is None:
            cells = estimate_cells(table, self.conf_level)
            return self._lay_out(title, {"Normal Confidence Intervals": cells})
        cells = estimate_cells(table, self.conf_level, 2 / (self.sims - self.n_failed))
        return self._lay_out(title, {"Percentile Bootstrap Confidence Intervals": cells})

    def plot(
        self, ax: "Axes | None" = None, *, effect_type: str | Sequence[str] = tuple(EFFECT_TYPES)
    ) -> "Axes":
        """Plot any of the "indirect", "direct" and "total" effects with their intervals."""
        label = f"Effect ({100 * self.conf_level:g}% CI)"
        return plot_table(self._table, ax, "average", effect_type, label)


def _bare_cells(table: pd.DataFrame) -> list[list[str]]:
    return number_cells(table[["estimate"]].rename(columns=str.capitalize))
