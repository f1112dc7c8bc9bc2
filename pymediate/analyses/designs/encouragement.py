"""The encouragement designs of Imai, Tingley and Yamamoto (2013)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.designs.data import (
    check_filled,
    count_cells,
    read_design,
    read_resampling,
)
from pymediate.analyses.designs.reporting import (
    ARM_NAMES,
    bounds_table,
    design_fields,
    resampled_estimates,
)
from pymediate.analyses.strength import LEAST_F, check_strength
from pymediate.engine.designs import bounds, cells
from pymediate.errors import DataError, EstimationError, listing
from pymediate.inference.blocks import numerical_work
from pymediate.results.designs import (
    ARMS,
    COMPLIER_ARMS,
    DesignEstimates,
    EncouragementBounds,
)


def mediate_ped(
    outcome: str, mediator: str, treat: str, encourage: str, data: Any
) -> EncouragementBounds:
    """Bound the ACME in a parallel encouragement design, in everyone and in the compliers.

    Parameters
    ----------
    outcome, mediator, treat
        Binary columns of `data`. Incomplete rows are dropped.
    encourage
        The column that is 1 where the mediator was pushed up, -1 where it was pushed down, and 0
        where it was left alone.

    Raises
    ------
    EstimationError
        If a linear program is infeasible, as is common in small samples.
    """
    columns, names = read_design(
        data, {"treat": treat, "encourage": encourage, "mediator": mediator, "outcome": outcome}
    )
    treat, encourage, mediator, outcome = names.values()
    if set(levels := columns.levels(encourage)[1]) != {-1, 0, 1}:
        raise DataError(
            f"{encourage!r} must take all of the numbers -1, 0 and 1 and nothing else, but in the "
            f"rows used it takes {listing(levels)}. Recode it."
        )
    codes = [
        columns.binary(treat),
        columns.numbers(encourage).astype(int) + 1,
        columns.indicator(mediator, f"it has the value that {encourage} = 1 encourages"),
        columns.binary(outcome),
    ]
    counts = count_cells(codes, (2, 3, 2, 2))
    check_filled(counts.sum(axis=(2, 3)) == 0, {treat: (0, 1), encourage: (-1, 0, 1)})
    control, treated = found = [bounds.encouragement_bounds(counts, arm) for arm in (0, 1)]
    if control is None or treated is None:
        raise _infeasible(found, encourage, mediator)
    notes = tuple(
        f"{encourage} moves no one's mediator in the {name} arm, so it has no compliers."
        for name, (_, compliers) in zip(ARM_NAMES, (control, treated), strict=True)
        if np.isnan(compliers[0])
    )
    table = bounds_table(ARMS | COMPLIER_ARMS, [control[0], treated[0], control[1], treated[1]])
    return EncouragementBounds(
        _table=table, design="PED", _notes=notes, **design_fields(columns, names)
    )


def mediate_ced(
    outcome: str,
    med_1: str,
    med_2: str,
    treat: str,
    encourage: str,
    data: Any,
    sims: int = 1000,
    conf_level: float = 0.95,
    *,
    min_f: float = LEAST_F,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> DesignEstimates:
    """Estimate the ACME in a crossover encouragement design, among the units that are pliable.

    Parameters
    ----------
    outcome
        The binary outcome of the second stage. Incomplete rows of `data` are dropped.
    med_1, med_2
        The binary mediator in each stage.
    treat
        The binary treatment of the first stage, which the second reverses.
    encourage
        The column that is 1 where the second mediator was pushed towards the first.
    min_f
        The least F statistic of the encouragement, in either arm, that is accepted.
    sims, conf_level, rng, n_jobs, progress
        As in `mediate`.
    """
    level = options.read_conf_level(conf_level)
    resampling = read_resampling(sims, rng, n_jobs, progress)
    columns, names = read_design(
        data,
        {
            "treat": treat,
            "med_1": med_1,
            "encourage": encourage,
            "med_2": med_2,
            "outcome": outcome,
        },
    )
    treat, med_1, encourage, med_2, outcome = names.values()
    first, second = columns.binary(med_1), columns.binary(med_2)
    if columns.by_order.get(med_1) != columns.by_order.get(med_2):
        raise DataError(
            f"{med_1!r} and {med_2!r} are one mediator, but their labels or the order of those "
            "differ. Code both as 0 and 1."
        )
    pushed = columns.indicator(encourage, "the mediator was encouraged")
    codes = [columns.binary(treat), first, pushed, 1 * (first == second), columns.binary(outcome)]
    counts = count_cells(codes, [2] * 5)
    sizes = counts.sum(axis=(3, 4))
    is_empty = (sizes == 0) & (sizes.sum(axis=2, keepdims=True) > 0)
    check_filled(is_empty, dict.fromkeys([treat, med_1, encourage], (0, 1)))
    with numerical_work():
        strengths = cells.crossover_strength(counts)
    moved = f"whether {med_2!r} equals {med_1!r} where {treat} = {strengths.argmin()}"
    notes = check_strength(strengths.min(), min_f, repr(encourage), moved)
    fields = design_fields(columns, names) | {"_notes": notes}
    return resampled_estimates("CED", cells.crossover_effects, counts, resampling, level, fields)


def _infeasible(found: Sequence[Any], encourage: str, mediator: str) -> EstimationError:
    arms = dict(zip(ARM_NAMES, found, strict=True))
    failed = " and the ".join(name for name, ends in arms.items() if ends is None)
    others = "".join(
        f" The {name} arm's is feasible, with the bounds {ends[0][0]:.4f} to {ends[0][1]:.4f}."
        for name, ends in arms.items()
        if ends is not None
    )
    return EstimationError(
        f"The linear program of the {failed} arm is infeasible: the observed shares fit no "
        f"population in which {encourage!r} never lowers {mediator!r} and acts on the outcome "
        f"only through it. Sampling error often causes this in small samples.{others} Check the "
        f"direction of {encourage!r}, or use mediate_sed on the rows where it is 0."
    )
