"""What both hazard models share: equations from which the baseline has dropped out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Design
from pymediate.design.strata import with_intercepts
from pymediate.errors import ModelError
from pymediate.models.hazards.risk_sets import RiskSets
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.likelihood.surface import Surface
from pymediate.sampling import Sample


@dataclass(frozen=True)
class PartialSurface(Surface):
    """A surface whose rows' scores depend on each other, through the risk sets.

    Its first columns are the strata's constants, which the baselines absorb. They are there so
    that whatever is constant in a resample shows as undetermined, and a penalty holds them still.
    """

    scores: RiskSets

    def gradient(self, steps: Array, weights: Array) -> Array:
        eta = self.rows[0] @ steps.T + self.eta.T
        residuals = self._residuals(eta, np.ascontiguousarray(weights.T, dtype=float))
        gradient: Array = residuals.T @ self.rows[0]
        count = len(self.scores.parts)
        gradient[:, :count] = -steps[:, :count] * self._penalty
        return gradient

    def information(self, step: Array, weights: Array) -> Array:
        information = self._information(self.index(step), weights.astype(float))
        constants = np.arange(len(self.scores.parts))
        information[constants], information[:, constants] = 0, 0
        information[constants, constants] = self._penalty
        return information

    def index(self, step: Array) -> Array:
        """Return the linear predictor after a step."""
        return self.at(step[None])[0][0, 0]

    @cached_property
    def _penalty(self) -> float:
        return self.scores.unit(self.extras) ** -2

    def _residuals(self, eta: Array, counts: Array) -> Array:
        raise NotImplementedError

    def _information(self, eta: Array, counts: Array) -> Array:
        raise NotImplementedError


class PartialModel(LikelihoodModel):
    """The coefficients of a design without a constant, then an arbitrary one a stratum."""

    def __init__(
        self,
        design: Design,
        sets: RiskSets,
        start: Array,
        sample: Sample,
        *,
        offset: Array | None = None,
        is_refit: bool,
    ) -> None:
        if not sets.event.any():
            raise ModelError(
                f"{design.role} has no event in the rows that are used. Check the event's coding, "
                "and which rows have missing values."
            )
        eta = design.matrix @ start + (0 if offset is None else offset)
        levels = np.bincount(sets.strata, eta) / np.bincount(sets.strata)
        super().__init__(
            with_intercepts(design),
            sets,
            np.append(start, -levels)[None],
            np.empty(0),
            sample,
            offset=offset,
            columns=[np.roll(np.arange(len(start) + len(levels)), len(levels))],
            is_refit=is_refit,
        )
        self.observed = sets.time

    def _no_maximum(self) -> ModelError:
        return ModelError(
            f"{self.design.role} has no finite estimate. The usual causes are a category or an "
            "arm without events, and a term that does not vary among the rows at risk. Merge "
            "sparse categories, or simplify the model."
        )
