"""Whether the likelihood pins the shares down."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.models.attribution.classes import N_CELLS, responses
from pymediate.models.attribution.climb import Optimum, climb
from pymediate.models.attribution.mixture import split
from pymediate.models.attribution.risks import Risks, log_likelihood
from pymediate.models.attribution.rows import Rows
from pymediate.models.attribution.search import Search
from pymediate.models.attribution.unlabelled import classless_bic

NEARLY_EQUAL = 4.0
_MOST_RIVALS = 8
_MOST_REFUSED_MERGERS = 3
_FEWEST_TIED = 10
_MISFIT_LEVEL = 0.001
# Outliers are sought among this many people at each end, and at most this part of everyone.
_MOST_OUTLIERS, _MOST_OUTLYING_PART = 10, 0.02
# Maxima disagree if a share differs by this part of the width of its bounds.
_DISAGREEMENT = 0.2


@dataclass(frozen=True)
class Identification:
    """What stands between a maximum and the true shares.

    Attributes
    ----------
    alike
        Sets of classes that the secondary outcome does not tell apart.
    is_determined
        Whether the classes that it does tell apart, with the risks, fix every share.
    beats_classless
        Whether BIC prefers the model to one in which the secondary outcome ignores the classes.
    fits_risks
        Whether the risks that its shares imply agree with the observed ones.
    heap
        A repeated value of the secondary outcome that a component has collapsed onto.
    outlier
        A value of the secondary outcome so far from the rest that it can capture a class.
    rivals
        Other maxima that are nearly as high.
    rivals_disagree
        Whether their shares differ much from the estimate's.
    """

    alike: tuple[tuple[int, ...], ...]
    is_determined: bool
    beats_classless: bool
    fits_risks: bool
    heap: float | None
    outlier: float | None
    rivals: tuple[Optimum, ...]
    rivals_disagree: bool

    @property
    def is_informative(self) -> bool:
        """Whether the model can be trusted to narrow the bounds at all."""
        is_regular = self.heap is None and self.outlier is None
        return self.is_determined and self.beats_classless and self.fits_risks and is_regular


def examine(search: Search, optima: list[Optimum], risks: Risks, widths: Array) -> Identification:
    """Check the first of `optima`. `widths` are those of the shares' bounds."""
    best, *others = optima
    near = [other for other in others if other.objective > best.objective - NEARLY_EQUAL]
    # A share that the risks fix has no width, and is judged against the others'.
    scale = max(float(widths.max()), 1 / search.rows.counts.sum())
    gaps = np.array([np.abs(other.shares - best.shares).max() / scale for other in near])
    rivals = tuple(near[k] for k in np.argsort(-gaps, kind="stable")[:_MOST_RIVALS])
    kin = _merge_alike(search, best)
    sets = (tuple(np.flatnonzero(kin == label).tolist()) for label in np.unique(kin))
    return Identification(
        tuple(classes for classes in sets if len(classes) > 1),
        _fixes_shares(kin, search.monotone),
        best.criterion(np.log(search.rows.counts.sum()))
        < classless_bic(search.rows, risks, search.spread),
        _fits_risks(search, best, risks),
        _heap(search, best),
        find_outlier(search.rows),
        rivals,
        bool((gaps > _DISAGREEMENT).any()),
    )


def _merge_alike(search: Search, best: Optimum) -> Array:
    """Give the two closest classes one component, for as long as BIC prefers that."""
    kin, cost = np.arange(len(best.shares)), np.log(search.rows.counts.sum())
    while _fixes_shares(kin, search.monotone):
        for a, b in _closest_pairs(best, kin)[:_MOST_REFUSED_MERGERS]:
            joined = np.where(kin == b, a, kin)
            layout = replace(best.layout, kin=tuple(joined.tolist()))
            start = layout.pack(best.table, best.shares[:, None] + 1e-12)
            merged = climb(search.likelihood(layout), start, is_refit=True)
            if merged.criterion(cost) < best.criterion(cost):
                best, kin = merged, joined
                break
        else:
            break
    return kin


def _closest_pairs(fit: Optimum, kin: Array) -> list[tuple[int, int]]:
    """Order pairs by the likelihood that pooling them would cost if classes were seen."""
    _, means, log_variances = split(fit.table)
    sizes = np.bincount(kin, fit.shares) + 1e-12

    def loss(pair: tuple[int, int]) -> float:
        both = list(pair)
        weights = sizes[both] / sizes[both].sum()
        between = weights.prod() * ((means[:, pair[0]] - means[:, pair[1]]) ** 2).sum(axis=-1)
        pooled = np.log(np.exp(log_variances[:, both]) @ weights + between)
        return float(((pooled[:, None] - log_variances[:, both]) @ sizes[both]).sum())

    return sorted(combinations(np.unique(kin).tolist(), 2), key=loss)


def _fixes_shares(kin: Array, monotone: bool) -> bool:
    """The data show the total share of each set of alike classes, by cell and outcome."""
    outcomes = responses(monotone)
    seen = [(kin == label) & (outcomes == y) for label in np.unique(kin) for y in (0, 1)]
    return bool(np.linalg.matrix_rank(np.vstack(seen).astype(float)) == len(kin))


def _fits_risks(search: Search, best: Optimum, risks: Risks) -> bool:
    x, tally = search.rows.x, search.rows.tally(search.rows.counts)
    implied = responses(search.monotone) @ special.softmax(split(best.table)[0][0] @ x, axis=0)
    gap = log_likelihood(risks.at(x, False), tally) - log_likelihood(implied.clip(0, 1), tally)
    return bool(2 * gap < special.chdtri(N_CELLS * len(x), _MISFIT_LEVEL))


def find_outlier(rows: Rows) -> float | None:
    """Return the farthest value, if its residual is beyond the bulk by half the bulk's range.

    The likelihood gives up a whole class to fit such a value, and merges its members with others.
    """
    residuals, total = rows.regress()[1], rows.counts.sum()
    order = np.argsort(residuals, kind="stable")
    trimmed = min(_MOST_OUTLIERS, _MOST_OUTLYING_PART * total)
    ends = np.searchsorted(np.cumsum(rows.counts[order]), [trimmed + 1, total - trimmed])
    low, high = residuals[order[ends]]
    distances = np.abs(residuals - (low + high) / 2)
    if distances.max() <= high - low:
        return None
    return float(rows.centre + rows.scale * rows.secondary[distances.argmax()])


def _heap(search: Search, best: Optimum) -> float | None:
    """Return a value that is most of some component's members, in the user's units."""
    rows, likelihood = search.rows, search.likelihood(best.layout)
    values, position = np.unique(rows.secondary, return_inverse=True)
    owner = split(best.layout.index)[2]
    state = likelihood.evaluate(best.layout.pack(best.table))
    for component in np.unique(owner):
        members = np.zeros(len(values))
        for group, membership in zip(likelihood.groups, state.memberships, strict=True):
            own = membership[owner[group.cell, group.classes] == component].sum(axis=0)
            np.add.at(members, position[group.rows], own * group.counts)
        if members.max() >= max(_FEWEST_TIED, 0.7 * members.sum()):
            return float(rows.centre + rows.scale * values[members.argmax()])
    return None
