"""Mediation with an instrument for the mediator."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.alignment import pair_rows
from pymediate.analyses.arms import Arms, check_arms_differ, read_arms
from pymediate.analyses.designs.data import read_resampling
from pymediate.analyses.few_clusters import allowance_of_arms
from pymediate.analyses.instruments.fits import describe, read_glm
from pymediate.analyses.strength import LEAST_F, check_strength
from pymediate.analyses.uncertainty import FEW_CLUSTERS, Uncertainty, read_uncertainty
from pymediate.analyses.variables import find_mediators, find_treatment
from pymediate.arrays import Array
from pymediate.design.aliasing import independent_columns
from pymediate.design.settable import check_settable
from pymediate.design.stored_terms import check_no_stored_function, check_no_stored_products
from pymediate.engine.designs.two_stage import TwoStage
from pymediate.engine.predictor import Predictor
from pymediate.errors import ModelError, listing
from pymediate.inference.allowance import Allowance
from pymediate.inference.base import check_size
from pymediate.inference.blocks import numerical_work
from pymediate.inference.intervals import simulation_p_value
from pymediate.inference.normal import describe_normal
from pymediate.models.base import Model, Use
from pymediate.models.least_squares import LeastSquares
from pymediate.models.links import Identity
from pymediate.results.estimates import NUMBERS
from pymediate.results.instruments import TSLS_LABELS, TslsResult
from pymediate.results.tabular import effect_table, from_draws
from pymediate.sampling import Sample, is_within

_SUPPORTED = "two-stage least squares needs linear models. Fit it with ols or wls"


def mediate_tsls(
    model_m: Any,
    model_y: Any,
    treat: str,
    conf_level: float = 0.95,
    robust_se: bool | str = False,
    cluster: Any = None,
    boot: bool = False,
    sims: int = 1000,
    est_se: bool = True,
    *,
    control_value: Any = None,
    treat_value: Any = None,
    dropobs: bool = False,
    min_f: float = LEAST_F,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> TslsResult:
    """Estimate mediation effects when the mediator is confounded but has an instrument.

    Parameters
    ----------
    model_m
        A linear model of the mediator on the treatment, the covariates and the instruments.
    model_y
        A linear model of the outcome on the treatment, the covariates and the mediator, which
        has one slope. The terms of `model_m` that it lacks are the instruments.
    robust_se
        The errors are always heteroskedasticity-consistent, by default HC1. This picks HC3
        (True), or any of "HC0" to "HC3".
    boot
        Whether to resample rows or clusters `sims` times, in place of normal intervals.
    est_se
        Whether to compute standard errors, intervals and p-values at all.
    min_f
        The least first-stage F statistic that is accepted.
    treat, conf_level, cluster, control_value, treat_value, dropobs, rng, n_jobs, progress
        As in `mediate`.
    """
    level, est_se = options.read_conf_level(conf_level), options.flag("est_se", est_se)
    boot, resampling = options.flag("boot", boot), read_resampling(sims, rng, n_jobs, progress)
    with numerical_work():
        fit_m = read_glm(model_m, "model_m", _SUPPORTED)
        fit_y = read_glm(model_y, "model_y", _SUPPORTED)
        (mediator,) = find_mediators(None, [fit_m.formula], fit_y.formula)
        designs = [fit_m.formula.design, fit_y.formula.design]
        treat = find_treatment(treat, [mediator], designs)
        pairing = pair_rows((fit_m, fit_y), options.flag("dropobs", dropobs))
        robust = options.read_robust_se(robust_se)
        uncertainty = read_uncertainty(pairing, robust, cluster, is_bootstrap=False)
        kind, sample = _covariance_kind(uncertainty), uncertainty.sample
        first, second = (
            fit.on_rows(rows, sample, Use(False))
            for fit, rows in zip(pairing.fits, pairing.rows, strict=True)
        )
        designs = [first.design, second.design]
        arms = read_arms(designs, treat, [mediator], control_value, treat_value, None)
        check_arms_differ(designs, treat, arms)
        stages, instruments = _stages(first, second, treat, mediator, arms, sample)
        # On few clusters the clustered statistic is too noisy to refuse by.
        has_many = (sample.n_clusters or 0) >= FEW_CLUSTERS
        strength = stages.strength(sample if has_many else replace(sample, clusters=None))
        notes = check_strength(strength, min_f, instruments, repr(mediator))
        notes += (*arms.notes, *uncertainty.given_arms(arms.rows).notes)
        (estimate,), n_failed = _with_total(stages(stages.params[None])), 0
        allowance = allowance_of_arms(designs, arms, sample, is_bootstrap=boot)
        if boot and est_se:
            check_size(resampling.sims, len(stages.params))
            draws = resampling.of_refits(stages, stages.params, stages.refitters(), sample)
            if allowance:
                draws = allowance.widen(draws, estimate[:2])
            draws, n_failed = _with_total(draws), resampling.sims - len(draws)
            numbers = from_draws(draws, level) | {"p_value": simulation_p_value(draws, estimate)}
        else:
            covariance = stages.covariance(kind) if est_se else np.full((2, 2), np.nan)
            numbers = _normal_numbers(estimate, covariance, level, allowance)
    if numbers["conf_low"][2] <= 0 <= numbers["conf_high"][2]:
        notes += ("The proportion mediated is unstable, as the total effect may be zero.",)
    facts = describe(treat, arms, mediator, sample)
    facts["Instruments"] = f"{instruments} (first-stage F = {strength:.1f})"
    return TslsResult(
        _table=effect_table(TSLS_LABELS, estimate=estimate, **numbers),
        _facts=facts | ({"Covariance": kind} if est_se and not boot else {}),
        _notes=notes,
        nobs=sample.size,
        n_dropped=pairing.n_dropped,
        sims=resampling.sims if boot and est_se else None,
        n_failed=n_failed,
        treat=treat,
        mediator=mediator,
        boot=boot,
        conf_level=level,
        n_clusters=sample.n_clusters,
        first_stage_f=strength,
    )


def _covariance_kind(uncertainty: Uncertainty) -> str:
    """Return the one sandwich that both stages share."""
    for own in uncertainty.covariances:
        if own.allows_dependence and own.clusters is None:
            raise ModelError(
                f"A model has a {own.name} covariance, which cannot be carried through both "
                "stages. Fit it without, and pass cluster if rows are dependent."
            )
    if (clusters := uncertainty.sample.clusters) is not None:
        groupings = (own.clusters for own in uncertainty.covariances if own.clusters is not None)
        if not all(is_within(groups, clusters) for groups in groupings):
            raise ModelError(
                "The models are clustered by groups that cross, and both stages share one "
                "covariance. Pass cluster to say which."
            )
        return "cluster"
    kinds = (own.kind for own in uncertainty.covariances if own.kind.startswith("HC"))
    return max(kinds, default="HC1")


def _stages(
    first: Model, second: Model, treat: str, mediator: str, arms: Arms, sample: Sample
) -> tuple[TwoStage, str]:
    """Check that the models make a two-stage system. Return it, and its instruments in words."""
    for model in (first, second):
        if (
            not isinstance(model.link, Identity)
            or model.law.support != "real"
            or model.offset.any()
        ):
            raise ModelError(f"{model.design.role} has a link, family or offset, but {_SUPPORTED}.")
        check_settable(model.design, [treat, mediator])
        check_no_stored_products(model.design, model.offset, [treat, mediator])
        check_no_stored_function(model.design, treat, [mediator])
    own = second.design.columns_of(mediator)
    if len(own) > 1 or not np.allclose(second.design.matrix[:, own[0]], first.observed, 1e-6, 0):
        raise ModelError(
            f"model_y must have {mediator!r} as one numeric term, written as the response of "
            "model_m is, and with no interaction. It has "
            f"{listing(second.design.column_names[k] for k in own)}."
        )
    kept = [
        independent_columns(first.design)[0],
        np.setdiff1d(independent_columns(second.design)[0], own),
    ]
    wide, narrow = (
        LeastSquares(model.design.matrix[:, at], sample)
        for model, at in zip((first, second), kept, strict=True)
    )
    if lacking := _outside(wide, second, kept[1]):
        raise ModelError(
            f"model_y has {listing(lacking)}, which model_m lacks. The first stage must hold every "
            "other term of the second, or the estimates are biased. Add them to model_m."
        )
    if len(kept[0]) == len(kept[1]):
        raise ModelError(
            f"There is no instrument: every term of model_m is in model_y too. Add to model_m a "
            f"variable that moves {mediator!r} and affects the outcome in no other way."
        )
    shifts = []
    for model, at in zip((first, second), kept, strict=True):
        control, treated = Predictor.of(model, 0, arms.changes, np.arange(len(wide.rows))).matrices
        shifts.append((treated - control)[:, at])
    stages = TwoStage(wide, narrow, shifts[0], shifts[1], first.observed, second.observed, sample)
    return stages, listing(_outside(narrow, first, kept[0]))


def _outside(design: LeastSquares, model: Model, columns: Array) -> list[str]:
    """Return the names of those `columns` of a model that a design does not span."""
    return [
        model.design.column_names[k]
        for k, column in zip(columns, model.design.matrix[:, columns].T, strict=True)
        if np.linalg.norm(design.residuals(column)) > 1e-9 * np.linalg.norm(column)
    ]


def _with_total(effects: Array) -> Array:
    total = effects.sum(axis=1)
    return np.column_stack([effects, total, effects[:, 0] / total])


def _normal_numbers(
    estimate: Array, covariance: Array, level: float, allowance: Allowance | None
) -> dict[str, Array]:
    indirect, direct, total, _ = estimate
    gradients = np.array([[1, 0], [0, 1], [1, 1], [direct / total**2, -indirect / total**2]])
    errors = np.sqrt(np.einsum("ej,jk,ek->e", gradients, covariance, gradients))
    return dict(
        zip(NUMBERS[1:], describe_normal(estimate, errors, level, allowance)[1:], strict=True)
    )
