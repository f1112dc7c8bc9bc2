"""Random numbers for chains that move together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymediate.arrays import Array


@dataclass(frozen=True)
class Streams:
    """A generator for each chain, so that its draws do not depend on the chains beside it."""

    generators: list[np.random.Generator]

    def draw(self, law: str, *parameters: Any, size: tuple[int, ...]) -> Array:
        """Call the method `law` of each generator, and put the chain on a new second axis."""
        return np.stack([getattr(g, law)(*parameters, size) for g in self.generators], axis=1)

    def normal(self, *size: int) -> Array:
        """Return standard normal values, likewise."""
        return self.draw("standard_normal", size=size)

    def wishart_roots(self, df: float, q: int, *size: int) -> Array:
        """Return Bartlett's lower triangular B, where BB' is Wishart with an identity scale."""
        roots, diagonal = np.tril(self.normal(*size, q, q), -1), np.arange(q)
        squares = self.draw("chisquare", df - diagonal, size=(*size, q))
        roots[..., diagonal, diagonal] = np.sqrt(squares)
        return roots

    def inverse_wishart_roots(self, df: float, q: int, *size: int) -> Array:
        """Return B such that BB' is inverse Wishart with an identity scale."""
        return np.linalg.inv(self.wishart_roots(df, q, *size)).mT
