"""Bring a model that R has fitted, or an R data frame, into Python."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pymediate.errors import ArgumentError, DataError, ModelError, listing
from pymediate.models.foreign import ForeignFit
from pymediate.r.designs import read_r_formula
from pymediate.r.embedded import RError, call, is_r_object
from pymediate.r.exporting import to_r
from pymediate.r.frames import unpack_column, unpack_frame


@dataclass(frozen=True, eq=False, repr=False)
class RFit(ForeignFit):
    """A model that R has fitted, ready for `mediate`. `r_model` is R's own object."""

    r_model: Any
    description: str

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients, under R's names."""
        names = self.formula.design.column_names[: len(self.coefficients)]
        return pd.Series(self.coefficients, list(names), copy=True)

    @property
    def nobs(self) -> int:
        """The number of rows that R used."""
        return len(self.formula.rows)

    def __repr__(self) -> str:
        return f"R's {self.description}, on {self.nobs} rows\n\n{self.params.to_string()}"


def from_r(r_model: Any, data: Any = None) -> Any:
    """Return an R fit as a model for `mediate`, or an R data frame as a pandas frame.

    Parameters
    ----------
    r_model
        An rpy2 object: a fit of `lm`, `glm`, `glm.nb`, `polr`, `survreg`, `rq`, mgcv's `gam`,
        `lmer` or `glmer`, or a data frame. Fetch it with rpy2's default converter.
    data
        The frame that the model was fitted on, if R can no longer find it.

    Raises
    ------
    MediationError
        If R or rpy2 is missing, the fit is not supported, or its data has changed.
    """
    if not is_r_object(r_model):
        raise ArgumentError(
            f'from_r takes an R object, such as rpy2.robjects.r("lm(m ~ t, data)"); got a '
            f"{type(r_model).__name__}. Fetch it outside rpy2's pandas and NumPy converters. A "
            "model fitted in Python goes to mediate() as it is."
        )
    kind, supported = call("class_of", r_model), call("fit_classes")
    if kind == "data.frame":
        try:
            return unpack_frame(call("pack_frame", r_model))
        except RError as error:
            raise DataError(f"The R frame cannot be converted: {error}. Leave it out.") from None
    if kind not in supported:
        raise ModelError(
            f"The R object is of class {kind!r}, which is not supported. from_r takes "
            f"{listing(supported)}, and data frames."
        )
    try:
        fit = call(
            "describe_fit", r_model, data if data is None or is_r_object(data) else to_r(data)
        )
    except RError as error:
        raise ModelError(f"The R fit cannot be used: {error}.") from None
    (formula, random_columns), details = read_r_formula(fit), dict(fit["details"] or {})
    if len(random_columns):
        details |= {"groups": unpack_column(details["groups"]), "columns": random_columns}
    numbers = fit["coefficients"], fit["offset"], fit["weights"]
    model = RFit(fit["kind"], formula, *numbers, details, r_model, f"{kind}: {fit['formula']}")
    # An unsupported family is refused now, while the R call is still at hand.
    model.adapt("The R fit")
    return model
