"""Causal mediation analysis from a mediator model and an outcome model."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.methods import Inference
from pymediate.analyses.scales import outcome_spread
from pymediate.analyses.setup import Setup, set_up
from pymediate.engine.effects import SCALES
from pymediate.inference.blocks import numerical_work
from pymediate.results.estimates import Estimates
from pymediate.results.mediation import MediationResult
from pymediate.results.origin import Origin

_AS_GIVEN = (
    *("model_m", "model_y", "treat", "control_value", "treat_value", "covariates", "cluster"),
    *("quantity", "time", "group_out", "peryr", "post_treatment"),
)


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
    peryr: float | None = None,
    post_treatment: Any = None,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    mediator: str | None = None,
    boot: bool | None = None,
) -> MediationResult:
    """Estimate how much of a treatment's effect on an outcome runs through mediators.

    The effects are causal under sequential ignorability: given the covariates, nothing
    confounds the treatment with the mediator or the outcome, nor the mediator with the outcome,
    and the treatment affects none of the covariates. Several mediators may share causes. If
    one is in another's model, they are taken as a chain.

    Parameters
    ----------
    model_m, model_y
        The mediator and outcome models, fitted from formulas, with a list of models for several
        mediators. The manual lists the families. Neither they nor their data are changed.
    treat
        The treatment's column.
    mediators, mediator
        The mediators' columns. By default, the responses of `model_m`.
    sims
        The number of draws or resamples, from 2 to 1,000,000.
    method, boot
        "quasi-bayes", "bootstrap" or "delta". `boot=True` is R's spelling of the second.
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
    correlated
        Whether several mediators' errors may be correlated.
    scale
        "difference", "ratio" or "odds_ratio": how the counterfactual means are contrasted.
    peryr
        For an additive hazards outcome, the person-time that hazard differences are per.
    post_treatment
        Fitted models of confounders that the treatment affects. The effects are then
        interventional ones.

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
    arguments = dict(locals())
    method, interval = options.read_method(method, boot, boot_ci_type)
    sims, level = options.read_sims(sims), options.read_conf_level(conf_level)
    target = options.choice("target", target, ["population", "sample"])
    generator, runner = options.read_rng(rng), options.read_runner(n_jobs, progress)
    arguments["rng"] = deepcopy(generator)
    with numerical_work():
        setup = read_setup(arguments)
        problem, sample = setup.problem, setup.uncertainty.sample
        draws, groups = Inference(
            setup,
            [problem],
            method,
            interval,
            sims,
            level,
            target == "population",
            generator,
            runner,
        ).run()
        estimates = Estimates.of(draws, setup.effects, level, is_plug_in=method == "bootstrap")
    return MediationResult(
        estimates,
        treat=setup.treat,
        mediators=setup.mediators,
        confounders=setup.confounders,
        correlated=bool(correlated),
        _correlation=setup.dependence.of_columns(problem),
        _origin=Origin(arguments, setup),
        outcome=setup.response.label,
        units=problem.outcome.units + ("" if peryr is None else f", times {peryr:,.12g}"),
        categories=problem.outcome.categories,
        control_value=setup.arms.control_value,
        treat_value=setup.arms.treat_value,
        _covariates=tuple(setup.arms.covariates.items()),
        _is_two_part=any(model.scale is not None for model in problem.models),
        _is_hazard=problem.outcome.is_hazard,
        _outcome_spread=outcome_spread(problem.outcome, sample),
        interaction=setup.has_interaction,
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
            *setup.dependence.notes(problem, sample),
            *(note for model in problem.models for note in model.notes),
        ),
    )


def read_setup(arguments: Mapping[str, Any]) -> Setup:
    """Return the checked problem, given every argument of `mediate` by name."""
    method, _ = options.read_method(
        arguments["method"], arguments["boot"], arguments["boot_ci_type"]
    )
    return set_up(
        **{name: arguments[name] for name in _AS_GIVEN},
        mediators=options.read_mediators(arguments["mediators"], arguments["mediator"]),
        robust=options.read_robust_se(arguments["robust_se"]),
        dropobs=options.flag("dropobs", arguments["dropobs"]),
        correlated=options.flag("correlated", arguments["correlated"]),
        scale=options.choice("scale", arguments["scale"], SCALES),
        is_bootstrap=method == "bootstrap",
    )
