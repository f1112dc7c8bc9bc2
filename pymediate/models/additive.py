"""Additive-hazards outcomes, whose effects are hazard differences."""

import numpy as np

from pymediate.arrays import Array
from pymediate.models.base import Fit, Model, Use
from pymediate.models.covariance import Covariance
from pymediate.models.hazards.lin_ying import AdditiveModel
from pymediate.models.links import Identity
from pymediate.sampling import Sample


class AalenFit(Fit):
    """The `Fit` of `aalen`. The baseline hazard cancels from every effect."""

    def read_covariance(self) -> Covariance:
        return Covariance("HC0", "HC0")

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        self.refuse_as_mediator(use, "an additive hazards model", "Use pymediate.models.survreg.")
        model = AdditiveModel(
            self.formula.design.take(rows),
            self.fit.model.risk_sets(rows),
            np.asarray(self.fit.params)[self.formula.order],
            sample,
            is_refit=self.loses_rows(rows),
        )
        model.link, model.is_hazard = Identity(), True
        model.units = f"hazard, in events per unit of {self.formula.response.label}"
        return model
