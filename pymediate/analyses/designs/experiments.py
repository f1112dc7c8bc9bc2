"""The four experimental designs of Imai, Tingley and Yamamoto (2013)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.designs.data import (
    check_filled,
    count_cells,
    read_columns,
    read_resampling,
    sample_fields,
)
from pymediate.analyses.strength import LEAST_F, check_strength
from pymediate.arrays import Array
from pymediate.design.columns import Columns
from pymediate.engine.designs import bounds, cells
from pymediate.errors import ArgumentError, DataError, EstimationError, listing
from pymediate.inference.blocks import numerical_work
from pymediate.inference.statistic import Resampling
from pymediate.results.designs import (
    ARMS,
    COMPLIER_ARMS,
    DesignBounds,
    DesignEstimates,
    EncouragementBounds,
)
from pymediate.results.tabular import effect_table, from_draws, from_errors

_ARM_NAMES = ("control", "treated")
# In standard errors.
_BEYOND_CHANCE = 2.5
_MERGE = "Each value of the mediator must occur in both arms, so merge its rare values."


def mediate_sed(
    outcome: str,
    mediator: str,
    treat: str,
    data: Any,
    si: bool = False,
    sims: int = 1000,
    conf_level: float = 0.95,
    boot: bool = False,
    *,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> DesignBounds | DesignEstimates:
    """Bound or estimate the ACME in a single experiment, which randomizes only the treatment.

    Parameters
    ----------
    outcome, mediator, treat
        Binary columns of `data`. With `si`, the outcome may be any number and the mediator any
        discrete variable. Incomplete rows are dropped.
    si
        Whether to assume sequential ignorability, which gives estimates in place of bounds.
    boot
        Whether their intervals come from `sims` resamples, and not from the normal distribution.
    conf_level, rng, n_jobs, progress
        As in `mediate`.
    """
    si, boot = options.flag("si", si), options.flag("boot", boot)
    level = options.read_conf_level(conf_level)
    resampling = read_resampling(sims, rng, n_jobs, progress)
    columns, names = read_columns(data, {"treat": treat, "mediator": mediator, "outcome": outcome})
    if not si:
        if boot:
            raise ArgumentError("The bounds have no interval, so boot=True needs si=True.")
        counts = count_cells([columns.binary(name) for name in names.values()], (2, 2, 2))
        table = _bounds_table(ARMS, [bounds.single_bounds(counts, arm) for arm in (0, 1)])
        return DesignBounds(_table=table, design="SED.NP.NOSI", **_fields(columns, names))
    treat, mediator, outcome = names.values()
    treated, (codes, levels) = columns.binary(treat), columns.levels(mediator)
    sizes = count_cells([treated, codes], (2, len(levels)))
    check_filled(sizes == 0, {treat: (0, 1), mediator: levels}, _MERGE)
    if (sizes == 1).any():
        raise DataError(
            f"One arm has a single row with {mediator} = {levels[np.argwhere(sizes == 1)[0, 1]]}, "
            "which gives no variance for an interval. Merge the mediator's rare values."
        )
    values, ranks = np.unique(columns.scores(outcome), return_inverse=True)
    rows, repeats = np.unique(
        (treated * len(levels) + codes) * len(values) + ranks, return_counts=True
    )
    effects = cells.Ignorable(rows // len(values), values[rows % len(values)], len(levels))
    if boot:
        return _resampled("SED.NP.SI", effects, repeats, resampling, level, _fields(columns, names))
    (estimate,), errors = effects(repeats[None]), effects.std_errors(repeats)
    table = effect_table(ARMS, estimate=estimate, **from_errors(estimate, errors, level))
    return DesignEstimates(
        _table=table, design="SED.NP.SI", conf_level=level, boot=False, **_fields(columns, names)
    )


def mediate_pd(
    outcome: str,
    mediator: str,
    treat: str,
    manipulated: str,
    data: Any,
    nint: bool = True,
    sims: int = 1000,
    conf_level: float = 0.95,
    *,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> DesignBounds | DesignEstimates:
    """Estimate or bound the ACME in a parallel design, half of which also assigns the mediator.

    Parameters
    ----------
    outcome, mediator, treat
        Binary columns of `data`. Incomplete rows are dropped.
    manipulated
        The column that is 1 where the mediator was assigned, and 0 where it was left alone.
    nint
        Whether to assume that treatment and mediator interact in no unit, which gives an
        estimate with a bootstrap interval in place of bounds.
    sims, conf_level, rng, n_jobs, progress
        As in `mediate`.
    """
    nint, level = options.flag("nint", nint), options.read_conf_level(conf_level)
    resampling = read_resampling(sims, rng, n_jobs, progress)
    columns, names = read_columns(
        data, {"manipulated": manipulated, "treat": treat, "mediator": mediator, "outcome": outcome}
    )
    manipulated, treat, mediator, outcome = names.values()
    codes = [columns.indicator(manipulated, "the mediator was assigned")]
    counts = count_cells(codes + [columns.binary(n) for n in (treat, mediator, outcome)], [2] * 4)
    check_filled(counts.sum(axis=(2, 3)) == 0, dict.fromkeys([manipulated, treat], (0, 1)))
    check_filled(counts[1:].sum(axis=3) == 0, {manipulated: [1], treat: (0, 1), mediator: (0, 1)})
    fields = _fields(columns, names)
    if nint:
        return _resampled("PD.NINT", cells.parallel_effects, counts, resampling, level, fields)
    ends, notes = [bounds.parallel_bounds(counts[0], counts[1], arm) for arm in (0, 1)], []
    for arm, (low, high) in enumerate(ends):
        if (distance := bounds.disagreement(counts[0], counts[1], arm)) <= 0:
            continue
        infeasible = (
            f"The linear program of the {_ARM_NAMES[arm]} arm is infeasible: no population gives "
            "the outcomes of both experiments. The cause is sampling error, or an effect of the "
            "manipulation other than through the mediator's value."
        )
        if distance > _BEYOND_CHANCE or low > high + bounds.ROUNDING:
            raise EstimationError(f"{infeasible} Use mediate_sed on the unmanipulated rows.")
        notes.append(
            f"{infeasible} The gap is small enough for sampling error, which the bounds assume."
        )
    return DesignBounds(_table=_bounds_table(ARMS, ends), design="PD", _notes=(*notes,), **fields)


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
    columns, names = read_columns(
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
        for name, (_, compliers) in zip(_ARM_NAMES, (control, treated), strict=True)
        if np.isnan(compliers[0])
    )
    table = _bounds_table(ARMS | COMPLIER_ARMS, [control[0], treated[0], control[1], treated[1]])
    return EncouragementBounds(_table=table, design="PED", _notes=notes, **_fields(columns, names))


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
    columns, names = read_columns(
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
    if columns.codings.get(med_1) != columns.codings.get(med_2):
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
    fields = _fields(columns, names) | {"_notes": notes}
    return _resampled("CED", cells.crossover_effects, counts, resampling, level, fields)


def _resampled(
    design: str,
    effects: Callable[[Array], Array],
    counts: Array,
    resampling: Resampling,
    level: float,
    fields: Mapping[str, Any],
) -> DesignEstimates:
    with numerical_work():
        (estimate,) = effects(counts.reshape(1, -1))
        draws = resampling.of_counts(effects, counts.ravel(), "a cell that is needed was empty")
    return DesignEstimates(
        _table=effect_table(ARMS, estimate=estimate, **from_draws(draws, level)),
        design=design,
        conf_level=level,
        boot=True,
        sims=resampling.sims,
        n_failed=resampling.sims - len(draws),
        **fields,
    )


def _bounds_table(labels: Mapping[str, tuple[str, str]], ends: Sequence[bounds.Bounds]) -> Any:
    lower, upper = np.transpose(ends)
    return effect_table(labels, lower=lower, upper=upper)


def _fields(columns: Columns, names: Mapping[str, str]) -> dict[str, Any]:
    mediators = [str(name) for argument, name in names.items() if argument.startswith("med")]
    facts = {"Treatment": names["treat"], "Mediator": ", ".join(mediators)}
    return sample_fields(columns, facts | {"Outcome": names["outcome"]})


def _infeasible(found: Sequence[Any], encourage: str, mediator: str) -> EstimationError:
    arms = dict(zip(_ARM_NAMES, found, strict=True))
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
