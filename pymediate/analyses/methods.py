"""Run a method of inference on a checked problem."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pymediate.analyses.multilevel import check_bootstrap
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.engine.conditional import Layout, curved_models, plan_conditional
from pymediate.engine.plan import plan_means
from pymediate.engine.rungs import choose_rung
from pymediate.errors import ModelError
from pymediate.inference.base import Draws, Plan, Planner
from pymediate.inference.blocks import Runner
from pymediate.inference.bootstrap import bootstrap
from pymediate.inference.delta import delta
from pymediate.inference.quasi_bayes import quasi_bayes
from pymediate.results.groups import GroupEffects
from pymediate.sampling import Sample

# In standard errors.
_STEP, _ROUGH_STEP = 0.005, 0.5


@dataclass(frozen=True)
class Inference:
    """What both methods need. `population` says whether the rows count as sampled."""

    setup: Setup
    sims: int
    level: float
    population: bool
    rng: np.random.Generator
    runner: Runner

    def resample(self, *, with_jackknife: bool) -> Draws:
        """Return the means on bootstrap resamples."""
        problem = self.setup.problem
        if self.setup.levels is not None:
            check_bootstrap(population=self.population)
        refitters = {m.design.role: m.refitter() for m in problem.models}
        planner: Planner = self._plan
        params = problem.params
        if curved := curved_models(problem):
            refitters |= {m.design.role: m.refitter(with_roots=True) for m in curved}
            layout = Layout.of(problem, curved)
            planner, params = partial(plan_conditional, planner, layout), layout.fitted
        return bootstrap(
            planner,
            params,
            refitters,
            self.setup.uncertainty.sample,
            self.sims,
            self.rng,
            self.runner,
            population=self.population,
            with_jackknife=with_jackknife,
            derived=None if self.setup.dependence.copula is None else self.setup.dependence,
        )

    def draw(self) -> tuple[Draws, GroupEffects | None]:
        """Return the means at quasi-Bayesian draws, and any groups' own effects."""
        setup, root = self.setup, self.setup.covariance_root()

        def run(planner: Planner, rows: Sample | None = None) -> Draws:
            params = setup.problem.params
            return quasi_bayes(planner, params, root, rows, self.sims, self.rng, self.runner)

        if setup.levels is None:
            return run(self._plan, setup.uncertainty.sample if self.population else None), None
        draws, by_group = setup.levels.draw(run, self._plan, self.rng, population=self.population)
        groups = setup.levels.reported
        return draws, GroupEffects(groups.name, groups.labels, by_group, setup.effects, self.level)

    def linearize(self) -> Draws:
        """Return the means with their error by the delta method."""
        setup, problem = self.setup, self.setup.problem
        if setup.levels is not None:
            raise ModelError(
                "The delta method would hold a mixed model's groups at their predicted "
                'coefficients, which vary less than the true ones. Use method="quasi-bayes".'
            )
        # Sobol points make the means slightly rough, which a small step would magnify.
        step = _ROUGH_STEP if len(problem.names) > 1 and choose_rung(problem).is_random else _STEP
        rows = setup.uncertainty.sample if self.population else None
        return delta(self._plan, problem.params, setup.covariance_root(), rows, step, self.runner)

    def _plan(self, draws: Array, resampled: bool) -> Plan:
        setup = self.setup
        return plan_means(setup.problem, setup.uncertainty.sample, draws, resampled, self.level)
