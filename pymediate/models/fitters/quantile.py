"""R's `rq`."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from statsmodels.regression.quantile_regression import QuantReg

from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError
from pymediate.models.fitters.inputs import from_formula, read_call
from pymediate.models.fitters.linear import identified
from pymediate.models.quantile.model import QuantileFit


def rq(formula: str, data: Any, tau: float = 0.5) -> Any:
    """Fit a quantile regression from an R formula, as `quantreg::rq` does.

    Parameters
    ----------
    formula, data
        In R's dialect.
    tau
        The quantile.

    Returns
    -------
    statsmodels' QuantReg result, with the coefficients moved to the exact minimum, which its own
    iterations only approach. Where several minima tie, R may pick another.
    """
    if not (isinstance(tau, Real) and 0 < tau < 1):
        raise ArgumentError(f"tau must be one number between 0 and 1, such as 0.5; got {tau!r}.")
    names = callers_names()
    found, _ = read_call(formula, data, names, {})
    model = identified(from_formula(QuantReg, found.formula, found.frame, names))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Maximum number of iterations|Convergence cycle")
        fit = model.fit(q=float(tau))
    adapter = QuantileFit(fit._results, "The model")
    fit._results.params[adapter.formula.order] = adapter.alone()[0].params
    return fit
