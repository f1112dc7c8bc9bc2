"""Additive hazards regression with constant effects."""

from typing import Any, ClassVar

import numpy as np
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper, Model
from statsmodels.base.wrapper import populate_wrapper
from statsmodels.iolib.summary import Summary

from pymediate.arrays import Array
from pymediate.design.formula import read_formula
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError, DataError, ModelError
from pymediate.models.fitters.inputs import from_formula, read_call
from pymediate.models.hazards.lin_ying import AdditiveModel, AdditiveRiskSets
from pymediate.sampling import Sample


class AalenResults(LikelihoodModelResults):  # type: ignore[misc]
    """`cov_params()` is timereg's `var.gamma`, and `cov_HC0` is its `robvar.gamma`."""

    cov_HC0: Array

    @property
    def HC0_se(self) -> Array:
        """The robust standard errors."""
        return np.sqrt(np.diag(self.cov_HC0))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the table of hazard differences, with the plain standard errors."""
        summary, model = Summary(), self.model
        summary.add_table_2cols(
            self,
            gleft=[("Dep. Variable:", None), ("Method:", ["Lin-Ying"])],
            gright=[("No. Observations:", None), ("No. Events:", [f"{model.event.sum():.0f}"])],
            title="Additive Hazards Results",
        )
        summary.add_table_params(self, alpha=alpha, use_t=False)
        return summary


class AalenResultsWrapper(LikelihoodResultsWrapper):  # type: ignore[misc]
    """Labels the robust covariance too."""

    _wrap_attrs: ClassVar = LikelihoodResultsWrapper._wrap_attrs | {
        "cov_HC0": "cov",
        "HC0_se": "columns",
    }


populate_wrapper(AalenResultsWrapper, AalenResults)


class Aalen(Model):  # type: ignore[misc]
    """A hazard that is a free function of time plus a linear predictor without a constant."""

    event: Array

    def risk_sets(self, rows: Any = slice(None)) -> AdditiveRiskSets:
        """Return the risk sets of some of the rows."""
        time = np.asarray(self.endog, dtype=float)[rows]
        if time.ndim > 1 or not (np.isfinite(time).all() and time.min() >= 0 and time.any()):
            raise DataError(
                "The response of an additive hazards model must be finite times from zero up, "
                "not all zero. Put the time on the left of the formula, and remove other rows."
            )
        return AdditiveRiskSets(time, self.event[rows])

    def fit(self) -> Any:
        """Solve Lin and Ying's equations."""
        formula, sets = read_formula(self, "The model"), self.risk_sets()
        n_rows, width = self.exog.shape
        sample, order = Sample(np.ones(n_rows), np.ones(n_rows)), np.argsort(formula.order)
        with np.errstate(all="ignore"):
            found = AdditiveModel(formula.design, sets, np.zeros(width), sample, is_refit=True)
        self.df_model, self.df_resid = width, n_rows - width
        results = AalenResults(self, found.params[order], found.plain_covariance()[order][:, order])
        root = found.covariance_root("HC0", sample)[order]
        results.cov_HC0, results.nobs, results.df_resid = root @ root.T, n_rows, self.df_resid
        return AalenResultsWrapper(results)

    def predict(self, params: Array, exog: Any = None) -> Array:
        """Return the hazard less the baseline hazard."""
        return np.asarray(self.exog if exog is None else exog) @ np.asarray(params)


def aalen(formula: str, data: Any, *, event: Any = None) -> Any:
    """Fit additive hazards, as R's `timereg::aalen` does with every term in `const()`.

    timereg breaks tied events at random. Here the coefficients are the mean over their orders.

    Parameters
    ----------
    formula, data
        In R's dialect or patsy's, with the time or `Surv(time, event)` as the response. Every
        effect is constant, with or without `const()`. Rows with missing values are dropped.
    event
        A column's name or a vector: 1 or True where the event was seen.

    Returns
    -------
    A statsmodels result. `params` holds hazard differences, and no intercept. `bse` and
    `cov_params()` are plain, and `HC0_se` and `cov_HC0` are robust. `predict` gives the hazard
    less the baseline hazard.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"days": [1, 2, 3, 4], "t": [1, 0, 1, 0], "died": [1, 1, 1, 0]})
    >>> aalen("days ~ t", data, event="died").params.round(3).to_dict()
    {'t': 0.308}
    """
    names, given = callers_names(), {"event": event}
    found, vectors = read_call(formula, data, names, given, response="time", is_polynomial=False)
    if not any(found.parts.terms):
        raise ModelError("An additive hazards model needs a term besides its baseline. Add one.")
    if "event" not in vectors:
        raise ArgumentError("Pass event, or write the response as Surv(time, event).")
    return from_formula(
        Aalen, found.formula, found.frame, names, drop_cols=["Intercept"], **vectors
    ).fit()
