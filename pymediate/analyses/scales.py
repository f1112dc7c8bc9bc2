"""The scale of the effects, and whether the outcome allows it."""

from numbers import Real
from typing import Any

import numpy as np

from pymediate.arrays import Array
from pymediate.errors import ArgumentError, EstimationError
from pymediate.models.base import Model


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


def check_means(means: Array, scale: str) -> None:
    """Raise if some counterfactual mean lies where its ratio or odds ratio is undefined."""
    low, high = means.min(), means.max()
    if scale != "difference" and (low <= 0 or (scale == "odds_ratio" and high >= 1)):
        raise EstimationError(
            f"scale={scale!r} needs means {'above 0' if scale == 'ratio' else 'between 0 and 1'}, "
            f"and those of model_y run from {low:.3g} to {high:.3g} over the draws. Fit it with a "
            'link that keeps them there, or use scale="difference".'
        )
