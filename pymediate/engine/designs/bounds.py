"""Sharp bounds on the ACME of a binary mediator and outcome (Imai, Tingley and Yamamoto 2013).

Each function takes counts of cells and an arm t. It bounds E[Y(t, M(t)) - Y(t, M(1 - t))], and
returns that with the sign of the ACME.
"""

from itertools import product

import numpy as np
from scipy.optimize import linprog

from pymediate.arrays import Array
from pymediate.errors import EstimationError

Bounds = tuple[float, float]

ROUNDING = 1e-9
_INFEASIBLE = 2
# The mediator under the encouragements -1, 0 and 1, in the units that do not defy them.
_MONOTONE = [(0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1)]


def single_bounds(natural: Array, arm: int) -> Bounds:
    """Bound the ACME from counts[treatment, mediator, outcome]."""
    own, other = _shares(natural, arm)
    mean = own[:, 1].sum()
    return _as_acme(max(mean - 1, *(-other - own[:, 0])), min(mean, *(other + own[:, 1])), arm)


def parallel_bounds(natural: Array, manipulated: Array, arm: int) -> Bounds:
    """Bound it from such counts in each experiment. The ends cross if those are far apart."""
    own, other, assigned = *_shares(natural, arm), _assigned_means(manipulated, arm)
    mean, by_mediator = own[:, 1].sum(), own[:, 1] - own[:, 0] - assigned
    lows = [mean - 1, mean - assigned.sum(), *(mean - other[::-1] - assigned), *by_mediator]
    highs = [mean, mean + 1 - assigned.sum(), *(mean + other[::-1] - assigned), *(1 + by_mediator)]
    return _as_acme(max(lows), min(highs), arm)


def disagreement(natural: Array, manipulated: Array, arm: int) -> float:
    """Return how far the two experiments are from fitting one population. Up to zero, they fit.

    The unit is the greatest standard error that a difference of their shares can have.
    """
    own, assigned = _shares(natural, arm)[0], _assigned_means(manipulated, arm)
    excess = np.maximum(own[:, 1] - assigned, own[:, 0] - (1 - assigned)) - ROUNDING
    errors = np.sqrt(1 / natural[arm].sum() + 1 / manipulated[arm].sum(axis=1)) / 2
    return float((excess / errors).max())


def encouragement_bounds(counts: Array, arm: int) -> tuple[Bounds, Bounds] | None:
    """Bound the ACME in everyone and in compliers, or return None if no population fits.

    The counts are by [treatment, encouragement, mediator, outcome]. The unknowns are the shares
    of 64 types of unit. The compliers' bounds are NaN if there are none.
    """
    shares = counts / counts.sum(axis=(2, 3), keepdims=True)
    types = product(product((0, 1), repeat=2), _MONOTONE, _MONOTONE)
    outcomes, own, other = map(np.array, zip(*types, strict=True))
    seen, crossed = (np.take_along_axis(outcomes, mediator, axis=1) for mediator in (own, other))
    in_cell = [(own[:, z] == m) & (seen[:, z] == y) for z, m, y in np.ndindex(3, 2, 2)]
    equations = np.vstack([*in_cell, other.T])
    observed = np.append(shares[arm], shares[1 - arm, :, 1].sum(axis=1))

    def least(objective: Array) -> float:
        solution = linprog(objective, A_eq=equations, b_eq=observed)
        if solution.status == _INFEASIBLE:
            return np.nan
        if solution.fun is None or not solution.success:
            raise EstimationError(f"The linear program was not solved: {solution.message}")
        return solution.fun

    effect, complies = seen[:, 1] - crossed[:, 1], own[:, 0] != own[:, 2]
    if np.isnan(low := least(effect)):
        return None
    everyone = _as_acme(low, -least(-effect), arm)
    compliers = shares[arm, 2, 1].sum() - shares[arm, 0, 1].sum()
    if compliers < ROUNDING:
        return everyone, (np.nan, np.nan)
    among = effect * complies / compliers
    return everyone, _as_acme(least(among), -least(-among), arm)


def _shares(natural: Array, arm: int) -> tuple[Array, Array]:
    """Return P(m, y) in the arm, and P(m) in the other."""
    shares = natural / natural.sum(axis=(1, 2), keepdims=True)
    return shares[arm], shares[1 - arm].sum(axis=1)


def _assigned_means(manipulated: Array, arm: int) -> Array:
    return manipulated[arm, :, 1] / manipulated[arm].sum(axis=1)


def _as_acme(low: float, high: float, arm: int) -> Bounds:
    return (float(low), float(high)) if arm else (0.0 - float(high), 0.0 - float(low))
