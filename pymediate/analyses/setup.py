"""From two fits and the user's arguments to a checked problem for the engine."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag

from pymediate.analyses.alignment import pair_rows
from pymediate.analyses.arms import Arms, check_arms_differ, read_arms
from pymediate.analyses.group_level import pair_groups
from pymediate.analyses.multilevel import Levels, read_levels
from pymediate.analyses.options import read_use
from pymediate.analyses.uncertainty import Uncertainty
from pymediate.analyses.variables import find_mediator, find_treatment, mediator_scale
from pymediate.arrays import Array
from pymediate.design.response import Response
from pymediate.design.settable import check_settable
from pymediate.design.stored_terms import (
    check_no_stored_group_mean,
    check_no_stored_products,
    check_no_stored_transform,
)
from pymediate.engine.effects import SCENARIOS
from pymediate.engine.problem import Mediator, Problem
from pymediate.models.base import Model, Use
from pymediate.models.covariance import Covariance
from pymediate.models.links import Identity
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
    levels: Levels | None = None

    @property
    def has_interaction(self) -> bool:
        """Whether a column of the outcome design moves with both treatment and mediator."""
        return self.problem.outcome.design.interacts(self.treat, self.problem.names[0])

    @property
    def arms_agree(self) -> bool:
        """Whether the models make each effect the same in both arms."""
        return isinstance(self.problem.outcome.link, Identity) and not self.has_interaction

    def covariance_root(self) -> Array:
        """Return L with LL' the covariance of both models' parameters.

        They are independent, as in R: the outcome's errors have mean zero given the mediator.
        """
        sample, problem = self.uncertainty.sample, self.problem
        roots = [
            _covariance_root(model, chosen, sample)
            for model, chosen in zip(problem.models, self.uncertainty.covariances, strict=True)
        ]
        if self.levels is not None:
            joined: Any = sparse.block_diag([sparse.csr_array(root) for root in roots], "csr")
            return joined
        return block_diag(*roots)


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
    mediator: object = None,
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
) -> Setup:
    """Read and check the fits. The arguments are those of `mediate`."""
    fit_m, fit_y = read_fit(model_m, "model_m"), read_fit(model_y, "model_y")
    name = find_mediator(mediator, fit_m.formula, fit_y.formula)
    treat = find_treatment(treat, name, fit_m.formula, fit_y.formula)
    pairing = pair_groups(fit_m, fit_y, name, dropobs) or pair_rows(fit_m, fit_y, dropobs)
    levels, uncertainty = read_levels(
        pairing, group_out, robust, cluster, is_bootstrap=is_bootstrap
    )
    sample, (rows_m, rows_y) = uncertainty.sample, pairing.rows
    if pairing.is_group_level:
        model_m = GroupLevelModel(fit_m, rows_m)
    else:
        use = Use(is_mediator=True, meets_steps=fit_y.formula.design.steps_in(name))
        model_m = fit_m.on_rows(rows_m, sample, use)
    model_y = fit_y.on_rows(rows_y, sample, read_use(fit_y, quantity, time))
    designs = (model_m.design, model_y.design)
    arms = read_arms(designs, treat, name, control_value, treat_value, covariates)
    for model in (model_m, model_y):
        check_settable(model.design, [name, treat, *arms.covariates])
        check_no_stored_products(model.design, model.offset, [name, treat, *arms.covariates])
    own_offset = model_y.offset * (not np.array_equal(model_y.offset, model_m.offset))
    check_no_stored_transform(model_y.design, own_offset, name, model_m.design.data)
    treatments = pd.factorize(model_y.design.data[treat])[0]
    if sample.clusters is not None and is_within(sample.clusters, treatments):
        check_no_stored_group_mean(model_y.design, name, sample.clusters, model_m.design.data)
    check_arms_differ(designs, treat, arms)
    uncertainty = uncertainty.given_arms(arms.rows)
    scale = mediator_scale(name, fit_m.formula, rows_m, model_m, model_y)
    problem = Problem(
        (Mediator(name, model_m, scale),), model_y, arms.changes, SCENARIOS, sample.mass
    )
    return Setup(
        problem, treat, arms, uncertainty, fit_y.formula.response, pairing.n_dropped, levels
    )
