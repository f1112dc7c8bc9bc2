"""Fitters that take R's formulas, and the adapters that turn fits into plain arrays.

Only this layer knows model types.
"""

from pymediate.models.fitters.aalen import aalen
from pymediate.models.fitters.censored import survreg, tobit
from pymediate.models.fitters.glmer import glmer
from pymediate.models.fitters.linear import glm, lm
from pymediate.models.fitters.lmer import lmer
from pymediate.models.fitters.ordered import polr
from pymediate.models.fitters.quantile import rq
from pymediate.models.fitters.two_part import two_part

__all__ = ["aalen", "glm", "glmer", "lm", "lmer", "polr", "rq", "survreg", "tobit", "two_part"]
