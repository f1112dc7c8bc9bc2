"""What a result was computed from, which analyses that follow it up need."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Origin:
    """The arguments of a call, with its generator as it was beforehand, and its `Setup`.

    It is left out of a pickle, since formulas cannot be pickled and fits hold their data.
    """

    _arguments: Mapping[str, Any]
    setup: Any

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that repeat the call, draw for draw."""
        return {**self._arguments, "rng": deepcopy(self._arguments["rng"])}

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()

    def __deepcopy__(self, memo: object) -> "Origin":
        return self
