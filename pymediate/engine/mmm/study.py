"""The arrays and the settings of an analysis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymediate.arrays import Array


@dataclass(frozen=True)
class Study:
    """Exposures, mediators, outcomes, and covariates that start with the intercept.

    `groups` codes the independent units from 0 up. Without groups, each row is one.
    """

    x: Array
    m: Array
    y: Array
    z: Array
    groups: Array
    covariates: list[Any]
    exposures: list[Any]
    mediators: list[Any]
    outcomes: list[Any]

    @property
    def n_groups(self) -> int:
        """The number of independent units."""
        return int(self.groups.max()) + 1

    def standardizers(self) -> tuple[Array, Array]:
        """Return the factors, by exposure and by outcome, that put effects in deviations."""
        of_y = self.y.std(axis=0, ddof=1)
        return self.x.std(axis=0, ddof=1), 1 / np.where(of_y > 0, of_y, 1)

    def rows(self, is_kept: Array) -> "Study":
        """Return the study of some rows."""
        x, m, y, z = (columns[is_kept] for columns in (self.x, self.m, self.y, self.z))
        groups = np.unique(self.groups[is_kept], return_inverse=True)[1]
        return replace(self, x=x, m=m, y=y, z=z, groups=groups)


@dataclass(frozen=True)
class Penalty:
    """How both stages are penalised.

    A stage's strength is one number, one for each response, or None to cross-validate it.
    """

    strengths: tuple[float | Array | None, float | Array | None]
    l1_ratio: float
    by_row: bool
    folds: int
    standardize: bool
    on_covariates: bool

    @property
    def is_tuned(self) -> bool:
        """Whether either stage is cross-validated."""
        return any(strength is None for strength in self.strengths)

    @property
    def is_absent(self) -> bool:
        """Whether both stages are least squares."""
        return not self.is_tuned and not any(np.any(np.asarray(s)) for s in self.strengths)
