"""Causal mediation analysis on statsmodels formula fits."""

from importlib.metadata import version

from pymediate import datasets, models
from pymediate.analyses.designs.encouragement import mediate_ced, mediate_ped
from pymediate.analyses.designs.experiments import mediate_pd, mediate_sed
from pymediate.analyses.designs.multimed import multimed
from pymediate.analyses.instruments.ivmediate import ivmediate
from pymediate.analyses.instruments.tsls import mediate_tsls
from pymediate.analyses.mediate import mediate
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

__version__ = version("pymediate-causal")
__all__ = [
    "ArgumentError",
    "DataError",
    "EstimationError",
    "MediationError",
    "MediationResult",
    "ModelError",
    "datasets",
    "ivmediate",
    "logpos",
    "mediate",
    "mediate_ced",
    "mediate_pd",
    "mediate_ped",
    "mediate_sed",
    "mediate_tsls",
    "mediate_two_part",
    "models",
    "multimed",
    "multimediate",
    "positive",
]
