"""Sums over the rows at risk at each time, at a cost that is linear in the rows.

Rows, times and events lie along the first axis. The second holds resamples or covariates.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse, special

from pymediate.arrays import Array
from pymediate.models.likelihood.surface import Scores


class RiskSets(Scores):
    """Who is at risk at each of `times`: from `entry` to `time`, both included.

    Under Efron's rule, tied events leave the risk set one after another, in an average order.
    Under Breslow's, they share it.

    Attributes
    ----------
    times, parts
        The times at which the rows marked by `is_listed` end, stratum after stratum, and where
        each stratum's lie.
    """

    def __init__(
        self,
        time: Array,
        event: Array,
        is_listed: Array,
        entry: Array | None = None,
        strata: Array | None = None,
        *,
        is_efron: bool,
    ) -> None:
        self.time, self.event, self.is_efron = time, event, is_efron
        self.strata = np.zeros(len(time), dtype=int) if strata is None else strata
        members = [self.strata == k for k in range(self.strata.max() + 1)]
        by_stratum = [np.unique(time[rows & is_listed]) for rows in members]
        self.times = times = np.concatenate(by_stratum)
        self.parts = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, by_stratum)]))]

        def latest(limits: Array, side: Any) -> Array:
            positions = np.empty(len(time), dtype=int)
            for rows, part in zip(members, self.parts, strict=True):
                count = np.searchsorted(times[part], limits[rows], side)
                positions[rows] = np.where(count > 0, part.start + count - 1, -1)
            return positions

        last = latest(time, "right")
        self._changes = _marks(last, len(times))
        if entry is not None:
            self._changes -= _marks(latest(entry, "left"), len(times))
        self.events = _marks(np.where(event == 1, last, -1), len(times))
        self._changes_by_row, self.events_by_row = self._changes.T.tocsr(), self.events.T.tocsr()

    def at_risk(self, by_row: Array) -> Array:
        """Return each time's sum over the rows at risk."""
        sums: Array = self._changes @ by_row
        for part in self.parts:
            np.cumsum(sums[part][::-1], axis=0, out=sums[part][::-1])
        return sums

    def while_at_risk(self, by_time: Array) -> Array:
        """Return each row's sum over the times at which it is at risk."""
        running = np.empty(by_time.shape)
        for part in self.parts:
            np.cumsum(by_time[part], axis=0, out=running[part])
        sums: Array = self._changes_by_row @ running
        return sums

    def jumps(self, counts: Array, risks: Array) -> tuple[Array, Array | None]:
        """Return the baseline hazard's jumps, and the part that a tied event is not exposed to.

        `risks` is the counts times the relative hazards. A row drawn twice is tied with itself.
        """
        n_events, total = self.events @ counts, self.at_risk(risks)
        jumps = np.divide(n_events, total, out=np.zeros_like(n_events), where=n_events > 0)
        if not self.is_efron:
            return jumps, None
        tied, spared = np.flatnonzero(n_events > 1), np.zeros_like(jumps)
        size, leaving = n_events.take(tied), (self.events @ risks).take(tied)
        # The sum over k < size of 1 / (total - k * leaving / size), in closed form.
        ratio = np.maximum(total.ravel().take(tied) / leaving, 1) * size
        harmonic = _harmonic(ratio, size)
        jumps.put(tied, harmonic * size / leaving)
        spared.put(tied, (ratio * harmonic - size) / leaving)
        return jumps, spared

    def residuals(self, counts: Array, risks: Array) -> Array:
        """Return each row's events less its expected events, over all its copies."""
        jumps, spared = self.jumps(counts, risks)
        exposure = self.while_at_risk(jumps)
        if spared is not None:
            exposure -= self.events_by_row @ spared
        exposure *= risks
        return np.subtract(counts * self.event[:, None], exposure, out=exposure)


def _marks(positions: Array, n_times: int) -> Any:
    """Return the sparse matrix that sums by position, and leaves out negative ones."""
    kept = np.flatnonzero(positions >= 0)
    shape = (n_times, len(positions))
    return sparse.csr_array((np.ones(len(kept)), (positions[kept], kept)), shape=shape)


def _harmonic(top: Array, size: Array) -> Array:
    """Return the sum over k < size of 1 / (top - k)."""
    sums = 1 / top + 1 / (top - 1)
    # Most ties are pairs. Far out, a difference of digammas loses its digits and a log has them.
    more = np.flatnonzero(size > 2)
    top, size = top[more], size[more]
    sums[more] = np.log1p(size / (top - size + 0.5))
    near = top - size < 1e4
    sums[more[near]] = special.digamma(top[near] + 1) - special.digamma((top - size)[near] + 1)
    return sums


class Events:
    """The events of one sample, one by one, each with the risk set that it left.

    Attributes
    ----------
    position
        Each event's place among the times.
    jumps
        What each event adds to the cumulative baseline hazard.
    """

    def __init__(self, sets: RiskSets, counts: Array, hazards: Array) -> None:
        self._sets, self._counts, self._hazards = sets, counts[:, None], hazards[:, None]
        sizes = np.rint(sets.events @ counts).astype(int)
        self.position = np.repeat(np.arange(len(sizes)), sizes)
        order = np.arange(len(self.position))
        self._share = 1 / sizes[self.position, None]
        rank = order - (np.cumsum(sizes) - sizes)[self.position]
        self._gone = rank[:, None] * self._share * sets.is_efron
        self._by_time = _marks(self.position, len(sizes))
        self.jumps = 1 / self._sums(np.ones((len(counts), 1)))

    def means(self, by_row: Array) -> Array:
        """Return the mean over each event's risk set, weighted by the hazards."""
        return self._sums(by_row) * self.jumps

    def observed(self, by_event: Array) -> Array:
        """Return the value at each row's own event: the mean of tied ones, and 0 if censored."""
        values: Array = self._sets.events_by_row @ (self._by_time @ (by_event * self._share))
        return values

    def expected(self, by_event: Array) -> Array:
        """Return each row's sum of the values, weighted by its chance of having each event."""
        sets, values = self._sets, by_event * self.jumps
        sums = sets.while_at_risk(self._by_time @ values)
        sums -= sets.events_by_row @ (self._by_time @ (values * self._gone))
        return sums * self._hazards

    def martingale(self, by_event: Array) -> Array:
        """Return each row's integral of the values over its martingale residual."""
        return self.observed(by_event) - self.expected(by_event)

    def score_residuals(self, rows: Array) -> Array:
        """Return each row's integral of its departure from the risk set's mean."""
        return rows * self.martingale(np.ones((1, 1))) - self.martingale(self.means(rows))

    def _sums(self, by_row: Array) -> Array:
        values, at = by_row * (self._counts * self._hazards), self.position
        sums: Array = self._sets.at_risk(values)[at] - self._gone * (self._sets.events @ values)[at]
        return sums
