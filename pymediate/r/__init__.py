"""Work with R. Only `crosscheck`, `from_r` and `to_r` need R and rpy2, which they load on use."""

from pymediate.r.checking import crosscheck
from pymediate.r.comparison import CrossCheck
from pymediate.r.exporting import to_r
from pymediate.r.importing import from_r
from pymediate.r.replaying.analysis import replay
from pymediate.r.replaying.stream import Stream

__all__ = ["CrossCheck", "Stream", "crosscheck", "from_r", "replay", "to_r"]
