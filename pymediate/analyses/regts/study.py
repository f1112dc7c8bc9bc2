"""From a user's frame to the sampler's arrays, refusing data that has no proper posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import dependent_columns
from pymediate.design.binary import Binary
from pymediate.design.columns import as_names, read_columns
from pymediate.design.standardized import Predictors, Scaling, as_matrix, learn_labels
from pymediate.errors import ArgumentError, DataError, listing, suggestion
from pymediate.models.shrinkage.chains import Problem
from pymediate.models.shrinkage.prior import Prior
from pymediate.models.shrinkage.probit import is_separated

MOST_EXPOSURES = 1000
_FEWEST_SPARE_ROWS = 5
# A column of which others leave less than this share is theirs, to single precision.
_EXPLAINED = 1e-6


@dataclass(frozen=True)
class Study:
    """The data of an analysis.

    Attributes
    ----------
    predictors
        Its scaling and its labels cover the mediators and the outcome too.
    """

    problem: Problem
    predictors: Predictors
    mediators: list[Any]
    outcome: Any
    n_dropped: int
    notes: list[str]


def read_study(
    data: Any, roles: Mapping[str, Any], adjust: Any, present: Any, family: str, prior: Prior
) -> Study:
    """Read the columns that `roles` names as exposures, mediators and outcome."""
    most = {"exposures": MOST_EXPOSURES, "mediators": options.MOST_MEDIATORS, "outcome": 1}
    named = {role: as_names(roles[role]) for role in most}
    for role, given in named.items():
        if not 1 <= len(given) <= most[role]:
            allowed = "one" if most[role] == 1 else f"from 1 to {most[role]:,}"
            raise ArgumentError(f"{role} names {len(given):,} columns. Pass {allowed}.")
    exposures, mediators, (outcome,) = named.values()
    read, names = read_columns(data, named, adjust), [*exposures, *mediators, outcome]
    (n, r), p, q = read.matrix.shape, len(exposures), len(mediators)
    if n < r + q + _FEWEST_SPARE_ROWS:
        raise DataError(
            f"There are {n} complete rows, and {q} mediators with {r - 1} covariate columns need "
            f"at least {r + q + _FEWEST_SPARE_ROWS}. Add rows, or leave some columns out."
        )
    labels = learn_labels(read.table[names], _read_present(present, names))
    matrix = np.hstack([read.matrix[:, 1:], as_matrix(read.table[names], labels)])
    scaling = Scaling.learn(matrix, [*read.covariates.names[1:], *names])
    is_binary = family == "probit" or (family == "auto" and scaling.is_two_valued[-1])
    if is_binary and outcome not in labels:
        labels[outcome] = Binary.learn(read.table[outcome])
    columns = np.hstack([read.matrix[:, :1], scaling.apply(matrix)])
    root = triangular_root(columns)
    problem = Problem(root[None], columns[None] if is_binary else None, n, r, p, q, prior)
    notes = _check_identified(problem, names)
    two_valued = list(compress(mediators, scaling.is_two_valued[-q - 1 : -1]))
    if is_binary:
        narrow = list(compress(exposures, np.ptp(matrix[:, r - 1 : r - 1 + p], axis=0) < 0.999))
        notes += _check_binary(columns, two_valued, narrow, prior)
    elif two_valued:
        notes.append(
            f"{listing(two_valued)} has two values, and gets a linear model with normal errors. "
            "The intervals of its paths are approximate."
        )
    predictors = Predictors(read.covariates, exposures, labels, scaling)
    return Study(problem, predictors, mediators, outcome, read.n_dropped, notes)


def _read_present(present: Any, names: list[Any]) -> Mapping[Any, Any]:
    if not isinstance(present, Mapping | None):
        raise ArgumentError(f"present must be a dict such as {{'sex': 'F'}}; got {present!r}.")
    for name in present or {}:
        if name not in names:
            raise ArgumentError(
                f"present names {name!r}, which is unused. {suggestion(name, names)}"
            )
    return present or {}


def _check_identified(problem: Problem, names: list[Any]) -> list[str]:
    """Refuse columns that others determine, unless they are exposures under shrinkage."""
    n, r, p, q, root = problem.n, problem.r, problem.p, problem.q, problem.root[0]
    sizes, adjusted = np.linalg.norm(root[:, r:], axis=0), root[r:, r:]
    is_spanned = np.linalg.norm(adjusted, axis=0) < _EXPLAINED * sizes
    if is_spanned.any():
        raise DataError(
            f"{listing(names[k] for k in np.flatnonzero(is_spanned))} can be computed from the "
            "covariates in adjust, so nothing can be learnt about it. Leave one or the other out."
        )
    if problem.prior.is_flat and n < r + p + q + _FEWEST_SPARE_ROWS:
        raise DataError(
            f'prior="flat" needs at least {r + p + q + _FEWEST_SPARE_ROWS} complete rows for these '
            f'columns, and there are {n}. Pass prior="laplace", or fewer exposures.'
        )
    aliased = dependent_columns(adjusted[:p, :p])
    if problem.prior.is_flat and aliased:
        raise DataError(
            f"{listing(names[k] for k in aliased)} can be computed from the other exposures and "
            'the covariates. Leave it out, or pass prior="laplace".'
        )
    # With too few rows the exposures span every column, and that says nothing of the responses.
    has_room = n - r - (p - len(aliased)) > q
    basis = [k for k in range(p) if has_room and k not in aliased]
    left = np.diag(triangular_root(adjusted[:, [*basis, *range(p, p + q + 1)]]))[len(basis) :]
    if (exact := np.flatnonzero(left < _EXPLAINED * sizes[p:])).size:
        raise DataError(
            f"{names[p + exact[0]]!r} can be computed from the exposures, mediators and "
            "covariates, so its equation has no error. Leave out a redundant column."
        )
    cause = "There are too few rows to tell the exposures apart"
    if has_room:
        cause = f"{listing(names[k] for k in aliased)} can be computed from other columns"
    return [f"{cause}, so the prior decides how effects are shared."] if aliased else []


def _check_binary(
    columns: Array, two_valued: list[Any], narrow: list[Any], prior: Prior
) -> list[str]:
    """Return notes on a binary outcome. `narrow` names the exposures with a range under one."""
    if two_valued:
        raise DataError(
            f"The mediator {listing(two_valued)} has two values, and the effects on a binary "
            'outcome need normal mediators. Use mediate, or pass family="gaussian".'
        )
    notes = []
    if narrow:
        notes.append(
            f"One unit of {listing(narrow)} is more than its whole range, so its effects on the "
            "probability are extrapolated. Rescale it, for instance to SDs."
        )
    if is_separated(columns):
        cause = "The outcome shows separation: the other columns predict some rows perfectly."
        if prior.is_flat:
            raise DataError(f'{cause} Pass prior="laplace", or leave out the column that does so.')
        notes.append(f"{cause} The priors alone bound some coefficients, so try others as well.")
    return notes
