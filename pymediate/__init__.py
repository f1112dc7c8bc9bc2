"""Causal mediation analysis on statsmodels formula fits."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from pymediate import datasets, models, r
from pymediate.analyses.attribute import attribute
from pymediate.analyses.batches import mediations
from pymediate.analyses.comparisons import test_modmed, test_tmint
from pymediate.analyses.controlled import controlled_direct, four_way
from pymediate.analyses.curves import effect_curve
from pymediate.analyses.designs.encouragement import mediate_ced, mediate_ped
from pymediate.analyses.designs.experiments import mediate_pd, mediate_sed
from pymediate.analyses.designs.multimed import multimed
from pymediate.analyses.evalue import evalue
from pymediate.analyses.imputation import amelidiate, pool
from pymediate.analyses.instruments.ivmediate import ivmediate
from pymediate.analyses.instruments.tsls import mediate_tsls
from pymediate.analyses.mediate import mediate
from pymediate.analyses.mmm.call import mediate_mmm
from pymediate.analyses.multimediate import multimediate
from pymediate.analyses.regts import mediate_regts
from pymediate.analyses.sensitivity import medsens
from pymediate.analyses.two_part import mediate_two_part
from pymediate.design.limits import logpos, positive
from pymediate.errors import (
    ArgumentError,
    DataError,
    EstimationError,
    MediationError,
    ModelError,
)
from pymediate.results.attribution.result import AttributionResult
from pymediate.results.mediation import MediationResult
from pymediate.results.paper import table

if TYPE_CHECKING:
    from pymediate.analyses.mmm.estimator import MMMRegressor as MMMRegressor
else:

    def __getattr__(name):
        # Defining the estimator imports scikit-learn, which is slow.
        if name == "MMMRegressor":
            from pymediate.analyses.mmm.estimator import MMMRegressor

            return MMMRegressor
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


from pymediate.results.regts import RegtsResult

__version__ = version("pymediate-causal")
__all__ = [
    "ArgumentError",
    "AttributionResult",
    "DataError",
    "EstimationError",
    "MediationError",
    "MediationResult",
    "ModelError",
    "RegtsResult",
    "amelidiate",
    "attribute",
    "controlled_direct",
    "datasets",
    "effect_curve",
    "evalue",
    "four_way",
    "ivmediate",
    "logpos",
    "mediate",
    "mediate_ced",
    "mediate_mmm",
    "mediate_pd",
    "mediate_ped",
    "mediate_regts",
    "mediate_sed",
    "mediate_tsls",
    "mediate_two_part",
    "mediations",
    "medsens",
    "models",
    "multimed",
    "multimediate",
    "pool",
    "positive",
    "r",
    "table",
    "test_modmed",
    "test_tmint",
]
