"""Lin and Ying's (1994) estimator of constant hazard differences."""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.models.hazards.partial import PartialModel, PartialSurface
from pymediate.models.hazards.risk_sets import Events, RiskSets


class AdditiveRiskSets(RiskSets):
    """Risk sets at every time at which a row leaves, since the time in between counts too."""

    def __init__(self, time: Array, event: Array) -> None:
        super().__init__(time, event, np.ones(len(time), dtype=bool), is_efron=True)
        self.widths = np.diff(self.times, prepend=0)[:, None]
        self.rate = float(event.sum() / time.sum())

    def unit(self, extras: Array) -> float:
        return self.rate

    def means(self, by_row: Array, counts: Array) -> Array:
        """Return the mean of the rows at risk just before each time, or 0 if there are none."""
        return self.at_risk(by_row * counts) / np.maximum(self.at_risk(counts), 1)


@dataclass(frozen=True)
class AdditiveSurface(PartialSurface):
    """Lin and Ying's equations, over the mean hazard so that steps are in standard errors."""

    scores: AdditiveRiskSets

    def row_gradients(self, step: Array) -> Array:
        sets, rows, eta = self.scores, self.rows[0], self.index(step)[:, None]
        ones = np.ones_like(eta)
        mean_row, mean_eta = sets.means(rows, ones), sets.means(eta, ones)
        excess = rows * self._excess(eta, ones)
        excess -= eta * sets.while_at_risk(sets.widths * mean_row)
        excess += sets.while_at_risk(sets.widths * mean_row * mean_eta)
        return (self._events.score_residuals(rows) - excess) / sets.rate

    def event_gradients(self) -> Array:
        """Return the part of `row_gradients` that comes from each row's own event."""
        rows, events = self.rows[0], self._events
        own = rows * self.scores.event[:, None] - events.observed(events.means(rows))
        return own / self.scores.rate

    @property
    def _events(self) -> Events:
        ones = np.ones(len(self.scores.time))
        return Events(self.scores, ones, ones)

    def _excess(self, eta: Array, counts: Array) -> Array:
        """Return each row's integral of its hazard less the mean hazard of those at risk."""
        sets = self.scores
        excess: Array = eta * sets.time[:, None]
        return excess - sets.while_at_risk(sets.widths * sets.means(eta, counts))

    def _residuals(self, eta: Array, counts: Array) -> Array:
        sets = self.scores
        return (sets.residuals(counts, counts) - counts * self._excess(eta, counts)) / sets.rate

    def _information(self, eta: Array, counts: Array) -> Array:
        rows, counts = self.rows[0], counts[:, None]
        return rows.T @ (counts * self._excess(rows, counts)) / self.scores.rate


class AdditiveModel(PartialModel):
    """A hazard that is a free baseline plus the linear predictor."""

    surface_type = AdditiveSurface
    _surface: AdditiveSurface

    def plain_covariance(self) -> Array:
        """Return Lin and Ying's covariance, which trusts the model."""
        terms = self._surface.event_gradients() @ self._whiten @ (self._basis @ self._whiten).T
        return terms.T @ terms
