"""Read statsmodels' GLMGam: a generalized linear model with smooths and their penalty."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from statsmodels.gam.smooth_basis import UnivariateBSplines, UnivariateCubicCyclicSplines

from pymediate.arrays import Array
from pymediate.design.formula import Formula, read_formula
from pymediate.design.smooths import Smooth, add_smooth
from pymediate.errors import ModelError
from pymediate.models.exponential.fit import GlmFit


class GamFit(GlmFit):
    """The `Fit` of GLMGam. The weights of its penalties stay as the user chose them."""

    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        if getattr(fit, "method", None) != "PIRLS":
            return
        if any((given != 1).any() for given in (self.weights, self.repeats, self._trials)):
            raise ModelError(
                f"{role} has var_weights, freq_weights or binomial trials, which GLMGam's default "
                'method ignores. Fit it with .fit(method="newton").'
            )
        self.weights = self.weights * np.asarray(fit.model.data_weights, dtype=float)

    def read_formula(self) -> Formula:
        formula = read_formula(_linear_part(self.fit.model), self.role)
        for smoother in self.fit.model.smoother.smoothers:
            formula = add_smooth(formula, _read_smooth(smoother, self.role))
        return formula

    def penalty(self, rows: Array) -> Array:
        model, order = self.fit.model, self.formula.order
        matrix = 2 * model.penal.penalty_matrix(alpha=model.alpha)[np.ix_(order, order)]
        # The analysis rescales the weights to a mean of one.
        return matrix / np.average(self.weights[rows], weights=self.repeats[rows])


def _linear_part(model: Any) -> Any:
    """Return what `read_formula` needs of the model without its smooths."""
    data = SimpleNamespace(**vars(model.data))
    # statsmodels 0.15 renamed design_info_linear.
    data.model_spec = getattr(model, "model_spec_linear", None) or getattr(
        model, "design_info_linear", None
    )
    return SimpleNamespace(
        data=data,
        exog=None if model.exog is None else model.exog[:, : model.k_exog_linear],
        formula=getattr(model, "formula_linear", None),
    )


def _read_smooth(smoother: Any, role: str) -> Smooth:
    fitted = partial(
        Smooth,
        smoother.variable_name,
        np.asarray(smoother.x, dtype=float),
        np.asarray(smoother.basis, dtype=float),
    )
    if type(smoother) is UnivariateCubicCyclicSplines:
        return fitted(lambda values: np.array(smoother.transform(values)))
    if type(smoother) is not UnivariateBSplines:
        raise ModelError(
            f"{role} has a {type(smoother).__name__}, which cannot be evaluated at other values. "
            "Use BSplines or CyclicCubicSplines, or write a polynomial in the formula."
        )
    knots, degree = np.sort(smoother.knots), int(smoother.degree)
    if knots[degree] == knots[degree + 1] or knots[-degree - 2] == knots[-degree - 1]:
        raise ModelError(
            f"The smooth of {smoother.variable_name!r} in {role} has inner knots at the end of its "
            "range, as quantiles do when many values are tied or zero. Place them through "
            'knot_kwds, as with {"spacing": "equal"}.'
        )
    columns = np.eye(len(knots) - degree - 1)[:, 0 if smoother.include_intercept else 1 :]
    if smoother.ctransf is not None:
        columns = columns @ smoother.ctransf
    spline = BSpline(knots, columns, degree)
    return fitted(spline, partial(spline, nu=1), (knots[degree], knots[-degree - 1]))
