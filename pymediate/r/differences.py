"""The known differences from R's mediate() that apply to an analysis."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pymediate.analyses.setup import Setup
from pymediate.r.comparison import COMPARED
from pymediate.r.twins import Names
from pymediate.results.mediation import MediationResult

# From here on, the allowance for few clusters is under 5%.
_MANY_CLUSTERS = 50


def noisy_effects(result: MediationResult, fitters: list[str], setup: Setup) -> tuple[str, ...]:
    """Return the effects whose draws R widens. A normal mediator's noise cancels in the others."""
    if fitters[0] != "lm" or setup.levels is not None:
        return COMPARED
    return ("z0", "z1", "tau") if result.interaction else ()


def known_differences(
    result: MediationResult, setup: Setup, names: Names, twins: list[dict[str, Any]]
) -> Iterator[str]:
    """Yield each reason why R's numbers for these models are other ones, or wrong."""
    mediator, outcome = setup.problem.models
    fitters, is_bootstrap = [twin["fitter"] for twin in twins], result.method == "bootstrap"
    if not is_bootstrap and any(twin["functions"] for twin in twins):
        yield (
            "A term transforms the treatment, the mediator or a fixed covariate. R's "
            "quasi-Bayesian draws leave such a term at its observed values, which is wrong. Its "
            'bootstrap does not, so compare a result of method="bootstrap".'
        )
    if names.is_transformed:
        yield (
            f"The response of model_m is a transform of {names.mediator}. R puts draws on that "
            "scale into model_y as if they were the mediator, which is wrong."
        )
    if mediator.offset.any() or outcome.offset.any():
        yield "A model has an offset or an exposure. R drops it, which is wrong, or stops."
    if fitters[0] == "polr":
        if not is_bootstrap:
            yield (
                "R does not draw the thresholds of an ordered mediator, which is wrong when the "
                'covariates are far from zero. Compare a result of method="bootstrap".'
            )
        values = outcome.design.data[names.mediator]
        if names.mediator not in names.levels and not np.array_equal(values, mediator.observed + 1):
            yield "R replaces the values of an ordered mediator by their ranks, which is wrong."
    if fitters[0] == "rq":
        yield "R gives a quantile mediator's levels to the rows in order, so sorting biases it."
    if fitters[1] == "rq":
        yield "Where a quantile regression has several solutions, R takes an extreme one."
    if (
        fitters[1] == "survreg"
        and outcome.units != f"exp of the linear predictor of {result.outcome}"
    ):
        yield (
            "For a survreg outcome R gives effects on the linear predictor, or on its exp for a "
            'logged time. Pass quantity="location" to mediate() for those.'
        )
    if "glmer" in fitters:
        yield (
            "R draws each group of a binomial or Poisson mixed model about its mode, which "
            "overstates counts and rare events. pymediate draws it about its mean."
        )
    if setup.coupling:
        yield "R takes the two models' random slopes as independent, and loses their covariance."
    if is_bootstrap and result.n_clusters is not None:
        yield "R's bootstrap ignores clusters, so its standard errors are usually too small."
    if not is_bootstrap and (setup.uncertainty.sample.n_clusters or np.inf) < _MANY_CLUSTERS:
        yield (
            "With few clusters or groups, pymediate may spread its draws to Student's "
            "distribution. R's are normal, so its standard errors are then too small."
        )
    if not is_bootstrap and covariance_arguments(setup, fitters) is None:
        yield (
            f"The covariance here is {result.covariance}, and R's is model-based. It has a "
            "sandwich only for two linear or generalized linear models alike."
        )


def covariance_arguments(setup: Setup, fitters: list[str]) -> dict[str, Any] | None:
    """Return the arguments that give R's draws the same covariances, or None if there are none."""
    first, second = setup.uncertainty.covariances
    if {first.kind, second.kind} <= {"model", "nid"}:
        return {}
    if first.kind != second.kind or first.kind == "fitted" or not set(fitters) <= {"lm", "glm"}:
        return None
    if first.clusters is None or second.clusters is None:
        return {"robustSE": True, "type": first.kind}
    if not np.array_equal(first.clusters, second.clusters):
        return None
    return {"cluster": first.clusters.repeat(setup.uncertainty.sample.repeats.astype(int))}
