"""The scale of the effects, and whether the outcome allows it."""

from numbers import Real
from typing import Any

import numpy as np

from pymediate.errors import ArgumentError
from pymediate.models.base import Model
from pymediate.models.links import Identity
from pymediate.sampling import Sample


def read_unit(outcome: Model, peryr: Any) -> float:
    """Return what hazard differences are multiplied by."""
    if peryr is None:
        return 1.0
    if not outcome.is_hazard:
        raise ArgumentError("peryr applies only to an additive hazards outcome. Leave it out.")
    if not (isinstance(peryr, Real) and 0 < float(peryr) < np.inf):
        raise ArgumentError(f"peryr must be a number above zero, such as 100000; got {peryr!r}.")
    return float(peryr)


def check_scale(outcome: Model, scale: str) -> None:
    """Raise if the outcome's means have no ratio, or no odds."""
    if scale != "difference" and outcome.is_hazard:
        raise ArgumentError(
            f"scale={scale!r} needs the level of the hazard, which an additive hazards model "
            'leaves open. Leave scale out, or use a Cox or survreg model with quantity="survival".'
        )
    if scale == "odds_ratio" and not outcome.has_odds:
        raise ArgumentError(
            f'scale="odds_ratio" needs probabilities, and model_y gives the {outcome.units}. Use '
            'scale="ratio".'
        )


def outcome_spread(outcome: Model, sample: Sample) -> float | None:
    """Return the standard deviation of a continuous outcome, if its model is linear."""
    if not isinstance(outcome.link, Identity) or outcome.is_hazard or outcome.has_odds:
        return None
    deviations = outcome.observed - np.average(outcome.observed, weights=sample.mass)
    return float(
        np.sqrt(sample.mass @ deviations**2 / sample.mass.sum() * sample.size / (sample.size - 1))
    )
