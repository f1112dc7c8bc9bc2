"""Fit a model from the name that R's `mediations` gives its family."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymediate.design.frame import Frame
from pymediate.errors import MediationError, ModelError
from pymediate.models.fitters.censored import censored_regression
from pymediate.models.fitters.linear import least_squares, probit_regression
from pymediate.models.fitters.ordered import ordered_regression
from pymediate.models.fitters.quantile import quantile_regression

FAMILIES = ("gaussian", "binomial", "oprobit", "quantile", "tobit")
WEIGHTED_FAMILIES = ("gaussian", "binomial", "tobit")


@dataclass(frozen=True)
class Family:
    """One of `FAMILIES`, with a quantile's level or a tobit's limits."""

    name: str
    tau: float
    limits: tuple[float, float] = (-np.inf, np.inf)

    def fit(self, formula: str, data: pd.DataFrame, weights: Any, names: dict[str, Any]) -> Any:
        """Return the fit of a formula that sees `names`."""
        try:
            return self._fit(formula, data, weights, names)
        except MediationError:
            raise
        except Exception as error:
            raise ModelError(
                f"The {self.name} model {formula} cannot be fitted: {error}\nCheck the covariates, "
                "and that the family suits the response."
            ) from error

    def _fit(self, formula: str, data: pd.DataFrame, weights: Any, names: dict[str, Any]) -> Any:
        if self.name == "gaussian":
            return least_squares(formula, data, weights, names)
        if self.name == "binomial":
            return probit_regression(formula, data, weights, names)
        if self.name == "quantile":
            return quantile_regression(formula, data, self.tau, names)
        if self.name == "oprobit":
            return ordered_regression(formula, data, "probit", names)
        return censored_regression(formula, data, self.limits, weights, names)

    def response(self, column: pd.Series) -> pd.Series:
        """Return a column as this family's response: truth values as numbers, levels in order."""
        if pd.api.types.infer_dtype(column) == "boolean":
            return column.astype(float)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_unused_categories()
            return column.cat.as_ordered() if self.name == "oprobit" else column
        return column


def plain_frame(data: Any, columns: Collection[str], terms: str) -> pd.DataFrame:
    """Return a copy of any frame, in which the columns and those in `terms` suit a formula."""
    source = Frame(data, 0)
    frame = pd.DataFrame({name: source.column(name) for name in getattr(data, "columns", data)})
    for name, column in frame.items():
        is_used = name in columns or str(name) in terms
        if is_used and not isinstance(column.dtype, np.dtype | pd.CategoricalDtype):
            kind = float if column.dtype.kind in "iuf" else object
            frame[name] = pd.Series(column.to_numpy(kind, na_value=np.nan), frame.index, kind)
    return frame
