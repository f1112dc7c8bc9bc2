"""Decide how far a result's draws are widened, because few clusters or groups told their size."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from pymediate.analyses.arms import Arms
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.design.matrix import Design
from pymediate.inference.allowance import Allowance
from pymediate.inference.base import Draws
from pymediate.models.base import Model
from pymediate.models.covariance import Covariance
from pymediate.models.mixed.model import MixedModel
from pymediate.sampling import Sample, is_within


def allow_for_few_clusters(
    setup: Setup, means: Draws, level: float, *, is_bootstrap: bool, population: bool
) -> Draws:
    """Return the means, widened for whichever model's error rests on the fewest clusters."""
    sample = setup.uncertainty.sample
    if sample.clusters is None or sample.n_clusters is None:
        return means
    if worst := find_allowance(setup, is_bootstrap=is_bootstrap, population=population):
        # A mixed model's means at its predicted coefficients are not the center of its draws.
        is_off_center = setup.levels is not None and not is_bootstrap
        return worst.widen(
            means, means.draws.mean(axis=0) if is_off_center else means.estimate, level
        )
    if means.row_error is None:
        return means
    scales = Allowance(sample.n_clusters - 1).scales(len(means.draws))
    return means.plus(means.row_error * (scales - 1)[:, None, None])


def find_allowance(setup: Setup, *, is_bootstrap: bool, population: bool) -> Allowance | None:
    """Return that of the model whose error rests on the fewest clusters, if any does."""
    sample = setup.uncertainty.sample
    if is_bootstrap:
        designs = [model.design for model in setup.problem.models]
        return allowance_of_arms(designs, setup.treat, setup.arms, sample, is_bootstrap=True)
    pairs = zip(setup.problem.models, setup.uncertainty.covariances, strict=True)
    return _worst([own for pair in pairs if (own := _of_covariance(setup, *pair, population))])


def allowance_of_arms(
    designs: Sequence[Design], name: str, arms: Arms, sample: Sample, *, is_bootstrap: bool
) -> Allowance | None:
    """Return that for the effect of a variable, by a cluster sandwich or by resampling clusters."""
    if (clusters := sample.clusters) is None:
        return None
    found = [_of_arms(design, name, arms, sample.mass, clusters) for design in designs]
    return _worst([_corrected(own, clusters, is_bootstrap=is_bootstrap) for own in found])


def _worst(found: list[Allowance]) -> Allowance | None:
    if not found:
        return None
    return Allowance(min(own.df for own in found), max(own.shortfall for own in found))


def _corrected(own: Allowance, clusters: Array, *, is_bootstrap: bool) -> Allowance:
    # The sandwich already has the factor G / (G - 1). Resamples are that much too narrow. They
    # regain as much if whole clusters are treated, since the arms' sizes then vary.
    factor = 1 + 1 / clusters.max()
    return replace(own, shortfall=max(own.shortfall / factor, factor if is_bootstrap else 1))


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
    return _corrected(_of_treatment(setup, model, clusters), clusters, is_bootstrap=False)


def _of_treatment(setup: Setup, model: Model, clusters: Array) -> Allowance:
    return _of_arms(model.design, setup.treat, setup.arms, setup.uncertainty.sample.mass, clusters)


def _of_arms(design: Design, name: str, arms: Arms, mass: Array, clusters: Array) -> Allowance:
    control, treated = (mass @ design.at({name: changes[name]}) for changes in arms.changes)
    return Allowance.of_contrast(design.matrix, treated - control, mass, clusters)
