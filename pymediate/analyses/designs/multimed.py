"""Mediation through one mediator when others, which the treatment affects, confound it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses import options
from pymediate.analyses.designs.data import (
    check_filled,
    count_cells,
    read_design,
    read_resampling,
    sample_fields,
)
from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import dependent_columns
from pymediate.design.coded import CodedColumns
from pymediate.design.columns import as_names
from pymediate.engine.designs.varying import EFFECT_NAMES, VaryingCoefficients, sensitivity_bounds
from pymediate.errors import ArgumentError, DataError
from pymediate.inference.base import check_size
from pymediate.inference.blocks import numerical_work
from pymediate.models.least_squares import LeastSquares
from pymediate.results.multimed import LABELS, MultimedResult
from pymediate.results.tabular import effect_table, from_draws
from pymediate.sampling import Sample

FINEST_STEP = 1e-4


def multimed(
    outcome: str,
    med_main: str,
    med_alt: str | Sequence[str] | None = None,
    treat: str | None = None,
    covariates: str | Sequence[str] | None = None,
    experiment: str | None = None,
    data: Any = None,
    design: str = "single",
    sims: int = 1000,
    r2_by: float = 0.01,
    conf_level: float = 0.95,
    weight: str | None = None,
    *,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> MultimedResult:
    """Estimate the effect through a mediator that other mediators confound, and its sensitivity.

    The effects are identified if the treatment-mediator interaction is the same in every unit.
    They are bounded for each value of sigma, that interaction's standard deviation.

    Parameters
    ----------
    outcome, med_main
        Numeric or binary columns of `data`. Incomplete rows are dropped.
    med_alt
        The mediators that may cause `med_main`. The parallel design needs none.
    treat
        The binary treatment.
    covariates
        Pre-treatment columns of any type, for the single design.
    experiment
        For the parallel design, the column that is 1 where the mediator was assigned.
    design
        "single" or "parallel".
    r2_by
        The step of the grid, in shares of the outcome's residual variance.
    weight
        A column of sampling weights, on any scale.
    sims, conf_level, rng, n_jobs, progress
        As in `mediate`. The intervals come from the bootstrap.

    References
    ----------
    Imai and Yamamoto (2013). Identification and sensitivity analysis for multiple causal
    mechanisms. Political Analysis, 21(2), 141-171.
    """
    design = options.choice("design", design, ["single", "parallel"])
    level, r2star = options.read_conf_level(conf_level), _read_grid(r2_by)
    resampling = read_resampling(sims, rng, n_jobs, progress)
    if (design == "parallel") != (experiment is not None):
        raise ArgumentError(
            'design="parallel" and experiment, the column that is 1 where the mediator was '
            "assigned, go together. Pass both or neither."
        )
    others = {f"med_alt[{k}]": name for k, name in enumerate(as_names(med_alt))}
    adjusted = as_names(covariates)
    notes = ["The parallel design does not use med_alt or covariates, so they were left out."]
    notes *= design == "parallel" and bool(others or adjusted)
    if design == "parallel":
        others, adjusted = {}, []
    given = {"outcome": outcome, "treat": treat, "med_main": med_main, **others}
    optional = {"experiment": experiment, "weight": weight}
    columns, names = read_design(
        data, given | {key: name for key, name in optional.items() if name is not None}, adjusted
    )
    mediators = [names[key] for key in ("med_main", *others)]
    with numerical_work():
        fits = _regressions(columns, names, mediators)
        params = np.concatenate([design.coefficients(y) for design, y in fits.by_role.values()])
        check_size(resampling.sims, len(params))
        (estimate,) = fits.effects(params[None])
        draws = resampling.of_refits(
            fits.effects,
            params,
            {role: design.refitter(y) for role, (design, y) in fits.by_role.items()},
            Sample(fits.effects.weights, np.ones(columns.size)),
        )
        sigma = fits.largest_sigma * np.sqrt(r2star)
        bounds, limits = sensitivity_bounds(estimate, draws, sigma, level)
    shown = [*range(len(EFFECT_NAMES)), -1]
    numbers = from_draws(draws[:, shown], level)
    numbers["conf_low"][:-1], numbers["conf_high"][:-1] = limits[..., 0].T
    facts = {
        "Design": design + ", weighted" * (weight is not None),
        "Treatment": names["treat"],
        "Mediator": mediators[0],
        "Other Mediators": ", ".join(map(str, mediators[1:])) or "none",
        "Outcome": names["outcome"],
    }
    return MultimedResult(
        _table=effect_table(LABELS, estimate=estimate[shown], **numbers),
        _grid=pd.DataFrame(
            {"sigma": sigma, "r2star": r2star, "r2tilde": fits.unexplained * r2star}
        ),
        _bounds=bounds,
        _limits=limits,
        _notes=tuple(notes),
        design=design,
        conf_level=level,
        sims=resampling.sims,
        n_failed=resampling.sims - len(draws),
        **sample_fields(columns, facts),
    )


@dataclass(frozen=True)
class _Regressions:
    """Each design with its response, in the order of the parameters of `effects`.

    At `largest_sigma` the interaction takes up all the outcome's residual variance, which is the
    share `unexplained` of its total variance.
    """

    by_role: dict[str, tuple[LeastSquares, Array]]
    effects: VaryingCoefficients
    largest_sigma: float
    unexplained: float


def _regressions(
    columns: CodedColumns, names: dict[str, str], mediators: list[str]
) -> _Regressions:
    treat, ones = names["treat"], np.ones(columns.size)
    treated, outcome = columns.binary(treat), columns.numbers(names["outcome"])
    weights, natural, modeled = _read_weights(columns, names.get("weight")), ones, ones
    if "experiment" in names:
        modeled = columns.indicator(names["experiment"], "the mediator was assigned")
        natural, sizes = 1 - modeled, count_cells([modeled, treated], (2, 2))
        check_filled(sizes == 0, dict.fromkeys([names["experiment"], treat], (0, 1)))
    values = np.column_stack([columns.numbers(name) for name in mediators])
    baseline = np.column_stack([columns.adjustment, treated])
    # Centering changes no effect, and keeps the digits of a mediator far from zero.
    centered = values - values.mean(axis=0)
    matrix = np.column_stack([baseline, centered, centered * treated[:, None]])
    terms = [repr(treat), *map(repr, mediators), *(f"{m!r} within an arm" for m in mediators)]
    size, in_arms = int(modeled.sum()), np.bincount(treated, natural)
    mass = weights * modeled * (size / (weights @ modeled))
    if min(size - matrix.shape[1], in_arms.min() - baseline.shape[1]) <= 0:
        raise DataError(
            f"There are too few rows: the outcome model has {matrix.shape[1]} coefficients for "
            f"{size} rows, and the mediator's {baseline.shape[1]} for the "
            f"{in_arms.min():.0f} of the smaller arm. Use fewer covariates."
        )
    for column in dependent_columns(triangular_root(matrix, mass)):
        raise DataError(
            f"{terms[max(column - baseline.shape[1] + 1, 0)]} is constant, or can be computed from "
            "the other columns, so its effect is not identified. Remove the redundant column."
        )
    reduced, full = (
        LeastSquares(rows, Sample(weights * used, ones))
        for rows, used in ((baseline, natural), (matrix, modeled))
    )
    by_role = {"the total effect's model": (reduced, outcome)}
    by_role |= {f"the model of {m!r}": (reduced, centered[:, k]) for k, m in enumerate(mediators)}
    by_role["the outcome model"] = (full, outcome)
    if np.ptp(outcome[mass > 0]) == 0:
        raise DataError(
            f"{names['outcome']!r} is constant, so nothing affects it. Check its coding."
        )
    residual = mass @ full.residuals(outcome) ** 2 / (size - matrix.shape[1])
    total = mass @ (outcome - np.average(outcome, weights=mass)) ** 2 / (size - 1)
    return _Regressions(
        by_role,
        VaryingCoefficients(baseline, centered[:, 0], weights, natural, len(mediators)),
        float(np.sqrt(residual / np.average(treated * values[:, 0] ** 2, weights=mass))),
        float(residual / total),
    )


def _read_weights(columns: CodedColumns, name: str | None) -> Array:
    if name is None:
        return np.ones(columns.size)
    if (weights := columns.numbers(name)).min() < 0 or not weights.any():
        raise DataError(f"The weights in {name!r} must be from zero up, and not all zero.")
    return weights / weights.mean()


def _read_grid(step: Any) -> Array:
    if not (isinstance(step, Real) and FINEST_STEP <= float(step) <= 1):
        raise ArgumentError(f"r2_by must be from {FINEST_STEP:g} to 1, such as 0.01; got {step!r}.")
    return np.minimum(float(step) * np.arange(int(1 / float(step) + 1e-9) + 1), 1)
