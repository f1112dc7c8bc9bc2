"""Pair the rows of the fits by identity, and find how they were weighted and clustered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses.variables import find_name
from pymediate.arrays import Array
from pymediate.design.frame import as_array
from pymediate.design.levels import same_values
from pymediate.errors import ArgumentError, DataError
from pymediate.models.base import Fit
from pymediate.sampling import Sample


@dataclass(frozen=True)
class Pairing:
    """The rows of the analysis, as positions among each fit's own rows."""

    fits: tuple[Fit, ...]
    rows: tuple[Array, ...]
    # Whether the mediator's fit has a row for each group, which its members then share.
    is_group_level: bool = False
    notes: tuple[str, ...] = ()

    @property
    def n_dropped(self) -> int:
        """How many rows of the larger frame are not used."""
        return max(fit.formula.frame.n_rows for fit in self.fits) - len(self.rows[0])

    def sample(self) -> Sample:
        """Return the weights and repeats, which the fits must share."""
        (weights, repeats), *others = (
            (
                fit.weights[rows] / np.average(fit.weights[rows], weights=fit.repeats[rows]),
                fit.repeats[rows],
            )
            for fit, rows in zip(self.fits, self.rows, strict=True)
        )
        if not all(np.array_equal(repeats, other) for _, other in others):
            raise DataError(
                "The models have different freq_weights. Give both the same, using a Gaussian "
                "GLM in place of OLS or WLS, whose weights count as sampling weights."
            )
        if not all(np.allclose(weights, other, rtol=1e-6, atol=0) for other, _ in others):
            raise DataError(
                "The models have different weights, so they describe different populations. Give "
                "both the same: weights= in WLS, var_weights= in GLM. If one model takes none, as "
                "OLS, Logit and MixedLM do, fit both without."
            )
        if (repeats % 1).any():
            raise DataError(
                "freq_weights count repeated rows, and some are not whole numbers. "
                "Pass sampling weights as var_weights."
            )
        return Sample(weights if np.ptp(weights) > 1e-12 else np.ones(len(weights)), repeats)

    def clusters(self, cluster: Any) -> Array:
        """Return cluster codes from a column's name, or a label for each row of a frame or fit."""
        if isinstance(cluster, pd.DataFrame | np.ndarray):
            cluster = cluster.squeeze()
        if isinstance(cluster, list | tuple) and len(cluster) == 1:
            (cluster,) = cluster
        if pd.api.types.is_scalar(cluster):
            return cluster_codes(self._column(cluster))
        is_vector = isinstance(cluster, Sequence) or len(getattr(cluster, "shape", ())) == 1
        if not is_vector or (labels := as_array(cluster)).ndim != 1:
            raise ArgumentError(
                "cluster must be one column's name or one vector of labels. For nested clusters, "
                "pass the outer ones."
            )
        readings = [labels[at] for at in self._positions_in(cluster)]
        if not readings:
            raise ArgumentError(
                f"cluster has {len(labels)} labels, but the data (after any subset) has "
                f"{self.fits[0].formula.frame.n_rows} rows and {len(self.rows[0])} are used. "
                "Pass a label for each row, or the name of a column."
            )
        if not all(same_values(reading, readings[0]) for reading in readings):
            name = getattr(cluster, "name", None)
            is_column = any(name in fit.formula.frame.names for fit in self.fits)
            readings = [r for r in readings if is_column and same_values(r, self._column(name))]
        if not readings:
            raise ArgumentError(
                "It is unclear which rows the labels in cluster belong to, since its index, or the "
                "two models' frames, are in different orders. Pass the name of a column."
            )
        return cluster_codes(readings[0])

    def _column(self, given: object) -> Any:
        names = {name for fit in self.fits for name in fit.formula.frame.names}
        name = find_name("cluster", given, names, "a column of the data")
        sides = zip(self.fits, self.rows, strict=True)
        fit, rows = next(side for side in sides if name in side[0].formula.frame.names)
        return fit.formula.frame.values(name, fit.formula.rows[rows])

    def _positions_in(self, vector: Any) -> list[Array]:
        """Return every way in which the vector can line up with the rows of the analysis."""
        found = []
        for fit, rows in zip(self.fits, self.rows, strict=True):
            frame, in_frame = fit.formula.frame, fit.formula.rows[rows]
            if isinstance(vector, pd.Series) and vector.index.is_unique and frame.index.is_unique:
                by_label = vector.index.get_indexer(frame.index[in_frame])
                found += [by_label] if (by_label >= 0).all() else []
            by_length = {len(fit.formula.rows): rows, frame.n_rows: in_frame}
            found += [by_length[len(vector)]] if len(vector) in by_length else []
        return found or ([np.arange(len(vector))] if len(vector) == len(self.rows[0]) else [])


def cluster_codes(labels: Any) -> Array:
    """Number the clusters in order of appearance."""
    codes, distinct = pd.factorize(labels)
    if (codes < 0).any():
        raise DataError(
            f"The cluster is missing in {(codes < 0).sum()} of the rows used. "
            "Fill it in, or fit both models without those rows."
        )
    if len(distinct) < 2:
        raise DataError("All rows are in one cluster, and at least two are needed. Check cluster.")
    return codes


def pair_rows(fits: tuple[Fit, ...], dropobs: bool) -> Pairing:
    """Find the rows that all the fits used. The outcome's is last. Zero weight counts as unused."""
    if any((fit.weights < 0).any() or (fit.repeats < 0).any() for fit in fits):
        raise DataError("Some weights are negative. Fit the models with weights from zero up.")
    used = [np.flatnonzero(fit.weights * fit.repeats) for fit in fits]
    if all(
        _is_paired((fit, fits[-1]), (own, used[-1]))
        for fit, own in zip(fits[:-1], used, strict=False)
    ):
        return Pairing(fits, tuple(used))
    positions = np.full((len(fits), len(fits[-1].weights)), -1)
    positions[-1, used[-1]] = used[-1]
    for k, fit in enumerate(fits[:-1]):
        own, outcome_rows = _match((fit, fits[-1]), [used[k], used[-1]])
        positions[k, outcome_rows] = own
    shared = positions[:, (positions >= 0).all(axis=0)]
    if any(len(rows) != shared.shape[1] for rows in used) and not (dropobs and shared.size):
        sizes = " and ".join(f"{fit.role} on {len(r)}" for fit, r in zip(fits, used, strict=True))
        raise DataError(
            f"The models were fitted on different rows: {sizes}, with {shared.shape[1]} in common. "
            "Missing values are the usual cause. Pass dropobs=True to refit them on the rows they "
            "share, or fit them on the same rows."
        )
    return Pairing(fits, tuple(shared[:, np.argsort(shared[0], kind="stable")]))


def _is_paired(fits: tuple[Fit, Fit], used: Sequence[Array]) -> bool:
    """Whether both used the same rows of the very same frame."""
    first, second = (fit.formula for fit in fits)
    return first.frame.is_same_object(second.frame) and np.array_equal(
        first.rows[used[0]], second.rows[used[1]]
    )


def _match(fits: tuple[Fit, Fit], used: list[Array]) -> tuple[Array, Array]:
    """Match by position in one frame, else by index label, else in order. Values must agree."""
    if _is_paired(fits, used):
        return used[0], used[1]
    indexes = [fit.formula.frame.index for fit in fits]
    keys = [fit.formula.rows[rows] for fit, rows in zip(fits, used, strict=True)]
    is_one_frame = indexes[0].equals(indexes[1])
    candidates = []
    if is_one_frame or all(index.is_unique for index in indexes):
        first, second = (
            pd.Index(key) if is_one_frame else index[key]
            for index, key in zip(indexes, keys, strict=True)
        )
        found = second.get_indexer(first)
        candidates.append((used[0][found >= 0], used[1][found[found >= 0]]))
    if not is_one_frame and len(used[0]) == len(used[1]):
        candidates.append((used[0], used[1]))
    cause = "their index labels do not say which rows are the same"
    for rows in sorted(candidates, key=lambda rows: -len(rows[0])):
        if len(rows[0]):
            if (name := first_disagreement(fits, rows)) is None:
                return rows
            cause = f"{name!r} has different values in them"
    raise DataError(
        f"The models were fitted on different rows or different data: {cause}. "
        "Fit both on the same data frame."
    )


def first_disagreement(fits: tuple[Fit, Fit], rows: tuple[Array, Array]) -> str | None:
    """Return a variable of both fits that has different values on the paired rows, if any."""
    first, second = (fit.formula.response.data | dict(fit.formula.design.data) for fit in fits)
    for name in (name for name in first if name in second):
        if not same_values(first[name][rows[0]], second[name][rows[1]]):
            return name
    return None
