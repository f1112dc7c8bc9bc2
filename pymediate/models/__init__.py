"""The fitters that statsmodels lacks, and the adapters that turn fits into plain arrays.

Only this layer knows model types.
"""

from pymediate.models.fitters.aalen import aalen
from pymediate.models.fitters.censored import survreg, tobit
from pymediate.models.fitters.glmer import glmer
from pymediate.models.fitters.two_part import two_part

__all__ = ["aalen", "glmer", "survreg", "tobit", "two_part"]
