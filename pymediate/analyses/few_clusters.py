"""Decide how far a result's draws are widened, because few clusters or groups told their size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pymediate.analyses.arms import Arms
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.design.matrix import Design
from pymediate.engine.problem import Problem
from pymediate.inference.allowance import Allowance
from pymediate.inference.base import Draws, Widening
from pymediate.models.base import Model
from pymediate.models.covariance import Covariance
from pymediate.models.mixed.model import MixedModel
from pymediate.sampling import Sample, is_within


def allow_for_few_clusters(
    setup: Setup, problems: Sequence[Problem], means: Draws, *, is_bootstrap: bool, population: bool
) -> Draws:
    """Return the means, widened for whichever model's error rests on the fewest clusters."""
    sample = setup.uncertainty.sample
    if sample.clusters is None or sample.n_clusters is None:
        return means
    # Each problem has its own arms, whose fixed covariates may rest on fewer clusters.
    each = [
        replace(setup, arms=replace(setup.arms, changes=(own.arms[0], own.arms[1])))
        for own in problems
    ]
    found = [find_allowance(one, is_bootstrap=is_bootstrap, population=population) for one in each]
    if allowances := [own for own in found if own is not None]:
        outputs, outcome = len(means.estimate) // len(problems), setup.problem.outcome
        if means.root is not None:
            sizes = np.sqrt([own.shortfall for own in allowances]).repeat(outputs)[:, None]
            return replace(means, root=means.root * sizes, df=min(own.df for own in allowances))
        scales = np.transpose([own.scales(len(means.draws)) for own in allowances])
        # A mixed model's means at its predicted coefficients are not the center of its draws.
        is_off_center = setup.levels is not None and not is_bootstrap
        widening = Widening(
            scales.repeat(outputs, axis=1)[..., None],
            means.draws.mean(axis=0) if is_off_center else means.estimate,
            outcome.is_probability or outcome.categories is not None,
        )
        return replace(means, widening=widening)
    if means.row_error is None:
        return means
    return means.plus(Allowance(sample.n_clusters - 1).widen(means.row_error) - means.row_error)


def find_allowance(setup: Setup, *, is_bootstrap: bool, population: bool) -> Allowance | None:
    """Return that of the model whose error rests on the fewest clusters, if any does."""
    sample = setup.uncertainty.sample
    if is_bootstrap:
        designs = [model.design for model in setup.problem.models]
        return allowance_of_arms(designs, setup.arms, sample, is_bootstrap=True)
    pairs = zip(setup.problem.models, setup.uncertainty.covariances, strict=True)
    return _worst([own for pair in pairs if (own := _of_covariance(setup, *pair, population))])


def allowance_of_arms(
    designs: Sequence[Design], arms: Arms, sample: Sample, *, is_bootstrap: bool
) -> Allowance | None:
    """Return that for the effect of a variable, by a cluster sandwich or by resampling clusters."""
    if (clusters := sample.clusters) is None:
        return None
    found = [_of_arms(design, arms, sample.mass, clusters) for design in designs]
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
    return _of_arms(model.design, setup.arms, setup.uncertainty.sample.mass, clusters)


def _of_arms(design: Design, arms: Arms, mass: Array, clusters: Array) -> Allowance:
    control, treated = (mass @ design.at(changes) for changes in arms.changes)
    return Allowance.of_contrast(design.matrix, treated - control, mass, clusters)
