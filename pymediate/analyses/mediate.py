"""Causal mediation analysis from a mediator model and an outcome model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.methods import Inference
from pymediate.analyses.setup import Setup, set_up
from pymediate.arrays import Array
from pymediate.engine.effects import DIFFERENCES, centers, effects
from pymediate.errors import ArgumentError
from pymediate.inference import intervals
from pymediate.inference.base import Draws
from pymediate.inference.blocks import numerical_work
from pymediate.results.mediation import Estimates, MediationResult


def mediate(
    model_m: Any,
    model_y: Any,
    *,
    treat: str,
    mediators: str | Sequence[str] | None = None,
    sims: int = 1000,
    method: str = "quasi-bayes",
    boot_ci_type: str = "perc",
    conf_level: float = 0.95,
    control_value: Any = None,
    treat_value: Any = None,
    covariates: Mapping[str, Any] | None = None,
    robust_se: bool | str = False,
    cluster: Any = None,
    dropobs: bool = False,
    group_out: str | None = None,
    correlated: bool = True,
    scale: str = "difference",
    target: str = "population",
    quantity: str = "mean",
    time: float | None = None,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    mediator: str | None = None,
    boot: bool | None = None,
) -> MediationResult:
    """Estimate how much of a treatment's effect on an outcome runs through a mediator.

    The effects are causal under sequential ignorability: given the covariates, nothing
    confounds the treatment with the mediator or the outcome, nor the mediator with the outcome,
    and the treatment affects none of the covariates.

    Parameters
    ----------
    model_m, model_y
        The mediator and outcome models, fitted from formulas. The manual lists the
        families. Neither they nor their data are changed.
    treat
        The treatment's column.
    mediators, mediator
        The mediator's column. By default, the response of `model_m`.
    sims
        The number of draws or resamples, from 2 to 1,000,000.
    method, boot
        "quasi-bayes" or "bootstrap". `boot=True` is R's spelling of the second.
    boot_ci_type
        "perc" for percentile intervals, or "bca" for bias-corrected and accelerated ones.
    conf_level
        The confidence level.
    control_value, treat_value
        The treatment values to contrast. By default, the two levels of a two-valued treatment,
        or 0 and 1 for a continuous one.
    covariates
        Values at which to hold covariates in every row.
    robust_se
        True (HC3), or "HC0" to "HC3", for heteroskedasticity-consistent draws.
    cluster
        A column's name or a vector of labels, for clustered draws or a cluster bootstrap.
    dropobs
        Whether to refit both models on the rows they share, when they differ.
    target
        "population" counts the covariates as sampled. "sample" conditions on them, as R does.
    rng
        A seed or a NumPy Generator.
    n_jobs
        The number of workers. By default, all cores when the work is long.
    progress
        Whether to show a bar. By default it appears after two seconds in a terminal or notebook.
    quantity, time
        For a duration outcome: "mean", "location" (R's exp of the linear predictor), or
        "survival" or "rmst" (the restricted mean) at `time`.
    group_out
        For mixed models with different groups, the grouping whose effects `tidy(by="group")`
        gives: its column's name, "model_m" or "model_y". By default, the outcome model's.
    correlated, scale
        With one mediator and these models, only their defaults apply.

    Returns
    -------
    MediationResult
        The average causal mediation effect (ACME), the average direct effect (ADE), the total
        effect and the proportion mediated.

    Raises
    ------
    MediationError
        With the cause and the fix, whenever the input would not give a right number.

    References
    ----------
    Imai, Keele and Tingley (2010). A general approach to causal mediation analysis.
    Psychological Methods, 15(4), 309-334.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = smf.ols("job_seek ~ treat + econ_hard + sex + age", jobs).fit()
    >>> model_y = smf.ols("depress2 ~ treat + job_seek + econ_hard + sex + age", jobs).fit()
    >>> result = pymediate.mediate(model_m, model_y, treat="treat", method="bootstrap", rng=1)
    >>> round(result.d_avg, 5)
    -0.01574
    """
    method, interval = options.read_method(method, boot, boot_ci_type)
    sims, level = options.read_sims(sims), options.read_conf_level(conf_level)
    target = options.choice("target", target, ["population", "sample"])
    generator, runner = options.read_rng(rng), options.read_runner(n_jobs, progress)
    _check_defaults(correlated, scale)
    with numerical_work():
        setup = set_up(
            _only("model_m", model_m),
            model_y,
            treat=treat,
            mediator=_given_mediator(mediators, mediator),
            control_value=control_value,
            treat_value=treat_value,
            covariates=covariates,
            robust=options.read_robust_se(robust_se),
            cluster=cluster,
            dropobs=options.flag("dropobs", dropobs),
            is_bootstrap=method == "bootstrap",
            quantity=quantity,
            time=time,
            group_out=group_out,
        )
        problem, sample, groups = setup.problem, setup.uncertainty.sample, None
        inference = Inference(setup, sims, level, target == "population", generator, runner)
        if method == "bootstrap":
            draws = inference.resample(with_jackknife=interval == "bca")
        else:
            draws, groups = inference.draw()
        estimates = _estimates(setup, draws, level, is_plug_in=method == "bootstrap")
    return MediationResult(
        estimates,
        treat=setup.treat,
        mediator=problem.names[0],
        outcome=setup.response.label,
        units=problem.outcome.units,
        categories=problem.outcome.categories,
        control_value=setup.arms.control_value,
        treat_value=setup.arms.treat_value,
        _covariates=tuple(setup.arms.covariates.items()),
        interaction=setup.has_interaction,
        arms_agree=setup.arms_agree,
        nobs=sample.size,
        n_dropped=setup.n_dropped,
        n_clusters=sample.n_clusters,
        weighted=sample.is_weighted,
        method=method,
        boot_ci_type=interval,
        covariance=None if method == "bootstrap" else setup.uncertainty.description,
        target=target,
        conf_level=level,
        sims=sims,
        n_failed=draws.n_failed,
        _groups=groups,
        _notes=(
            *setup.arms.notes,
            *setup.uncertainty.notes,
            *(note for model in problem.models for note in model.notes),
        ),
    )


def _estimates(setup: Setup, means: Draws, level: float, *, is_plug_in: bool) -> Estimates:
    def contrast(values: Array) -> Array:
        return effects(values, arms_agree=setup.arms_agree)

    draws = contrast(means.draws)
    estimate, std_error = contrast(means.estimate), draws.std(axis=0, ddof=1)
    ordered = np.sort(draws, axis=0)
    is_wild = bool(intervals.has_wild_tails(ordered[..., DIFFERENCES]).any())
    if is_wild:
        std_error = intervals.robust_spread(draws)
    elif not is_plug_in:
        estimate = centers(ordered)
    if means.jackknife is None or means.jackknife_weights is None:
        low, high = intervals.percentile_interval(ordered, level)
    else:
        skew = intervals.jackknife_acceleration(contrast(means.jackknife), means.jackknife_weights)
        low, high = intervals.bca_interval(draws, estimate, skew, level)
    p_value = intervals.simulation_p_value(draws, estimate)
    return Estimates(estimate, std_error, low, high, p_value, draws, is_wild)


def _given_mediator(mediators: Any, mediator: Any) -> object:
    first, second = _only("mediators", mediators), _only("mediator", mediator)
    if first is not None and second is not None and first != second:
        raise ArgumentError(f"mediators={first!r} contradicts mediator={second!r}. Pass only one.")
    return second if first is None else first


def _only(name: str, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if len(value) != 1:
        raise ArgumentError(
            f"{name} has {len(value)} entries, and only one mediator is supported. Pass one."
        )
    return value[0]


def _check_defaults(correlated: object, scale: object) -> None:
    options.flag("correlated", correlated)
    options.choice("scale", scale, ["difference"])
