"""From the fits and the user's arguments to a checked problem for the engine."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag

from pymediate.analyses.alignment import Pairing, pair_rows
from pymediate.analyses.arms import Arms, check_arms_differ, read_arms
from pymediate.analyses.dependence import Dependence, joint_root, read_dependence
from pymediate.analyses.group_level import pair_groups
from pymediate.analyses.multilevel import Levels, read_levels
from pymediate.analyses.options import read_models, read_use
from pymediate.analyses.order import causal_order
from pymediate.analyses.scales import check_scale, read_unit
from pymediate.analyses.uncertainty import Uncertainty
from pymediate.analyses.variables import find_mediators, find_treatment, mediator_scale
from pymediate.arrays import Array
from pymediate.design.levels import filled_like
from pymediate.design.response import Response
from pymediate.design.settable import check_settable
from pymediate.design.stored_terms import (
    check_no_stored_function,
    check_no_stored_group_mean,
    check_no_stored_products,
    check_no_stored_transform,
)
from pymediate.engine.coupled import find_coupling
from pymediate.engine.effects import PARTS, Effects
from pymediate.engine.problem import Mediator, Problem, Scenario
from pymediate.errors import ModelError
from pymediate.models.base import Fit, Model, Use
from pymediate.models.covariance import Covariance
from pymediate.models.laws import Atom
from pymediate.models.links import Identity
from pymediate.models.mixed.coupling import Coupling
from pymediate.models.mixed.group_level import GroupLevelModel
from pymediate.models.registry import read_fit
from pymediate.sampling import Sample, is_within


@dataclass(frozen=True)
class Setup:
    """Everything that an analysis needs but its method of inference."""

    problem: Problem
    treat: str
    arms: Arms
    uncertainty: Uncertainty
    response: Response
    n_dropped: int
    levels: Levels | None
    effects: Effects
    dependence: Dependence
    confounders: tuple[str, ...] = ()

    @property
    def mediators(self) -> tuple[str, ...]:
        """The mediators' columns, in causal order."""
        return tuple(name for name in self.problem.names if name not in self.confounders)

    @property
    def has_interaction(self) -> bool:
        """Whether a column of the outcome design moves with both the treatment and a mediator."""
        return _interacts(self.problem.outcome, self.treat, list(self.mediators))

    @property
    def is_additive(self) -> bool:
        """Whether the models make each difference the same in both arms."""
        return _is_additive(self.problem, self.treat)

    @cached_property
    def coupling(self) -> Coupling | None:
        """The covariance between two mixed models' random coefficients, if the effects hold it."""
        return find_coupling(self.problem, self.treat)

    def treating(self, value: Any) -> "Setup":
        """Return the same analysis with another value for the treated arm."""
        control, treated = self.arms.changes
        column = self.problem.outcome.design.data[self.treat]
        changes = control, {**treated, self.treat: filled_like(column, value)}
        arms = replace(self.arms, treat_value=value, changes=changes)
        return replace(self, arms=arms, problem=replace(self.problem, arms=changes))

    def holding(self, covariates: Any) -> "Setup":
        """Return the same analysis with these covariates held fixed, in place of any others."""
        problem, (*mediators, outcome), old = self.problem, self.problem.models, self.arms
        designs, names = [model.design for model in problem.models], problem.names
        arms = read_arms(designs, self.treat, names, old.control_value, old.treat_value, covariates)
        fixed = [self.treat, *arms.covariates]
        _check_terms(mediators, outcome, names[: len(mediators)], fixed, self.uncertainty.sample)
        return replace(self, arms=arms, problem=replace(problem, arms=arms.changes))

    def covariance_root(self) -> Array:
        """Return L with LL' the covariance of the problem's parameters.

        The outcome model's are independent of the others, as in R: its errors have mean zero
        given the mediators.
        """
        sample, problem = self.uncertainty.sample, self.problem
        *roots, outcome = (
            _covariance_root(model, chosen, sample)
            for model, chosen in zip(problem.models, self.uncertainty.covariances, strict=True)
        )
        mediators, correlations = roots[0], np.empty((0, roots[0].shape[1]))
        if len(roots) > 1:
            mediators, correlations = joint_root(problem, self.dependence, roots, sample)
        if self.levels is None:
            below = np.pad(correlations, [(0, 0), (0, outcome.shape[1])])
            return np.vstack([block_diag(mediators, outcome), below])
        parts = [sparse.csr_array(part) for part in (mediators, outcome, correlations)]
        blocks: Any = [[parts[0], None], [None, parts[1]], [parts[2], None]]
        joined: Any = sparse.bmat(blocks, "csr")
        return joined


def _interacts(outcome: Model, treat: str, mediators: list[str]) -> bool:
    return any(outcome.design.interacts(treat, name) for name in mediators)


def _covariance_root(model: Model, chosen: Covariance, sample: Sample) -> Array:
    root = model.covariance_root(chosen.kind, replace(sample, clusters=chosen.clusters))
    if not chosen.is_at_least_model_based:
        return root
    least = model.covariance_root("model", replace(sample, clusters=None))
    relative = np.linalg.lstsq(least, root, rcond=None)[0]
    values, vectors = np.linalg.eigh(relative @ relative.T)
    return least @ (vectors * np.sqrt(np.maximum(values, 1))) @ vectors.T


def set_up(
    model_m: Any,
    model_y: Any,
    *,
    treat: object,
    mediators: object = None,
    control_value: Any = None,
    treat_value: Any = None,
    covariates: Any = None,
    robust: str | None = None,
    cluster: Any = None,
    dropobs: bool = False,
    is_bootstrap: bool = False,
    quantity: object = "mean",
    time: Any = None,
    group_out: object = None,
    correlated: bool = True,
    scale: str = "difference",
    peryr: Any = None,
    post_treatment: Any = None,
) -> Setup:
    """Read and check the fits. The arguments are those of `mediate`."""
    given = {} if post_treatment is None else read_models(post_treatment, "post_treatment")
    n_confounders, given = len(given), given | read_models(model_m)
    fits_m, fit_y = (
        [read_fit(fit, role) for role, fit in given.items()],
        read_fit(model_y, "model_y"),
    )
    names = find_mediators(mediators, [f.formula for f in fits_m], fit_y.formula, n_confounders)
    order = causal_order(names, [fit.formula.design for fit in fits_m], n_confounders)
    names, fits_m = [names[k] for k in order], [fits_m[k] for k in order]
    treat = find_treatment(treat, names, [fit.formula.design for fit in (*fits_m, fit_y)])
    pairing = pair_fits(fits_m, fit_y, names, dropobs)
    levels, uncertainty = read_levels(
        pairing, group_out, robust, cluster, is_bootstrap=is_bootstrap
    )
    sample, (*rows_m, rows_y) = uncertainty.sample, pairing.rows
    models = [
        GroupLevelModel(fit, rows)
        if pairing.is_group_level
        else fit.on_rows(rows, sample, Use(True, meets_steps=fit_y.formula.design.steps_in(name)))
        for name, fit, rows in zip(names, fits_m, rows_m, strict=True)
    ]
    outcome = fit_y.on_rows(rows_y, sample, read_use(fit_y, quantity, time))
    check_scale(outcome, scale)
    designs = [model.design for model in (*models, outcome)]
    arms = read_arms(designs, treat, names, control_value, treat_value, covariates)
    _check_terms(models, outcome, names, [treat, *arms.covariates], sample)
    check_arms_differ(designs, treat, arms)
    found = tuple(
        Mediator(name, model, mediator_scale(name, fit.formula, rows, model, outcome))
        for name, model, fit, rows in zip(names, models, fits_m, rows_m, strict=True)
    )
    problem = Problem(found, outcome, arms.changes, (), sample.mass)
    for k, (name, model, _) in enumerate(found):
        for j in problem.readers(k)[:-1]:
            mediator_scale(name, fits_m[k].formula, rows_m[k], model, models[j])
    effects = _effects(problem, treat, scale, read_unit(outcome, peryr), n_confounders > 0)
    problem, dependence = read_dependence(problem, sample, n_confounders, correlated=correlated)
    scenarios = effects.scenarios
    if n_confounders:
        # The mediators read confounders of their own arm, and the outcome those of its arm.
        scenarios = tuple(Scenario(t, s * len(names) + (t,) * n_confounders) for t, s in scenarios)
    problem = replace(problem.with_copies(n_confounders), scenarios=scenarios)
    return Setup(
        problem,
        treat,
        arms,
        uncertainty.given_arms(arms.rows),
        fit_y.formula.response,
        pairing.n_dropped,
        levels,
        effects,
        dependence,
        tuple(names[:n_confounders]),
    )


def _is_additive(problem: Problem, treat: str) -> bool:
    names = problem.names
    readers = [model for model in problem.models if not model.design.data.keys().isdisjoint(names)]
    factors = (f for model in readers for name in names for f in model.design.factors_of(name))
    # A later mediator bends the effect of an earlier one by its terms, or by its response's scale.
    if problem.is_chain and not (
        all(factor.is_bare for factor in factors)
        and all(scale.is_affine for _, model, scale in problem.mediators if model in readers)
    ):
        return False
    return all(
        isinstance(m.link, Identity) and not m.design.joins([treat, *names]) for m in readers
    )


def _effects(
    problem: Problem, treat: str, scale: str, unit: float, is_interventional: bool
) -> Effects:
    names, law = problem.names, problem.models[0].law
    arms_agree = scale == "difference" and _is_additive(problem, treat)
    if len(names) > 1 and not is_interventional:
        return Effects(
            arms_agree, scale, tuple(names), "chain" if problem.is_chain else "parallel", unit
        )
    if len(names) == 1 and isinstance(law, Atom) and law.is_two_part:
        return Effects(arms_agree, scale, PARTS, "parts", unit)
    return Effects(arms_agree, scale, unit=unit)


def pair_fits(mediators: list[Fit], outcome: Fit, names: list[str], dropobs: bool) -> Pairing:
    """Pair the fits' rows, or a mediator's groups with their members."""
    if len(mediators) == 1:
        by_group = pair_groups(mediators[0], outcome, names[0], dropobs)
        return by_group or pair_rows((*mediators, outcome), dropobs)
    for fit in (fit for fit in mediators if not fit.joins_others):
        raise ModelError(
            f"{fit.role} is a mixed or quantile model, which cannot be one of several mediators. "
            "Fit it as a linear or generalized linear model; groups are allowed for by a mixed "
            "model_y, or by cluster."
        )
    return pair_rows((*mediators, outcome), dropobs)


def _check_terms(
    mediators: list[Model], outcome: Model, names: list[str], fixed: list[str], sample: Sample
) -> None:
    """Raise if a term would not follow the mediators `names`, or the treatment and covariates."""
    for model in (*mediators, outcome):
        check_settable(model.design, [*names, *fixed])
        check_no_stored_products(model.design, model.offset, [*names, *fixed])
        check_no_stored_function(model.design, fixed[0], names)
        for name in fixed[1:]:
            check_no_stored_function(model.design, name, [*names, *fixed])
    treatments = pd.factorize(outcome.design.data[fixed[0]])[0]
    for name, model in zip(names, mediators, strict=True):
        baseline, column = {*model.design.data, *names}, outcome.design.data[name]
        for reader in (other for other in (*mediators, outcome) if other is not model):
            own_offset = reader.offset * (not np.array_equal(reader.offset, model.offset))
            check_no_stored_transform(reader.design, own_offset, name, column, baseline, treatments)
        if sample.clusters is not None and is_within(sample.clusters, treatments):
            check_no_stored_group_mean(outcome.design, name, sample.clusters, baseline)
