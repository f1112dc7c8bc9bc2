"""What linear and generalized mixed models share: groups, and the joint law of coefficients."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymediate.arrays import Array, triangular_root
from pymediate.errors import DataError
from pymediate.models.base import Fit, Model, Refitter
from pymediate.models.covariance import Covariance
from pymediate.sampling import Sample, group_sums


@dataclass(frozen=True)
class Grouping:
    """A grouping factor: its name, its labels in order, and each row's position among them."""

    name: str
    labels: Any
    codes: Array

    @classmethod
    def read(cls, name: str, column: Any) -> "Grouping":
        """Number the groups that occur in a column of labels."""
        codes, labels = pd.factorize(column, sort=True)
        if codes.min() < 0 or len(labels) < 2:
            raise DataError(
                f"The grouping {name!r} has missing labels, or fewer than two groups. Fit the "
                "model on rows that each have a group, from several groups."
            )
        return cls(name, labels, codes)

    def take(self, rows: Array) -> "Grouping":
        """Keep some of the rows, and the groups that they are in."""
        return Grouping.read(self.name, self.labels[self.codes[rows]])

    @cached_property
    def first_rows(self) -> Array:
        """One row of each group."""
        return np.unique(self.codes, return_index=True)[1]

    def products(self, left: Array, right: Array) -> Array:
        """Return each group's left'right, as [group, left column, right column]."""
        return np.stack([group_sums(self.codes, column) @ right for column in left.T], axis=1)


class MixedFit(Fit):
    """The `Fit` of a model with one grouping factor."""

    grouping: Grouping
    joins_others = False

    def read_covariance(self) -> Covariance:
        return Covariance("model", "model")


class MixedModel(Model):
    """A model whose `params` end with each group's departures, as [random column, group].

    Attributes
    ----------
    random_columns
        The columns of `design` whose coefficients vary by group.
    conditional_roots
        Roots of each group's covariance given its data and the fixed coefficients, as
        [group, random column, term].
    weights, scores
        Each row's information about its linear predictor, and its score at the groups' modes.
    joint_root
        A sparse L with LL' the joint covariance of `params`.
    is_reml
        Whether the variances allow for having estimated the fixed coefficients.
    """

    grouping: Grouping
    random_columns: Array
    conditional_roots: Array
    is_reml = False
    weights: Array
    scores: Array
    joint_root: Any

    @property
    def n_departures(self) -> int:
        """How many of `params` belong to single groups."""
        return len(self.random_columns) * len(self.grouping.labels)

    @property
    def groups(self) -> Array:
        return self.grouping.codes

    def has_slope_on(self, *sets: Collection[str]) -> bool:
        """Whether a column that moves with a variable of each set varies by group."""
        moving = [
            term.columns
            for term in self.design.terms
            if not any(map(term.variables.isdisjoint, sets))
        ]
        return any(at.start <= column < at.stop for at in moving for column in self.random_columns)

    def typical_moves(self) -> Array:
        """Return a root of about how far a group's own estimates of its coefficients stray.

        Its columns are the same moves, but for a rotation, whatever the variables' units and zeros.
        """
        z, n_groups = self.design.matrix[:, self.random_columns], len(self.grouping.labels)
        root = triangular_root(z, self.weights / n_groups)
        departures = root @ self.params[-self.n_departures :].reshape(-1, n_groups)
        spread = np.linalg.cholesky(np.eye(len(root)) + departures @ departures.T / n_groups)
        return np.linalg.lstsq(root, spread, rcond=None)[0]

    def layout(self) -> tuple[Array, Array]:
        coefficients, others = super().layout()
        return coefficients, others[: -self.n_departures]

    def departures(self, rows: Array) -> list[tuple[int, Array]]:
        first, n_groups = len(self.params) - self.n_departures, len(self.grouping.labels)
        return [
            (column, first + k * n_groups + self.groups[rows])
            for k, column in enumerate(self.random_columns.tolist())
        ]

    def refitter(self, *, with_roots: bool = False) -> Refitter:
        """Return the `Refitter`, whose parameters may end with roots[column, term, group]."""
        raise NotImplementedError

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        """Return `joint_root`."""
        return self.joint_root

    def _conditional_roots(self, spread: Array) -> Array:
        """Return a root of each group's covariance, given its data and the fixed coefficients.

        `spread` is a root of the covariance across groups.
        """
        z = self.design.matrix[:, self.random_columns] @ spread
        precision = self.grouping.products(z * self.weights[:, None], z) + np.eye(z.shape[1])
        return spread @ np.linalg.inv(np.linalg.cholesky(precision)).swapaxes(1, 2)

    def _set_root(self, basis: Array, extras: list[float]) -> None:
        """Factor the inverse of Henderson's equations, given the variance components.

        The fixed coefficients are drawn along `basis`, and each group's given those. `extras`
        holds the standard errors of the parameters that lie between them.
        """
        x, z = self.design.matrix @ basis, self.design.matrix[:, self.random_columns]
        weights, roots = self.weights, self.conditional_roots
        cross = roots.swapaxes(1, 2) @ self.grouping.products(z * weights[:, None], x)
        flat = cross.reshape(-1, x.shape[1])
        information = (x.T * weights) @ x - flat.T @ flat
        fixed = np.linalg.inv(np.linalg.cholesky(information)).T
        following = -(roots @ cross @ fixed).swapaxes(0, 1).reshape(len(flat), -1)
        size, terms = map(range, roots.shape[1:])
        own = sparse.bmat([[sparse.diags(roots[:, j, k]) for k in terms] for j in size])
        shared = np.vstack([basis @ fixed, np.zeros((len(extras), len(fixed))), following])
        apart = sparse.block_diag([sparse.diags([0.0] * len(basis) + extras), own], format="csc")
        self.joint_root = sparse.hstack([sparse.csc_matrix(shared), apart[:, len(basis) :]], "csr")
