"""The two stages: mediators on exposures, then outcomes on both."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.mmm.study import Penalty, Study
from pymediate.engine.mmm.work import BLOCK, SILENT, run_blocks
from pymediate.errors import EstimationError, listing
from pymediate.inference.blocks import Runner
from pymediate.inference.workers import checkpoint
from pymediate.models.penalized.descent import PRECISE, Descent, Predictors
from pymediate.models.penalized.selection import Span
from pymediate.models.penalized.stage import Adjustment, Stage
from pymediate.models.penalized.tuning import STEPS, Fold, Search, assign_folds

_LARGEST_VIOLATION = 1e-5


@dataclass(frozen=True)
class StageFit:
    """Coefficients in the data's units, `Stage.original`, and facts about each response."""

    slopes: Array
    covariates: Array
    original: Array
    strength: Array
    varies: Array


@dataclass(frozen=True)
class Stages:
    """Both fits. The second one's predictors are the exposures and then the mediators."""

    first: StageFit
    second: StageFit

    @property
    def alpha(self) -> Array:
        """Exposures by mediators."""
        return self.first.slopes

    @property
    def beta(self) -> Array:
        """Mediators by outcomes."""
        return self.second.slopes[len(self.alpha) :]

    @property
    def gamma(self) -> Array:
        """Exposures by outcomes."""
        return self.second.slopes[: len(self.alpha)]

    @property
    def indirect(self) -> Array:
        """Exposures by outcomes."""
        return self.alpha @ self.beta

    def predict(self, x: Array, z: Array, m: Array | None = None) -> Array:
        """Predict the outcomes, from predicted mediators unless `m` is given."""
        m = x @ self.alpha + z @ self.first.covariates if m is None else m
        return m @ self.beta + x @ self.gamma + z @ self.second.covariates


def fit_stages(study: Study, penalty: Penalty, rng: np.random.Generator, runner: Runner) -> Stages:
    """Fit both stages, on the same folds."""
    fold_of_row = assign_folds(study.groups, min(penalty.folds, study.n_groups), rng)
    fitter = _Fitter(study, penalty, fold_of_row, runner)
    first, second = penalty.strengths
    both, names = np.hstack([study.x, study.m]), study.exposures + study.mediators
    return Stages(
        fitter.fit(study.x, study.m, study.exposures, first, "Mediators"),
        fitter.fit(both, study.y, names, second, "Outcomes"),
    )


@dataclass(frozen=True)
class _Fitter:
    study: Study
    penalty: Penalty
    fold_of_row: Array
    runner: Runner

    def fit(
        self, x: Array, y: Array, names: list[Any], strength: float | Array | None, label: str
    ) -> StageFit:
        free, width = self.study.z, x.shape[1]
        if self.penalty.on_covariates:
            x, free = np.hstack([x, free[:, 1:]]), free[:, :1]
            names = names + self.study.covariates[1:]
        adjustment = Adjustment(free)
        stage = Stage.prepare(x, y, adjustment, self.penalty.standardize)
        if strength is not None and not np.any(strength):
            scaled, strengths = _least_squares(stage, names, free.shape[1]), np.zeros(y.shape[1])
        else:
            scaled, strengths = self._elastic_net(stage, free, strength, label)
        slopes = stage.in_data_units(scaled)
        covariates = np.vstack([adjustment.coefficients(y - x @ slopes), slopes[width:]])
        varies = np.count_nonzero(stage.y, axis=0) > 0
        return StageFit(slopes[:width], covariates, stage.original[:width], strengths, varies)

    def _elastic_net(
        self, stage: Stage, free: Array, strength: float | Array | None, label: str
    ) -> tuple[Array, Array]:
        l1_ratio, by_row, count = self.penalty.l1_ratio, self.penalty.by_row, stage.y.shape[1]
        predictors = Predictors(stage.x)
        new_descent = partial(Descent, l1_ratio=l1_ratio, by_row=by_row, before_call=checkpoint)
        held_out = range(self.fold_of_row.max() + 1 if strength is None else 0)
        folds = [Fold.split(stage.x, free, self.fold_of_row == k) for k in held_out]
        # By row there is a single block, so the bar follows the steps of its search.
        of_blocks, of_steps = self.runner, SILENT
        if by_row and folds:
            of_blocks, of_steps = SILENT, replace(self.runner, n_jobs=1)

        def fit_block(block: slice) -> tuple[Array, Array]:
            y = stage.y[:, block]
            descent = new_descent(predictors, y)
            if strength is None:
                # A hair above, so that rounding lets no predictor in.
                strongest = descent.emptying_strength() * (1 + 1e-9)
                search = Search(folds, y, strongest, new_descent, by_row)
                run_blocks(of_steps, lambda s: search.advance(s.start), STEPS, 1, y.shape, label)
                chosen = search.best
            else:
                chosen = np.broadcast_to(strength, count)[block][descent.units]
            descent.solve(chosen, descent.units, PRECISE)
            if not descent.violation(chosen) <= _LARGEST_VIOLATION:
                raise EstimationError(
                    f"The elastic net of the {label.lower()} did not converge: the penalty is too "
                    "weak for predictors this collinear. Raise strength or lower l1_ratio."
                )
            return descent.coefficients, np.broadcast_to(chosen, y.shape[1])

        size = count if by_row else BLOCK
        parts = run_blocks(of_blocks, fit_block, count, size, stage.x.shape, label)
        return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])


def _least_squares(stage: Stage, names: list[Any], n_free: int) -> Array:
    used, n_rows = np.flatnonzero(stage.is_used), len(stage.x)
    if len(used) + n_free >= n_rows:
        raise EstimationError(
            f"strength=0 is least squares, which needs more rows than its {len(used) + n_free:,} "
            f"coefficients; there are {n_rows:,}. Pass a strength above zero, or leave it out."
        )
    span = Span.of(stage.x, used)
    if aliased := [names[k] for k in np.setdiff1d(used, span.columns)]:
        raise EstimationError(
            f"{listing(aliased)} can be computed from other columns, so least squares "
            "(strength=0) has no unique solution. Leave it out, or pass a strength above zero."
        )
    coefficients = np.zeros((stage.x.shape[1], stage.y.shape[1]))
    coefficients[span.columns] = span.coefficients(stage.y)
    return coefficients
