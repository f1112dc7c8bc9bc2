"""What `two_part` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats
from statsmodels.base.model import Results

from pymediate.arrays import Array
from pymediate.errors import look_up
from pymediate.models.base import Use
from pymediate.models.hurdle.fit import TwoPart, TwoPartFit
from pymediate.models.hurdle.model import TwoPartModel
from pymediate.models.hurdle.plot import plot_parts
from pymediate.models.laws import Atom
from pymediate.sampling import Sample
from pymediate.summary import Summarized, Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PREDICTIONS = dict.fromkeys(["mean", "prob", "amount"])


@dataclass(frozen=True, repr=False)
class TwoPartResults(Summarized):
    """A fitted two-part model. It prints as its summary.

    Attributes
    ----------
    zero, amount
        Each part as a statsmodels result. `zero` models being *off* the limit.
    """

    model: TwoPart
    zero: Any
    amount: Any

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._rows)

    @property
    def params(self) -> pd.Series:
        """Both parts' coefficients, and the log of the amount's dispersion."""
        return pd.Series(self._fitted[0].part_params[self._order], self._names)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `params`, which is a sandwich under weights or clusters."""
        model, sample = self._fitted
        root = model.part_root(self._covariance, sample)[self._order]
        return pd.DataFrame(root @ root.T, self._names, self._names)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return pd.Series(np.sqrt(np.diag(self.cov_params())), self._names)

    def predict(self, data: Any = None, which: str = "mean") -> Any:
        """Return the mean response on the fitted rows, or on a frame.

        `which="prob"` gives the chance of being off the limit, and "amount" the mean if so.
        """
        look_up("which", which, _PREDICTIONS)
        params, width = self.params.to_numpy(), len(self.model.zero.exog_names)
        zero = Results(self.model.zero, params[:width]).predict(data)
        amount = Results(self.model, params[width:-1]).predict(data)
        eta = np.array([amount, zero], dtype=float)[:, None]
        link = self.model.link.bind(params[None, -1:])
        if which == "amount":
            values = link.limit.value + link.limit.sign * link.amount(eta[0])
        else:
            values = link.mean(eta) if which == "mean" else link.chance.mean(eta[1])
        return pd.Series(
            values[0],
            self.model.data.row_labels if data is None else getattr(amount, "index", None),
        )

    def tidy(self, conf_level: float = 0.95) -> pd.DataFrame:
        """Return a row for each of `params`, with normal intervals."""
        estimate, error = self.params, self.bse
        low, high = stats.norm.interval(conf_level, estimate, error)
        p_value = 2 * stats.norm.sf(np.abs(estimate / error))
        columns = {"estimate": estimate, "std_error": error, "conf_low": low, "conf_high": high}
        return pd.DataFrame(columns | {"p_value": p_value})

    def summary(self) -> Summary:
        """Return both parts' coefficients as one table."""
        link, sample = self.model.link, self._fitted[1]
        facts = {
            "Zero Part": f"{type(link.chance).__name__.lower()} for being off {link.limit}",
            "Amount Part": f"{link.dist}, for the distance from it",
            "Sample Size Used": f"{self.nobs}, of which {self.nobs - int(self.amount.nobs)} at it",
            "Covariance": {"model": "model-based"}.get(self._covariance, self._covariance)
            + f", {sample.n_clusters} clusters" * (sample.clusters is not None),
        }
        title, formula = "Two-Part Model", str(self.model.formula)
        return summarize(
            title, formula, self.tidy(), conf_level=0.95, n_draws=2000, facts=facts, notes=()
        )

    def plot(self, ax: "Sequence[Axes] | None" = None) -> "tuple[Axes, Axes]":
        """Plot each part's fit, on a pair of axes. Points far from the diagonals show misfit."""
        model, sample = self._fitted
        law = model.law
        assert isinstance(law, Atom)
        coefficients, extras = (model.params[at] for at in model.layout())
        is_off, eta = model.observed != law.value, coefficients @ model.design.matrix.T
        _, below = law.rest.cumulative(model.observed[is_off], eta[:1, is_off], extras[None])
        scores, chances = (
            special.ndtri(below[0].clip(1e-16, 1 - 1e-16)),
            1 - law.chance.mean(eta[1]),
        )
        return plot_parts(chances, is_off, scores, sample.weights, self.model.link.dist, ax)

    @property
    def _rows(self) -> Array:
        return np.flatnonzero(self.model.weights)

    @cached_property
    def _adapter(self) -> TwoPartFit:
        return TwoPartFit(self, "the model")

    @cached_property
    def _fitted(self) -> tuple[TwoPartModel, Sample]:
        rows, clusters = self._rows, self.model.clusters
        weights = self.model.weights[rows] / self.model.weights[rows].mean()
        sample = Sample(
            weights,
            np.ones(len(rows)),
            None if clusters is None else pd.factorize(clusters[rows])[0],
        )
        with np.errstate(all="ignore"):
            return self._adapter.on_rows(rows, sample, Use(is_mediator=False)), sample

    @property
    def _covariance(self) -> str:
        sample = self._fitted[1]
        return (
            "cluster" if sample.clusters is not None else "HC3" if sample.is_weighted else "model"
        )

    @property
    def _order(self) -> Array:
        amount, zero = (np.argsort(part.order) for part in self._adapter.parts)
        return np.r_[len(amount) + 1 + zero, amount, len(amount)]

    @property
    def _names(self) -> list[str]:
        return [
            *(f"zero:{name}" for name in self.model.zero.exog_names),
            *(f"amount:{name}" for name in [*self.model.exog_names, "Log(dispersion)"]),
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "zero": self.zero, "amount": self.amount}
