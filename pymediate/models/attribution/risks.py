"""The risk of the outcome in each cell, and its order under monotonicity."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.models.attribution.classes import N_CELLS
from pymediate.models.attribution.logit import fit_logits

# Monotonicity: the first cell's risk is at most the second's.
INEQUALITIES = ((0, 1), (0, 2), (1, 3), (2, 3), (0, 3))
_UPPER_SETS = ({3}, {1, 3}, {2, 3}, {1, 2, 3}, {0, 1, 2, 3})
_LOWER_SETS = ({0}, {0, 1}, {0, 2}, {0, 1, 2}, {0, 1, 2, 3})
_RIDGE = 1e-10
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Risks:
    """Logits [..., cell, column] of the outcome in each cell, and of being in that cell."""

    outcome: Array
    exposure: Array

    @classmethod
    def fit(cls, x: Array, tally: Array, start: "Risks | None" = None) -> "Risks":
        """Fit counts[outcome, cell, pattern]. Each cell has its own slopes.

        Where a cell's rows say nothing about a slope, the ridge gives it the other cells' mean.
        """
        sizes = tally.sum(axis=0)
        if len(x) == 1:
            return cls(special.logit(tally[1] / sizes), np.log(sizes))
        # Each cell is fitted on its own patterns, padded with some that it lacks.
        own = np.argsort(sizes == 0, kind="stable")[:, : np.count_nonzero(sizes, axis=1).max()]
        outcome = fit_logits(
            np.ascontiguousarray(x[:, own].swapaxes(0, 1)),
            np.take_along_axis(tally, own[None], 2).swapaxes(0, 1),
            _outcome_penalty(len(x)),
            np.stack([np.zeros_like(start.outcome), start.outcome], axis=1) if start else None,
        )
        ridge = _RIDGE * np.eye((N_CELLS - 1) * len(x))
        exposure = fit_logits(x[None], sizes[None], ridge, start.exposure[None] if start else None)
        return cls(outcome[:, 1], exposure[0])

    def propensities(self, x: Array) -> Array:
        """Return the chance of each [..., cell, pattern]."""
        return special.softmax(self.exposure @ x, axis=-2)

    def at(self, x: Array, monotone: bool) -> Array:
        """Return risks[..., cell, pattern], put in order if `monotone`."""
        risks = special.expit(self.outcome @ x)
        return in_order(risks, self.propensities(x)) if monotone else risks

    def contradictions(self, x: Array, tally: Array) -> dict[tuple[int, int], float]:
        """Return a p-value for each inequality that the risks break.

        It is the likelihood ratio test against pooling the two cells wherever they are out of
        order: one-sided without covariates, and conservative with them.
        """
        risks, weights, found = self.at(x, False), self.propensities(x) + 1e-300, {}
        for pair in INEQUALITIES:
            cells = list(pair)
            free = risks[cells]
            is_reversed = free[0] > free[1] + (_ROUNDING if len(x) > 1 else 1e-15)
            if is_reversed.any():
                pooled = np.where(is_reversed, np.average(free, 0, weights[cells]), free)
                fits = [log_likelihood(risk, tally[:, cells]) for risk in (free, pooled)]
                found[pair] = float(special.chdtrc(len(x), max(2 * (fits[0] - fits[1]), 0)) / 2)
        return found


@cache
def _outcome_penalty(width: int) -> Array:
    """Return the precision of cells' slopes that lie about a common slope, and of intercepts."""
    is_slope = np.diag(np.arange(width) > 0)
    slopes = np.linalg.inv(1 + np.eye(N_CELLS) / 100)
    return _RIDGE * (np.kron(slopes, is_slope) + np.kron(np.eye(N_CELLS), np.eye(width) - is_slope))


def log_likelihood(risks: Array, tally: Array) -> float:
    """Return the log likelihood of counts[outcome, ...]."""
    return float((special.xlogy(tally[1], risks) + special.xlog1py(tally[0], -risks)).sum())


def in_order(risks: Array, weights: Array) -> Array:
    """Return the isotonic regression of risks[..., cell, pattern], by the max-min formula.

    With the cells' sizes as weights, it is the order-constrained maximum likelihood estimate.
    """
    ordered = risks.copy()
    by_cell = np.moveaxis(ordered, -2, 0)
    is_broken = np.any([by_cell[low] > by_cell[high] for low, high in INEQUALITIES], axis=0)
    if not is_broken.any():
        return ordered
    mass = np.moveaxis(weights, -2, 0)[:, is_broken] + 1e-300
    cases = by_cell[:, is_broken] * mass

    def pooled(cells: set[int]) -> Array:
        return cases[sorted(cells)].sum(axis=0) / mass[sorted(cells)].sum(axis=0)

    for cell in range(N_CELLS):
        lowest = [
            np.min([pooled(upper & lower) for lower in _LOWER_SETS if cell in lower], axis=0)
            for upper in _UPPER_SETS
            if cell in upper
        ]
        by_cell[cell, is_broken] = np.max(lowest, axis=0)
    return ordered
