"""The coefficients of a many-to-many-to-many fit, and all that follows from them alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.design.columns import as_frame, read_table
from pymediate.design.covariates import Covariates
from pymediate.design.numbers import as_matrix
from pymediate.engine.mmm.fitting import Stages
from pymediate.engine.mmm.paths import count_paths, strongest_paths
from pymediate.engine.mmm.study import Penalty, Study
from pymediate.errors import ArgumentError, suggestion
from pymediate.results.arguments import whole_number
from pymediate.results.mmm import plots
from pymediate.results.mmm.report import summarize_fit
from pymediate.results.mmm.tables import labelled, labels
from pymediate.summary import Summarized, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PATHS, MOST_PLOTTED = 5_000_000, 200


@dataclass(frozen=True, repr=False, eq=False)
class MMMFit(Summarized):
    """Penalised coefficients in the data's units. Each table is a fresh copy."""

    _study: Study
    _penalty: Penalty
    _stages: Stages
    _covariates: Covariates
    _rows: "pd.Index[Any]"
    n_dropped: int

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._study.y)

    @property
    def alpha(self) -> pd.DataFrame:
        """The effects of the exposures on the mediators."""
        return labelled(self._stages.alpha, self._study, "exposure", "mediator")

    @property
    def beta(self) -> pd.DataFrame:
        """The effects of the mediators on the outcomes."""
        return labelled(self._stages.beta, self._study, "mediator", "outcome")

    @property
    def gamma(self) -> pd.DataFrame:
        """The direct effects of the exposures on the outcomes."""
        return labelled(self._stages.gamma, self._study, "exposure", "outcome")

    @property
    def indirect(self) -> pd.DataFrame:
        """The effects of the exposures on the outcomes through all mediators: alpha @ beta."""
        return labelled(self._stages.indirect, self._study, "exposure", "outcome")

    @property
    def zeta(self) -> pd.DataFrame:
        """The intercepts and covariates' coefficients of the mediators."""
        return labelled(self._stages.first.covariates, self._study, "covariate", "mediator")

    @property
    def eta(self) -> pd.DataFrame:
        """The intercepts and covariates' coefficients of the outcomes."""
        return labelled(self._stages.second.covariates, self._study, "covariate", "outcome")

    @property
    def strength(self) -> "pd.Series[float]":
        """The strength of the penalty in the model of each mediator and outcome."""
        values = np.concatenate([self._stages.first.strength, self._stages.second.strength])
        names = pd.Index(self._study.mediators + self._study.outcomes, tupleize_cols=False)
        return pd.Series(values, names, name="strength")

    def effects(self, change: "Mapping[Any, float] | pd.Series[float]") -> pd.DataFrame:
        """Return each outcome's direct, indirect and total effect of a change in the exposures.

        `change` maps exposures to how much they rise. The others stay as they are.
        """
        if not isinstance(change, Mapping | pd.Series):
            raise ArgumentError(
                f"change must map exposures to amounts, such as {{{self._study.exposures[0]!r}: 1}}"
                f"; got a {type(change).__name__}."
            )
        position = {name: k for k, name in enumerate(self._study.exposures)}
        delta = np.zeros(len(position))
        for name, amount in change.items():
            if name not in position:
                raise ArgumentError(f"{name!r} is not an exposure. {suggestion(name, position)}")
            if not (isinstance(amount, Real) and np.isfinite(float(amount))):
                raise ArgumentError(f"The change in {name!r} must be a number; got {amount!r}.")
            if amount and self._stages.first.original[position[name]] != position[name]:
                raise ArgumentError(
                    f"{name!r} is constant or repeats other columns, so the data cannot tell its "
                    "effect. Leave it out of the change."
                )
            delta[position[name]] += amount
        direct, indirect = delta @ self._stages.gamma, delta @ self._stages.indirect
        effects = {"direct": direct, "indirect": indirect, "total": direct + indirect}
        return pd.DataFrame(effects, labels(self._study, "outcome"))

    def paths(self, top: int | None = 100, *, standardized: bool = False) -> pd.DataFrame:
        """Return the `top` nonzero paths from an exposure through a mediator to an outcome.

        They are ranked by the size of `estimate`, which is alpha times beta, or of
        `standardized`, which is in standard deviations of the exposure and the outcome.
        `top=None` gives all of them.
        """
        study, alpha, beta = self._study, self._stages.alpha, self._stages.beta
        if top is None and (top := max(count_paths(alpha, beta), 1)) > MOST_PATHS:
            raise ArgumentError(f"There are {top:,} paths. Pass top, up to {MOST_PATHS:,}.")
        of_x, of_y = study.standardizers()
        ranked = (alpha * of_x[:, None], beta * of_y) if standardized else (alpha, beta)
        j, k, t = strongest_paths(*ranked, whole_number("top", top, 1, MOST_PATHS))
        return pd.DataFrame(
            {
                "exposure": labels(study, "exposure")[j],
                "mediator": labels(study, "mediator")[k],
                "outcome": labels(study, "outcome")[t],
                "alpha": alpha[j, k],
                "beta": beta[k, t],
                "estimate": alpha[j, k] * beta[k, t],
                "standardized": alpha[j, k] * beta[k, t] * of_x[j] * of_y[t],
            }
        )

    def predict(self, new_data: Any = None, *, observed_mediators: bool = False) -> pd.DataFrame:
        """Predict the outcomes from the exposures and covariates, by default of the rows used.

        With `observed_mediators`, the mediators are read too, and not predicted. A row that
        lacks a value gets NaN.
        """
        study, outcomes = self._study, labels(self._study, "outcome")
        if new_data is None:
            known = study.m if observed_mediators else None
            return pd.DataFrame(self._stages.predict(study.x, study.z, known), self._rows, outcomes)
        frame, mediators = as_frame(new_data), study.mediators if observed_mediators else []
        roles = {"exposures": study.exposures, "mediators": mediators}
        table = read_table(frame, {**roles, "adjust": self._covariates.variables}).dropna()
        predicted = np.full((frame.n_rows, len(outcomes)), np.nan)
        if len(table):
            x, z = as_matrix(table, study.exposures), self._covariates.matrix(table)
            m = as_matrix(table, mediators) if observed_mediators else None
            predicted[table.index] = self._stages.predict(x, z, m)
        return pd.DataFrame(predicted, frame.index, outcomes)

    def plot(
        self, ax: "Axes | None" = None, *, top: int = 30, standardized: bool = False
    ) -> "Axes":
        """Draw a heat map of `indirect`, for the `top` exposures and outcomes by largest effect."""
        top = whole_number("top", top, 1, MOST_PLOTTED)
        effects = self.indirect * (np.outer(*self._study.standardizers()) if standardized else 1)
        return plots.heat_map(effects, top, standardized, ax)

    def plot_paths(
        self, ax: "Axes | None" = None, *, top: int = 15, standardized: bool = False
    ) -> "Axes":
        """Draw the `top` paths as bars."""
        paths = self.paths(whole_number("top", top, 1, MOST_PLOTTED), standardized=standardized)
        return plots.path_bars(paths, standardized, ax)

    def summary(self) -> Summary:
        """Return the largest indirect effects and paths, and how the fit was made."""
        paths = self.paths(10, standardized=True)
        return summarize_fit(self._study, self._penalty, self._stages, paths, self.n_dropped)
