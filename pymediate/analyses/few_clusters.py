"""Decide how far a result's draws are widened, because few clusters or groups told their size."""

from dataclasses import replace

import pandas as pd

from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.inference.allowance import Allowance
from pymediate.inference.base import Draws
from pymediate.models.base import Model
from pymediate.models.covariance import Covariance
from pymediate.models.mixed.model import MixedModel
from pymediate.sampling import is_within


def allow_for_few_clusters(
    setup: Setup, means: Draws, level: float, *, is_bootstrap: bool, population: bool
) -> Draws:
    """Return the means, widened for whichever model's error rests on the fewest clusters."""
    sample = setup.uncertainty.sample
    if sample.clusters is None or sample.n_clusters is None:
        return means
    if is_bootstrap:
        found = [_of_resamples(setup, model, sample.clusters) for model in setup.problem.models]
    else:
        pairs = zip(setup.problem.models, setup.uncertainty.covariances, strict=True)
        found = [own for pair in pairs if (own := _of_covariance(setup, *pair, population))]
    if found:
        worst = Allowance(min(own.df for own in found), max(own.shortfall for own in found))
        # A mixed model's means at its predicted coefficients are not the center of its draws.
        is_off_center = setup.levels is not None and not is_bootstrap
        return worst.widen(
            means, means.draws.mean(axis=0) if is_off_center else means.estimate, level
        )
    if means.row_error is None:
        return means
    scales = Allowance(sample.n_clusters - 1).scales(len(means.draws))
    return means.plus(means.row_error * (scales - 1)[:, None, None])


def _of_resamples(setup: Setup, model: Model, clusters: Array) -> Allowance:
    # Resamples are G / (G - 1) too narrow. They regain as much if whole clusters are treated,
    # since the arms' sizes then vary.
    own, factor = _of_treatment(setup, model, clusters), 1 + 1 / clusters.max()
    return replace(own, shortfall=max(own.shortfall / factor, factor))


def _of_covariance(
    setup: Setup, model: Model, covariance: Covariance, population: bool
) -> Allowance | None:
    """Return None if the model's effects are measured within groups, and so on many rows."""
    clusters = covariance.clusters if model.groups is None else model.groups
    if clusters is None:
        return None
    is_between = is_within(
        clusters, pd.factorize(setup.problem.outcome.design.data[setup.treat])[0]
    )
    if isinstance(model, MixedModel):
        if not (is_between or (population and model.has_slope_on([setup.treat, *setup.mediators]))):
            return None
        own = _of_treatment(setup, model, clusters)
        return replace(own, shortfall=1.0) if model.is_reml else own
    if covariance.is_at_least_model_based and not is_between:
        return None
    own = _of_treatment(setup, model, clusters)
    # The sandwich already has the factor G / (G - 1).
    return replace(own, shortfall=max(own.shortfall / (1 + 1 / clusters.max()), 1))


def _of_treatment(setup: Setup, model: Model, clusters: Array) -> Allowance:
    design, mass = model.design, setup.uncertainty.sample.mass
    arms = ({setup.treat: changes[setup.treat]} for changes in setup.arms.changes)
    control, treated = (mass @ design.at(changes) for changes in arms)
    return Allowance.of_contrast(design.matrix, treated - control, mass, clusters)
