"""The effects over a grid of a moderator's values, or of the treatment's."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pymediate.analyses.arms import Variable
from pymediate.analyses.follow_up import Rerun, each_imputation
from pymediate.analyses.variables import find_name
from pymediate.errors import ArgumentError
from pymediate.results.effect_table import EffectCurve
from pymediate.results.estimates import label_rows
from pymediate.results.mediation import MediationResult

MOST_VALUES, _DEFAULT_VALUES = 200, 11


@each_imputation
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
    rerun = Rerun.of("effect_curve", result, **settings)
    setup, designs = rerun.setup, [model.design for model in rerun.setup.problem.models]
    names = {name for design in designs for name in design.data} - set(setup.problem.names)
    column = Variable(
        find_name("variable", variable, names, "the treatment or a covariate"), designs
    )
    values = [column.read_value("values", value) for value in _grid(column, values)]
    is_treatment = column.name == setup.treat
    setups = [
        setup.treating(value)
        if is_treatment
        else setup.holding(result.covariates | {column.name: value})
        for value in values
    ]
    means = rerun.means([own.problem for own in setups])
    rows = label_rows(setup.effects, result.categories)
    rows = pd.concat(
        [rows.assign(value=[value] * len(rows)) for value in values], ignore_index=True
    )
    facts = (
        {"Contrast": f"{column.name} = each value vs {result.control_value}"}
        if is_treatment
        else {}
    )
    facts |= (
        {}
        if is_treatment
        else {
            "Held Fixed": ", ".join(
                [
                    f"{column.name} = each value",
                    *(f"{k} = {v}" for k, v in result.covariates.items() if k != column.name),
                ]
            )
        }
    )
    estimates, title = rerun.estimates(means, setup.effects), f"Mediation Effects by {column.name}"
    notes = column.range_note(values)
    return rerun.table(EffectCurve, title, estimates, rows, facts, notes, variable=column.name)


def _grid(column: Variable, values: Any) -> list[Any]:
    if values is None:
        if column.is_categorical or len(pd.unique(column.column)) <= _DEFAULT_VALUES:
            values = column.levels()
        else:
            low, high = np.quantile(np.asarray(column.column, dtype=float), [0.05, 0.95])
            values = np.linspace(low, high, _DEFAULT_VALUES)
    if not is_list_like(values) or not 1 <= len(values := list(values)) <= MOST_VALUES:
        raise ArgumentError(f"values must be a list of from 1 to {MOST_VALUES} values.")
    return values
