"""From the coefficients' draws to the outcome's law given the exposures, and to the effects."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from pymediate.arrays import Array
from pymediate.models.shrinkage.chains import Draws, Problem

_LARGEST_SERIES_SHIFT, _SERIES_TOLERANCE = 2.0, 1e-10


@dataclass(frozen=True)
class Posterior:
    """Draws along the first axis, one chain after another.

    Attributes
    ----------
    alpha, beta, gamma
        Exposure to outcome, mediator to outcome, and exposure to mediator as [exposure, mediator].
    reduced, spread
        With the mediators integrated out, the (latent) outcome is normal. These are its
        coefficients on the covariates and the exposures, and its SD.
    """

    alpha: Array
    beta: Array
    gamma: Array
    covariance: Array
    variance: Array
    reduced: Array
    spread: Array

    @classmethod
    def complete(cls, problem: Problem, draws: Draws, rng: np.random.Generator) -> "Posterior":
        """Add the covariates' coefficients, which the sampler integrated out."""
        r, p, q, root = problem.r, problem.p, problem.q, problem.root[0, : problem.r]
        gamma, covariance, outcome, variance = (a.reshape(-1, *a.shape[2:]) for a in draws)
        alpha, beta = outcome[:, -p - q : -q].copy(), outcome[:, -q:].copy()
        indirect = np.einsum("dk,dkj->dj", beta, gamma)
        mediated = np.einsum("dk,dkl,dl->d", beta, covariance, beta)
        spread = np.sqrt(variance + mediated)
        if problem.columns is None:
            drawn, noise = np.zeros(r), spread
            side = root[:, -1] - (alpha + indirect) @ root[:, r : r + p].T
        else:
            drawn, noise = outcome[:, :r], np.sqrt(mediated)
            side = beta @ root[:, r + p : -1].T - indirect @ root[:, r : r + p].T
        side += noise[:, None] * rng.standard_normal(side.shape)
        free = drawn + linalg.solve_triangular(root[:, :r], side.T).T
        reduced = np.hstack([free, alpha + indirect])
        gamma = gamma.swapaxes(1, 2).copy()
        return cls(alpha, beta, gamma, covariance, variance, reduced, spread)

    def linear_effects(self, units: Array, block: slice) -> Array:
        """Return the effects of raising each exposure by its entry in `units`.

        They are [draw, exposure, effect]: direct, each indirect, total indirect and total.
        """
        direct = self.alpha[block, :, None]
        each = self.gamma[block] * self.beta[block, None]
        joint = each.sum(axis=-1, keepdims=True)
        return np.concatenate([direct, each, joint, direct + joint], axis=-1) * units[:, None]

    def probability_effects(self, units: Array, rows: Array, raised: Array, block: slice) -> Array:
        """Return the same effects on a probit outcome's probability, averaged over `rows`.

        `raised[row, exposure]` marks where an exposure goes from a unit lower to its value.
        """
        spread = self.spread[block, None]
        scores = self.reduced[block] @ rows.T / spread
        shifts = self.linear_effects(units, block) / spread[..., None]
        # The direct effect is what the indirect one leaves, so its place can hold the baseline.
        shifts[..., 0] = 0
        changes = _mean_changes(scores, shifts, ~raised)
        some = raised.any(axis=0)
        lowered = shifts[:, some] - shifts[:, some, -1:]
        changes[:, some] += _mean_changes(scores, lowered, raised[:, some])
        effects = changes - changes[..., :1]
        effects[..., 0] = effects[..., -1] - effects[..., -2]
        return effects


def _mean_changes(scores: Array, shifts: Array, members: Array) -> Array:
    """Sum Φ(score + shift) - Φ(score) over each exposure's member rows, and divide by all rows.

    Taylor's series needs the rows once a term, however many shifts there are.
    """
    shares, sizes = members / len(members), np.abs(shifts).max(axis=(0, 2), initial=0)
    is_far = sizes > _LARGEST_SERIES_SHIFT
    changes, power, largest = np.zeros_like(shifts), shifts, sizes[~is_far].max(initial=0)
    previous, derivative = np.zeros_like(scores), np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
    # By Cramér's inequality, term k is below shift^k / sqrt(k!).
    order, bound = 1, float(largest > 0)
    while bound > _SERIES_TOLERANCE:
        changes += (derivative @ shares)[..., None] * power
        previous, derivative = derivative, (1 - order) * previous - scores * derivative
        order += 1
        power, bound = power * shifts / order, bound * largest / np.sqrt(order)
    for j in np.flatnonzero(is_far):
        own = scores[:, None, members[:, j]]
        differences = special.ndtr(own + shifts[:, j, :, None]) - special.ndtr(own)
        changes[:, j] = differences.sum(axis=-1) / len(members)
    return changes
