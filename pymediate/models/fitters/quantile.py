"""R's `rq`."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from statsmodels.regression.quantile_regression import QuantReg

from pymediate.arrays import triangular_root
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError
from pymediate.models.fitters.inputs import from_formula, read_call
from pymediate.models.fitters.linear import identified
from pymediate.models.quantile.model import QuantileFit

# QuantReg gives only a start, and the density for its standard errors. Both settle by then.
_STEPS = 50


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
    return quantile_regression(formula, data, float(tau), callers_names())


def quantile_regression(formula: str, data: Any, tau: float, names: Mapping[str, Any]) -> Any:
    """Return the fit of `rq`, for a formula that sees `names`."""
    found, _ = read_call(formula, data, names, {})
    model = identified(from_formula(QuantReg, found.formula, found.frame, names))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Maximum number of iterations")
        fit = _approach(model, tau)
    adapter = QuantileFit(fit._results, "The model")
    fit._results.params[adapter.formula.order] = adapter.alone()[0].params
    return fit


def _approach(model: Any, level: float) -> Any:
    """Run QuantReg in standard units, as it loses its standard errors in any far from those."""
    sizes = np.linalg.norm(model.exog, axis=0) + 1e-300
    basis = np.linalg.pinv(triangular_root(model.exog / sizes), 1e-12) / sizes[:, None]
    unit = np.std(model.endog) or 1.0
    standard = QuantReg(model.endog / unit, model.exog @ basis, hasconst=False)
    found, change = standard.fit(level, max_iter=_STEPS), basis * unit
    fit = model.fit(level, max_iter=1)
    own = fit._results
    own.params, own.iterations = change @ found.params, found.iterations
    own.normalized_cov_params = change @ found.normalized_cov_params @ change.T
    own.sparsity, own.bandwidth = found.sparsity * unit, found.bandwidth * unit
    return fit
