"""The public call."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.mediate import mediate
from pymediate.analyses.scales import outcome_spread
from pymediate.analyses.setup import Setup, set_up
from pymediate.engine.effects import Effects
from pymediate.errors import ArgumentError
from pymediate.inference.blocks import numerical_work
from pymediate.models.registry import read_fit
from pymediate.r.replaying import refusals
from pymediate.r.replaying.estimates import check_scale_of_weights, note_ties, summarize
from pymediate.r.replaying.reading import check_refits, contrast, read_simulation
from pymediate.r.replaying.stream import Stream
from pymediate.results.estimates import Estimates
from pymediate.results.mediation import MediationResult
from pymediate.results.origin import Origin

# Rows times draws. R itself needs over 30 GB for as many.
MOST_CELLS = 500_000_000


def replay(
    model_m: Any,
    model_y: Any,
    *,
    treat: str,
    mediator: str | None = None,
    seed: int | Stream,
    sims: int = 1000,
    boot: bool = False,
    boot_ci_type: str = "perc",
    conf_level: float = 0.95,
    control_value: Any = None,
    treat_value: Any = None,
    covariates: Mapping[str, Any] | None = None,
    robust_se: bool | str = False,
    cluster: Any = None,
    dropobs: bool = False,
    epsilon: float = 1e-8,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> MediationResult:
    """Reproduce R's `set.seed(seed); mediate(...)` draw for draw, without R.

    It shows that a script's published numbers carry over. For new work use `mediate`, whose
    estimates are less noisy and whose intervals cover better.

    Parameters
    ----------
    model_m, model_y
        A linear, binomial or Poisson mediator model, and a linear or generalized linear outcome
        model. Their rows and terms must be in the order of the R script.
    seed
        The number given to `set.seed`, or a `Stream`, which carries on from call to call. A call
        that raises leaves it where it was.
    control_value, treat_value
        As in R, a numeric treatment contrasts 0 with 1 by default.
    epsilon
        That of R's `glm.control`, if the script changed it.
    treat, mediator, sims, boot, boot_ci_type, conf_level, covariates, robust_se, cluster, dropobs
        As for `mediate`. As in R, a bootstrap ignores `robust_se` and `cluster`.
    n_jobs, progress
        As for `mediate`. Only the bootstrap's refits can be shared among workers.

    Raises
    ------
    MediationError
        Where R's estimate is known to be wrong, or its draws are not reproduced.

    Examples
    --------
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = pymediate.models.lm("job_seek ~ treat + econ_hard + sex + age", jobs)
    >>> model_y = pymediate.models.lm("depress2 ~ treat + job_seek + econ_hard + sex + age", jobs)
    >>> round(replay(model_m, model_y, treat="treat", seed=2014, sims=100).d_avg, 8)
    -0.0172636
    """
    arguments = dict(locals())
    method, interval = options.read_method("quasi-bayes", boot, boot_ci_type)
    sims, level = options.read_sims(sims), options.read_conf_level(conf_level)
    runner, robust = options.read_runner(n_jobs, progress), options.read_robust_se(robust_se)
    if not (isinstance(epsilon, Real) and 0 < epsilon < 1):
        raise ArgumentError(f"epsilon must be between 0 and 1, such as 1e-8; got {epsilon!r}.")
    given = seed if isinstance(seed, Stream) else Stream(seed)
    stream, is_boot = deepcopy(given), method == "bootstrap"
    is_sandwich = robust is not None or cluster is not None
    if isinstance(model_m, list | tuple | Mapping):
        refusals.not_covered("a list of mediator models")
    with numerical_work():
        fits = [read_fit(model_m, "model_m"), read_fit(model_y, "model_y")]
        for fit in fits:
            refusals.check_fit(fit, has_own_covariance=is_sandwich)
        control_value, treat_value = contrast(fits[0], treat, control_value, treat_value)
        setup = set_up(
            model_m,
            model_y,
            treat=treat,
            mediators=options.read_mediators(None, mediator),
            control_value=control_value,
            treat_value=treat_value,
            covariates=covariates,
            robust=robust,
            cluster=cluster,
            dropobs=options.flag("dropobs", dropobs),
        )
        _check_size(setup.uncertainty.sample.size, sims)
        simulation = read_simulation(fits, setup, is_boot=is_boot, epsilon=float(epsilon))
        check_refits(fits, setup, is_boot=is_boot, cluster=cluster, dropobs=dropobs)
        kind = "cluster" if cluster is not None else robust or "model"
        if is_boot:
            means = simulation.bootstrap(stream, sims, runner)
        else:
            clusters = None if cluster is None else setup.uncertainty.sample.clusters
            models = simulation.mediator, simulation.outcome
            covariances = [model.covariance(kind, clusters) for model in models]
            means = simulation.quasi_bayes(stream, covariances, sims, runner)
        refusals.check_finite(means)
        estimates = summarize(means, setup.effects, level, interval if is_boot else None)
        notes = check_scale_of_weights(simulation, estimates) + note_ties(estimates)
    given.state = stream.state
    if is_boot and is_sandwich:
        notes += ("As in R, the bootstrap resampled single rows, ignoring robust_se and cluster.",)
    if kind == "model" and not is_boot and (simulation.mediator.weights != 1).any():
        notes += ("As in R, the covariances do not treat the weights as sampling weights.",)
    covariance = None if is_boot else kind.replace("model", "model-based")
    return _result(estimates, setup, arguments, method, interval, covariance, notes)


def _check_size(n_rows: int, sims: int) -> None:
    if n_rows * sims > MOST_CELLS:
        raise ArgumentError(
            f"replay() draws the mediator for each of {n_rows:,} rows in each of {sims:,} "
            f"simulations, and its limit is {MOST_CELLS:,} in all. Use mediate()."
        )


def _result(
    estimates: Estimates[Effects],
    setup: Setup,
    arguments: dict[str, Any],
    method: str,
    interval: str,
    covariance: str | None,
    notes: tuple[str, ...],
) -> MediationResult:
    sample, arms = setup.uncertainty.sample, setup.arms
    # Analyses that follow a result up call mediate() again, on the same models and contrast.
    for_mediate = {
        name: arguments.get(name, parameter.default)
        for name, parameter in inspect.signature(mediate).parameters.items()
    } | {"control_value": arms.control_value, "treat_value": arms.treat_value}
    for_mediate |= {"target": "sample", "rng": np.random.default_rng(0)}
    return MediationResult(
        estimates,
        treat=setup.treat,
        mediators=tuple(setup.problem.names),
        correlated=True,
        _correlation=np.ones((1, 1)),
        _origin=Origin(for_mediate, setup),
        outcome=setup.response.label,
        units=setup.problem.outcome.units,
        categories=None,
        control_value=arms.control_value,
        treat_value=arms.treat_value,
        _covariates=tuple(arms.covariates.items()),
        _outcome_spread=outcome_spread(setup.problem.outcome, sample),
        interaction=setup.has_interaction,
        nobs=sample.size,
        n_dropped=setup.n_dropped,
        n_clusters=sample.n_clusters if covariance == "cluster" else None,
        weighted=sample.is_weighted,
        method=method,
        boot_ci_type=interval,
        covariance=covariance,
        target="sample",
        conf_level=float(arguments["conf_level"]),
        sims=len(estimates.draws),
        n_failed=0,
        _notes=("These are R's draws, replayed from its seed.", *arms.notes, *notes),
    )
