"""Read a fitted two-part model."""

from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.base.model import Model as FormulaModel

from pymediate.arrays import Array
from pymediate.design.formula import Formula, read_formula
from pymediate.errors import ModelError
from pymediate.models.base import Fit, Use
from pymediate.models.covariance import Covariance
from pymediate.models.hurdle.link import TwoPartMean
from pymediate.models.hurdle.model import TwoPartModel, check_counts
from pymediate.sampling import Sample


class TwoPart(FormulaModel):  # type: ignore[misc]
    """The rows and the design of the amount part. `zero` holds the other's, and may be itself."""

    zero: "TwoPart"
    link: TwoPartMean
    weights: Array
    clusters: Array | None
    _formula_max_endog = 1

    def predict(self, params: Array, exog: Any = None) -> Array:
        """Return the linear predictor."""
        return np.asarray(self.exog if exog is None else exog, dtype=float) @ params


class TwoPartFit(Fit):
    """The `Fit` of `two_part`."""

    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        self.weights = fit.model.weights
        self.distances = fit.model.link.limit.distance(fit.model.endog)

    def read_formula(self) -> Formula:
        amount = zero = super().read_formula()
        if self.fit.model.zero is not self.fit.model:
            zero = read_formula(self.fit.model.zero, self.role)
        self.parts = amount, zero
        return (
            amount if zero is amount else replace(amount, design=amount.design.beside(zero.design))
        )

    def read_covariance(self) -> Covariance:
        if (clusters := self.fit.model.clusters) is None:
            return Covariance("model", "model")
        return Covariance("cluster", "cluster", clusters, allows_dependence=True)

    def check_counts(self, rows: Array) -> None:
        """Raise if these rows cannot fit both parts."""
        limit, label = self.fit.model.link.limit, repr(self.formula.response.label)
        limit.check(self.distances[rows], label)
        check_counts(self.parts[0].design.take(rows), self.distances[rows], label, str(limit))

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> TwoPartModel:
        (amount, zero), response = self.parts, self.formula.response
        if use.is_mediator and not response.is_bare:
            raise ModelError(
                f"The response of {self.role}, {response.code}, is transformed. A two-part "
                "mediator must be a column as it is, since dist and limit do the transforming."
            )
        if self.loses_rows(rows):
            self.check_counts(rows)
        design = amount.design.take(rows)
        model = TwoPartModel(
            (design, design if zero is amount else zero.design.take(rows)),
            (
                np.asarray(self.fit.amount.params)[amount.order],
                np.asarray(self.fit.zero.params)[zero.order],
            ),
            self.distances[rows],
            self.fit.model.link,
            sample,
        )
        model.units = f"mean of {response.label}"
        return model
