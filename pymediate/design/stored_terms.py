"""Find covariates that were computed from a variable which gets set.

A stored `t * m` or `log(m)` would keep its observed values in every scenario, and silently give
a wrong effect. Only the data can give it away. Suspects are found on a few rows and confirmed
on all.
"""

from collections.abc import Collection, Iterator
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from pymediate.arrays import Array
from pymediate.design.matrix import Design
from pymediate.errors import ModelError
from pymediate.sampling import is_within

_PROBE_ROWS = 64
# Shares of a covariate's variance. The first allows for a column that was saved rounded.
_EXPLAINED, _EXACT = 1e-5, 1e-11
_ENOUGH_DISTINCT_ROWS = 12
_LOG_CHANCE = np.log(1e-10)


def check_no_stored_products(design: Design, offset: Array, names: Collection[str]) -> None:
    """Raise if a covariate is a copy, square or log of one of `names`, or a product with it."""
    covariates = dict(_covariates(design, offset, names, categorical=False))
    numbers = {name: _as_numbers(design.data[name]) for name in names if name in design.data}
    variables = {name: column for name, column in numbers.items() if column is not None}
    if not covariates or not variables:
        return
    n_rows = len(design.matrix)
    probe = np.linspace(0, n_rows - 1, min(n_rows, _PROBE_ROWS)).astype(int)
    first_levels = [f.fitted == f.fitted.min() for f in design.factors.values() if f.levels]
    partners = [*variables.values(), *covariates.values(), *design.matrix.T, *first_levels]
    partner_table = np.array([column[probe] for column in partners])
    covariate_table = np.array([column[probe] for column in covariates.values()])
    for k, (name, variable) in enumerate(variables.items()):
        straight, curved = _unexplained(variable[probe], partner_table, covariate_table)
        suspects = (curved < _EXPLAINED) & (straight > 1e3 * curved)
        suspects[k] |= straight[k] < _EXACT
        for partner, covariate in np.argwhere(suspects):
            code, column = list(covariates.items())[covariate]
            if _is_computed(column, variable, partners[partner], code == "the offset"):
                _refuse(design, code, name)


def check_no_stored_transform(
    design: Design,
    offset: Array,
    name: str,
    values: Any,
    baseline: Collection[str],
    alike: Array,
) -> None:
    """Raise if a covariate outside `baseline` is a monotone function, or bins, of `name`.

    It need be so only off a floor or a ceiling where the `values` of that variable pile up, or on
    one side of its own turning point. Tied rows with one value of `alike` count as one.
    """
    covariates = list(_covariates(design, offset, {name, *baseline}, categorical=True))
    if (variable := _as_numbers(values)) is None or not covariates:
        return
    order = np.argsort(variable)
    ordered = variable[order]
    is_new = np.diff(ordered, prepend=-np.inf) > 0
    ranks = np.cumsum(is_new) - 1
    # Tied rows that are alike may be one group, and so one piece of evidence.
    counted = is_new if is_within(ranks, alike[order]) else np.ones(len(order), dtype=bool)
    stretches = [
        slice(None),
        slice(int((ranks == 0).sum()), None),
        slice(int((ranks < ranks[-1]).sum())),
    ]
    for code, column in covariates:
        turns = variable[[column.argmin(), column.argmax()] * (column.dtype.kind == "f")]
        sides = [slice(int(start), None) for start in np.searchsorted(ordered, turns)]
        sides += [slice(int(stop)) for stop in np.searchsorted(ordered, turns, "right")]
        for parts, evidence in ((stretches, counted), (sides, is_new)):
            if any(_follows(column, order[at], is_new[at], evidence[at]) for at in parts):
                _refuse(design, code, name)


def check_no_stored_function(design: Design, name: str, others: Collection[str]) -> None:
    """The same for a treatment or a fixed covariate.

    Its ties are no evidence, since a value may stand for a site or a wave that has covariates of
    its own. An offset is exempt, since an exposure may well differ by arm.
    """
    if name in design.data and len(pd.unique(values := design.data[name])) > 2:
        alike = np.zeros(len(values), dtype=int)
        check_no_stored_transform(design, np.zeros(1), name, values, others, alike)


def _follows(column: Array, order: Array, is_new: Array, counted: Array) -> bool:
    """Whether a column keeps an order, and its ties, beyond what chance would allow."""
    is_labels = column.dtype.kind == "i"
    if not _keeps_order(column[order[:: max(len(order) // _PROBE_ROWS, 1)]], is_labels):
        return False
    values = column[order]
    if not _keeps_order(values, is_labels) or np.diff(values)[~is_new[1:]].any():
        return False
    _, ties = np.unique(values[counted], return_counts=True)
    orders = special.gammaln(len(ties) + 1) * is_labels + special.gammaln(ties + 1).sum()
    return bool(orders - special.gammaln(ties.sum() + 1) < _LOG_CHANCE)


def check_no_stored_group_mean(
    design: Design, name: str, groups: Array, baseline: Collection[str]
) -> None:
    """Raise if a covariate outside `baseline` is the mean of `name` in each of the `groups`."""
    variable = _as_numbers(design.data[name])
    if variable is None or is_within(groups, pd.factorize(variable)[0]):
        return
    means = (np.bincount(groups, variable) / np.bincount(groups))[groups]
    for code, column in _covariates(design, np.zeros(1), {name, *baseline}, categorical=False):
        # Not exactly, since the means may come from rows that were dropped later.
        if groups.max() >= 7 and np.corrcoef(means, column)[0, 1] ** 2 > 0.98:
            raise ModelError(
                f"In {design.role}, {code} is the group mean of {name!r}, which the treatment of a "
                "group moves, yet it would keep its observed values. Leave it out, or make it the "
                "mediator, with a model on one row for each group."
            )


def _covariates(
    design: Design, offset: Array, skipped: Collection[str], *, categorical: bool
) -> Iterator[tuple[str, Array]]:
    for code, factor in design.factors.items():
        if not factor.variables.isdisjoint(skipped):
            continue
        if factor.levels is None:
            yield from ((f"the term {code}", column) for column in factor.fitted.T[:1])
        elif categorical or len(factor.levels) == 2:
            yield f"the term {code}", factor.fitted
    if offset.any():
        yield "the offset", offset


def _as_numbers(column: Any) -> Array | None:
    """Return a numeric column, or a two-valued one as 0 and 1."""
    if column.ndim == 1 and column.dtype.kind in "iufb":
        numbers = np.asarray(column, dtype=float)
        return numbers if np.isfinite(numbers).all() else None
    if column.ndim == 1 and (codes := pd.factorize(column)[0]).max() == 1:
        return codes.astype(float)
    return None


def _keeps_order(values: Array, is_labels: bool) -> bool:
    steps = np.diff(pd.factorize(values)[0] if is_labels else values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_computed(column: Array, variable: Array, partner: Array, is_offset: bool) -> bool:
    straight, curved = (
        share.item() for share in _unexplained(variable, partner[None], column[None])
    )
    if straight < _EXACT:
        # An exposure may well differ by arm.
        return partner is variable and not is_offset
    if curved > _EXPLAINED or straight < 1e3 * curved:
        return False
    if len(pd.unique(variable + np.pi * partner)) >= _ENOUGH_DISTINCT_ROWS:
        return True
    # On so few distinct rows anything fits, so only a plain product counts.
    products = (v * u for v in _codings(variable) for u in _codings(partner))
    return any(np.allclose(product, column) for product in products)


def _codings(values: Array) -> list[Array]:
    return [values, 1 - values, values - values.mean()]


def _unexplained(variable: Array, partners: Array, covariates: Array) -> tuple[Array, Array]:
    """Return, by partner u and covariate, the variance left by 1, v, u, and by vu and log v too."""

    def standardized(columns: Array) -> Array:
        centered = columns - columns.mean(axis=-1, keepdims=True)
        norms = np.sqrt(np.einsum("...i,...i->...", centered, centered))[..., None]
        return centered / np.where(norms > 0, norms, 1)

    own, partners, covariates = map(standardized, (variable, partners, covariates))
    logged = standardized(np.log(variable)) if variable.min() > 0 else own
    basis = np.empty((len(partners), 4, len(own)))
    basis[:, 0], basis[:, 1], basis[:, 3] = own, partners, logged
    basis[:, 2] = standardized(own * partners)
    lower = np.linalg.cholesky(basis @ basis.swapaxes(1, 2) + 1e-13 * np.eye(4))
    left = 1 - np.cumsum(np.linalg.solve(lower, basis @ covariates.T) ** 2, axis=1)
    return np.maximum(left[:, 1], 1e-13), np.maximum(left[:, 3], 1e-13)


def _refuse(design: Design, what: str, name: str) -> NoReturn:
    raise ModelError(
        f"In {design.role}, {what} was computed from {name!r}, and would keep its observed values "
        f"while {name!r} is set. Write it in the formula instead, as in t:m, I(m**2), np.log(m) "
        "or I(m > 3)."
    )
