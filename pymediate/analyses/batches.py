"""Run `mediate` for every combination of some treatments, outcomes and mediators."""

from collections.abc import Mapping, Sequence
from inspect import signature
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pymediate.analyses import options
from pymediate.analyses.mediate import mediate
from pymediate.analyses.variables import find_name
from pymediate.design.frame import Frame
from pymediate.design.writing import callers_names, quoted
from pymediate.errors import ArgumentError, MediationError, listing, suggestion
from pymediate.models.fitters.by_name import FAMILIES, WEIGHTED_FAMILIES, Family, plain_frame
from pymediate.results.batch import Batch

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
    conf_level, sims, boot, rng, others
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
    allowed = set(signature(mediate).parameters) - _SET_HERE
    for name in others.keys() - allowed:
        raise ArgumentError(
            f"mediations has no argument {name!r}. {suggestion(name, sorted(allowed))}"
        )
    settings: dict[str, Any] = {
        "dropobs": True,
        "conf_level": conf_level,
        "sims": sims,
        "boot": boot,
    } | others
    generator, results = options.read_rng(rng), {}
    pairs = _pair_up(_read_datasets(datasets), _read_names("treatment", treatment))
    roles = _read_names("outcome", outcome), _read_names("mediators", mediators)
    for (source, data, treat), (y, m) in product(pairs, product(*roles)):
        is_repeated = sum(other == treat for *_, other in pairs) > 1
        label = f"{y}.{treat}.{m}" + f".{source}" * is_repeated
        try:
            if label in results:
                raise ArgumentError("Another analysis has this label. Rename one of the columns.")
            frame, (treat, m, y), adjust = _read_columns(data, [treat, m, y], covariates)
            frame[m], frame[y] = family_m.response(frame[m]), family_y.response(frame[y])
            t_term, m_term, y_term = map(quoted, (treat, m, y))
            formula_y = f"{y_term} ~ {t_term} {joiner} {m_term}{adjust}"
            model_m = family_m.fit(f"{m_term} ~ {t_term}{adjust}", frame, weights, names)
            model_y = family_y.fit(formula_y, frame, weights, names)
            result = mediate(model_m, model_y, treat=treat, rng=generator, **settings)
        except MediationError as error:
            raise type(error)(f"In {label}: {error}") from error
        results[label] = source, result
    return Batch(results)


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


def _read_columns(
    data: Any, roles: list[str], covariates: Any
) -> tuple[pd.DataFrame, list[str], str]:
    """Return a frame to fit on, the three columns, and the covariates as the end of a formula."""
    columns = Frame(data, 0).names
    found = [
        find_name(argument, name, columns, "a column of the data")
        for argument, name in zip(("treatment", "mediators", "outcome"), roles, strict=True)
    ]
    if len(set(found)) < len(found):
        raise ArgumentError("One column has two roles. Give it one.")
    given = list(covariates) if is_list_like(covariates) else [covariates]
    given = [term for term in given if term is not None and str(term).strip()]
    if isinstance(covariates, Mapping) or not all(isinstance(term, str) for term in given):
        raise ArgumentError(
            f"covariates must be formula terms, or a list of columns to adjust for; got "
            f"{covariates!r}. To hold values fixed, call mediate."
        )
    adjust = "".join(f" + {quoted(term)}" if term in columns else f" + ({term})" for term in given)
    return plain_frame(data, found, " ".join(given)), found, adjust
