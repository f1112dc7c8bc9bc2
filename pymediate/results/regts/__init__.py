"""The result of `mediate_regts`: its tables and plots."""

from pymediate.results.regts.result import RegtsResult
from pymediate.results.regts.tables import effects_table

__all__ = ["RegtsResult", "effects_table"]
