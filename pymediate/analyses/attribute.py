"""Which of two exposures, or their synergy, caused an outcome that occurred."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from joblib import cpu_count

from pymediate.analyses import options
from pymediate.arrays import chunks, triangular_root
from pymediate.design.aliasing import dependent_columns
from pymediate.design.binary import Binary, without_default_order
from pymediate.design.columns import Columns, as_names, as_numbers, read_columns
from pymediate.engine.attribution import COLUMNS, Attribution, Mixture, parallel_cost
from pymediate.errors import ArgumentError, DataError, EstimationError, ModelError, listing
from pymediate.inference.blocks import Runner, numerical_work
from pymediate.inference.workers import checkpoint
from pymediate.models.attribution.classes import N_CELLS, class_codes
from pymediate.models.attribution.climb import Optimum
from pymediate.models.attribution.identification import examine
from pymediate.models.attribution.mixture import COMPONENTS
from pymediate.models.attribution.queries import Evidence, class_scores
from pymediate.models.attribution.risks import INEQUALITIES, Risks
from pymediate.models.attribution.rows import Rows
from pymediate.models.attribution.search import Search, Start, climb_from
from pymediate.results.arguments import whole_number
from pymediate.results.attribution.result import AttributionResult
from pymediate.results.attribution.variables import Variables

MOST_COVARIATES, MOST_PARAMETERS, MOST_STARTS, MOST_PEOPLE = 100, 1000, 1000, 10**12
FEWEST_SECONDARY_VALUES = 10
MOST_KEPT = 100_000_000
_STARTS_IN_WAVE = 2
# The chance of refusing data that are monotone, at most.
_REFUSAL_LEVEL = 0.01


def attribute(
    data: Any,
    *,
    exposures: Sequence[Any],
    outcome: Any,
    secondary: Any = None,
    adjust: Any = None,
    weights: Any = None,
    monotone: bool = True,
    components: str = "auto",
    sims: int = 500,
    conf_level: float = 0.95,
    starts: int = 10,
    present: Mapping[Any, Any] | None = None,
    rng: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> AttributionResult:
    """Estimate how a binary outcome responds to two binary exposures, class by class.

    Parameters
    ----------
    data
        A pandas or polars frame. Rows with a missing value are dropped.
    exposures, outcome
        The names of two binary columns, and of a third.
    secondary
        The name of a continuous outcome that is normal within each class. With it, estimates are
        by maximum likelihood. Without it they are by maximum entropy, and only the bounds are
        identified.
    adjust
        Confounders: a list of column names, or formula terms in one string.
    weights
        For a table of counts, the name of the column that says how many people each row is.
    monotone
        Whether neither exposure ever prevents the outcome, which leaves 6 of the 16 classes.
    components
        What a class's normal distribution keeps across the exposure cells: its mean and variance
        ("shared"), one of them ("shared_mean", "shared_variance") or neither ("cell").
        "auto" chooses by BIC.
    sims, conf_level
        The number of bootstrap resamples, or 0 for no intervals, and the intervals' level.
    starts
        The number of starting points in each stage of the search for the maximum.
    present
        For binary columns whose values do not say so, the one that means exposed or occurred,
        as in ``{"status": "ill"}``.
    rng, n_jobs, progress
        As in `mediate`. The seed affects only the intervals.

    Examples
    --------
    >>> from pymediate import datasets
    >>> fit = attribute(
    ...     datasets.load("asbestos"),
    ...     exposures=["smoking", "asbestos"], outcome="cancer", weights="count", sims=0,
    ... )
    >>> fit.responsibility({"smoking": 1, "asbestos": 1})["estimate"].round(3).to_dict()
    {'smoking': 0.519, 'asbestos': 0.455, 'other': 0.026}
    """
    monotone = options.flag("monotone", monotone)
    components = options.choice("components", components, ["auto", *COMPONENTS])
    if secondary is None and components != "auto":
        raise ArgumentError("components describes a secondary outcome. Pass secondary as well.")
    starts = whole_number("starts", starts, 1, MOST_STARTS)
    sims = 0 if isinstance(sims, Integral | float) and sims == 0 else options.read_sims(sims)
    conf_level, generator = options.read_conf_level(conf_level), options.read_rng(rng)
    runner = options.read_runner(n_jobs, progress)

    with numerical_work():
        columns, variables = _read(data, exposures, outcome, secondary, adjust, weights, present)
        rows = _collect(columns, variables, weights)
        _check_sims(sims, len(rows.x), monotone, secondary is not None)
        tally = rows.tally(rows.counts)
        fit = Attribution(rows, monotone, Risks.fit(rows.x, tally))
        broken = fit.risks.contradictions(rows.x, tally) if monotone else {}
        _check_monotone(broken, fit, variables)
        if secondary is not None:
            search = Search(rows, monotone, starts, _climber(rows, runner))
            fit = replace(fit, mixture=_fit_mixture(fit, search, components, secondary))
        if sims:
            fit = fit.resampled(sims, int(generator.integers(2**63)), runner)
    if fit.refits is not None and fit.refits.is_kept.sum() < options.FEWEST_SIMS:
        raise EstimationError("Nearly every resample has an empty exposure cell. Raise sims.")
    return AttributionResult(fit, variables, conf_level, columns.n_dropped, tuple(broken))


def _read(
    data: Any, exposures: Any, outcome: Any, secondary: Any, adjust: Any, weights: Any, present: Any
) -> tuple[Columns, Variables]:
    names = as_names(exposures)
    if len(names) != 2 or isinstance(exposures, set | frozenset):
        raise ArgumentError(f"exposures must be a list of two column names; got {exposures!r}.")
    optional = {"secondary": secondary, "weights": weights}
    roles = {"exposures": names, "outcome": [outcome]}
    roles |= {role: [name] for role, name in optional.items() if name is not None}
    columns = read_columns(data, roles, adjust, counts=weights)
    present, binary = {} if present is None else present, [*names, outcome]
    if not isinstance(present, Mapping) or set(present) - set(binary):
        raise ArgumentError(f"present must map some of {listing(binary)} to a value each.")
    first, second, event = (
        Binary.learn(without_default_order(columns.table[n]), present.get(n)) for n in binary
    )
    return columns, Variables(first, second, event, secondary, columns.covariates)


def _collect(columns: Columns, variables: Variables, weights: Any) -> Rows:
    table, matrix = columns.table, columns.matrix
    counts = np.ones(len(table)) if weights is None else as_numbers(table[weights])
    if (counts < 0).any() or not np.allclose(counts, counts.round(), rtol=1e-12, atol=1e-12):
        raise DataError(
            f"{weights!r} must count people, in whole numbers from zero up. "
            "Sampling weights and proportions are not supported."
        )
    if counts.sum() > MOST_PEOPLE:
        raise DataError(f"{weights!r} adds up to over {MOST_PEOPLE:.0e}. Pass counts of people.")
    first, second, outcome = (column.codes(table[column.name]) for column in variables.binary)
    cell = 2 * first + second
    if empty := sorted(set(range(N_CELLS)) - set(cell.tolist())):
        raise DataError(
            f"The exposure cell {variables.cell(empty[0])} is empty, so its risk is unknown. "
            "Attribution needs complete rows with all four combinations of the exposures."
        )
    if matrix.shape[1] - 1 > MOST_COVARIATES:
        raise ArgumentError(
            f"adjust gives {matrix.shape[1] - 1} columns, and up to {MOST_COVARIATES} are "
            "supported. Use fewer covariates or merge categories."
        )
    with_cells = np.column_stack([np.eye(N_CELLS)[cell], matrix[:, 1:]])
    if aliased := dependent_columns(triangular_root(with_cells)):
        names = [columns.covariates.names[k - N_CELLS + 1] for k in aliased]
        raise DataError(
            f"In adjust, {listing(names)} can be computed from the exposures and the other "
            "covariates, so their effects cannot be told apart. Leave it out."
        )
    values = None if variables.secondary is None else as_numbers(table[variables.secondary])
    if values is not None and (n_values := len(np.unique(values))) < FEWEST_SECONDARY_VALUES:
        fault = "is constant" if n_values == 1 else f"has only {n_values} distinct values"
        raise DataError(
            f"The secondary outcome {variables.secondary!r} {fault}, so normal components cannot "
            "describe it. Pass a continuous column, or leave secondary out to get the bounds."
        )
    return Rows.collect(cell, outcome, values, matrix, counts.round())


def _check_sims(sims: int, width: int, monotone: bool, has_mixture: bool) -> None:
    each = N_CELLS * (2 * width + has_mixture * len(class_codes(monotone)) * (2 * width + 1))
    if sims * each > MOST_KEPT:
        raise ArgumentError(
            f"The fits to {sims:,} resamples would take {8e-9 * sims * each:.1f} GB, and the limit "
            f"is {8e-9 * MOST_KEPT:g} GB. Pass sims={MOST_KEPT // each} or fewer."
        )


def _check_monotone(
    broken: Mapping[tuple[int, int], float], fit: Attribution, variables: Variables
) -> None:
    clear = [pair for pair, p in broken.items() if p < _REFUSAL_LEVEL / len(INEQUALITIES)]
    if not clear:
        return
    pair = min(clear, key=broken.__getitem__)
    tally = fit.rows.tally(fit.rows.counts).sum(axis=-1)
    low, high = (tally[1] / tally.sum(axis=0))[list(pair)]
    seen = (
        f"the risks are {low:.3g} and {high:.3g}"
        if len(fit.rows.x) == 1
        else "that fails at some or all values of the covariates"
    )
    raise ModelError(
        f"The data contradict monotonicity. It requires {variables.inequality(pair)}, but {seen} "
        f"(p = {broken[pair]:.1g}). Pass monotone=False, or recode an exposure that protects."
    )


def _climber(rows: Rows, runner: Runner) -> Callable[[Sequence[Start]], list[Optimum]]:
    run = runner.holding(partial(climb_from, rows, checkpoint), parallel_cost(rows))
    # A search has many short stages, so only a slow one shows a bar.
    watcher = Runner(1, False if runner.progress is False else None, "starts")

    def climb_all(starts: Sequence[Start]) -> list[Optimum]:
        waves = chunks(len(starts), _STARTS_IN_WAVE * max(runner.n_processes, cpu_count()))
        return list(chain(*watcher.map(lambda wave: run(starts[wave]), waves, 0, "Starts")))

    return climb_all


def _fit_mixture(fit: Attribution, search: Search, components: str, secondary: Any) -> Mixture:
    n_people = int(fit.rows.counts.sum())
    wanted = COMPONENTS if components == "auto" else (components,)
    limit = min(n_people - 1, MOST_PARAMETERS)
    choices = [choice for choice in wanted if search.layout(choice).n_parameters <= limit]
    if not choices:
        raise ModelError(
            f"The model of {secondary!r} has {search.layout(wanted[0]).n_parameters:,} parameters "
            f"for {n_people:,} rows. It needs more rows than parameters, and at most "
            f'{MOST_PARAMETERS:,}. Use fewer covariates or components="shared", or leave '
            "secondary out to get the bounds."
        )
    if search.spread < 1e-12:
        raise DataError(
            f"The secondary outcome {secondary!r} is constant given the exposures and covariates, "
            "so it says nothing about the classes. Pass another column, or leave secondary out."
        )
    found = search.optima(choices)
    optima = min(found.values(), key=lambda optima: optima[0].criterion(np.log(n_people)))
    answer = fit.answer(class_scores(fit.monotone), Evidence.nothing(), None)[0]
    widths = answer[:, COLUMNS.index("upper")] - answer[:, COLUMNS.index("lower")]
    candidates = tuple(optima[0] for optima in found.values())
    return Mixture(optima[0], candidates, examine(search, optima, fit.risks, widths), search.spread)
