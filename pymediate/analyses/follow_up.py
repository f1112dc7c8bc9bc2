"""What the analyses that start from a result of `mediate` share."""

from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.errors import ArgumentError
from pymediate.results.mediation import MediationResult
from pymediate.results.origin import Origin
from pymediate.results.pooled import PooledResult


def read_result(function: str, result: object) -> MediationResult:
    """Return `result`, if `mediate` gave it."""
    if not isinstance(result, MediationResult):
        raise ArgumentError(
            f"{function} needs a result of mediate(); got {type(result).__name__}. Call mediate "
            "on the two fitted models first."
        )
    return result


def read_origin(function: str, result: object) -> Origin:
    """Return the models and arguments behind a result."""
    if isinstance(result, PooledResult):
        raise ArgumentError(
            f"{function} needs the fitted models, and a pooled result has none of its own. Call it "
            "on the result of each imputed data set."
        )
    if (origin := read_result(function, result)._origin) is None:
        raise ArgumentError(
            f"{function} needs the fitted models, which a result loses when it is pickled, as "
            "happens on the way back from another process. Call mediate again in this one."
        )
    return origin


def generator_for(origin: Origin, rng: Any) -> np.random.Generator:
    """Return the caller's generator or, by default, the one that the result started from."""
    return options.read_rng(origin.arguments["rng"] if rng is None else rng)
