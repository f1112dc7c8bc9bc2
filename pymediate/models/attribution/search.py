"""The search for the highest of the likelihood's many maxima."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array
from pymediate.models.attribution.classes import (
    N_CELLS,
    class_codes,
    maximum_entropy,
    responses,
)
from pymediate.models.attribution.climb import Optimum, climb
from pymediate.models.attribution.mixture import Layout, Likelihood, split
from pymediate.models.attribution.risks import in_order
from pymediate.models.attribution.rows import Rows
from pymediate.models.attribution.unlabelled import matched_memberships

_MOST_ROUNDS, _MATCHINGS = 4, 2
_SAME_HEIGHT = 1e-3


class Start(NamedTuple):
    """All that a climb needs besides the rows, which a worker is sent only once."""

    layout: Layout
    table: Array
    spread: float
    shifts: Array | None


def climb_from(rows: Rows, before_step: Callable[[], None], start: Start) -> Optimum:
    """Return the maximum that a start leads to."""
    likelihood = Likelihood(rows.shifted(start.shifts), rows.counts, start.layout, start.spread)
    return climb(likelihood, start.layout.pack(start.table), before_step=before_step)


@dataclass(frozen=True)
class Search:
    """Fits of the mixture to some rows. The starts are fixed, so no seed affects an estimate.

    Attributes
    ----------
    run
        Applies `climb_from` to each start, perhaps in parallel.
    shifts
        What has been taken off the secondary outcome of the rows that `run` holds.
    """

    rows: Rows
    monotone: bool
    n_starts: int
    run: Callable[[Sequence[Start]], list[Optimum]]
    shifts: Array | None = None

    @cached_property
    def spread(self) -> float:
        """The variance towards which the penalty pulls, on the scale of the rows."""
        return min(float(np.average(self.rows.regress()[1] ** 2, weights=self.rows.counts)), 1.0)

    def layout(self, components: str) -> Layout:
        """Return the layout of a restriction."""
        return Layout(self.monotone, components, len(self.rows.x))

    def likelihood(self, layout: Layout) -> Likelihood:
        """Return the likelihood of all the rows."""
        return Likelihood(self.rows, self.rows.counts, layout, self.spread)

    def optima(self, choices: Sequence[str]) -> dict[str, list[Optimum]]:
        """Return the maxima found under each restriction, the one to report first.

        A class's components in different cells could swap labels with another's, so the freer
        models start from the shared one. Other starts must beat that by BIC's price of a
        parameter. Among several choices, most are tried only where AIC prefers the freer model.
        """
        found: dict[str, list[Optimum]] = {}
        margin = np.log(self.rows.counts.sum()) / 2
        for components in choices:
            if components == "shared":
                found[components] = self._shared
                continue
            layout = self.layout(components)
            optima = _ranked(self._climb(layout, [self._shared[0].table, self._shifted]))
            if components != "shared_mean":
                optima = _ranked(optima + self._climb(layout, self._matched), margin)
            if len(choices) == 1 or optima[0].criterion(2) < self._shared[0].criterion(2):
                optima = _ranked(optima + self._climb(layout, self.starts(layout)), margin)
                optima = self._relabelled(optima, margin)
            found[components] = optima
        return found

    def starts(self, layout: Layout) -> list[Array]:
        """Return tables that read classes off slices of the secondary outcome, then random ones."""
        n_classes = len(class_codes(self.monotone))
        slices = [1, n_classes, 3 * n_classes, 8 * n_classes][: self.n_starts]
        tables = [self._from_slices(layout, count) for count in slices]
        rng = np.random.default_rng(0)
        while len(tables) < self.n_starts:
            table = tables[0].copy()
            _, means, log_variances = split(table)
            means[..., 0] += np.exp(log_variances / 2) * rng.normal(size=n_classes)
            log_variances -= 1
            tables.append(table)
        return tables

    @cached_property
    def _shared(self) -> list[Optimum]:
        layout = self.layout("shared")
        tables = self.starts(layout) + ([] if self.monotone else [self._from_monotone()])
        return self._relabelled(_ranked(self._climb(layout, tables)), 0)

    @cached_property
    def _shifted(self) -> Array:
        """The shared model, for exposures that move every class's mean alike."""
        shifts = self.rows.regress()[0]
        search = replace(self, rows=self.rows.shifted(shifts), n_starts=4, shifts=shifts)
        layout = self.layout("shared")
        table = _ranked(search._climb(layout, search.starts(layout)))[0].table.copy()
        split(table)[1][..., 0] += shifts[:, None]
        return table

    @cached_property
    def _matched(self) -> list[Array]:
        """Tables for exposures that move each class's mean in its own way."""
        likelihood = self.likelihood(self.layout("cell"))
        labellings = matched_memberships(self.rows, likelihood, _MATCHINGS)
        return [likelihood.from_memberships(memberships) for memberships in labellings]

    def _climb(self, layout: Layout, tables: Sequence[Array]) -> list[Optimum]:
        return self.run([Start(layout, table, self.spread, self.shifts) for table in tables])

    def _from_slices(self, layout: Layout, n_slices: int) -> Array:
        """Where one class dominates a slice, the slice's four risks spell out its digits."""
        rows = self.rows
        order = np.argsort(rows.regress()[1].round(7), kind="stable")
        below = np.cumsum(rows.counts[order]) - rows.counts[order]
        piece = np.empty(len(order), dtype=int)
        piece[order] = n_slices * below // rows.counts.sum()
        tally = np.full((2, N_CELLS, n_slices), 0.25)
        np.add.at(tally, (rows.outcome, rows.cell, piece), rows.counts)
        risks = tally[1] / tally.sum(axis=0)
        risks = in_order(risks, tally.sum(axis=0)) if self.monotone else risks
        shares = maximum_entropy(risks, self.monotone)
        shares += 0.01 * shares.mean(axis=1, keepdims=True) + 1e-6
        likelihood = self.likelihood(layout)
        weights = [shares[group.classes][:, piece[group.rows]] for group in likelihood.groups]
        return likelihood.from_memberships([weight / weight.sum(axis=0) for weight in weights])

    def _from_monotone(self) -> Array:
        """Start 16 classes at the best six, so that the larger model fits no worse."""
        nested = replace(self, monotone=True)._shared[0].table
        table = self._from_slices(self.layout("shared"), 1)
        logits = split(table)[0]
        logits[:] = 0
        logits[..., 0] = -np.log(self.rows.counts.sum())
        table[:, [int(code, 2) for code in class_codes(True)]] = nested
        return table

    def _relabelled(self, optima: list[Optimum], margin: float) -> list[Optimum]:
        """Climb again with two classes' components exchanged, for as long as that helps."""
        layout, outcomes = optima[0].layout, responses(self.monotone)
        rng, width = np.random.default_rng(0), layout.width
        is_shared = layout.components in ("shared", "shared_mean")
        cell_sets = [list(range(N_CELLS))] if is_shared else [[cell] for cell in range(N_CELLS)]
        swaps = [
            (cells, [a, b])
            for cells in cell_sets
            for a, b in combinations(range(outcomes.shape[1]), 2)
            # An exchange costs little only if the classes look alike in nearly all those cells.
            if (outcomes[cells, a] != outcomes[cells, b]).sum() <= 2 * is_shared
        ]
        for _ in range(_MOST_ROUNDS):
            best, tables = optima[0], []
            for choice in rng.permutation(len(swaps))[: self.n_starts * (1 if is_shared else 3)]:
                (cells, pair), table = swaps[choice], best.table.copy()
                for cell in cells:
                    table[cell, pair, width:] = table[cell, pair[::-1], width:]
                tables.append(table)
            optima = _ranked(optima + self._climb(layout, tables), margin)
            if optima[0] is best:
                break
        return optima


def _ranked(optima: list[Optimum], margin: float = 0) -> list[Optimum]:
    """Return distinct maxima from the highest down. The first stays first within `margin`."""
    ordered = sorted(optima, key=lambda optimum: -np.nan_to_num(optimum.objective, nan=-np.inf))
    if ordered[0].objective <= optima[0].objective + max(margin, _SAME_HEIGHT):
        ordered.insert(0, optima[0])
    distinct: list[Optimum] = []
    for optimum in ordered:
        if not any(
            abs(optimum.objective - seen.objective) < _SAME_HEIGHT
            and np.allclose(optimum.shares, seen.shares, atol=1e-3)
            for seen in distinct
        ):
            distinct.append(optimum)
    return distinct
