"""Probabilities given evidence, and their sharp bounds, for a batch of fits.

A quantity is a score[cell, class] from 0 to 1, averaged over the people who match the evidence.
Arrays run over [fit, cell, class, pattern], or over those of the axes that apply.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pymediate.arrays import Array, chunks
from pymediate.models.attribution.classes import (
    N_CELLS,
    greatest,
    maximum_entropy,
    monotone_extremes,
    responses,
)
from pymediate.models.attribution.mixture import split

UNKNOWN = -1
_TRACE = 1e-6
_MOST_JOINTLY_BOUNDED = 256
_MOST_DENSITIES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Evidence:
    """What is known about each of some people, or about everyone in one group.

    Attributes
    ----------
    first, second, outcome
        0, 1 or UNKNOWN.
    low, high
        The range of the standardized secondary outcome. They are equal for one value.
    x
        People's covariates[column, person]. A group has none, and is averaged over the sample's.
    """

    first: Array
    second: Array
    outcome: Array
    low: Array
    high: Array
    x: Array | None

    @classmethod
    def nothing(cls) -> "Evidence":
        """Return the evidence that everyone matches."""
        unknown, far = np.array([UNKNOWN]), np.array([np.inf])
        return cls(unknown, unknown, unknown, -far, far, None)

    def take(self, people: slice) -> "Evidence":
        """Keep some of the people."""
        return replace(self, **{k: v[..., people] for k, v in vars(self).items() if v is not None})

    @property
    def cells(self) -> Array:
        """Whether each [cell, person] is possible."""
        first, second = np.divmod(np.arange(N_CELLS)[:, None], 2)
        return _matches(self.first, first) & _matches(self.second, second)

    @property
    def has_secondary(self) -> Array:
        """Whether anything is known about each person's secondary outcome."""
        return np.isfinite(self.low) | np.isfinite(self.high)


@dataclass(frozen=True)
class Query:
    """Scores[quantity, cell, class], asked of the people in sizes[fit, cell, pattern]."""

    scores: Array
    evidence: Evidence
    monotone: bool
    x: Array
    sizes: Array

    def by_entropy(self, risks: Array) -> Array:
        """Return maximum entropy estimates[fit, quantity, person]."""
        return self._average(self._reach() * maximum_entropy(risks, self.monotone)[:, None])

    def by_likelihood(self, tables: Array) -> tuple[Array, Array]:
        """Return the mixtures' estimates, and the chance of the secondary outcome's evidence."""
        logits, means, log_variances = split(tables)
        mass = self._reach() * special.softmax(logits[:, :1] @ self.x, axis=-2)
        if not self.evidence.has_secondary.any():
            return self._average(mass), np.ones(1)
        low, high, centres = self.evidence.low, self.evidence.high, means @ self.x
        deviations = np.exp(log_variances / 2)[..., None]
        below, above = (low - centres) / deviations, (high - centres) / deviations
        logs = -(below**2) / 2 - np.log(deviations)
        if (low != high).any():
            logs = np.where(low == high, logs, _log_normal_mass(below, above))
        logs += np.log(mass)
        top = logs.max(axis=(1, 2, 3) if self.evidence.x is None else (1, 2), keepdims=True)
        matching = np.exp(logs - top)
        chance = self._total(matching.sum(axis=(1, 2))) / self._total(mass.sum(axis=(1, 2)))
        chance *= np.where(low == high, 0, np.exp(top[:, 0, 0]))
        return self._average(matching), chance[:, None]

    def along(self, table: Array, values: Array) -> Array:
        """Return one group's estimates[value, quantity] at many values of the secondary outcome."""
        logits, means, log_variances = split(table)
        mass = self._reach()[0] * special.softmax(logits[0] @ self.x, axis=0)
        logs = np.full((len(values), *log_variances.shape), -np.inf)
        for cell, k in np.argwhere(mass.any(axis=-1)):
            seen, log_variance = mass[cell, k] > 0, log_variances[cell, k]
            centres, weights = means[cell, k] @ self.x[:, seen], np.log(mass[cell, k, seen])
            for part in chunks(len(values), _MOST_DENSITIES_AT_ONCE // len(centres)):
                squares = (values[part, None] - centres) ** 2 / np.exp(log_variance)
                logs[part, cell, k] = special.logsumexp(weights - (squares + log_variance) / 2, 1)
        return np.einsum("qck,vck->vq", self.scores, special.softmax(logs, axis=(1, 2)))

    def bounds(self, risks: Array, chance: Array) -> Array:
        """Return [2, fit, quantity, person], NaN where the risks rule the evidence out.

        Without a model, the part `chance` of a group that matches on the secondary outcome could
        be any of its members (Horowitz and Manski, 1995).
        """
        if self.monotone:
            reach = self._reach()
            ends = [self._sums(reach * end[:, None]) for end in monotone_extremes(risks)]
            sums = np.stack([np.minimum(*ends), np.maximum(*ends)])
        else:
            sums = np.stack(
                [-self._greatest(-self.scores, risks), self._greatest(self.scores, risks)]
            )
        lower, upper = self._total(sums) / self.matches(risks)
        if self.evidence.has_secondary.any():
            (floor, ceiling), part = self.extremes(), np.maximum(chance, 1e-12)
            lower, upper = (
                np.maximum(floor, ceiling - (ceiling - lower).round(14) / part),
                np.minimum(ceiling, floor + (upper - floor).round(14) / part),
            )
        return np.stack([lower, upper]).clip(0, 1)

    def matches(self, risks: Array) -> Array:
        """Return how many are expected to match on the binary columns, or NaN if nobody is."""
        outcome, people = self.evidence.outcome, self.sizes * self.evidence.cells
        likely = np.where(outcome == UNKNOWN, 1, np.where(outcome == 1, risks, 1 - risks))
        total = self._total((people * likely).sum(axis=1))[:, None]
        # A logit's ridge leaves a trace of risk where there are no cases.
        least = _TRACE * (len(self.x) > 1) * self._total(people.sum(axis=1))[:, None]
        return np.where(total > least, total, np.nan)

    def extremes(self) -> tuple[Array, Array]:
        """Return the least and greatest score[quantity, person] of anyone who could match."""
        is_possible, scores = self._total(self._reach().sum(axis=0)) > 0, self.scores[..., None]
        floor = np.where(is_possible, scores, 1).min(axis=(1, 2))
        return floor, np.where(is_possible, scores, 0).max(axis=(1, 2))

    def _reach(self) -> Array:
        """Return how many people would match the evidence if all were of one class."""
        gives_outcome = _matches(self.evidence.outcome, responses(self.monotone)[..., None])
        return (self.sizes * self.evidence.cells)[:, :, None] * gives_outcome

    def _sums(self, mass: Array) -> Array:
        return self.scores.reshape(len(self.scores), -1) @ mass.reshape(
            len(mass), -1, mass.shape[-1]
        )

    def _total(self, values: Array) -> Array:
        return values.sum(axis=-1, keepdims=True) if self.evidence.x is None else values

    def _average(self, mass: Array) -> Array:
        mass = self._total(mass)
        return (self._sums(mass) / mass.sum(axis=(1, 2))[:, None]).clip(0, 1)

    def _greatest(self, scores: Array, risks: Array) -> Array:
        """Maximize over the 16 shares at each pattern.

        Taking the cells one at a time needs a few linear programs and not one for each pattern.
        It is sharp too, unless the evidence spans cells and the quantity spans classes.
        """
        sizes, outcome = self.sizes * self.evidence.cells, self.evidence.outcome
        found = np.zeros((len(risks), len(scores), risks.shape[-1]))
        if len(risks) == 1 and risks.shape[-1] <= _MOST_JOINTLY_BOUNDED:
            objectives = np.einsum("qck,ckp->qpk", scores, self._reach()[0])
            for place in np.ndindex(objectives.shape[:2]):
                if (size := np.abs(objectives[place]).max()) > 0:
                    at = risks[0, :, place[1], None]
                    found[0][place] = size * greatest(objectives[place] / size, at)[0]
            return found
        for value in np.unique(outcome):
            people = sizes * (outcome == value)
            objectives = scores * _matches(value, responses(False))
            objectives[:, ~self.evidence.cells.any(axis=1)] = 0
            # Cells often share an objective, which is then solved once.
            for quantity, of_cells in enumerate(objectives):
                for objective in dict.fromkeys(map(tuple, of_cells[of_cells.any(axis=1)].tolist())):
                    cells = (of_cells == objective).all(axis=1)
                    best = greatest(np.array(objective), risks)
                    found[:, quantity] += people[:, cells].sum(axis=1) * best
        return found


def class_scores(monotone: bool) -> Array:
    """Return the scores whose averages are the classes' probabilities."""
    return np.repeat(np.eye(responses(monotone).shape[1])[:, None], N_CELLS, axis=1)


def counterfactual_scores(monotone: bool) -> Array:
    """Return the scores whose averages are the outcome's probability under each cell."""
    return np.repeat(responses(monotone)[:, None].astype(float), N_CELLS, axis=1)


def responsibility_scores(monotone: bool, synergistic: float, parallel: float) -> Array:
    """Return the blame for a case that falls on the first exposure, the second, and neither.

    An absent exposure gets none, and nor does any if the outcome would have occurred without both.
    The two joint classes give the first exposure the part that is passed.
    """
    neither, second_alone, first_alone, _ = responses(monotone)
    is_caused = responses(monotone) * (1 - neither)
    joint = np.where(first_alone == 1, parallel, synergistic)
    with_both = np.where(first_alone == second_alone, joint, first_alone)
    first = np.stack([0 * neither, 0 * neither, 1 + 0 * neither, with_both])
    return np.stack([is_caused * first, is_caused * (1 - first), 1 - is_caused])


def _matches(known: Array, value: Array) -> Array:
    return (known == UNKNOWN) | (known == value)


def _log_normal_mass(below: Array, above: Array) -> Array:
    """Work in the lower tail, where a far range keeps its digits."""
    is_upper = below > 0
    top = special.log_ndtr(np.where(is_upper, -below, above))
    bottom = special.log_ndtr(np.where(is_upper, -above, below))
    return top + np.log(-np.expm1(bottom - top))
