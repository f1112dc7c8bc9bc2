"""Fit a model from the name that R's `mediations` gives its family."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.quantile_regression import QuantReg

from pymediate.design.frame import Frame
from pymediate.errors import MediationError, ModelError
from pymediate.models.fitters.censored import Tobit
from pymediate.models.fitters.inputs import from_formula, read_weights
from pymediate.models.fitters.linear import least_squares
from pymediate.models.fitters.ordered import fit_ordered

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
        if self.name == "quantile":
            return from_formula(QuantReg, formula, data, names).fit(q=self.tau)
        if self.name == "oprobit":
            return fit_ordered(from_formula(OrderedModel, formula, data, names, distr="probit"))
        argument = "weights" if self.name == "tobit" else "var_weights"
        others = {} if weights is None else {argument: read_weights(weights, data)}
        if self.name == "binomial":
            probit = families.Binomial(families.links.Probit())
            return from_formula(GLM, formula, data, names, family=probit, **others).fit()
        model = from_formula(Tobit, formula, data, names, **others)
        model.lower, model.upper = self.limits
        return model.fit()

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
