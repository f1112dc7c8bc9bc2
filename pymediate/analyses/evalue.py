"""E-values: how strong an unmeasured confounder would have to be to explain an effect away."""

import numpy as np
import pandas as pd

from pymediate.analyses.follow_up import read_result
from pymediate.arrays import Array
from pymediate.errors import ArgumentError, EstimationError
from pymediate.results.evalues import EValues
from pymediate.results.mediation import MediationResult

# The log risk ratio that goes with a difference of one standard deviation.
_PER_DEVIATION = 0.91
_LIMITS = ["estimate", "conf_low", "conf_high"]


def evalue(result: MediationResult) -> EValues:
    """Return the E-values of the direct and indirect effects, and of their intervals.

    An E-value is the least risk ratio that an unmeasured confounder of the mediator and the outcome
    would need with both, given the covariates, to move an effect to none. Differences and odds
    ratios are first restated as ratios of the same means, on the same draws. A difference in a
    linear model's mean is taken to a risk ratio approximately, by the outcome's deviation.

    Parameters
    ----------
    result
        A result of `mediate` or `pool`. Its draws are used.

    References
    ----------
    VanderWeele and Ding (2017). Sensitivity analysis in observational research: introducing the
    E-value. Annals of Internal Medicine, 167(4), 268-274.

    Smith and VanderWeele (2019). Mediational E-values. Epidemiology, 30(6), 835-837.
    """
    table, notes = _as_risk_ratios(read_result("evalue", result))
    table = table[table["effect"].isin(["acme", "ade"])].reset_index(drop=True)
    estimate, low, high = table[_LIMITS].to_numpy().T
    nearest = np.clip(1, low, high)
    table = table.drop(columns=["std_error", "p_value"])
    facts = {name: text for name, text in result._facts().items() if name != "Units"}
    table = table.assign(evalue=_strength(estimate), evalue_ci=_strength(nearest))
    return EValues(table, result.conf_level, facts, notes)


def _as_risk_ratios(result: MediationResult) -> tuple[pd.DataFrame, tuple[str, ...]]:
    if result.scale == "ratio":
        return result.tidy(), ()
    if result.scale == "difference" and result._outcome_spread is not None:
        table = result.tidy()
        table[_LIMITS] = np.exp(_PER_DEVIATION * table[_LIMITS] / result._outcome_spread)
        note = (
            f"The risk ratios are approximate: exp({_PER_DEVIATION} times the effect in standard "
            f"deviations of {result.outcome})."
        )
        return table, (note,)
    if result._is_hazard:
        raise ArgumentError(
            "evalue needs risk ratios, which hazard differences do not give. Use a Cox or survreg "
            'outcome with quantity="survival".'
        )
    try:
        return result._on_scale("ratio").tidy(), ()
    except EstimationError as error:
        raise ArgumentError(
            f"evalue needs risk ratios, and the means of {result.outcome} do not stay above zero. "
            "Fit model_y with a link that keeps them there."
        ) from error


def _strength(ratio: Array) -> Array:
    away = np.maximum(ratio, 1 / ratio)
    return away + np.sqrt(away * (away - 1))
