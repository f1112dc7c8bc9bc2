"""Run batches of Markov chains, and describe their draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.inference.blocks import Runner
from pymediate.inference.workers import checkpoint

S = TypeVar("S")
# Takes some sweeps from a state. Returns the new one, and arrays that start with [chain, sweep].
Advance: TypeAlias = Callable[[S, int], tuple[S, Sequence[Array]]]

STATISTICS = ["estimate", "std_error", "conf_low", "conf_high", "r_hat", "ess"]


@dataclass(frozen=True)
class Pace:
    """How a run is cut up.

    Attributes
    ----------
    stride
        The most sweeps whose random numbers are drawn together.
    task
        The most sweeps before a worker reports back. It changes no number.
    cost
        The nanoseconds of one sweep of all chains that threads can share.
    """

    stride: int
    task: int
    cost: float


def run_chains(
    advance: Advance[S], states: list[S], burn: int, draws: int, pace: Pace, runner: Runner
) -> list[Array]:
    """Run batches of chains side by side, and join their draws after burn-in as [chain, draw, ...].

    The data in `advance` goes to the workers once. After that only states and draws travel.
    """
    run = runner.holding(partial(_take_strides, advance), pace.cost * pace.task)
    kept: list[Array] = []

    def take(sweeps: slice) -> None:
        count, is_kept = sweeps.stop - sweeps.start, sweeps.start >= burn
        outputs = run([(state, count, pace.stride, is_kept) for state in states])
        states[:], parts = zip(*outputs, strict=True)
        arrays = [np.concatenate(part) for part in zip(*parts, strict=True)]
        kept[:] = kept or [np.empty((len(a), draws, *a.shape[2:])) for a in arrays]
        for whole, array in zip(kept, arrays, strict=True):
            whole[:, sweeps.start - burn : sweeps.stop - burn] = array

    size = pace.stride * max(pace.task // pace.stride, 1)
    tasks = [*_runs(0, burn, size), *_runs(burn, burn + draws, size)]
    Runner(1, runner.progress).map(take, tasks, 0, "Sampling")
    return kept


def _take_strides(advance: Advance[S], order: tuple[S, int, int, bool]) -> tuple[S, list[Array]]:
    state, count, stride, is_kept = order
    parts = []
    for sweeps in _runs(0, count, stride):
        checkpoint()
        state, arrays = advance(state, sweeps.stop - sweeps.start)
        parts.append(arrays if is_kept else ())
    return state, [np.concatenate(part, axis=1) for part in zip(*parts, strict=True)]


def _runs(start: int, stop: int, size: int) -> list[slice]:
    return [slice(k, min(k + size, stop)) for k in range(start, stop, size)]


def highest_density_interval(draws: Array, level: float) -> Array:
    """Return limits[2, quantity] from draws[quantity, draw]."""
    from arviz_stats.base import array_stats

    return array_stats.hdi(draws, level).T


def describe_chains(draws: Array, level: float) -> Array:
    """Return `STATISTICS` as [quantity, statistic], from draws[quantity, chain, draw].

    R-hat and the effective size are ArviZ's defaults: rank-normalised and bulk. Its own ranking
    takes as long as the sampling, so it is given the ranks. A single chain is compared by halves.
    """
    from arviz_stats.base import array_stats

    pooled, half = draws.reshape(len(draws), -1), draws.shape[-1] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk = _normal_scores(split)
    tails = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    r_hat = np.maximum(*(array_stats.rhat(scores, method="identity") for scores in (bulk, tails)))
    ess = array_stats.ess(bulk, method="identity")
    for k in np.flatnonzero((np.diff(np.sort(pooled)) == 0).any(axis=1)):
        # Ties are rare, as where a probability saturates, and need average ranks.
        r_hat[k], ess[k] = array_stats.rhat(split[k]), array_stats.ess(split[k])
    limits = highest_density_interval(pooled, level)
    return np.column_stack([pooled.mean(axis=1), pooled.std(axis=1, ddof=1), *limits, r_hat, ess])


def _normal_scores(draws: Array) -> Array:
    """Replace each quantity's draws with Blom's scores of their ranks."""
    order = draws.reshape(len(draws), -1).argsort(axis=1)
    size, scores = order.shape[1], np.empty(order.shape)
    np.put_along_axis(scores, order, special.ndtri((np.arange(size) + 5 / 8) / (size + 1 / 4)), 1)
    return scores.reshape(draws.shape)
