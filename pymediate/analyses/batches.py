"""Run `mediate` for every combination of some treatments, outcomes and mediators."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from inspect import signature
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pymediate.analyses import options
from pymediate.analyses.batch_members import Analysis, Recipe, Table, run_all
from pymediate.analyses.mediate import mediate
from pymediate.analyses.options import naming
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError, listing
from pymediate.models.fitters.by_name import FAMILIES, WEIGHTED_FAMILIES, Family
from pymediate.results.batch import Batch

MOST_ANALYSES, MOST_DRAWS = 50_000, 25_000_000
_SET_HERE = {"model_m", "model_y", "treat", "mediator", "mediators", "covariates"}


def mediations(
    datasets: Any,
    treatment: str | Sequence[str],
    mediators: str | Sequence[str],
    outcome: str | Sequence[str],
    covariates: str | Sequence[str] | None = None,
    families: Sequence[str] = ("gaussian", "gaussian"),
    tau_m: float = 0.5,
    tau_y: float = 0.5,
    lowery: float | None = None,
    uppery: float | None = None,
    interaction: bool = False,
    conf_level: float = 0.95,
    sims: int = 500,
    boot: bool | None = None,
    weights: str | None = None,
    *,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **others: Any,
) -> Batch:
    """Fit both models and call `mediate`, for each treatment, outcome and single mediator.

    Parameters
    ----------
    datasets
        A frame, or a list or dict of them. A treatment goes with the data set whose name it has or
        begins with, if that pairs them all, and else with the one at its position. A single data
        set serves every treatment, and a single treatment every data set.
    treatment, mediators, outcome
        A column's name, or a list of them.
    covariates
        Formula terms to adjust both models for, or a list of columns and terms.
    families
        For the mediator and the outcome: "gaussian", "binomial" (probit), "oprobit", "quantile"
        or, for the outcome, "tobit".
    tau_m, tau_y
        The levels of quantile models.
    lowery, uppery
        The limits of a tobit outcome. By default, 0 and none.
    interaction
        Whether the outcome model has a treatment-mediator interaction.
    weights
        A column of sampling weights.
    rng, n_jobs, progress
        As in `mediate`. Each of several analyses gets its own seed from `rng`.
    conf_level, sims, boot, others
        Passed to `mediate`. Each analysis uses the rows that are complete for it.

    Returns
    -------
    Batch
        The results, by position or under the label "outcome.treatment.mediator".

    Examples
    --------
    >>> import pymediate
    >>> framing = pymediate.datasets.load("framing")
    >>> list(pymediate.mediations(framing, "treat", ["emo", "p_harm"], "immigr", "age + educ"))
    ['immigr.treat.emo', 'immigr.treat.p_harm']
    """
    names = callers_names()
    family_m, family_y = _read_families(families, (tau_m, tau_y), (lowery, uppery), weights)
    joiner = "*" if options.flag("interaction", interaction) else "+"
    options.check_known("mediations", others, signature(mediate).parameters.keys() - _SET_HERE)
    sims, generator = options.read_sims(sims), options.read_rng(rng)
    runner = options.read_runner(n_jobs, progress, "analyses")
    settings = {"dropobs": True, "conf_level": conf_level, "sims": sims, "boot": boot} | others
    pairs = _pair_up(_read_datasets(datasets), _read_names("treatment", treatment))
    roles = _read_names("outcome", outcome), _read_names("mediators", mediators)
    count, terms = len(pairs) * len(roles[0]) * len(roles[1]), _read_terms(covariates)
    if count > MOST_ANALYSES or count * sims > MOST_DRAWS:
        raise ArgumentError(
            f"That is {count:,} analyses of {sims:,} draws, and a batch holds up to "
            f"{MOST_ANALYSES:,} analyses and {MOST_DRAWS:,} draws in all. Split it, or lower sims."
        )
    # A worker is sent only the caller's names that the formulas can mention.
    mentioned = {"Q", *re.findall(r"\w+", " ".join(terms))}
    recipe = Recipe(
        (family_m, family_y),
        joiner,
        terms,
        weights,
        {name: value for name, value in names.items() if name in mentioned},
        settings,
    )
    # Its own seed for each analysis, so that neither their order nor their place matters.
    seeds = iter(generator.integers(2**63, size=count).tolist() if count > 1 else [generator])
    analyses = {
        label: (source, Analysis(label, recipe, table, columns, next(seeds)))
        for label, (source, table, columns) in _combine(pairs, *roles, recipe).items()
    }
    results = run_all([analysis for _, analysis in analyses.values()], runner)
    sources = ((label, source) for label, (source, _) in analyses.items())
    return Batch({label: (s, one) for (label, s), one in zip(sources, results, strict=True)})


def _combine(
    pairs: list[tuple[Any, Any, str]], outcomes: list[str], mediators: list[str], recipe: Recipe
) -> dict[str, tuple[Any, Table, tuple[str, str, str]]]:
    """Return each analysis's data set by name and as a table, and its three columns, by label."""
    treatments, tables = Counter(treat for *_, treat in pairs), {}
    found: dict[str, tuple[Any, Table, tuple[str, str, str]]] = {}
    for source, data, treat in pairs:
        if source not in tables:
            own = [other for name, _, other in pairs if name == source]
            roles = {"treatment": own, "mediators": mediators, "outcome": outcomes}
            with naming(f"data set {source!r}" if len(pairs) > len(own) else "the data"):
                tables[source] = Table.of(data, roles, recipe)
        table = tables[source]
        for y, m in product(outcomes, mediators):
            label = f"{y}.{treat}.{m}" + f".{source}" * (treatments[treat] > 1)
            columns = table.columns[treat], table.columns[m], table.columns[y]
            with naming(label):
                if label in found:
                    raise ArgumentError("Another analysis has this label. Rename a column.")
                if len(set(columns)) < len(columns):
                    raise ArgumentError("One column has two roles. Give it one.")
            found[label] = source, table, columns
    return found


def _read_families(
    families: Any, taus: tuple[Any, Any], limits: tuple[Any, Any], weights: Any
) -> tuple[Family, Family]:
    if not is_list_like(families, allow_sets=False) or len(families := list(families)) != 2:
        raise ArgumentError(
            "families must name the mediator's family and the outcome's, as in "
            f'("gaussian", "binomial"); got {families!r}.'
        )
    name_m = options.choice("families[0]", families[0], [f for f in FAMILIES if f != "tobit"])
    name_y = options.choice("families[1]", families[1], FAMILIES)
    for argument, tau in zip(("tau_m", "tau_y"), taus, strict=True):
        if not (isinstance(tau, Real) and 0 < float(tau) < 1):
            raise ArgumentError(f"{argument} must be between 0 and 1; got {tau!r}.")
    if weights is not None and (lacking := sorted({name_m, name_y} - {*WEIGHTED_FAMILIES})):
        raise ArgumentError(f"The {lacking[0]} family takes no weights. Leave them out.")
    if name_y != "tobit" and any(limit is not None for limit in limits):
        raise ArgumentError('lowery and uppery apply only to a "tobit" outcome. Leave them out.')
    low, high = limits
    # With only an upper limit, nothing is censored below.
    low = (0 if high is None else -np.inf) if low is None else low
    high = np.inf if high is None else high
    if not (isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high)):
        raise ArgumentError(f"lowery must be a number below uppery; got {low!r} and {high!r}.")
    return Family(name_m, taus[0]), Family(name_y, taus[1], (float(low), float(high)))


def _read_names(argument: str, given: Any) -> list[str]:
    names = list(given) if is_list_like(given) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"{argument} must be a column's name or a list of them; got {given!r}.")
    if argument != "treatment" and len(set(names)) < len(names):
        raise ArgumentError(f"{argument} repeats a name: {listing(names)}. Give each once.")
    return names


def _read_datasets(datasets: Any) -> dict[Any, Any]:
    if hasattr(datasets, "columns"):
        return {0: datasets}
    if not isinstance(datasets, Mapping):
        datasets = dict(enumerate(datasets)) if is_list_like(datasets) else {}
    if not datasets or not all(hasattr(data, "columns") for data in datasets.values()):
        raise ArgumentError("datasets must be a pandas or polars frame, or a list or dict of them.")
    return dict(datasets)


def _pair_up(datasets: dict[Any, Any], treatments: list[str]) -> list[tuple[Any, Any, str]]:
    """Return each treatment with its data set's name and frame."""
    sources = list(datasets)
    if len(treatments) == 1:
        treatments = treatments * len(sources)
    elif len(sources) == 1:
        sources *= len(treatments)
    elif len(sources) != len(treatments):
        raise ArgumentError(
            f"There are {len(sources)} data sets and {len(treatments)} treatments. Pass one data "
            "set for each treatment, or a single one of either."
        )
    else:
        texts = [source for source in sources if isinstance(source, str)]
        named = [
            max(filter(treat.startswith, texts), key=len, default=None) for treat in treatments
        ]
        sources = named if set(named) == set(sources) else sources
    return [(s, datasets[s], treat) for s, treat in zip(sources, treatments, strict=True)]


def _read_terms(covariates: Any) -> list[str]:
    given = list(covariates) if is_list_like(covariates) else [covariates]
    given = [term for term in given if term is not None and str(term).strip()]
    if isinstance(covariates, Mapping) or not all(isinstance(term, str) for term in given):
        raise ArgumentError(
            f"covariates must be formula terms, or a list of columns to adjust for; got "
            f"{covariates!r}. To hold values fixed, call mediate."
        )
    return given
