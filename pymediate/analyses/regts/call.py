"""The public call."""

from collections.abc import Mapping, Sequence
from typing import Any

from pymediate.analyses import options
from pymediate.analyses.regts import fitting
from pymediate.analyses.regts.arguments import read_prior
from pymediate.analyses.regts.predictive import Predictive
from pymediate.analyses.regts.study import Study, read_study
from pymediate.inference.blocks import numerical_work
from pymediate.models.shrinkage.prior import Prior
from pymediate.results.arguments import whole_number
from pymediate.results.regts import RegtsResult, effects_table

FEWEST_DRAWS, MOST_CHAINS = 20, 256


def mediate_regts(
    data: Any,
    *,
    exposures: str | Sequence[str],
    mediators: str | Sequence[str],
    outcome: str,
    adjust: str | Sequence[str] | None = None,
    prior: str = "laplace",
    draws: int = 10000,
    burn: int = 5000,
    chains: int = 4,
    covariance: str = "full",
    family: str = "auto",
    exposure_shrinkage: tuple[float, float] | None = None,
    mediator_shrinkage: tuple[float, float] = Prior.mediators,
    precision_prior: tuple[float, float] = Prior.precision,
    probit_variance: float = Prior.probit_variance,
    present: Mapping[str, Any] | None = None,
    conf_level: float = 0.95,
    rng: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> RegtsResult:
    """Estimate the direct and indirect effects of many exposures, under shrinkage priors.

    Each mediator is linear in the exposures, and the outcome in both, with no interactions. The
    effects are causal if `adjust` holds every confounder and no mediator causes another.

    Parameters
    ----------
    data, exposures, mediators, outcome
        A frame and its columns. Each holds numbers or two categories. Rows with a missing value
        are dropped.
    adjust
        Covariates, which are not shrunk: a list of columns, or formula terms in one string.
    prior
        "laplace", or "flat" for the Baron-Kenny model with all exposures at once.
    draws, burn, chains
        Each chain discards `burn` sweeps and then keeps `draws`.
    covariance
        Of the mediators' errors: "full" or "diagonal".
    family
        "gaussian" or "probit". "auto" is probit for an outcome with two values.
    exposure_shrinkage, mediator_shrinkage
        The (shape, rate) of the Gamma prior on the shrinkage that an exposure's paths share, and
        on that of a mediator's path to the outcome. A larger shape / rate shrinks more. The
        first is (1, 0.2) by default, or (1, 0.1) with under four rows for each exposure. The
        paper has (1, 0.1) for both, under which the intervals of real effects often miss.
    precision_prior
        The same for the inverse of each error variance, after scaling.
    probit_variance
        The prior variance of a probit's coefficients that are not shrunk, on orthogonal columns.
    present
        For columns with two categories, the one that counts as 1, as in `{"sex": "F"}`.
    conf_level
        The mass of the highest-density intervals.
    rng, n_jobs, progress
        A seed or a Generator, the number of workers, and whether to show a bar.

    References
    ----------
    Intergenerational associations between maternal diet and childhood adiposity: a Bayesian
    regularized mediation analysis. https://doi.org/10.1007/s12561-021-09305-7

    Examples
    --------
    >>> import pymediate
    >>> fit = pymediate.mediate_regts(
    ...     pymediate.datasets.load("jobs"), exposures=["treat", "econ_hard"],
    ...     mediators="job_seek", outcome="depress2", draws=500, burn=100, rng=1,
    ... )
    >>> fit.tidy()["effect"].unique().tolist()
    ['direct', 'indirect', 'total_indirect', 'total']
    """
    priors = read_prior(
        prior, covariance, exposure_shrinkage, mediator_shrinkage, precision_prior, probit_variance
    )
    draws = whole_number("draws", draws, FEWEST_DRAWS, options.MOST_SIMS)
    burn = whole_number("burn", burn, 0, options.MOST_SIMS)
    chains = whole_number("chains", chains, 1, MOST_CHAINS)
    family = options.choice("family", family, ["auto", "gaussian", "probit"])
    level, generator = options.read_conf_level(conf_level), options.read_rng(rng)
    runner = options.read_runner(n_jobs, progress)
    roles = {"exposures": exposures, "mediators": mediators, "outcome": outcome}
    with numerical_work():
        study = read_study(data, roles, adjust, present, family, priors)
        is_binary = study.problem.columns is not None
        # Under the flat prior a continuous outcome's draws are exact from the first.
        burn = 0 if priors.is_flat and not is_binary else burn
        posterior = fitting.sample(study.problem, chains, burn, draws, generator, runner)
        effects = fitting.effect_draws(study, posterior, runner).reshape(-1, chains, draws)
        statistics = fitting.describe(effects, level, runner)
        parameters = fitting.coefficient_draws(study, posterior)
    noise = generator.standard_normal(chains * draws)
    return RegtsResult(
        exposures=tuple(study.predictors.exposures),
        mediators=tuple(study.mediators),
        outcome=study.outcome,
        nobs=study.problem.n,
        conf_level=level,
        _table=effects_table(study.predictors.exposures, study.mediators, statistics),
        _effects=effects,
        _parameters={k: a.reshape(chains, draws, *a.shape[1:]) for k, a in parameters.items()},
        _predictive=Predictive(
            study.predictors, posterior.reduced, posterior.spread, noise, is_binary
        ),
        _facts=_facts(study, f"{chains} of {draws:,} draws" + f", after {burn:,}" * (burn > 0)),
        _notes=tuple(study.notes),
    )


def _facts(study: Study, chains: str) -> dict[str, str]:
    problem, prior, labels = study.problem, study.problem.prior, study.predictors.labels
    dropped = f" ({study.n_dropped:,} dropped for missing values)" * (study.n_dropped > 0)
    pairs = prior.for_exposures(problem.n - problem.r, problem.p), prior.mediators
    gammas = [f"Gamma({shape:g}, {rate:g})" for shape, rate in pairs]
    codes = [f"{name} is 1 for {b.levels[1]!r}" for name, b in labels.items() if b.levels != (0, 1)]
    scale = "" if problem.columns is None else "the probability of "
    facts = {
        "Rows": f"{problem.n:,}{dropped}",
        "Effects": f"of one unit of an exposure on {scale}{study.outcome}",
        "Coding": "; ".join(codes),
        "Adjusted for": ", ".join(map(str, study.predictors.covariates.variables)),
        "Prior": "flat (Baron-Kenny)" if prior.is_flat else "Laplace",
        "Shrinkage": "" if prior.is_flat else "{} for exposures, {} for mediators".format(*gammas),
        "Mediators": f"{'correlated' if prior.is_correlated else 'independent'} errors"
        * (problem.q > 1),
        "Chains": chains,
    }
    return {name: text for name, text in facts.items() if text}
