"""Run batches of Markov chains, and describe their draws."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from scipy import special

from pymediate.arrays import Array, chunks
from pymediate.inference.blocks import Runner

STATISTICS = ["estimate", "std_error", "conf_low", "conf_high", "r_hat", "ess"]


class Batch(Protocol):
    """Chains that move together, with their own stream of random numbers."""

    def advance(self, sweeps: int) -> Sequence[Array]:
        """Take some sweeps, and return arrays that start with [chain, sweep]."""


def run_chains(
    batches: list[Batch], burn: int, draws: int, stride: int, cost: float, runner: Runner
) -> list[Array]:
    """Return the batches' arrays after burn-in, joined as [chain, draw, ...].

    They run side by side, `stride` sweeps at a time. `cost` is the nanoseconds of one batch's
    sweep that threads can share.
    """
    workers, each, kept = Runner(runner.n_jobs, False), chunks(len(batches), 1), list[Array]()

    def take(sweeps: slice) -> None:
        count = sweeps.stop - sweeps.start
        outputs = workers.map(partial(_advance, batches, count), each, cost * count, "")
        # A worker process moves a copy of its batch, so the batches come back with their draws.
        batches[:], parts = zip(*outputs, strict=True)
        if sweeps.start >= burn:
            arrays = [np.concatenate(part) for part in zip(*parts, strict=True)]
            kept[:] = kept or [np.empty((len(a), draws, *a.shape[2:])) for a in arrays]
            for whole, array in zip(kept, arrays, strict=True):
                whole[:, sweeps.start - burn : sweeps.stop - burn] = array

    later = [slice(burn + part.start, burn + part.stop) for part in chunks(draws, stride)]
    Runner(1, runner.progress).map(take, [*chunks(burn, stride), *later], 0, "Sampling")
    return kept


def _advance(batches: list[Batch], sweeps: int, which: slice) -> tuple[Batch, Sequence[Array]]:
    return batches[which.start], batches[which.start].advance(sweeps)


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
