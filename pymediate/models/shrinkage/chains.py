"""Chains that take their Gibbs sweeps in step, so that they share each NumPy call."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.models.shrinkage.equations import Correlated, Equations, Flat, Independent
from pymediate.models.shrinkage.prior import Prior, Shrinkage
from pymediate.models.shrinkage.probit import Probit
from pymediate.models.shrinkage.streams import Streams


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


class State(NamedTuple):
    """Where some chains are. It holds no data, so it is cheap to send to a worker."""

    streams: Streams
    mediators: tuple[Array, Array]
    outcome: tuple[Array, Array]


class Sampler:
    """What the sweeps need of the data. Any number of chains and threads can share it."""

    def __init__(self, problem: Problem) -> None:
        prior, r, p, q = problem.prior, problem.r, problem.p, problem.q
        root, df = problem.root[:, r:, r:], problem.n - r
        self._split, self._width = p * q, p * q + p + q
        self._shrinkage = None if prior.is_flat else Shrinkage(prior, df, p, q)
        single = Flat if prior.is_flat else Independent
        several = Correlated if prior.is_correlated and q > 1 and not prior.is_flat else single
        self._mediators = several(root[:, :-1, :-1], p, df, prior)
        self._outcome: Equations = (
            single(root, p + q, df, prior)
            if problem.columns is None
            else Probit(problem.columns, problem.root, r, prior)
        )

    def start(self, generators: list[np.random.Generator]) -> State:
        """Start a chain for each generator."""
        streams = Streams(generators)
        return State(streams, self._mediators.start(streams), self._outcome.start(streams))

    def advance(self, state: State, sweeps: int) -> tuple[State, Draws]:
        """Take some sweeps. `state` is left as it was, so that a lost task can be repeated."""
        shrinkage, streams = self._shrinkage, deepcopy(state.streams)
        mediators = self._mediators.resumed(state.mediators)
        outcome = self._outcome.resumed(state.outcome)
        noises = [
            repeat((), sweeps) if part is None else zip(*part.noise(streams, sweeps), strict=True)
            for part in (shrinkage, mediators, outcome)
        ]
        weights, states = np.zeros((len(streams.generators), self._width)), []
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
        draws = Draws(*(np.array(part).swapaxes(0, 1) for part in zip(*states, strict=True)))
        return State(streams, mediators.state, outcome.state), draws
