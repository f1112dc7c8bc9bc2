"""Cox outcomes, on the survival probability or the restricted mean at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array, symmetric_root
from pymediate.errors import ArgumentError, DataError, ModelError, listing
from pymediate.models.base import Fit, Model, Refitter, Use
from pymediate.models.covariance import Covariance, residual_factor
from pymediate.models.hazards.baseline import Level, LevelAndShape
from pymediate.models.hazards.partial import PartialModel, PartialSurface
from pymediate.models.hazards.risk_sets import Events, RiskSets
from pymediate.sampling import Sample

_FEW_EVENTS = 10


@dataclass(frozen=True)
class _CoxSurface(PartialSurface):
    def events(self, step: Array) -> Events:
        """Return the sample's events after a step."""
        return Events(self.scores, np.ones(self.eta.shape[1]), np.exp(self.index(step)))

    def row_gradients(self, step: Array) -> Array:
        return self.events(step).score_residuals(self.rows[0])

    def _residuals(self, eta: Array, counts: Array) -> Array:
        return self.scores.residuals(counts, _risks(eta, counts))

    def _information(self, eta: Array, counts: Array) -> Array:
        rows, events = self.rows[0], Events(self.scores, counts, _risks(eta, np.ones(1)))
        means, expected = events.means(rows), counts[:, None] * events.expected(np.ones((1, 1)))
        information: Array = rows.T @ (expected * rows) - means.T @ means
        return information


def _risks(eta: Array, counts: Array) -> Array:
    """A row that a resample leaves out may have any hazard, and must still add nothing."""
    risks: Array = np.exp(np.minimum(eta, 300))
    risks *= counts
    return risks


class _Slopes(PartialModel):
    surface_type = _CoxSurface
    _surface: _CoxSurface

    def baseline_jumps(self) -> Array:
        """Return the baseline hazard's jump at each event time."""
        events = self._surface.events(np.zeros(self._surface.width))
        return np.bincount(events.position, events.jumps[:, 0])

    def joint_root(self, derivatives: Array, kind: str, sample: Sample) -> Array:
        """Return a covariance root of `params`, and then of functions of the baseline's jumps.

        The jumps move with the coefficients, and have the noise of the events besides.
        """
        surface, whiten = self._surface, self._whiten
        events, rows = surface.events(np.zeros(surface.width)), surface.rows[0]
        by_event = derivatives[events.position] * events.jumps
        effects = block_diag(self._basis @ whiten, np.eye(by_event.shape[1]))
        effects[len(self.params) :, : surface.width] = -by_event.T @ events.means(rows) @ whiten
        if kind == "model":
            covariance = block_diag(np.eye(surface.width), by_event.T @ by_event)
        else:
            factor = residual_factor(kind, (rows**2).sum(axis=1), sample, surface.width)
            terms = np.hstack([events.score_residuals(rows) @ whiten, events.martingale(by_event)])
            terms = sample.independent_terms(terms * np.nan_to_num(factor, nan=1.0)[:, None])
            covariance = terms.T @ terms
        root: Array = effects @ symmetric_root(covariance)
        return root


def _joined(slopes: Array, baseline: Array) -> Array:
    """Add the baseline's level to the intercept, and append the rest of it."""
    return np.hstack([slopes[:, :-1], slopes[:, -1:] + baseline[:, :1], baseline[:, 1:]])


@dataclass(frozen=True)
class _CoxRefitter:
    slopes: Refitter
    sets: RiskSets
    baseline: Level
    matrix: Array
    offset: Array

    @property
    def cost(self) -> float:
        return 2 * self.slopes.cost

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        params, rivals = self.slopes(counts)
        counts = np.ascontiguousarray(counts.T, dtype=float)
        risks = _risks(self.matrix @ params.T + self.offset[:, None], counts)
        # A rival has the same hazards in the rows that were drawn, and so the same baseline.
        baseline = self.baseline(self.sets.jumps(counts, risks)[0])
        return _joined(params, baseline), _joined(rivals, baseline)


class _CoxModel(Model):
    """Its linear predictor is the log of the cumulative hazard at the time."""

    def __init__(self, slopes: _Slopes, sets: RiskSets, quantity: str, time: float) -> None:
        self._slopes, self._sets, self._jumps = slopes, sets, slopes.baseline_jumps()
        self._baseline = (
            Level(sets.times, time)
            if quantity == "survival"
            else LevelAndShape(sets.times, time, self._jumps)
        )
        self.design, self.offset, self.observed = slopes.design, slopes.offset, slopes.observed
        self.params = _joined(slopes.params[None], self._baseline(self._jumps[:, None]))[0]
        self.link, self.notes = self._baseline.link, slopes.notes

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        root = self._slopes.joint_root(self._baseline.derivatives(self._jumps), kind, sample)
        return _joined(*np.hsplit(root.T, [len(self._slopes.params)])).T

    def refitter(self) -> Refitter:
        slopes = self._slopes.refitter()
        return _CoxRefitter(slopes, self._sets, self._baseline, self.design.matrix, self.offset)


class CoxFit(Fit):
    """The `Fit` of statsmodels' PHReg."""

    quantities = ("survival", "rmst")

    def read_covariance(self) -> Covariance:
        # Before statsmodels 0.15, only the model kept them.
        groups = getattr(self.fit, "groups", self.fit.model.groups)
        if groups is None:
            return Covariance("model", "model")
        return Covariance("cluster", "cluster", np.asarray(groups), allows_dependence=True)

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        self.refuse_as_mediator(use, "a Cox model", "Use pymediate.models.survreg.")
        self._check_supported()
        fitted, label = self.fit.model, self.formula.response.label
        assert use.time is not None
        time, event = (np.asarray(v, dtype=float)[rows] for v in (fitted.endog, fitted.status))
        entry = None if fitted.entry is None else np.asarray(fitted.entry, dtype=float)[rows]
        is_efron = fitted.ties == "efron"
        sets = RiskSets(np.unique(time[event == 1]), time, event, entry, is_efron=is_efron)
        slopes = _Slopes(
            self.formula.design.take(rows),
            sets,
            np.nan_to_num(np.asarray(self.fit.params)[self.formula.order]),
            sample,
            offset=self.read_offset()[rows],
            is_refit=self.loses_rows(rows),
        )
        notes = _check_time(use.time, sets)
        if entry is not None:
            notes += _check_entry(use.time, sets, entry)
        model = _CoxModel(slopes, sets, use.quantity, use.time)
        model.notes += notes
        model.units = (
            f"probability that {label} passes {use.time:g}"
            if use.quantity == "survival"
            else f"mean of {label}, restricted to {use.time:g}"
        )
        return model

    def _check_supported(self) -> None:
        fitted = self.fit.model
        if fitted.strata is not None and fitted.surv.nstrat_orig > 1:
            raise ModelError(
                f"{self.role} is a Cox model with strata, which is not supported. Put the "
                "stratifying variable in the formula, or analyse each stratum on its own."
            )
        if getattr(self.fit, "regularized", False):
            raise ModelError(f"{self.role} is a regularized fit. Fit it with .fit().")
        if not np.isin(fitted.status, (0, 1)).all():
            raise DataError(
                f"The status of {self.role} holds {listing(np.unique(fitted.status).tolist())}, "
                "and statsmodels takes only 1 for an event. Recode it as 0 and 1, and fit again."
            )


def _check_time(time: float, sets: RiskSets) -> tuple[str, ...]:
    """Raise if the data say nothing of the curve up to `time`, and note if they say little."""
    first, last = sets.times[0], sets.time.max()
    if time > last:
        raise ArgumentError(
            f"time={time:g} is past the end of the follow-up, {last:g}, where a Cox model has no "
            "baseline hazard. Pass an earlier time, or extrapolate with pymediate.models.survreg."
        )
    if time <= first:
        raise ArgumentError(
            f"time={time:g} is not after the first event, at {first:g}, so the data say next "
            "to nothing of the hazard up to it. Pass a later time."
        )
    n_events, n_left = int(sets.event[sets.time <= time].sum()), int((sets.time >= time).sum())
    if min(n_events, n_left) >= _FEW_EVENTS:
        return ()
    return (
        f"Few rows inform the baseline hazard at time {time:g} (events by then: {n_events}; rows "
        f"still followed: {n_left}), so the intervals may be unreliable.",
    )


def _check_entry(time: float, sets: RiskSets, entry: Array) -> tuple[str, ...]:
    """Raise if nobody is followed for a while before `time`, and note what late entry means."""
    order = np.argsort(entry)
    starts, ends = entry[order][1:], np.maximum.accumulate(sets.time[order])[:-1]
    if len(gaps := np.flatnonzero((starts > ends) & (ends < time))):
        raise DataError(
            f"No row is at risk between {ends[gaps[0]]:g} and {starts[gaps[0]]:g}, so the hazard "
            "there is unknown. Pass an earlier time, or leave out the rows that end before the gap."
        )
    notes = []
    if entry.min() > 0:
        notes.append(f"The effects are given survival to the earliest entry, {entry.min():g}.")
    if np.isin(entry, sets.times).any():
        notes.append(
            "Rows that enter at the time of an event count as at risk of it, as in statsmodels. "
            "R's coxph leaves them out."
        )
    return tuple(notes)
