"""The result of `attribute`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.attribution import COLUMNS, Attribution, Mixture
from pymediate.errors import ArgumentError, EstimationError
from pymediate.models.attribution import queries
from pymediate.models.attribution.classes import N_CELLS, class_codes
from pymediate.models.attribution.mixture import split as split_table
from pymediate.results.attribution import notes, plots
from pymediate.results.attribution.evidence import describe, read_evidence
from pymediate.results.attribution.variables import Variables, setting
from pymediate.summary import Summarized, Summary, lay_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_JOINT_CLASSES = {"0001": 0, "synergistic": 0, "0111": 1, "parallel": 1}
_CURVE_POINTS = 120


@dataclass(frozen=True, eq=False, repr=False)
class AttributionResult(Summarized):
    """The response classes of two exposures, to be asked about any evidence.

    A class is the outcome under neither exposure, the second, the first and both, such as "0001".
    `given` is a dict from column names to observed values. The secondary outcome takes a value or
    a (low, high) pair. A frame gives one answer for each of its rows.
    """

    _fit: Attribution
    _variables: Variables
    conf_level: float
    n_dropped: int
    _broken: tuple[tuple[int, int], ...]

    def probabilities(self, given: Any = None) -> pd.DataFrame:
        """Return each class's probability, its sharp bounds and its interval."""
        return self._classes(given).drop(columns="std_error")

    def responsibility(self, given: Any = None, *, split: Any = 0.5) -> pd.DataFrame:
        """Share the blame for a case among the two exposures and "other" causes.

        `split` is the first exposure's part in the two joint classes: one number, or a dict with
        the keys "synergistic" and "parallel". A frame's rows without the outcome get NaN.
        """
        scores = queries.responsibility_scores(self._fit.monotone, *_read_split(split))
        evidence, people = self._read(given)
        is_case = evidence.outcome != 0
        if people is None and not is_case.all():
            raise ArgumentError(
                "Responsibility is for an outcome that occurred, and given has "
                f"{setting(self._variables.outcome, 0)}. Use probabilities or counterfactuals."
            )
        causes = [self._variables.first.name, self._variables.second.name]
        causes.append("other causes" if "other" in causes else "other")
        evidence = replace(evidence, outcome=np.ones_like(evidence.outcome))
        table = self._table(scores, evidence, people, pd.Index(causes, name="cause"))
        table.loc[np.repeat(~is_case, len(causes))] = np.nan
        return table.drop(columns="std_error")

    def counterfactuals(self, given: Any = None) -> pd.DataFrame:
        """Return the probability that the outcome would occur under each pair of exposures.

        For a case, one minus it is the probability that the exposures removed were necessary.
        """
        scores = queries.counterfactual_scores(self._fit.monotone)
        index = pd.Index(["00", "01", "10", "11"], name="exposures")
        labels = [self._variables.cell(cell) for cell in range(N_CELLS)]
        return self._table(scores, *self._read(given), index, labels).drop(columns="std_error")

    def predict(self, data: Any) -> pd.DataFrame:
        """Return the estimates alone, with a row for each person and a column for each class."""
        evidence, people = self._read(data)
        estimates = self._fit.estimates(queries.class_scores(self._fit.monotone), evidence)
        return pd.DataFrame(estimates, index=people, columns=self._codes)

    def tidy(self, given: Any = None) -> pd.DataFrame:
        """Return `probabilities` with standard errors, and the index as columns."""
        return self._classes(given).reset_index()

    def summary(self, given: Any = None) -> Summary:
        """Return the classes' probabilities in percent, with the setting and any cautions."""
        table = self._classes(_one_group(given, "summary"))
        level, columns = f"{100 * self.conf_level:g}% CI", {"Bounds": ["lower", "upper"]}
        if self._fit.refits is not None:
            columns[level] = ["conf_low", "conf_high"]
        rows = [
            [
                f"{code}  {row['label']}",
                f"{100 * row['estimate']:.2f}",
                *("{:.2f} to {:5.2f}".format(*100 * row[ends]) for ends in columns.values()),
                "",
            ]
            for code, row in table.iterrows()
        ]
        facts = notes.facts(self._fit, self._variables, self.n_dropped)
        if self._fit.mixture is not None:
            facts["Fit"] = (
                f"log likelihood {self.loglik:.1f}, AIC {self.aic:.1f}, BIC {self.bic:.1f}"
            )
        method = "entropy" if self._fit.mixture is None else "likelihood"
        heading = f"Percent in each class, given {describe(given) or 'no evidence'}"
        return lay_out(
            f"Attribution of {self._variables.outcome.name}, by maximum {method}",
            {heading: [["Class, and when the outcome occurs", "Estimate", *columns, ""], *rows]},
            facts,
            list(notes.notes(self._fit, self._variables, self._broken, table)),
        )

    def plot(self, given: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the classes' probabilities with their bounds and intervals."""
        table = self._classes(_one_group(given, "plot"))
        label = f"Probability given {describe(given)}" if describe(given) else "Share of everyone"
        return plots.plot_shares(table, label, self.conf_level, ax)

    def plot_secondary(self, outcome: Any = True, *, ax: Any = None) -> Array:
        """Plot the classes' probabilities against the secondary outcome, in each exposure cell.

        The panels are about cases, unless `outcome` says otherwise. Returns 2 by 2 Axes.
        """
        table = self._mixture("plot_secondary").best.table
        rows, variables = self._fit.rows, self._variables
        code, scores = variables.outcome.code(outcome), queries.class_scores(self._fit.monotone)
        seen = rows.secondary[rows.outcome == code]
        grid = np.linspace(seen.min(), seen.max(), _CURVE_POINTS)
        labels = [f"{name} {variables.label(name)}" for name in self._codes]
        panels = []
        for cell in range(N_CELLS):
            first, second, y = np.array([[cell // 2], [cell % 2], [code]])
            group = replace(queries.Evidence.nothing(), first=first, second=second, outcome=y)
            values = self._fit.curves(scores, group, table, grid)
            curves = pd.DataFrame(values, rows.centre + rows.scale * grid, labels)
            title = f"{variables.cell(cell)}, {setting(variables.outcome, code)}"
            panels.append((title, None if values is None else curves))
        return plots.plot_curves(panels, str(variables.secondary), ax)

    @property
    def nobs(self) -> int:
        """The number of people."""
        return int(self._fit.rows.counts.sum())

    @property
    def identified(self) -> bool:
        """Whether a secondary outcome pins the shares down. If not, rely on the bounds."""
        return self._fit.mixture is not None and self._fit.mixture.is_identified

    @property
    def notes(self) -> list[str]:
        """The cautions that the summary prints."""
        return list(notes.notes(self._fit, self._variables, self._broken, self._shares))

    @property
    def components(self) -> str:
        """The restriction on the normal components that was used."""
        return self._mixture("components").best.layout.components

    @property
    def models(self) -> pd.DataFrame:
        """The fit under each restriction that was tried."""
        fits = self._mixture("A likelihood").candidates
        table = pd.DataFrame(
            {
                "loglik": [fit.log_likelihood - self._log_units for fit in fits],
                "n_parameters": [fit.layout.n_parameters for fit in fits],
                "aic": [fit.criterion(2) + 2 * self._log_units for fit in fits],
                "bic": [fit.criterion(np.log(self.nobs)) + 2 * self._log_units for fit in fits],
            }
        )
        return table.set_axis(pd.Index([fit.layout.components for fit in fits], name="components"))

    @property
    def loglik(self) -> float:
        """The log likelihood of both outcomes, given the exposures and covariates."""
        return float(self.models["loglik"][self.components])

    @property
    def aic(self) -> float:
        """Akaike's criterion. Compare it between fits with and without monotonicity."""
        return float(self.models["aic"][self.components])

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return float(self.models["bic"][self.components])

    @property
    def history(self) -> Array:
        """The penalized log likelihood at each step of the climb to the estimate."""
        return self._mixture("history").best.history - self._log_units

    @property
    def distributions(self) -> pd.DataFrame:
        """The secondary outcome by exposures and class: its mean at average covariates, and SD."""
        rows = self._fit.rows
        _, means, log_variances = split_table(self._mixture("distributions").best.table)
        columns = {
            "mean": rows.centre + rows.scale * means[..., 0].ravel(),
            "sd": abs(rows.scale) * np.exp(log_variances / 2).ravel(),
        }
        cells = pd.Index(["00", "01", "10", "11"], name="exposures")
        return pd.DataFrame(columns, pd.MultiIndex.from_product([cells, self._codes]))

    @property
    def _codes(self) -> "pd.Index[Any]":
        return pd.Index(class_codes(self._fit.monotone), name="class")

    @property
    def _log_units(self) -> float:
        return float(self.nobs * np.log(abs(self._fit.rows.scale)))

    @cached_property
    def _shares(self) -> pd.DataFrame:
        return self._classes({})

    def _mixture(self, wanted: str) -> Mixture:
        if self._fit.mixture is None:
            raise _NoSecondaryError(f"{wanted} needs a secondary outcome. Pass secondary.")
        return self._fit.mixture

    def _read(self, given: Any) -> tuple[queries.Evidence, "pd.Index[Any] | None"]:
        return read_evidence(given, self._variables, self._fit.rows)

    def _classes(self, given: Any) -> pd.DataFrame:
        if given is None:
            return self._shares.copy()
        labels = [self._variables.label(code) for code in self._codes]
        scores = queries.class_scores(self._fit.monotone)
        return self._table(scores, *self._read(given), self._codes, labels)

    def _table(
        self,
        scores: Array,
        evidence: queries.Evidence,
        people: "pd.Index[Any] | None",
        index: "pd.Index[Any]",
        labels: Sequence[str] = (),
    ) -> pd.DataFrame:
        answer = self._fit.answer(scores, evidence, self.conf_level)
        if people is not None:
            index = pd.MultiIndex.from_product(
                [people.to_flat_index(), index], names=["row", index.name]
            )
        elif np.isnan(answer[..., 0]).any():
            raise EstimationError(
                "The estimated probability of this evidence is zero, as nobody with those "
                "exposures has that outcome. Ask about other evidence."
            )
        table = pd.DataFrame(answer.reshape(-1, len(COLUMNS)), index, list(COLUMNS))
        if labels:
            table.insert(0, "label", list(labels) * len(answer))
        return table


class _NoSecondaryError(ArgumentError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work on any result."""


def _one_group(given: Any, method: str) -> Any:
    if not (given is None or isinstance(given, Mapping | pd.Series)):
        raise ArgumentError(
            f"{method} takes a dict as given. Use probabilities for a frame, and ax= for Axes."
        )
    return given


def _read_split(split: Any) -> list[float]:
    parts = [0.5, 0.5]
    items = split if isinstance(split, Mapping) else {"0001": split, "0111": split}
    for name, part in items.items():
        if name not in _JOINT_CLASSES or not (isinstance(part, Real) and 0 <= float(part) <= 1):
            raise ArgumentError(
                "split is the first exposure's part of a joint class: a number from 0 to 1, or a "
                f'dict such as {{"synergistic": 0.7, "parallel": 0.5}}; got {split!r}.'
            )
        parts[_JOINT_CLASSES[name]] = float(part)
    return parts
