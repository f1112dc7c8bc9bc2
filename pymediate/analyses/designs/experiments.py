"""The single experiment and the parallel design of Imai, Tingley and Yamamoto (2013)."""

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
from pymediate.engine.designs import bounds, cells
from pymediate.errors import ArgumentError, DataError, EstimationError
from pymediate.results.designs import (
    ARMS,
    DesignBounds,
    DesignEstimates,
)
from pymediate.results.tabular import effect_table, from_errors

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
    columns, names = read_design(data, {"treat": treat, "mediator": mediator, "outcome": outcome})
    if not si:
        if boot:
            raise ArgumentError("The bounds have no interval, so boot=True needs si=True.")
        counts = count_cells([columns.binary(name) for name in names.values()], (2, 2, 2))
        table = bounds_table(ARMS, [bounds.single_bounds(counts, arm) for arm in (0, 1)])
        return DesignBounds(_table=table, design="SED.NP.NOSI", **design_fields(columns, names))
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
        return resampled_estimates(
            "SED.NP.SI", effects, repeats, resampling, level, design_fields(columns, names)
        )
    (estimate,), errors = effects(repeats[None]), effects.std_errors(repeats)
    table = effect_table(ARMS, estimate=estimate, **from_errors(estimate, errors, level))
    return DesignEstimates(
        _table=table,
        design="SED.NP.SI",
        conf_level=level,
        boot=False,
        **design_fields(columns, names),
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
    columns, names = read_design(
        data, {"manipulated": manipulated, "treat": treat, "mediator": mediator, "outcome": outcome}
    )
    manipulated, treat, mediator, outcome = names.values()
    codes = [columns.indicator(manipulated, "the mediator was assigned")]
    counts = count_cells(codes + [columns.binary(n) for n in (treat, mediator, outcome)], [2] * 4)
    check_filled(counts.sum(axis=(2, 3)) == 0, dict.fromkeys([manipulated, treat], (0, 1)))
    check_filled(counts[1:].sum(axis=3) == 0, {manipulated: [1], treat: (0, 1), mediator: (0, 1)})
    fields = design_fields(columns, names)
    if nint:
        return resampled_estimates(
            "PD.NINT", cells.parallel_effects, counts, resampling, level, fields
        )
    ends, notes = [bounds.parallel_bounds(counts[0], counts[1], arm) for arm in (0, 1)], []
    for arm, (low, high) in enumerate(ends):
        if (distance := bounds.disagreement(counts[0], counts[1], arm)) <= 0:
            continue
        infeasible = (
            f"The linear program of the {ARM_NAMES[arm]} arm is infeasible: no population gives "
            "the outcomes of both experiments. The cause is sampling error, or an effect of the "
            "manipulation other than through the mediator's value."
        )
        if distance > _BEYOND_CHANCE or low > high + bounds.ROUNDING:
            raise EstimationError(f"{infeasible} Use mediate_sed on the unmanipulated rows.")
        notes.append(
            f"{infeasible} The gap is small enough for sampling error, which the bounds assume."
        )
    return DesignBounds(_table=bounds_table(ARMS, ends), design="PD", _notes=(*notes,), **fields)
