"""Causal mediation analysis on statsmodels formula fits."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from pymediate import datasets, models
from pymediate.analyses.mediate import mediate
from pymediate.analyses.mmm.call import mediate_mmm
from pymediate.analyses.multimediate import multimediate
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

if TYPE_CHECKING:
    from pymediate.analyses.mmm.estimator import MMMRegressor as MMMRegressor
else:

    def __getattr__(name):
        # Defining the estimator imports scikit-learn, which is slow.
        if name == "MMMRegressor":
            from pymediate.analyses.mmm.estimator import MMMRegressor

            return MMMRegressor
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = version("pymediate-causal")
__all__ = [
    "ArgumentError",
    "DataError",
    "EstimationError",
    "MediationError",
    "MediationResult",
    "ModelError",
    "datasets",
    "logpos",
    "mediate",
    "mediate_mmm",
    "mediate_two_part",
    "models",
    "multimediate",
    "positive",
]
