"""What `mediate_regts` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from pymediate.arrays import Array
from pymediate.design.columns import as_names
from pymediate.errors import ArgumentError, suggestion
from pymediate.results.regts import plots, tables
from pymediate.summary import Summarized, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIMENSIONS = {
    "direct": ["exposure"],
    "indirect": ["exposure", "mediator"],
    "total_indirect": ["exposure"],
    "total": ["exposure"],
    "alpha": ["exposure"],
    "beta": ["mediator"],
    "gamma": ["exposure", "mediator"],
    "covariance": ["mediator", "other_mediator"],
}


class Predictive(Protocol):
    """The fitted model, which checks the arguments of a prediction and makes it."""

    def table(
        self, data: Any, cutoff: Any, level: float, n_jobs: Any, progress: Any
    ) -> pd.DataFrame: ...

    def simulate(self, data: Any, rng: Any) -> pd.DataFrame: ...


@dataclass(frozen=True, eq=False, repr=False)
class RegtsResult(Summarized):
    """The posterior of each exposure's direct, indirect and total effects.

    Attributes
    ----------
    exposures, mediators, outcome
        The columns' names.
    nobs, conf_level
        The number of rows used, and the mass of the intervals.
    """

    exposures: tuple[Any, ...]
    mediators: tuple[Any, ...]
    outcome: Any
    nobs: int
    conf_level: float
    _table: pd.DataFrame
    _effects: Array
    _parameters: Mapping[str, Array]
    _predictive: Predictive
    _facts: Mapping[str, str]
    _notes: tuple[str, ...]

    def tidy(self) -> pd.DataFrame:
        """Return each effect's posterior mean and SD, highest-density interval and diagnostics."""
        return self._table.copy()

    def summary(self) -> Summary:
        """Return the effects as text, with a warning if the chains have not mixed."""
        return tables.summarize_effects(self._table, self.conf_level, self._facts, self._notes)

    @property
    def has_mixed(self) -> bool:
        """Whether every effect has an R-hat of at most 1.01, and 400 effective draws."""
        return not tables.unmixed(self._table).any()

    @property
    def draws(self) -> pd.DataFrame:
        """The effects' draws by chain and draw, with a column for each row of `tidy()`."""
        count, chains, draws = self._effects.shape
        index = pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])
        keys = [[("" if v is None else v) for v in self._table[key]] for key in tables.KEYS]
        columns = pd.MultiIndex.from_arrays(keys, names=tables.KEYS)
        return pd.DataFrame(self._effects.reshape(count, -1).T, index, columns, copy=True)

    @property
    def posterior(self) -> dict[str, Array]:
        """The draws of the effects and the parameters, as [chain, draw, exposure, mediator].

        `alpha` leads from exposures to the outcome, `gamma` from exposures to mediators and `beta`
        from mediators to the outcome. `sigma` and `covariance` describe the errors.
        """
        effects = self._effects.reshape(-1, len(self.exposures), *self._effects.shape[1:])
        effects = effects.transpose(2, 3, 1, 0)
        arrays = {
            "direct": effects[..., 0],
            "indirect": effects[..., 1:-2],
            "total_indirect": effects[..., -2],
            "total": effects[..., -1],
            **self._parameters,
        }
        return {name: array.copy() for name, array in arrays.items()}

    def to_arviz(self) -> Any:
        """Return `posterior` as the labelled DataTree that ArviZ works on."""
        try:
            from arviz_base import from_dict
        except ImportError as error:
            raise ImportError(
                "to_arviz needs arviz-base: pip install 'pymediate-causal[arviz]'. "
                "The same draws are in .posterior."
            ) from error
        exposures, mediators = list(map(str, self.exposures)), list(map(str, self.mediators))
        names = {"exposure": exposures, "mediator": mediators, "other_mediator": mediators}
        return from_dict({"posterior": self.posterior}, coords=names, dims=_DIMENSIONS)

    def predict(
        self,
        new_data: Any,
        *,
        cutoff: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Describe a new person's outcome at given exposures and covariates.

        The mediators follow the exposures, so any in `new_data` are ignored. The columns are the
        predictive mean, SD and highest-density interval, and `prob_above` the `cutoff`. For a
        binary outcome they describe its chance.
        """
        return self._predictive.table(new_data, cutoff, self.conf_level, n_jobs, progress)

    def predictive_draws(self, new_data: Any, *, rng: Any = None) -> pd.DataFrame:
        """Simulate outcomes: a row for each posterior draw, a column for each row of `new_data`."""
        return self._predictive.simulate(new_data, rng)

    def plot(
        self,
        effect: Any = None,
        *,
        exposure: Any = None,
        mediator: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a forest plot. Each argument is one name or several, as in `tidy()`.

        The default is the direct and total indirect effects, or those through the mediators that
        are named. Of many exposures, the clearest 60 show.
        """
        if effect is None and mediator is None:
            effect = ["direct", "total_indirect"]
        label = f"Effect {self._facts['Effects']}\n{100 * self.conf_level:g}% HPD intervals"
        label += "; filled markers exclude zero"
        return plots.plot_forest(self._select(effect, exposure, mediator), label, ax)

    def plot_trace(
        self, effect: Any = None, *, exposure: Any = None, mediator: Any = None, ax: Any = None
    ) -> Array:
        """Draw the chains of the four effects that mixed worst, of those named. Returns Axes."""
        rows = self._select(effect, exposure, mediator)
        rows = rows.loc[tables.shortfall(rows).nlargest(plots.MOST_TRACES).index]
        return plots.plot_traces(rows, self._effects[rows.index], ax)

    def _select(self, effect: Any, exposure: Any, mediator: Any) -> pd.DataFrame:
        rows = self._table
        for key, given in zip(tables.KEYS, (effect, exposure, mediator), strict=True):
            known = self._table[key].dropna().unique().tolist()
            for name in as_names(given):
                if name not in known:
                    raise ArgumentError(f"There is no {key} {name!r}. {suggestion(name, known)}")
            if given is not None:
                # Effects that are named beside the indirect ones have no mediator to match.
                is_beside = rows[key].isna() & ("indirect" in as_names(effect))
                rows = rows[rows[key].isin(as_names(given)) | is_beside]
        if rows.empty:
            raise ArgumentError('No effect matches. A mediator goes with effect="indirect".')
        return rows
