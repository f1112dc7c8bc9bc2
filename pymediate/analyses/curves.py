"""The effects over a grid of a moderator's values, or of the treatment's."""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pymediate.analyses.arms import Variable
from pymediate.analyses.follow_up import Rerun, each_imputation, read_origin
from pymediate.analyses.setup import Setup
from pymediate.analyses.variables import find_name
from pymediate.errors import ArgumentError
from pymediate.inference.base import MOST_DRAWN
from pymediate.results.effect_table import EffectCurve
from pymediate.results.estimates import label_rows
from pymediate.results.mediation import MediationResult
from pymediate.results.pooled import PooledResult

MOST_VALUES, MOST_MEANS, _DEFAULT_VALUES = 200, 10_000, 11


def effect_curve(
    result: MediationResult, variable: str, values: Any = None, **settings: Any
) -> EffectCurve:
    """Estimate the effects at each of some values of a covariate, or of the treatment.

    All the values share their draws, so differences between them have valid intervals too.

    Parameters
    ----------
    result
        A result of `mediate`, whose models, scale and method are used again.
    variable
        A covariate, which is held at each value in every row. Or the treatment, whose values are
        each contrasted with the control value of `result`.
    values
        By default a discrete variable's levels, or 11 values from the 5th to the 95th percentile.
    **settings
        `sims`, `conf_level`, `rng`, `n_jobs` or `progress`. By default, those of `result`.
    """
    if isinstance(result, PooledResult):
        # The imputed data sets differ, and must share one grid.
        first = read_origin("effect_curve", result._members[0]).setup
        values = _grid(_column(first, variable), values)
    return _curve(result, variable, values, **settings)


@each_imputation
def _curve(result: MediationResult, variable: str, values: Any, **settings: Any) -> EffectCurve:
    rerun = Rerun.of("effect_curve", result, **settings)
    setup, column = rerun.setup, _column(rerun.setup, variable)
    values = list(dict.fromkeys(column.read_value("values", v) for v in _grid(column, values)))
    _check_size(result, setup, len(values))
    if column.name == setup.treat:
        setups = [setup.treating(value) for value in values]
        facts = {"Contrast": f"{column.name} = each value vs {result.control_value}"}
    else:
        setups = [setup.holding(result.covariates | {column.name: value}) for value in values]
        held = result.covariates | {column.name: "each value"}
        facts = {"Held Fixed": ", ".join(f"{name} = {value}" for name, value in held.items())}
    estimates = rerun.estimates(rerun.means([own.problem for own in setups]), setup.effects)
    labels = label_rows(setup.effects, result.categories)
    return rerun.table(
        EffectCurve,
        f"Mediation Effects by {column.name}",
        estimates,
        pd.concat([labels.assign(value=value) for value in values], ignore_index=True),
        facts,
        column.range_note(values),
        variable=column.name,
        _is_continuous=not column.is_discrete and len(values) > 1,
    )


def _column(setup: Setup, variable: str) -> Variable:
    designs = [model.design for model in setup.problem.models]
    names = {name for design in designs for name in design.data} - set(setup.problem.names)
    return Variable(find_name("variable", variable, names, "the treatment or a covariate"), designs)


def _check_size(result: MediationResult, setup: Setup, count: int) -> None:
    """Draws keep each value's means by row. The other methods keep its designs as well."""
    problem = setup.problem
    means = len(result.categories or [None]) * len(problem.scenarios)
    columns = sum(model.design.matrix.shape[1] for model in problem.models)
    by_row = means + columns * (result.method != "quasi-bayes")
    most = min(MOST_MEANS // means, MOST_DRAWN // (by_row * len(problem.outcome.design.matrix)))
    if count > max(most, 1):
        raise ArgumentError(
            f"For a result of this size the limit is {max(most, 1)} values at once; got {count}. "
            "Split them between several calls."
        )


def _grid(column: Variable, values: Any) -> list[Any]:
    if values is None:
        if column.is_categorical or len(pd.unique(column.column)) <= _DEFAULT_VALUES:
            values = column.levels()
            if len(values) > MOST_VALUES:
                raise ArgumentError(
                    f"{column.name!r} has {len(values)} levels. Pass up to {MOST_VALUES} as values."
                )
        else:
            low, high = np.quantile(np.asarray(column.column, dtype=float), [0.05, 0.95])
            values = np.linspace(low, high, _DEFAULT_VALUES)
    values = list(islice(values, MOST_VALUES + 1)) if is_list_like(values) else []
    if not 1 <= len(values) <= MOST_VALUES:
        raise ArgumentError(f"values must be a list of from 1 to {MOST_VALUES} values.")
    return values
