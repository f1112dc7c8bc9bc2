"""A pair's counterfactual means, to second order in the parameters' sampling error.

Second order keeps the skew of a product of coefficients, and the rows are then visited once for
all the draws. A row's mean depends on at most four indices, so differences in those give it all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import special

from pymediate.arrays import Array, chunks
from pymediate.engine.confounding.pairs import Pair
from pymediate.engine.confounding.system import Index, System
from pymediate.engine.problem import Scenario

# In standard errors of the index.
_STEP = 0.01
_TILE_ROWS = 2048


def means_by_row(pair: Pair, params: Array, scenarios: Sequence[Scenario]) -> Array:
    """Return means[row, scenario]."""
    return np.column_stack(
        [pair.mean(*(index.at(params) for index in _indices(pair.system, s))) for s in scenarios]
    )


def linear_gradients(system: System, params: Array, scenarios: Sequence[Scenario]) -> Array:
    """Return the gradients[scenario, parameter] of the means of two linear models."""
    gradients, shares = np.zeros((len(scenarios), len(params))), system.shares
    for gradient, scenario in zip(gradients, scenarios, strict=True):
        eta, _, base, slope = _indices(system, scenario)
        gradient[eta.block] = (shares * slope.at(params)) @ eta.matrix
        gradient[base.block] = shares @ base.matrix + (shares * eta.at(params)) @ slope.matrix
    return gradients


@dataclass(frozen=True)
class Expansion:
    """Means[scenario], with their gradients and Hessians in independent standard normals."""

    means: Array
    gradients: Array
    hessians: Array

    @classmethod
    def of(
        cls, pair: Pair, params: Array, root: Array, means: Array, scenarios: Sequence[Scenario]
    ) -> "Expansion":
        """Expand about `params`, whose error is `root` times the normals."""
        derivatives = [
            _derivatives(pair, params, root, _indices(pair.system, s)) for s in scenarios
        ]
        gradients, hessians = map(np.array, zip(*derivatives, strict=True))
        return cls(means, gradients @ root, root.T @ hessians @ root)

    def draw(self, normals: Array, more: Array, *, is_probability: bool) -> Array:
        """Return means[draw, scenario], with the further error `more`.

        Probabilities are expanded on the probit scale, which keeps them between 0 and 1.
        """
        first = normals @ self.gradients.T + more
        second = np.einsum("sdk,dk->ds", normals @ self.hessians, normals) / 2
        if not is_probability:
            return self.means + first + second
        score = special.ndtri(self.means)
        density = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
        return special.ndtr(score + (first + second) / density + score * (first / density) ** 2 / 2)


def _indices(system: System, scenario: Scenario) -> list[Index]:
    governing = system.governing[scenario.mediator_arms[0]]
    return [governing, system.mediator.log_variance, *system.lines[scenario.outcome_arm]]


def _derivatives(
    pair: Pair, params: Array, root: Array, indices: list[Index]
) -> tuple[Array, Array]:
    """Return the gradient and the Hessian of the average mean, in the parameters."""
    shares, values = pair.system.shares, np.array([index.at(params) for index in indices])
    free = [k for k, index in enumerate(indices) if index.matrix.size]
    some = slice(None, None, max(1, len(shares) // 64))
    errors = [
        np.linalg.norm(indices[k].matrix[some] @ root[indices[k].block], axis=1) for k in free
    ]
    steps = np.array([_STEP * error.max() or _STEP for error in errors])
    points, to_first, to_second = _stencil(len(free))
    moves = np.zeros((len(indices), len(points), 1))
    moves[free, :, 0] = (points * steps).T
    gradient, hessian = np.zeros(len(params)), np.zeros((len(params), len(params)))
    for rows in chunks(len(shares), _TILE_ROWS):
        means = pair.mean(*(values[:, None, rows] + moves))
        means = (means - means[0]) * shares[rows]
        first, second = to_first @ means, to_second @ means
        parts = [
            (indices[k].block, indices[k].matrix[rows] / h)
            for k, h in zip(free, steps, strict=True)
        ]
        for j, (block, matrix) in enumerate(parts):
            gradient[block] += first[j] @ matrix
            for k, (other_block, other) in enumerate(parts[: j + 1]):
                hessian[block, other_block] += (matrix.T * second[j, k]) @ other / (1 + (j == k))
    return gradient, hessian + hessian.T


@cache
def _stencil(size: int) -> tuple[Array, Array, Array]:
    """Return points, and the weights that take values there to first and second derivatives."""
    axes = np.eye(size)
    corners = list(combinations(range(size), 2))
    points = np.vstack([np.zeros(size), axes, -axes, *(axes[j] + axes[k] for j, k in corners)])
    at = np.eye(len(points))
    up, down = at[1 : size + 1], at[size + 1 : 2 * size + 1]
    second = np.zeros((size, size, len(points)))
    second[range(size), range(size)] = up + down - 2 * at[0]
    for corner, (j, k) in zip(at[2 * size + 1 :], corners, strict=True):
        second[k, j] = corner - up[j] - up[k] + at[0]
    return points, (up - down) / 2, second
