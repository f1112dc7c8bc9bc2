"""Chains that take their Gibbs sweeps in step, so that they share each NumPy call."""

from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.models.shrinkage.equations import Correlated, Equations, Flat, Independent
from pymediate.models.shrinkage.prior import Prior, Shrinkage
from pymediate.models.shrinkage.probit import Probit


@dataclass(frozen=True)
class Problem:
    """Data with r covariates (the intercept included), p exposures and q mediators.

    Attributes
    ----------
    root
        The columns' triangular root, as [data set, column, column].
    columns
        For a binary outcome only, the columns themselves, as [data set, row, column].
    """

    root: Array
    columns: Array | None
    n: int
    r: int
    p: int
    q: int
    prior: Prior


class Draws(NamedTuple):
    """Each array starts with [chain, draw].

    Attributes
    ----------
    gamma, covariance
        The mediators' coefficients as [mediator, exposure], and their errors' covariance.
    outcome, variance
        The outcome's coefficients, and its errors' variance. Only a probit has the covariates'.
    """

    gamma: Array
    covariance: Array
    outcome: Array
    variance: Array


class Chains:
    """Some chains, with their own stream of random numbers."""

    def __init__(self, problem: Problem, count: int, rng: np.random.Generator) -> None:
        prior, r, p, q = problem.prior, problem.r, problem.p, problem.q
        root, df = problem.root[:, r:, r:], problem.n - r
        self._rng, self._split = rng, p * q
        self._shrinkage = None if prior.is_flat else Shrinkage(prior, p, q, count)
        self._flat_weights = np.zeros((count, p * q + p + q))
        single = Flat if prior.is_flat else Independent
        several = Correlated if prior.is_correlated and q > 1 and not prior.is_flat else single
        self._mediators = several(root[:, :-1, :-1], p, df, prior)
        self._mediators.start(rng, count, q, p)
        self._outcome: Equations = (
            single(root, p + q, df, prior)
            if problem.columns is None
            else Probit(problem.columns, problem.root, r, prior)
        )
        self._outcome.start(rng, count, 1, p + q + (0 if problem.columns is None else r))

    def advance(self, sweeps: int) -> Draws:
        """Take some sweeps, and return the state after each."""
        shrinkage, mediators, outcome = self._shrinkage, self._mediators, self._outcome
        noises = [
            repeat((), sweeps) if part is None else zip(*part.noise(self._rng, sweeps), strict=True)
            for part in (shrinkage, mediators, outcome)
        ]
        weights, states = self._flat_weights, []
        for of_weights, of_mediators, of_outcome in zip(*noises, strict=True):
            if shrinkage is not None:
                sizes = np.concatenate([mediators.sizes(), outcome.sizes()], axis=1)
                weights = shrinkage.weights(sizes, *of_weights)
            mediators.step(weights[:, : self._split], of_mediators)
            outcome.step(weights[:, self._split :], of_outcome)
            states.append(
                (
                    mediators.coefficients,
                    mediators.covariance,
                    outcome.coefficients[:, 0],
                    outcome.covariance[:, 0, 0],
                )
            )
        return Draws(*(np.array(part).swapaxes(0, 1) for part in zip(*states, strict=True)))
