"""Causal mediation analysis on statsmodels formula fits."""

from importlib.metadata import version

from pymediate import datasets, models
from pymediate.analyses.mediate import mediate
from pymediate.analyses.multimediate import multimediate
from pymediate.analyses.regts import mediate_regts
from pymediate.analyses.two_part import mediate_two_part
from pymediate.design.limits import logpos, positive
from pymediate.errors import (
    ArgumentError,
    DataError,
    EstimationError,
    MediationError,
    ModelError,
)
from pymediate.results.mediation import MediationResult
from pymediate.results.regts import RegtsResult

__version__ = version("pymediate-causal")
__all__ = [
    "ArgumentError",
    "DataError",
    "EstimationError",
    "MediationError",
    "MediationResult",
    "ModelError",
    "RegtsResult",
    "datasets",
    "logpos",
    "mediate",
    "mediate_regts",
    "mediate_two_part",
    "models",
    "multimediate",
    "positive",
]
