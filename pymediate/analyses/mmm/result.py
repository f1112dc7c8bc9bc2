"""What `mediate_mmm` returns: the fit, and the analyses that are run only when asked for."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pymediate.analyses import options
from pymediate.analyses.mmm.memory import fit_bytes, inference_bytes, within_memory
from pymediate.engine.mmm.debiased import Debiased, debias
from pymediate.engine.mmm.paths import count_paths
from pymediate.engine.mmm.resampling import held_out_predictions, selections
from pymediate.engine.mmm.work import solving
from pymediate.errors import ArgumentError
from pymediate.inference.blocks import Runner
from pymediate.results.arguments import whole_number
from pymediate.results.mmm.fit import MOST_PATHS, MMMFit
from pymediate.results.mmm.stability import Stability
from pymediate.results.mmm.tables import interval_table, score_table

MOST_FOLDS, MOST_RESAMPLES = 1000, 10_000


@dataclass(frozen=True, repr=False, eq=False)
class MMMResult(MMMFit):
    """A many-to-many-to-many fit. In its methods, `n_jobs` and `progress` default to the fit's."""

    conf_level: float
    _runner: Runner
    _debiased: dict[bool, Debiased] = field(default_factory=dict)

    def tidy(
        self,
        *,
        conf_level: float | None = None,
        robust_se: bool = True,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Return the debiased indirect effect of each exposure on each outcome, with its test.

        `p_adjusted` controls the false discovery rate over the whole table (Benjamini-Hochberg),
        and `penalized` is the entry of `indirect`. The standard errors allow for unequal error
        variances and for dependence within `groups`, unless `robust_se` is False. The first call
        does the work, and later ones reuse it.
        """
        study, runner = self._study, self._runner_for(n_jobs, progress)
        level = self.conf_level if conf_level is None else options.read_conf_level(conf_level)
        robust = options.flag("robust_se", robust_se)
        if robust not in self._debiased:
            runner = within_memory(runner, inference_bytes(study), "tidy()")
            with solving():
                self._debiased[robust] = debias(study, self._penalty.is_absent, robust, runner)
        return interval_table(study, self._debiased[robust], self._stages.indirect, level)

    def stability(
        self,
        resamples: int = 100,
        *,
        rng: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Stability:
        """Refit on random halves of the rows or groups, and count what is selected."""
        count = whole_number("resamples", resamples, 2, MOST_RESAMPLES)
        generator, runner = options.read_rng(rng), self._refitter(n_jobs, progress)
        if self._penalty.is_absent:
            raise ArgumentError("With strength=0 nothing is selected. Fit with a penalty.")
        stages = self._stages
        with solving():
            found = selections(self._study, self._penalty, stages, count, generator, runner)
        top = min(max(count_paths(stages.alpha, stages.beta), 1), MOST_PATHS)
        return Stability.count(self._study, found, self.paths(top))

    def cross_validate(
        self,
        folds: int = 5,
        *,
        rng: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Return each outcome's `r2`, `rmse` and `correlation` on rows that a refit did not see.

        `source` says what the predictions read: the "covariates" alone, the "exposures" too, or
        also the observed "mediators". A cross-validated strength is chosen anew in each fold.
        """
        count = whole_number("folds", folds, 2, min(self._study.n_groups, MOST_FOLDS))
        generator, runner = options.read_rng(rng), self._refitter(n_jobs, progress)
        if self._penalty.is_tuned and self._study.n_groups * (count - 1) // count < 2:
            raise ArgumentError(
                "A fold leaves too few groups to choose the strength. Fit with a given strength."
            )
        with solving():
            predictions = held_out_predictions(self._study, self._penalty, count, generator, runner)
        return score_table(self._study, predictions)

    def _refitter(self, n_jobs: int | None, progress: bool | None) -> Runner:
        (q, p), t = self._stages.alpha.shape, len(self._study.outcomes)
        each = fit_bytes(self.nobs, q, p, t, self._penalty)
        return within_memory(self._runner_for(n_jobs, progress), each, "A refit")

    def _runner_for(self, n_jobs: int | None, progress: bool | None) -> Runner:
        return options.read_runner(
            self._runner.n_jobs if n_jobs is None else n_jobs,
            self._runner.progress if progress is None else progress,
        )
