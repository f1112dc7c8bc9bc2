"""Effects with the mediator fixed: the controlled direct effect and the four-way decomposition."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses import options
from pymediate.analyses.arms import Variable
from pymediate.analyses.follow_up import Rerun, each_imputation
from pymediate.analyses.scales import check_scale
from pymediate.analyses.setup import Setup
from pymediate.analyses.variables import find_name
from pymediate.design.levels import filled_like
from pymediate.engine.decompositions import EXCESS, Controlled, FourWay
from pymediate.engine.effects import Contrasts
from pymediate.errors import ArgumentError, listing
from pymediate.inference.together import as_scenarios
from pymediate.results.effect_table import EffectTable, FourWayResult
from pymediate.results.mediation import MediationResult


@each_imputation
def controlled_direct(result: MediationResult, mediator_value: Any, **settings: Any) -> EffectTable:
    """Estimate the treatment's effect if everyone's mediator were set to one value.

    The proportion eliminated is the share of the total effect that setting it would remove; on a
    ratio scale, the share of the total less one.

    Parameters
    ----------
    result
        A result of `mediate`, whose models, scale, method and draws are used again.
    mediator_value
        The value or, with several mediators, a dict. Those that it leaves out follow the treatment.
    **settings
        `sims`, `conf_level`, `rng`, `n_jobs` or `progress`. By default, those of `result`.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = smf.ols("job_seek ~ treat", jobs).fit()
    >>> model_y = smf.ols("depress2 ~ treat * job_seek", jobs).fit()
    >>> result = pymediate.mediate(model_m, model_y, treat="treat")
    >>> list(controlled_direct(result, 4).tidy()["effect"])
    ['cde', 'total', 'prop_eliminated']
    """
    rerun = Rerun.of("controlled_direct", result, **settings)
    contrasts = Controlled(result.scale, rerun.setup.effects.unit)
    values = _read_values(rerun.setup, mediator_value)
    return _at_values(EffectTable, "Controlled Direct Effect", rerun, values, contrasts)


@each_imputation
def four_way(
    result: MediationResult, mediator_value: Any, *, scale: str | None = None, **settings: Any
) -> FourWayResult:
    """Split the total effect into the parts due to mediation, interaction, both and neither.

    Parameters
    ----------
    result, mediator_value, **settings
        As for `controlled_direct`. With several mediators, each needs a value.
    scale
        "difference" or "excess_relative_risk", which is the default for a result on a ratio scale.

    References
    ----------
    VanderWeele (2014). A unification of mediation and interaction: a 4-way decomposition.
    Epidemiology, 25(5), 749-761.
    """
    rerun = Rerun.of("four_way", result, **settings)
    setup, values = rerun.setup, _read_values(rerun.setup, mediator_value)
    if missing := [name for name in setup.mediators if name not in values]:
        raise ArgumentError(f"four_way needs a value for every mediator. Add {listing(missing)}.")
    scale = options.choice(
        "scale", scale or result.scale, ["difference", EXCESS, "ratio", "odds_ratio"]
    )
    scale = scale if scale == "difference" else EXCESS
    check_scale(setup.problem.outcome, scale)
    is_additive = setup.is_additive and not setup.problem.is_chain
    contrasts = FourWay(scale, is_additive, setup.effects.unit)
    return _at_values(FourWayResult, "Four-Way Decomposition", rerun, values, contrasts)


def _read_values(setup: Setup, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | pd.Series):
        if len(setup.mediators) > 1:
            raise ArgumentError(
                f"mediator_value must be a dict by mediator, among {listing(setup.mediators)}."
            )
        given = {setup.mediators[0]: given}
    if not len(given):
        raise ArgumentError("mediator_value is empty. Give a value for some mediator.")
    return {
        find_name("mediator_value", n, setup.mediators, "a mediator"): v for n, v in given.items()
    }


def _at_values(
    kind: Any, title: str, rerun: Rerun, given: dict[str, Any], contrasts: Contrasts
) -> Any:
    problem, notes, values, columns = rerun.setup.problem, [], {}, {}
    designs = [model.design for model in problem.models]
    for name, value in given.items():
        variable = Variable(name, designs)
        values[name] = variable.read_value("mediator_value", value)
        columns[name] = filled_like(variable.column, values[name])
        notes += variable.range_note([values[name]])
    setting = ", ".join(f"{name} = {value}" for name, value in values.items())
    with np.errstate(all="ignore"):
        if not all(np.isfinite(design.at(columns, slice(1))).all() for design in designs):
            raise ArgumentError(
                f"A formula is undefined at {setting}. Pass a value within the data."
            )
    natural = replace(problem, scenarios=problem.scenarios[:4])
    means = as_scenarios(rerun.means([natural, natural.holding(columns)]), 2)
    estimates = rerun.estimates(means, contrasts)
    rows = pd.DataFrame({"effect": [label.effect for label in contrasts.labels]})
    at = rows["effect"].tolist().index("total")
    low, high, null = estimates.conf_low[:, at], estimates.conf_high[:, at], contrasts.null[at]
    if ((low <= null) & (null <= high)).any():
        notes.append(
            "Proportions of a total effect are unstable where its interval includes "
            f"{'one' if null else 'zero'}, as here."
        )
    table = rerun.table(kind, title, estimates, rows, {"Mediator Set To": setting}, notes)
    if contrasts.scale == rerun.result.scale:
        return table
    measure = "excess relative risk in" if contrasts.scale == EXCESS else "difference in"
    return replace(table, _facts=table._facts | {"Units": f"{measure} the {rerun.result.units}"})
