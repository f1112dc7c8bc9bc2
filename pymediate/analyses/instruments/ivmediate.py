"""Mediation among those who comply with a randomized encouragement."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like
from scipy.linalg import block_diag

from pymediate.analyses import options
from pymediate.analyses.designs.data import read_resampling
from pymediate.analyses.few_clusters import allowance_of_arms
from pymediate.analyses.instruments.fits import describe
from pymediate.analyses.instruments.noncompliance import Noncompliance, read_noncompliance
from pymediate.analyses.strength import LEAST_F, check_strength
from pymediate.arrays import Array
from pymediate.engine.effects import Effects
from pymediate.errors import EstimationError
from pymediate.inference.base import Plan, check_size
from pymediate.inference.blocks import numerical_work
from pymediate.inference.bootstrap import bootstrap
from pymediate.inference.intervals import has_wild_tails, percentile_interval, robust_spread
from pymediate.inference.quasi_bayes import quasi_bayes
from pymediate.inference.statistic import Resampling
from pymediate.results.instruments import LOCAL_LABELS, IvMediationResult
from pymediate.results.tabular import effect_table, from_draws

_EFFECTS = Effects(arms_agree=False)
_REPORTED = [
    [(label.effect, label.arm) for label in _EFFECTS.labels].index(wanted)
    for wanted in LOCAL_LABELS.values()
]
# A probability too small for a note.
_NEGLIGIBLE = 0.01


def ivmediate(
    model_t: Any,
    model_m: Any,
    model_y: Any,
    ci: bool = True,
    sims: int = 1000,
    boot: bool = True,
    enc: str | None = None,
    treat: str | None = None,
    mediator: str | None = None,
    conf_level: float | Sequence[float] = 0.95,
    long: bool = True,
    dropobs: bool = False,
    multicore: bool = False,
    mc_cores: int = 2,
    *,
    average: str = "compliers",
    robust_se: bool | str = False,
    cluster: Any = None,
    min_f: float = LEAST_F,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> IvMediationResult:
    """Estimate mediation effects among compliers, when only an encouragement is randomized.

    The encouragement must act only through the treatment and turn no one away from it. Among
    compliers, the mediator must be unconfounded given the treatment and the covariates.

    Parameters
    ----------
    model_t
        A linear or binomial model of the treatment received, on the encouragement.
    model_m
        A linear or binomial model of the mediator, on the treatment and the encouragement.
    model_y
        A generalized linear model of the outcome, on those two and the mediator.
    ci
        Whether to compute intervals.
    boot
        Whether they come from `sims` resamples, or else from quasi-Bayesian draws.
    enc
        The encouragement's column, which is binary.
    treat, mediator
        By default, the responses of `model_t` and `model_m`.
    conf_level
        One confidence level, or several.
    long
        Whether to keep the draws.
    multicore, mc_cores
        R's spelling of `n_jobs`.
    average
        "compliers" weights the effects at each row's covariates by its share of compliers. "rows"
        weights them equally, as R does. The two agree if that share is constant.
    min_f
        The least F statistic of the encouragement that is accepted.
    dropobs, robust_se, cluster, rng, n_jobs, progress
        As in `mediate`.

    References
    ----------
    Yamamoto (2013). Identification and estimation of causal mediation effects with treatment
    noncompliance. Unpublished manuscript.
    """
    ci, boot, long = options.flag("ci", ci), options.flag("boot", boot), options.flag("long", long)
    given: Any = conf_level
    levels = (*dict.fromkeys(map(options.read_conf_level, _listed(given))),)
    if options.flag("multicore", multicore) and n_jobs is None:
        n_jobs = mc_cores
    resampling = read_resampling(sims, rng, n_jobs, progress)
    with numerical_work():
        setup = read_noncompliance(
            {"model_t": model_t, "model_m": model_m, "model_y": model_y},
            enc,
            treat,
            mediator,
            robust=options.read_robust_se(robust_se),
            cluster=cluster,
            dropobs=options.flag("dropobs", dropobs),
            is_bootstrap=ci and boot,
            by_compliers=options.choice("average", average, ["rows", "compliers"]) == "compliers",
        )
        sample = setup.uncertainty.sample
        share, strength, notes = _check_compliers(setup, min_f)
        by_row = setup.means.by_row(setup.params)
        if not np.isfinite(by_row).all():
            raise EstimationError(
                f"In some rows the models leave no complier at a value of {setup.mediator!r} in "
                "one arm, so their outcome there is unknown. Simplify the models."
            )
        means = np.average(by_row, axis=0, weights=sample.mass)
        plan = Plan(means, by_row, setup.means, lambda params, means: None)
        draws = _draws(setup, plan, resampling, boot=boot) if ci else None
        notes += (*setup.arms.notes, *setup.uncertainty.notes, *_misfit_notes(setup))
    numbers: dict[str, Any] = dict.fromkeys(["std_error", "conf_low", "conf_high"], np.nan)
    if draws is not None:
        numbers = from_draws(draws, levels[0])
        if has_wild_tails(draws).any():
            numbers["std_error"] = robust_spread(draws)
    facts = describe(setup.treat, setup.arms, setup.mediator, sample)
    facts["Encouragement"] = f"{setup.enc} (compliers {share:.1%}, F = {strength:.1f})"
    return IvMediationResult(
        _table=effect_table(LOCAL_LABELS, estimate=_EFFECTS(means)[0, _REPORTED], **numbers),
        _facts=facts | ({"Covariance": _covariances(setup)} if ci and not boot else {}),
        _notes=notes,
        _limits={} if draws is None else {at: percentile_interval(draws, at) for at in levels},
        _draws=draws if long else None,
        nobs=sample.size,
        n_dropped=setup.n_dropped,
        sims=resampling.sims if ci else None,
        n_failed=0 if draws is None else resampling.sims - len(draws),
        enc=setup.enc,
        treat=setup.treat,
        mediator=setup.mediator,
        boot=boot,
        conf_level=levels[0] if len(levels) == 1 else levels,
        complier_share=share,
        first_stage_f=strength,
    )


def _listed(levels: Any) -> list[Any]:
    return (list(levels) if is_list_like(levels) else []) or [levels]


def _covariances(setup: Noncompliance) -> str:
    names = ["model-based" if c.kind == "model" else c.name for c in setup.uncertainty.covariances]
    return names[0] if len(set(names)) == 1 else ", ".join(names)


def _roots(setup: Noncompliance, count: int) -> list[Array]:
    """Return the roots of the covariances of the first `count` models."""
    sample = setup.uncertainty.sample
    return [
        model.covariance_root(chosen.kind, replace(sample, clusters=chosen.clusters))
        for model, chosen in zip(setup.models[:count], setup.uncertainty.covariances, strict=False)
    ]


def _draws(setup: Noncompliance, plan: Plan, settings: Resampling, *, boot: bool) -> Array:
    check_size(settings.sims, len(setup.params))
    sample, run = setup.uncertainty.sample, (settings.sims, settings.rng, settings.runner)
    if boot:
        means = bootstrap(
            lambda params, is_resampled: plan,
            setup.params,
            {model.design.role: model.refitter() for model in setup.models},
            sample,
            *run,
            population=True,
            with_jackknife=False,
            remedy="Merge sparse categories, simplify the models, or pass boot=False.",
        )
    else:
        root = block_diag(*_roots(setup, 3))
        means = quasi_bayes(lambda params, is_resampled: plan, setup.params, root, sample, *run)
    first, draws = [setup.models[0].design], means.draws
    if allowance := allowance_of_arms(first, setup.pushes, sample, is_bootstrap=boot):
        draws = allowance.widen(draws, plan.estimate)
    return _EFFECTS(draws)[:, 0, _REPORTED]


def _check_compliers(setup: Noncompliance, min_f: Any) -> tuple[float, float, tuple[str, ...]]:
    """Return the share of compliers, its F statistic, and any note on that."""
    (root,), mass = _roots(setup, 1), setup.uncertainty.sample.mass
    # A small step along each direction of the covariance gives the share's standard error.
    points = setup.models[0].params + np.vstack([np.zeros(len(root)), 1e-3 * root.T])
    totals, fitted = np.zeros(len(points)), []
    for tile in setup.means.tiles:
        shares = tile.treatment.mean(points, 1) - tile.treatment.mean(points, 0)
        totals += shares @ mass[tile.rows] / mass.sum()
        fitted.append(shares[0])
    strength = float(totals[0] ** 2 / np.square(1e3 * (totals[1:] - totals[0])).sum())
    notes = check_strength(strength, min_f, repr(setup.enc), repr(setup.treat))
    by_row = np.hstack(fitted) * np.sign(totals[0])
    if defiant := int((by_row < 1e-9).sum()):
        raise EstimationError(
            f"In {defiant} rows model_t has {setup.enc!r} move {setup.treat!r} the other way, or "
            "not at all, so they have no compliers to average over. Remove the encouragement's "
            "interactions from model_t, or analyse the other rows."
        )
    return abs(float(totals[0])), strength, notes


def _misfit_notes(setup: Noncompliance) -> list[str]:
    count = int((setup.means.negative_mass(setup.params) > _NEGLIGIBLE).sum())
    note = (
        f"In {count} rows the models give compliers a negative probability of some values of "
        f"{setup.mediator}. So a model or an assumption is wrong there, and the estimates may be "
        "unstable."
    )
    return [note] if count else []
