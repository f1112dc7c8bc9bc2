"""Fit a linear model."""

from typing import Any

from statsmodels.regression.linear_model import OLS, WLS

from pymediate.models.fitters.inputs import from_formula, read_weights


def least_squares(formula: str, data: Any, weights: Any, names: dict[str, Any]) -> Any:
    """Return statsmodels' fit, with sampling weights if there are any."""
    if weights is None:
        return from_formula(OLS, formula, data, names).fit()
    weights = read_weights(weights, data)
    return from_formula(WLS, formula, data, names, weights=weights).fit()
