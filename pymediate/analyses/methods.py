"""Run a method of inference on a checked problem."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pymediate.analyses.few_clusters import allow_for_few_clusters
from pymediate.analyses.multilevel import check_bootstrap
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.engine.conditional import Layout, curved_models, plan_conditional
from pymediate.engine.coupled import plan_coupled
from pymediate.engine.plan import plan_means
from pymediate.engine.problem import Problem
from pymediate.engine.rungs import choose_rung
from pymediate.errors import ModelError
from pymediate.inference.base import Derived, Draws, Plan, Planner, check_size
from pymediate.inference.blocks import Runner
from pymediate.inference.bootstrap import bootstrap
from pymediate.inference.delta import delta
from pymediate.inference.quasi_bayes import quasi_bayes, row_sampling_error
from pymediate.inference.together import as_outputs, plan_together
from pymediate.results.groups import GroupEffects
from pymediate.sampling import Sample

# In standard errors.
_STEP, _ROUGH_STEP = 0.005, 0.5


@dataclass(frozen=True)
class Inference:
    """A method of inference for `problems`, which are variants of the one in `setup`.

    They share every draw, and their means come together, as the outputs of each in turn.
    `population` says whether the rows count as sampled.
    """

    setup: Setup
    problems: Sequence[Problem]
    method: str
    interval: str
    sims: int
    level: float
    population: bool
    rng: np.random.Generator
    runner: Runner

    def run(self) -> tuple[Draws, GroupEffects | None]:
        """Return the means, and any groups' own effects."""
        is_bootstrap, groups = self.method == "bootstrap", None
        if self.method != "delta":
            check_size(self.sims, self._numbers_per_draw, "parameters and effects")
        if self.method == "quasi-bayes":
            means, groups = self._draw()
        else:
            means = self._resample() if is_bootstrap else self._linearize()
        means = allow_for_few_clusters(
            self.setup, self.problems, means, is_bootstrap=is_bootstrap, population=self.population
        )
        return means, groups

    @property
    def _numbers_per_draw(self) -> int:
        problem, effects = self.setup.problem, self.setup.effects
        outputs = len(self.problems) * len(problem.outcome.categories or [None])
        return len(problem.params) + outputs * (len(problem.scenarios) + len(effects.labels))

    def _resample(self) -> Draws:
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
        dependence = self.setup.dependence
        derived: Derived | None = None if dependence.copula is None else dependence
        if coupling := self.setup.coupling:
            planner = partial(plan_coupled, problem, coupling, self._plan, planner)
            params, derived = np.append(params, coupling.estimate), coupling
        return bootstrap(
            planner,
            params,
            refitters,
            self.setup.uncertainty.sample,
            self.sims,
            self.rng,
            self.runner,
            population=self.population,
            with_jackknife=self.interval == "bca",
            derived=derived,
        )

    def _draw(self) -> tuple[Draws, GroupEffects | None]:
        setup, root = self.setup, self.setup.covariance_root()

        def run(planner: Planner, rows: Sample | None = None) -> Draws:
            params = setup.problem.params
            joint: Any = root
            if coupling := setup.coupling:
                planner = partial(plan_coupled, setup.problem, coupling, planner, planner)
                params = np.append(params, coupling.estimate)
                joint = sparse.block_diag([root, coupling.root], "csr")
            return quasi_bayes(planner, params, joint, rows, self.sims, self.rng, self.runner)

        if setup.levels is None and len(self.problems) > 2:
            return self._draw_in_turn(root), None
        if setup.levels is None:
            return run(self._plan, setup.uncertainty.sample if self.population else None), None
        if len(self.problems) > 1:
            # The error of sampling groups is linear in their means, so equal streams make it joint.
            each = [
                replace(self, problems=[p], rng=deepcopy(self.rng))._draw()[0]
                for p in self.problems
            ]
            return as_outputs(each), None
        draws, by_group = setup.levels.draw(run, self._plan, self.rng, population=self.population)
        groups = setup.levels.reported
        return draws, GroupEffects(groups.name, groups.labels, by_group, setup.effects, self.level)

    def _draw_in_turn(self, root: Array) -> Draws:
        """Give each problem the same stream, so that only one plan's designs are held at once."""
        params, sample = self.setup.problem.params, self.setup.uncertainty.sample
        each, by_row = [], []

        def planner(problem: Problem, draws: Array, resampled: bool) -> Plan:
            plan = plan_means(problem, sample, draws, resampled, self.level)
            by_row.append(plan.by_row)
            return plan

        streams = [*(deepcopy(self.rng) for _ in self.problems[1:]), self.rng]
        for problem, rng in zip(self.problems, streams, strict=True):
            own = partial(planner, problem)
            each.append(quasi_bayes(own, params, root, None, self.sims, rng, self.runner))
        means = as_outputs(each)
        if not self.population:
            return means
        normals = self.rng.standard_normal((self.sims, means.estimate.size))
        error = row_sampling_error(np.hstack(by_row), means.estimate, sample, normals)
        return means.plus(error.reshape(means.draws.shape))

    def _linearize(self) -> Draws:
        setup, problem = self.setup, self.setup.problem
        if setup.levels is not None:
            raise ModelError(
                "The delta method would hold a mixed model's groups at their predicted "
                'coefficients, which vary less than the true ones. Use method="quasi-bayes".'
            )
        # Sobol points make the means slightly rough, which a small step would magnify.
        is_rough = any(len(own.names) > 1 and choose_rung(own).is_random for own in self.problems)
        step = _ROUGH_STEP if is_rough else _STEP
        rows = setup.uncertainty.sample if self.population else None
        return delta(
            partial(self._plan, step=step),
            problem.params,
            setup.covariance_root(),
            rows,
            step,
            self.runner,
        )

    def _plan(self, draws: Array, resampled: bool, step: float = 1) -> Plan:
        sample = self.setup.uncertainty.sample
        plans = [
            plan_means(own, sample, draws, resampled, self.level, step) for own in self.problems
        ]
        return plan_together(plans)
