"""From the fits and the user's arguments to a checked problem for the engine."""

from dataclasses import dataclass, replace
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
from pymediate.analyses.scales import check_scale, read_unit
from pymediate.analyses.uncertainty import Uncertainty
from pymediate.analyses.variables import find_mediators, find_treatment, mediator_scale
from pymediate.arrays import Array
from pymediate.design.response import Response
from pymediate.design.settable import check_settable
from pymediate.design.stored_terms import (
    check_no_stored_group_mean,
    check_no_stored_products,
    check_no_stored_transform,
)
from pymediate.engine.effects import PARTS, Effects
from pymediate.engine.problem import Mediator, Problem
from pymediate.errors import ModelError
from pymediate.models.base import Fit, Model, Use
from pymediate.models.covariance import Covariance
from pymediate.models.laws import Atom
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

    @property
    def has_interaction(self) -> bool:
        """Whether a column of the outcome design moves with both the treatment and a mediator."""
        return _interacts(self.problem.outcome, self.treat, self.problem.names)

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
) -> Setup:
    """Read and check the fits. The arguments are those of `mediate`."""
    fits_m = [read_fit(fit, role) for role, fit in read_models(model_m).items()]
    fit_y = read_fit(model_y, "model_y")
    names = find_mediators(mediators, [fit.formula for fit in fits_m], fit_y.formula)
    treat = find_treatment(treat, names, [fit.formula.design for fit in (*fits_m, fit_y)])
    pairing = _pair(fits_m, fit_y, names, dropobs)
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
    arms_agree = problem.is_sum and scale == "difference" and not _interacts(outcome, treat, names)
    paths = tuple(names) if len(names) > 1 else ()
    are_parts = not paths and isinstance(law := models[0].law, Atom) and law.is_two_part
    effects = Effects(
        arms_agree, scale, PARTS if are_parts else paths, are_parts, read_unit(outcome, peryr)
    )
    problem, dependence = read_dependence(
        replace(problem, scenarios=effects.scenarios), sample, correlated=correlated
    )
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
    )


def _pair(mediators: list[Fit], outcome: Fit, names: list[str], dropobs: bool) -> Pairing:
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
    treatments = pd.factorize(outcome.design.data[fixed[0]])[0]
    for name, model in zip(names, mediators, strict=True):
        baseline = {*model.design.data, *names}
        own_offset = outcome.offset * (not np.array_equal(outcome.offset, model.offset))
        check_no_stored_transform(outcome.design, own_offset, name, baseline)
        if sample.clusters is not None and is_within(sample.clusters, treatments):
            check_no_stored_group_mean(outcome.design, name, sample.clusters, baseline)
