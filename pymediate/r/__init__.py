"""Interoperation with R. R's quirks live here alone."""

from pymediate.r.replaying.analysis import replay
from pymediate.r.replaying.stream import Stream

__all__ = ["Stream", "replay"]
