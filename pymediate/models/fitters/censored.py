"""Tobit and parametric survival regression."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from statsmodels.base.model import (
    GenericLikelihoodModel,
    GenericLikelihoodModelResults,
    LikelihoodModelResults,
    LikelihoodResultsWrapper,
)

from pymediate.arrays import Array
from pymediate.design.aliasing import independent_columns
from pymediate.design.formula import read_formula
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError, DataError, look_up
from pymediate.models.fitters.inputs import choose, from_formula, read_call
from pymediate.models.likelihood.model import LikelihoodModel
from pymediate.models.location_scale import (
    CensoredScores,
    Error,
    Extreme,
    Logistic,
    Normal,
    clipped_normal_mean,
    scale_of,
)
from pymediate.sampling import Sample

_ERRORS: dict[str, Error] = {
    "weibull": Extreme(),
    "exponential": Extreme(),
    "lognormal": Normal(),
    "loglogistic": Logistic(),
    "gaussian": Normal(),
}


class CensoredModel(GenericLikelihoodModel):  # type: ignore[misc]
    """The parameters are the coefficients and then, if it is estimated, the log of the scale."""

    weights: Array | None = None
    has_scale = True
    _formula_max_endog = 1

    def scores(self, rows: Any = slice(None)) -> CensoredScores:
        """Return the likelihood of some of the rows."""
        raise NotImplementedError

    def loglikeobs(self, params: Array) -> Array:
        width = self.exog.shape[1]
        eta, extras = (self.exog @ params[:width])[None, None], params[None, width:]
        by_row = self.scores().log_likelihood(eta, extras)[0] + self._log_jacobian()
        return by_row if self.weights is None else by_row * self.weights

    def fit(self) -> Any:
        """Maximize the likelihood. As in R, the covariance takes weights for numbers of cases."""
        formula, scores = read_formula(self, "The model"), self.scores()
        design, n_rows = formula.design, len(formula.rows)
        weights = np.ones(n_rows) if self.weights is None else self.weights
        if not (scores.side == 0).any():
            raise DataError(
                "Every response is censored, so there is nothing to fit. Check the limits."
            )
        kept, start = independent_columns(design)[0], np.zeros(design.matrix.shape[1])
        start[kept] = np.linalg.lstsq(design.matrix[:, kept], scores.observed, rcond=None)[0]
        log_scale = np.log([np.std(scores.observed - design.matrix @ start)] * self.has_scale)
        sample = Sample(weights / weights.mean(), np.ones(n_rows))
        with np.errstate(all="ignore"):
            found = LikelihoodModel(design, scores, start[None], log_scale, sample, is_refit=True)
        order = np.append(np.argsort(formula.order), np.arange(len(start), len(found.params)))
        root = found.covariance_root("model", sample)[order] / np.sqrt(weights.mean())
        if len(self.exog_names) < len(order):
            self._set_extra_params_names(["Log(scale)"])
        self.df_model = len(start) - self.k_constant
        self.df_resid = n_rows - len(order)
        fitted = LikelihoodModelResults(self, found.params[order], root @ root.T)
        results = GenericLikelihoodModelResults(self, fitted)
        results.scale_estimate = float(scale_of(found.extras[None]).item())
        return LikelihoodResultsWrapper(results)

    def predict(self, params: Array, exog: Any = None, which: str = "mean") -> Array:
        """Return the mean response, or with which="linear" the linear predictor."""
        exog, params = np.asarray(self.exog if exog is None else exog), np.asarray(params)
        eta, extras = exog @ params[: exog.shape[1]], params[None, exog.shape[1] :]
        is_mean = look_up("which", which, {"mean": True, "linear": False})
        return self._mean(eta, scale_of(extras)[0]) if is_mean else eta

    def _mean(self, eta: Array, scale: Array) -> Array:
        raise NotImplementedError

    def _log_jacobian(self) -> Array | float:
        return 0.0


class Tobit(CensoredModel):
    """A normal response that is held between `lower` and `upper`."""

    lower: float
    upper: float

    def scores(self, rows: Any = slice(None)) -> CensoredScores:
        observed = np.asarray(self.endog, dtype=float)[rows]
        # Within rounding, as when the column is single precision.
        at_lower, at_upper = (
            np.isclose(observed, v, rtol=1e-7, atol=0) for v in (self.lower, self.upper)
        )
        beyond = ((observed < self.lower) & ~at_lower) | ((observed > self.upper) & ~at_upper)
        if beyond.any():
            raise DataError(
                f"{beyond.sum()} responses lie outside the limits {self.lower:g} and "
                f"{self.upper:g}. Pass the right lower and upper (or inf), or clip the column."
            )
        return CensoredScores(Normal(), observed, at_upper.astype(int) - at_lower)

    def _mean(self, eta: Array, scale: Array) -> Array:
        return clipped_normal_mean(eta, scale, self.lower, self.upper)


class Survreg(CensoredModel):
    """A time that may be censored on the right."""

    dist: str
    event: Array | None = None

    @property
    def has_scale(self) -> bool:  # type: ignore[override]
        return self.dist != "exponential"

    @property
    def error(self) -> Error:
        """The distribution of the standardized time, or of its log."""
        return _ERRORS[self.dist]

    def scores(self, rows: Any = slice(None)) -> CensoredScores:
        times = np.asarray(self.endog, dtype=float)[rows]
        side = np.zeros(len(times)) if self.event is None else 1 - self.event[rows]
        if self.dist != "gaussian" and times.min() <= 0:
            raise DataError(
                f"A {self.dist} model needs times above zero, and {(times <= 0).sum()} are not. "
                "Remove those rows, or give them a small time."
            )
        return CensoredScores(self.error, times if self.dist == "gaussian" else np.log(times), side)

    def _mean(self, eta: Array, scale: Array) -> Array:
        if self.dist == "loglogistic" and scale >= 1:
            return np.full(len(eta), np.inf)
        return eta if self.dist == "gaussian" else np.exp(eta) * self.error.mean_of_exp(scale)

    def _log_jacobian(self) -> Array | float:
        scores = self.scores()
        return 0.0 if self.dist == "gaussian" else -scores.observed * (scores.side == 0)


def tobit(
    formula: str, data: Any, *, lower: float = 0, upper: float = np.inf, weights: Any = None
) -> Any:
    """Fit a normal regression whose response is censored at either limit or both.

    Parameters
    ----------
    formula, data
        In R's dialect or patsy's. Rows with missing values are dropped.
    lower, upper
        The limits. Pass -inf or inf for none.
    weights
        Sampling weights: a column's name or a vector.

    Returns
    -------
    A statsmodels result. `params` ends with the log of the scale, and `predict` gives the mean of
    the observed response.

    Examples
    --------
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> fit = tobit("depress2 ~ treat + job_seek", jobs, lower=1)
    >>> list(fit.params.index)
    ['Intercept', 'treat', 'job_seek', 'Log(scale)']
    """
    lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
    if not (isinstance(lower, Real) and isinstance(upper, Real) and float(lower) < float(upper)):
        raise ArgumentError(
            f"lower must be below upper, each one number; got {lower!r} and {upper!r}."
        )
    return censored_regression(
        formula, data, (float(lower), float(upper)), weights, callers_names()
    )


def censored_regression(
    formula: str, data: Any, limits: tuple[float, float], weights: Any, names: Mapping[str, Any]
) -> Any:
    """Return the fit of `tobit`, for a formula that sees `names`."""
    found, vectors = read_call(formula, data, names, {"weights": weights}, is_polynomial=False)
    model = from_formula(Tobit, found.formula, found.frame, names, **vectors)
    model.lower, model.upper = limits
    return model.fit()


def survreg(
    formula: str, data: Any, *, event: Any = None, dist: str = "weibull", weights: Any = None
) -> Any:
    """Fit an accelerated failure time model, as R's `survival::survreg` does.

    Parameters
    ----------
    formula, data
        In R's dialect or patsy's, with the time or `Surv(time, event)` as the response. Rows
        with missing values are dropped.
    event
        A column's name or a vector: 1 or True where the event was seen. By default it always was.
    dist
        "weibull", "exponential", "lognormal", "loglogistic" or "gaussian".
    weights
        Sampling weights: a column's name or a vector.

    Returns
    -------
    A statsmodels result. `params` ends with the log of the scale, unless that is exponential,
    and `predict` gives the mean time.
    """
    name = choose("dist", dist, _ERRORS)
    names, given = callers_names(), {"event": event, "weights": weights}
    found, vectors = read_call(formula, data, names, given, response="time", is_polynomial=False)
    model = from_formula(Survreg, found.formula, found.frame, names, **vectors)
    model.dist = name
    return model.fit()
