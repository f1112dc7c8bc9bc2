"""Work out which columns are the treatment and the mediator, and check their places."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.design.formula import Formula
from pymediate.design.levels import same_text
from pymediate.design.matrix import Design
from pymediate.design.scales import Listed, Scale, find_scale
from pymediate.engine.effects import JOINT
from pymediate.errors import ArgumentError, ModelError, listing, suggestion
from pymediate.models.base import Model
from pymediate.models.laws import Atom


def find_name(argument: str, given: object, names: Collection[str], among: str) -> str:
    """Return the one of `names` that was meant, or raise with the nearest."""
    if isinstance(given, str) and given in names:
        return str(given)
    choices = sorted(names, key=str)
    if not pd.api.types.is_scalar(given):
        raise ArgumentError(
            f"{argument} must be a column's name; got {type(given).__name__}. "
            f"The choices are {listing(choices)}."
        )
    for name in sorted(choices, key=lambda name: name != given):
        if same_text(name, given):
            return name
    raise ArgumentError(
        f"{argument} names {given!r}, which is not {among}. {suggestion(given, choices)}"
    )


def find_mediators(
    given: object, mediators: Sequence[Formula], outcome: Formula, n_confounders: int = 0
) -> list[str]:
    """Return the columns that the models are of. `given` names those after the confounders."""
    names = [_find_mediator(mediator, outcome) for mediator in mediators]
    for name in names:
        if names.count(name) > 1:
            raise ModelError(
                f"The mediator {name!r} is repeated: it is the response of {names.count(name)} "
                "models. Pass one model for each mediator."
            )
    if len(names) > 1 and JOINT in names:
        raise ModelError(f"A mediator is named {JOINT!r}, as is the effect of all. Rename it.")
    if given is not None:
        _check_given(given, names[n_confounders:], mediators[n_confounders:], outcome)
    return names


def _check_given(
    given: Any, names: list[str], mediators: Sequence[Formula], outcome: Formula
) -> None:
    codes = {m.response.code.replace(" ", ""): n for m, n in zip(mediators, names, strict=True)}
    found = []
    for one in given if isinstance(given, list | tuple) else [given]:
        if isinstance(one, str) and one in outcome.design.data and one not in names:
            raise ArgumentError(
                f"The mediator is given as {one!r}, but the response of model_m is "
                f"{listing(names)}. Leave mediators out, or pass a model of {one!r}."
            )
        name = codes.get(str(one).replace(" ", ""))
        found.append(name or find_name("mediator", one, names, "the response of model_m"))
    if repeated := [name for name in found if found.count(name) > 1]:
        raise ArgumentError(f"The mediator {repeated[0]!r} is repeated in mediators. Name it once.")
    if missing := [name for name in names if name not in found]:
        raise ArgumentError(
            f"mediators leaves out {listing(missing)}, of which model_m has a model. Name every "
            "mediator, or leave mediators out."
        )


def _find_mediator(mediator: Formula, outcome: Formula) -> str:
    """Return the mediator's column, which is the response of one model and a term of the other."""
    responses, predictors = list(mediator.response.data), outcome.design.data
    if any(name in mediator.design.data for name in outcome.response.data) and not any(
        name in predictors for name in responses
    ):
        raise ModelError(
            f"The models look swapped: model_m uses {outcome.response.label!r}, the response of "
            "model_y, as a predictor. Pass the mediator model first and the outcome model second."
        )
    if len(responses) != 1:
        raise ModelError(
            f"The response of model_m, {mediator.response.code}, must be one column of its data "
            f"or a transform of one; it uses {len(responses)}. Store the mediator as a column "
            "and use that in both models."
        )
    name = responses[0]
    if name not in predictors:
        raise ModelError(
            f"The mediator {name!r} is not in model_y, whose formula uses "
            f"{listing(predictors)}. Add it to the outcome model."
        )
    for response in (name, outcome.response.label):
        if response in mediator.design.data:
            raise ModelError(
                f"{mediator.design.role} uses {response!r} as a predictor, but the mediator can "
                "depend neither on itself nor on the outcome. Remove it from that formula."
            )
    if outcome.response.is_bare and outcome.response.label in predictors:
        raise ModelError(
            f"model_y uses its own response, {outcome.response.label!r}, as a predictor. "
            "Remove it from the right-hand side."
        )
    return name


def find_treatment(given: object, mediators: Sequence[str], designs: Sequence[Design]) -> str:
    """Return the treatment's column, which every model must use."""
    if isinstance(given, str) and given in mediators:
        raise ArgumentError(f"treat names {given!r}, which is the mediator. Pass the treatment.")
    predictors = {variable for design in designs for variable in design.data} - set(mediators)
    treat = find_name("treat", given, predictors, "a column that the formulas use as a predictor")
    for design in designs:
        if treat not in design.data:
            raise ModelError(
                f"The treatment {treat!r} is not in {design.role}, which would fix its effect "
                "there at zero. Add it to that formula."
            )
    return treat


def mediator_scale(
    name: str, formula: Formula, rows: Array, mediator: Model, outcome: Model
) -> Scale:
    """Return the map from the mediator model's response to what the outcome model reads."""
    column: Any = outcome.design.data[name]
    factors = outcome.design.factors_of(name)
    as_levels = (name, f"C({name})", f"factor({name})", f"as_factor({name})")
    if mediator.law.support not in ("binary", "finite"):
        if mediator.law.support != "counts" and (
            coded := [f.code for f in factors if f.code in as_levels and f.levels]
        ):
            raise ModelError(
                f"model_y treats the mediator as categories, in {coded[0]}, but model_m makes it "
                "continuous. Use a binomial, ordered or nominal model_m, or enter it as a number."
            )
        _check_no_hidden_indicator(name, mediator, outcome)
        return mediator.scale or find_scale(formula.response.take(rows), name, mediator.observed)
    scale = Listed(column[np.unique(mediator.observed, return_index=True)[1]])
    at_own_value = outcome.design.moving_at(name, {name: scale.column(mediator.observed)})
    if not np.allclose(at_own_value, outcome.design.matrix[:, outcome.design.columns_of(name)]):
        raise ModelError(
            f"model_m predicts only classes, {formula.response.code}, but model_y uses more "
            f"of {name!r} than its class. Use the same categorical mediator in both models."
        )
    return scale


def _check_no_hidden_indicator(name: str, mediator: Model, reader: Model) -> None:
    """A normal amount strays past its limit, where only a lone indicator is kept at "off it"."""
    if not (
        isinstance(mediator.law, Atom) and mediator.law.rest.support == "real" and mediator.scale
    ):
        return
    near, is_off = 1e-7 * mediator.observed.max(), mediator.observed > 0
    sides = [{name: mediator.scale.column(np.array([side]))} for side in (-near, near)]
    for factor in reader.design.factors_of(name):
        if factor.variables != {name} or np.ptp(factor.fitted[is_off], 0).any():
            past, within = (reader.design.evaluate(factor, side) for side in sides)
            if not np.allclose(past, within, rtol=0, atol=1e-4 * np.ptp(factor.fitted)):
                raise ModelError(
                    f"The term {factor.code} jumps or ends at the limit of {name!r}, which a "
                    "normal amount can stray past. Write positive() as a factor of its own, as in "
                    'positive(m):t, or use dist="lognormal" or "gamma".'
                )
