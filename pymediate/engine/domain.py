"""Refuse models that put real probability where the counterfactual outcome has no mean."""

from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Integrand
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Problem
from pymediate.errors import ModelError, listing
from pymediate.models.base import Model
from pymediate.models.links import Link, Logit, Probit

MOST_UNDEFINED = 1e-3
MOST_EXCESS = 0.01


@dataclass(frozen=True)
class _BelowFloor(Link):
    """Averaging this in place of a link gives the chance of falling below the link's floor."""

    floor: float

    def mean(self, eta: Array) -> Array:
        return (eta < self.floor).astype(eta.dtype)


def check_domain(problem: Problem, integrand: Integrand, weights: Array) -> None:
    """Raise if more than `MOST_UNDEFINED` of a scenario's probability has no outcome."""
    params, outcome = problem.params[None], integrand.outcome
    for mediator, predictor in zip(problem.mediators, integrand.mediators, strict=True):
        for arm in range(len(problem.arms)):
            _check_mediator(mediator.model, predictor, params, arm, weights)
    undefined = integrand.undefined(problem.params)
    if (share := weights @ undefined) > MOST_UNDEFINED or undefined.max() == 1:
        design = problem.outcome.design
        codes = [f.code for name in problem.names for f in design.factors_of(name)]
        raise ModelError(
            f"model_m puts {share:.1%} of its probability on values of {listing(problem.names)} at "
            f"which model_y is undefined (it has {', '.join(codes)}). Write model_y so that it "
            "takes any value, or give model_m a distribution that stays in range, as a log "
            "response does."
        )
    if problem.outcome.is_probability and not isinstance(outcome.link, Logit | Probit):
        _check_probabilities(integrand.by_row(problem.params)[:, 0], weights, "model_y")
    if np.isfinite(outcome.link.floor):
        link = _BelowFloor(outcome.link.floor)
        below = integrand.changed(lambda same: same, lambda part: replace(part, link=link))
        if (share := below.total(params, weights).max()) > MOST_UNDEFINED:
            raise ModelError(
                f"The link of model_y gives no valid mean for {share:.1%} of the counterfactual "
                "values, where its linear predictor nears zero or passes it. Fit model_y with a "
                "log link, which always does."
            )


def _check_mediator(
    model: Model, predictor: Predictor, params: Array, arm: int, weights: Array
) -> None:
    mean, is_invalid = predictor.mean(params, arm)[0], np.zeros(len(weights), dtype=bool)
    if np.isfinite(predictor.link.floor):
        is_invalid |= predictor.at(params, arm)[0] < predictor.link.floor
    if model.law.support in ("counts", "positive"):
        is_invalid |= mean < 0
    if (share := weights @ is_invalid) > MOST_UNDEFINED:
        raise ModelError(
            f"{model.design.role} gives no valid mean for {share:.1%} of the rows at the values "
            "that the treatment and covariates are set to. Fit it with a log link, which always "
            "does."
        )
    if model.law.support == "binary":
        _check_probabilities(mean, weights, model.design.role)


def _check_probabilities(means: Array, weights: Array, role: str) -> None:
    """Log and identity links are not clipped, as in R, but may stray only slightly."""
    if np.max(weights @ np.abs(means - means.clip(0, 1))) > MOST_EXCESS:
        raise ModelError(
            f"{role} gives no valid mean at the values that the treatment and covariates are set "
            f"to: its probabilities run from {means.min():.2f} to {means.max():.2f}. Fit it with "
            "a logit or probit link."
        )
