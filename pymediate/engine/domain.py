"""Refuse models that put real probability where the counterfactual outcome has no mean."""

from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand
from pymediate.engine.problem import Problem
from pymediate.errors import ModelError
from pymediate.models.links import Link

MOST_UNDEFINED = 1e-3


@dataclass(frozen=True)
class _BelowFloor(Link):
    """Averaging this in place of a link gives the chance of falling below the link's floor."""

    floor: float

    def mean(self, eta: Array) -> Array:
        return (eta < self.floor).astype(eta.dtype)


def check_domain(problem: Problem, integrand: Integrand, weights: Array) -> None:
    """Raise if more than `MOST_UNDEFINED` of a scenario's probability has no outcome."""
    params, mediator, outcome = problem.params[None], integrand.mediator, integrand.outcome
    for arm in range(len(problem.arms)):
        eta = mediator.at(params, arm)[0]
        is_invalid = eta < mediator.link.floor
        if problem.mediator.law.support in ("counts", "positive"):
            is_invalid |= mediator.link.mean(eta) < 0
        if (share := weights @ is_invalid) > MOST_UNDEFINED:
            raise ModelError(
                f"model_m gives no valid mean for {share:.1%} of the rows at the values that the "
                "treatment and covariates are set to. Fit it with a log link, which always does."
            )
    undefined = integrand.undefined
    if (share := weights @ undefined) > MOST_UNDEFINED or undefined.max() == 1:
        codes = [factor.code for factor in problem.outcome.design.factors_of(problem.name)]
        raise ModelError(
            f"model_m puts {share:.1%} of its probability on values of {problem.name!r} at which "
            f"model_y is undefined (it has {', '.join(codes)}). Give model_m a distribution that "
            "stays in range, such as a log response or a Gamma, Poisson or binomial family, or "
            "write model_y so that it takes any value."
        )
    if np.isfinite(outcome.link.floor):
        below = replace(integrand, outcome=replace(outcome, link=_BelowFloor(outcome.link.floor)))
        if (share := below.total(params, weights).max()) > MOST_UNDEFINED:
            raise ModelError(
                f"The link of model_y gives no valid mean for {share:.1%} of the counterfactual "
                "values, where its linear predictor nears zero or passes it. Fit model_y with a "
                "log link, which always does."
            )
