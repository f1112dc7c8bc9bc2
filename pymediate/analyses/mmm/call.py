"""Nguyen et al.'s many-to-many-to-many mediation, fitted from a data frame in one call."""

from collections.abc import Sequence
from sys import float_info
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pymediate.analyses import options
from pymediate.analyses.mmm.memory import check_memory, fit_bytes
from pymediate.analyses.mmm.result import MOST_FOLDS, MMMResult
from pymediate.arrays import Array
from pymediate.design.columns import as_frame, as_names, read_columns, read_table
from pymediate.design.frame import Frame
from pymediate.design.numbers import as_matrix
from pymediate.engine.mmm.fitting import Stages, fit_stages
from pymediate.engine.mmm.study import Penalty, Study
from pymediate.engine.mmm.work import solving
from pymediate.errors import ArgumentError, DataError
from pymediate.results.arguments import is_within, whole_number

_SPARE_ROWS = 3


def mediate_mmm(
    data: Any,
    *,
    exposures: Any,
    mediators: Any,
    outcomes: Any,
    adjust: str | Sequence[str] | None = None,
    penalty: str = "elementwise",
    strength: float | Sequence[float | None] | None = None,
    l1_ratio: float = 0.9,
    folds: int = 5,
    groups: Any = None,
    standardize: bool = True,
    penalize_adjust: bool = False,
    conf_level: float = 0.95,
    rng: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> MMMResult:
    """Estimate the effects of many exposures through many mediators on many outcomes.

    Parameters
    ----------
    data, exposures, mediators, outcomes
        A frame and names of its numeric columns. There may be more columns than rows. Rows with
        a missing value are dropped.
    adjust
        The covariates of both stages: a list of columns, or formula terms in one string.
    penalty
        "elementwise" selects each coefficient. "group" selects a predictor for all mediators, or
        all outcomes, together.
    strength
        The penalty's size: glmnet's lambda, or scikit-learn's alpha. One number, or a pair for
        the mediators' and the outcomes' models. None cross-validates it, and 0 is least squares.
    l1_ratio
        The lasso's share of the penalty, above 0 and up to 1. The rest is ridge.
    folds
        The number of folds that choose the strength.
    groups
        A column's name or a vector that marks dependent rows, such as families. A group stays
        together in folds and resamples, and standard errors are clustered by it.
    standardize
        Whether the penalty sees every column with a deviation of one. Results are in the data's
        units either way.
    penalize_adjust
        Whether the covariates are penalised too, as in the paper. That lets confounding back in.
    conf_level
        The default level of the intervals of `tidy()`.
    rng, n_jobs, progress
        The seed of the folds, the number of workers, and whether to show a progress bar.
    """
    settings = Penalty(
        _read_strengths(strength),
        _read_l1_ratio(l1_ratio),
        options.choice("penalty", penalty, ["elementwise", "group"]) == "group",
        whole_number("folds", folds, 2, MOST_FOLDS),
        options.flag("standardize", standardize),
        options.flag("penalize_adjust", penalize_adjust),
    )
    level, generator = options.read_conf_level(conf_level), options.read_rng(rng)
    runner, frame = options.read_runner(n_jobs, progress), as_frame(data)
    given = {"exposures": exposures, "mediators": mediators, "outcomes": outcomes}
    roles = {role: _read_names(role, names) for role, names in given.items()}
    q, p, t = map(len, roles.values())
    check_memory(fit_bytes(frame.n_rows, q, p, t, settings), "This fit")

    columns = read_columns(data, roles, adjust)
    x, m, y = (as_matrix(columns.table, names) for names in roles.values())
    rows, covariates = columns.table.index.to_numpy(), columns.covariates
    codes = _read_groups(groups, frame, rows)
    study = Study(x, m, y, columns.matrix, codes, list(covariates.names), **roles)
    _check_size(study, settings, columns.n_dropped)
    with solving():
        stages = fit_stages(study, settings, generator, runner)
    _check_roles_differ(study, stages)
    return MMMResult(
        study, settings, stages, covariates, frame.index[rows], columns.n_dropped, level, runner
    )


def _read_names(role: str, given: Any) -> list[Any]:
    if getattr(given, "ndim", 1) > 1:
        raise ArgumentError(f"{role} takes column names, and got a table. Pass its columns' names.")
    if isinstance(given, set | frozenset):
        given = sorted(given, key=str)
    if not (names := as_names(given.tolist() if isinstance(given, np.ndarray) else given)):
        raise ArgumentError(f"{role} is empty. Pass at least one column name.")
    return names


def _read_strengths(strength: Any) -> tuple[float | None, float | None]:
    pair = list(strength) if is_list_like(strength, allow_sets=False) else [strength] * 2
    if len(pair) != 2 or not all(s is None or is_within(s, 0, float_info.max) for s in pair):
        raise ArgumentError(
            "strength must be a number from 0 up, None to cross-validate it, or a pair of those "
            f"for the mediators and the outcomes; got {strength!r}."
        )
    first, second = (None if value is None else float(value) for value in pair)
    return first, second


def _read_l1_ratio(ratio: Any) -> float:
    if not (is_within(ratio, 0, 1) and ratio > 0):
        raise ArgumentError(f"l1_ratio must be above 0 and at most 1, such as 0.9; got {ratio!r}.")
    return float(ratio)


def _read_groups(groups: Any, frame: Frame, rows: Array) -> Array:
    """Return the code of the group of each of the `rows` used."""
    if groups is None:
        return np.arange(len(rows))
    if is_list_like(groups):
        if np.shape(groups) != (frame.n_rows,):
            raise ArgumentError(
                f"groups must be a column's name, or one label for each of the {frame.n_rows:,} "
                f"rows; got the shape {np.shape(groups)}."
            )
        if isinstance(groups, pd.Series) and not groups.index.equals(frame.index):
            raise ArgumentError(
                "groups has another index than the data. Make it a column of the data, or pass "
                "groups.to_numpy() if it is in the order of the rows."
            )
        frame, groups = as_frame({"groups": list(groups)}), "groups"
    codes, distinct = pd.factorize(read_table(frame, {"groups": [groups]})[groups].iloc[rows])
    if (codes < 0).any():
        raise DataError(f"{groups!r} is missing in some rows. Give each a group, or drop them.")
    if len(distinct) < 2:
        raise DataError(f"{groups!r} has a single group. Leave groups out, or pass another column.")
    return codes


def _check_size(study: Study, penalty: Penalty, n_dropped: int) -> None:
    n, needed = len(study.y), study.z.shape[1] + _SPARE_ROWS
    if n < needed:
        dropped = f", after {n_dropped:,} with missing values were dropped" * (n_dropped > 0)
        raise DataError(
            f"The fit needs at least {needed} rows and has {n}{dropped}. Pass more complete rows, "
            "or fewer covariates."
        )
    if penalty.is_tuned and penalty.folds > study.n_groups:
        raise ArgumentError(
            f"folds={penalty.folds} is more than the {study.n_groups} independent rows or groups. "
            "Pass fewer folds, or a strength."
        )


def _check_roles_differ(study: Study, stages: Stages) -> None:
    for mediator, original in zip(
        study.mediators, stages.second.original[len(study.exposures) :], strict=True
    ):
        if 0 <= original < len(study.exposures):
            raise DataError(
                f"The mediator {mediator!r} repeats the exposure {study.exposures[original]!r}, so "
                "direct and indirect effects cannot be told apart. Leave one of them out."
            )
