"""Cox outcomes, on the survival probability or the restricted mean at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array, symmetric_root
from pymediate.design.formula import Formula
from pymediate.design.strata import add_strata, read_strata
from pymediate.errors import DataError, ModelError, listing
from pymediate.models.base import Fit, Model, Refitter, Use
from pymediate.models.covariance import Covariance, residual_factor
from pymediate.models.hazards.follow_up import check_follow_up
from pymediate.models.hazards.partial import PartialModel, PartialSurface
from pymediate.models.hazards.risk_sets import Events, RiskSets
from pymediate.models.hazards.strata import Baselines
from pymediate.sampling import Sample

_MOST_STRATA = 100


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


@dataclass(frozen=True)
class _CoxRefitter:
    slopes: Refitter
    sets: RiskSets
    baselines: Baselines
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
        baselines = self.baselines(self.sets.jumps(counts, risks)[0])
        # But a stratum that was not drawn at all could have any.
        others, drawn = baselines.copy(), self.matrix[:, -len(self.sets.parts) :].T @ counts
        others[:, : len(drawn)][drawn.T == 0] = 0
        return self.baselines.joined(params, baselines), self.baselines.joined(rivals, others)


class _CoxModel(Model):
    """Its linear predictor is the log of the cumulative hazard at the time."""

    def __init__(self, slopes: _Slopes, sets: RiskSets, quantity: str, time: float) -> None:
        self._slopes, self._sets, self._jumps = slopes, sets, slopes.baseline_jumps()
        self._baselines = baselines = Baselines(sets, quantity, time, self._jumps)
        self.design, self.offset, self.observed = slopes.design, slopes.offset, slopes.observed
        self.params = baselines.joined(slopes.params[None], baselines(self._jumps[:, None]))[0]
        self.link, self.n_indices, self.notes = baselines.link, baselines.n_indices, slopes.notes
        self._n_events = int(sets.event[sets.time <= time].sum())

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        # Drawing its log adds half an event to a stratum's hazard, and D events have an error of
        # sqrt(D). The strata's biases add up, while their errors average out.
        if (n_strata := len(self._sets.parts)) > 2 + np.sqrt(self._n_events):
            raise ModelError(
                f"{self.design.role} has {n_strata} strata and only {self._n_events} events by the "
                'time, too few to draw their baselines. Use method="bootstrap", or merge strata.'
            )
        root = self._slopes.joint_root(self._baselines.derivatives(self._jumps), kind, sample)
        slopes, baselines = np.hsplit(root.T, [len(self._slopes.params)])
        return self._baselines.joined(slopes, baselines, is_change=True).T

    def refitter(self) -> Refitter:
        slopes = self._slopes.refitter()
        return _CoxRefitter(slopes, self._sets, self._baselines, self.design.matrix, self.offset)


class CoxFit(Fit):
    """The `Fit` of statsmodels' PHReg."""

    quantities = ("survival", "rmst")

    def read_formula(self) -> Formula:
        formula, fitted = super().read_formula(), self.fit.model
        if fitted.strata is None or fitted.surv.nstrat_orig == 1:
            return formula
        if fitted.surv.nstrat_orig > _MOST_STRATA:
            raise ModelError(
                f"{self.role} has {fitted.surv.nstrat_orig} strata, and the effects need a "
                f"baseline hazard for each. At most {_MOST_STRATA} are supported. Merge them, or "
                "leave them out and pass them as cluster."
            )
        return add_strata(formula, fitted.strata)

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
        design = self.formula.design.take(rows)
        strata, labels = read_strata(design)
        sets = RiskSets(time, event, event == 1, entry, strata, is_efron=fitted.ties == "efron")
        slopes = _Slopes(
            design,
            sets,
            np.nan_to_num(np.asarray(self.fit.params)[self.formula.order]),
            sample,
            offset=self.read_offset()[rows],
            is_refit=self.loses_rows(rows),
        )
        notes = check_follow_up(use.time, sets, entry, labels)
        model = _CoxModel(slopes, sets, use.quantity, use.time)
        model.notes += notes
        model.is_probability = use.quantity == "survival"
        model.units = (
            f"probability that {label} passes {use.time:g}"
            if use.quantity == "survival"
            else f"mean of {label}, restricted to {use.time:g}"
        )
        return model

    def _check_supported(self) -> None:
        fitted = self.fit.model
        if getattr(self.fit, "regularized", False):
            raise ModelError(f"{self.role} is a regularized fit. Fit it with .fit().")
        if not np.isin(fitted.status, (0, 1)).all():
            raise DataError(
                f"The status of {self.role} holds {listing(np.unique(fitted.status).tolist())}, "
                "and statsmodels takes only 1 for an event. Recode it as 0 and 1, and fit again."
            )
