"""The likelihood of the outcome and a secondary outcome that is normal within each class.

A model is a table[cell, class, 2 * columns + 1]: the coefficients of the class's logit, those of
its mean, and its log variance. `Layout` says which entries are one parameter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.models.attribution import logit
from pymediate.models.attribution.classes import N_CELLS, responses
from pymediate.models.attribution.rows import Rows

COMPONENTS = ("shared", "shared_mean", "shared_variance", "cell")
# These keep an empty class's parameters finite. Each weighs far less than one row.
_INTERCEPT_RIDGE, _SLOPE_RIDGE, _MEAN_RIDGE = 0.002, 0.1, 1e-4
_PSEUDO_COUNT = 0.02


def split(table: Array) -> tuple[Array, Array, Array]:
    """Return views of a table's logit coefficients, mean coefficients and log variances."""
    width = table.shape[-1] // 2
    return table[..., :width], table[..., width:-1], table[..., -1]


@dataclass(frozen=True)
class Layout:
    """A restriction on the normal components. Classes with one `kin` value share theirs."""

    monotone: bool
    components: str
    width: int
    kin: tuple[int, ...] | None = None

    @cached_property
    def index(self) -> Array:
        """Each entry's position in the vector of parameters."""
        n_classes = responses(self.monotone).shape[1]
        classes = np.tile(np.arange(n_classes), (N_CELLS, 1))
        shared = classes if self.kin is None else np.array(self.kin)[classes]
        free = shared + n_classes * np.arange(N_CELLS)[:, None]
        means = shared if self.components in ("shared", "shared_mean") else free
        variances = shared if self.components in ("shared", "shared_variance") else free
        parts, start = [], 0
        for owners, size in ((classes, self.width), (means, self.width), (variances, 1)):
            owner = np.unique(owners, return_inverse=True)[1].reshape(*owners.shape, 1)
            parts.append(start + owner * size + np.arange(size))
            start = parts[-1].max() + 1
        return np.concatenate(parts, axis=-1)

    @cached_property
    def size(self) -> int:
        """The length of the vector of parameters."""
        return int(self.index.max()) + 1

    @cached_property
    def owners(self) -> tuple[Array, Array]:
        """Which mean and which variance a cell's class has: 0 or 1 by [owner, cell * class]."""
        _, means, variances = split(self.index)
        of_means, of_variances = (
            1.0 * (np.unique(first)[:, None] == first.ravel())
            for first in (means[..., 0], variances)
        )
        return of_means, of_variances

    @property
    def n_parameters(self) -> int:
        """The number of free parameters: one class's logit is redundant."""
        return self.size - self.width

    def pack(self, table: Array, weights: Array | float = 1.0) -> Array:
        """Return the parameters nearest to a table: weighted means of the entries that are one."""
        index, mass = self.index.ravel(), np.broadcast_to(weights, table.shape).ravel()
        return np.bincount(index, mass * table.ravel()) / np.bincount(index, mass)


class Group(NamedTuple):
    """Rows with one cell and outcome, which only some classes can produce."""

    cell: int
    classes: Array
    places: Array  # Of the cell's classes, among those of all cells.
    rows: Array
    values: Array  # The covariates, then the secondary outcome.
    counts: Array
    counted: Array  # The values times the counts, as [row, column].


class State(NamedTuple):
    """An E-step: the likelihood at some parameters, and each group's [class, row] arrays."""

    parameters: Array
    objective: float
    log_likelihood: float
    shares: Array
    memberships: list[Array]
    residuals: list[Array]


class Likelihood:
    """The log likelihood of rows with some counts, and a penalty against collapsing variances.

    The penalty is Chen, Tan and Zhang's (2008): (spread / variance + log variance) / sqrt(n).
    """

    def __init__(self, rows: Rows, counts: Array, layout: Layout, spread: float) -> None:
        self.layout, self.spread, self.total = layout, spread, float(counts.sum())
        mass = np.bincount(rows.pattern, counts)
        self.x, self.mass = rows.x[:, np.flatnonzero(mass)], mass[mass > 0]
        self._counted = (self.x * self.mass).T
        self.groups, n_classes = [], layout.index.shape[1]
        edges = np.searchsorted(2 * rows.cell + rows.outcome, np.arange(2 * N_CELLS + 1))
        for cell, outcome in np.ndindex(N_CELLS, 2):
            start, stop = edges[2 * cell + outcome :][:2]
            drawn = start + np.flatnonzero(counts[start:stop])
            classes = np.flatnonzero(responses(layout.monotone)[cell] == outcome)
            for part in chunks(len(drawn), logit.CHUNK):
                used = drawn[part]
                values = np.vstack([rows.x[:, rows.pattern[used]], rows.secondary[used]])
                weights, places = counts[used].astype(float), cell * n_classes + classes
                counted = (values * weights).T
                self.groups.append(Group(cell, classes, places, used, values, weights, counted))
        logits, means, variances = split(layout.index)
        self._logits, self._variances = slice(means.min()), slice(variances.min(), None)
        self._strength = self.total**-0.5
        self._ridge = np.zeros(layout.size)
        self._ridge[logits], self._ridge[means] = _SLOPE_RIDGE, _MEAN_RIDGE
        self._ridge[logits[..., 0]] = _INTERCEPT_RIDGE

    def evaluate(self, parameters: Array) -> State:
        """Do the E-step."""
        logits, means, log_variances = split(parameters[self.layout.index])
        shares = logits[0] @ self.x
        value = -self.mass @ logit.normalize(shares) - self.total * np.log(2 * np.pi) / 2
        # One product then gives a group's standardized residuals and its log weights.
        maps = np.zeros((2, N_CELLS, len(shares), self.layout.width + 1))
        maps[0, ..., :-1], maps[0, ..., -1], maps[1, ..., :-1] = -means, 1, logits
        maps[0] *= np.exp(-log_variances / 2)[..., None]
        maps[1, ..., 0] -= log_variances / 2
        by_place, memberships, residuals = maps.reshape(2, -1, maps.shape[-1]), [], []
        for group in self.groups:
            both = by_place.take(group.places, axis=1) @ group.values
            residual, joint = both[0], both[1]
            joint -= 0.5 * residual * residual
            value += group.counts @ logit.normalize(joint)
            memberships.append(joint)
            residuals.append(residual)
        relative = parameters[self._variances] - np.log(self.spread)
        penalty = self._ridge @ parameters**2 / 2
        penalty += self._strength * (np.exp(-relative) + relative - 1).sum()
        return State(parameters, value - penalty, value, shares, memberships, residuals)

    def improve(self, state: State) -> Array:
        """Do the M-step: exactly for the means and then the variances, one step for the logits."""
        width, (of_means, of_variances) = self.layout.width, self.layout.owners
        moments = np.zeros((of_means.shape[1], width + 1, width + 1))
        for group, membership in zip(self.groups, state.memberships, strict=True):
            moments[group.places] += (membership[:, None] * group.values) @ group.counted

        weights = of_means * (np.exp(-state.parameters[self._variances]) @ of_variances)
        pooled = (weights @ moments.reshape(len(moments), -1)).reshape(-1, width + 1, width + 1)
        normal = pooled[:, :-1, :-1] + _MEAN_RIDGE * np.eye(width)
        means = np.linalg.solve(normal, pooled[:, :-1, -1:])[..., 0]

        contrast = np.ones((len(moments), width + 1))
        contrast[:, :-1] = of_means.T @ -means
        squares = np.maximum(np.vecdot(np.vecdot(moments, contrast[:, None]), contrast), 0)
        prior = 2 * self._strength
        variances = of_variances @ squares + prior * self.spread
        variances /= of_variances @ moments[:, 0, 0] + prior

        # Proportional fitting for the intercepts, and Böhning's (1992) bound for the slopes.
        logits = state.parameters[self._logits].reshape(-1, width)
        seen = moments[:, 0, :-1].reshape(N_CELLS, -1, width).sum(axis=0)
        expected = state.shares @ self._counted
        step = (seen - expected - _SLOPE_RIDGE * logits) * (2 / self.total)
        step[:, 0] = np.log((seen[:, 0] + _PSEUDO_COUNT) / (expected[:, 0] + _PSEUDO_COUNT))
        logits = logits + step
        logits -= logits.sum(axis=0) / len(logits)
        return np.concatenate([logits.ravel(), means.ravel(), np.log(variances)])

    def from_memberships(self, memberships: list[Array]) -> Array:
        """Return the table that an M-step makes of guessed memberships."""
        flat = self.evaluate(np.zeros(self.layout.size))
        return self.improve(flat._replace(memberships=memberships))[self.layout.index]

    def derivatives(self, state: State) -> tuple[Array, Array, Array]:
        """Return the score, the observed information, and the information if classes were seen.

        The observed information is the complete one less the missing one (Louis, 1982).
        """
        width, size = self.layout.width, self.layout.size
        depth, slopes = 2 * width + 1, slice(width, -1)
        index = self.layout.index.reshape(-1, depth)
        precision = np.exp(-state.parameters[index[:, -1]])
        own, observed = np.zeros((*index.shape, depth)), np.zeros((size, size))
        # The scores lack these factors until the arrays are small.
        units = np.ones(index.shape)
        units[:, slopes], units[:, -1] = np.sqrt(precision)[:, None], 0.5
        for group, membership, residual in zip(
            self.groups, state.memberships, state.residuals, strict=True
        ):
            scores = np.empty((len(residual), depth, len(group.rows)))
            scores[:, :width] = rooted = group.values[:-1] * np.sqrt(group.counts)
            np.multiply(residual[:, None], rooted, out=scores[:, slopes])
            scores[:, -1] = residual * scores[:, width] - rooted[0]
            weighted = scores * membership[:, None]
            own[group.places] += weighted @ scores.mT
            flat, unit = weighted.reshape(-1, len(group.rows)), units[group.places].reshape(-1, 1)
            # Classes that share a component repeat an entry, which `+=` would count once.
            pairs = _pairs(index[group.places].ravel(), size)
            np.add.at(observed.ravel(), pairs, (flat @ flat.T * (unit * unit.T)).ravel())
        own *= units[:, None] * units[..., None]
        # The first covariate is the intercept.
        totals = own[:, 0].copy()
        complete = np.zeros_like(own)
        complete[..., slopes, slopes] = own[..., :width, :width] * precision[..., None, None]
        complete[..., -1, -1] = totals[..., 0] / 2
        own[..., slopes, -1] -= totals[..., slopes]
        own[..., -1, width:] -= totals[..., width:]
        pairs = _pairs(index, size)
        np.subtract.at(observed.ravel(), pairs, own.ravel())
        expected: Array = np.bincount(pairs, complete.ravel(), size * size).reshape(size, size)

        logits = self._logits
        expected[logits, logits] += logit.information(self.x, state.shares, self.mass)
        score: Array = np.bincount(index.ravel(), totals.ravel()) - self._ridge * state.parameters
        score[logits] -= (state.shares @ self._counted).ravel()
        pull = self._strength * self.spread * np.exp(-state.parameters[self._variances])
        score[self._variances] += pull - self._strength
        curvature = self._ridge.copy()
        curvature[self._variances] = pull
        expected.ravel()[:: size + 1] += curvature
        return score, observed + expected, expected


def _pairs(entries: Array, size: int) -> Array:
    """Return the flat positions of the square blocks of a matrix at entries[..., :]."""
    return (entries[..., :, None] * size + entries[..., None, :]).ravel()
