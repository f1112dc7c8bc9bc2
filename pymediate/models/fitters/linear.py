"""R's `lm` and `glm`."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from pymediate.design.aliasing import independent_columns
from pymediate.design.dialect.translation import Translation
from pymediate.design.formula import read_formula
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError, DataError
from pymediate.models.fitters.inputs import choose, from_formula, read_call
from pymediate.models.fitters.offsets import asking_for_offset

# Each family with its default link.
_FAMILIES = {
    "gaussian": (families.Gaussian, "identity"),
    "binomial": (families.Binomial, "logit"),
    "poisson": (families.Poisson, "log"),
    "gamma": (families.Gamma, "inverse"),
    "inversegaussian": (families.InverseGaussian, "1/mu^2"),
    "quasibinomial": (families.Binomial, "logit"),
    "quasipoisson": (families.Poisson, "log"),
}
LINKS = {
    "identity": families.links.Identity,
    "logit": families.links.Logit,
    "probit": families.links.Probit,
    "cloglog": families.links.CLogLog,
    "cauchit": families.links.Cauchy,
    "log": families.links.Log,
    "sqrt": families.links.Sqrt,
    "inverse": families.links.InversePower,
    "1/mu^2": families.links.InverseSquared,
}
# statsmodels cuts singular values off at 1e-15 of the largest.
_MOST_CONDITION = 2e14
_WITH_LINK = re.compile(r"""\s*([\w. ]+?)\s*\(\s*(?:link\s*=\s*)?["']?([^"']*?)["']?\s*\)\s*""")


def lm(formula: str, data: Any, *, weights: Any = None, offset: Any = None) -> Any:
    """Fit a linear model from an R formula.

    Parameters
    ----------
    formula, data
        In R's dialect. Rows with missing values are dropped, and then unused levels.
    weights, offset
        Each a column's name or a vector.

    Returns
    -------
    statsmodels' OLS or WLS result, or with an offset that of a Gaussian GLM.

    Examples
    --------
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> list(lm("depress2 ~ factor(treat) + age + I(age^2)", jobs).params.index)
    ['Intercept', 'factor(treat)[T.1]', 'age', 'I(age ** 2)']
    """
    return least_squares(formula, data, weights, callers_names(), offset)


def least_squares(
    formula: str, data: Any, weights: Any, names: Mapping[str, Any], offset: Any = None
) -> Any:
    """Return the fit of `lm`, for a formula that sees `names`."""
    given = {"weights": weights, "offset": offset}
    found, vectors = read_call(formula, data, names, given, allowed=["offset"])
    if "offset" in vectors:
        return _fit_glm(found, names, vectors, families.Gaussian(), is_quasi=False)
    kind = WLS if vectors else OLS
    model = _solvable(from_formula(kind, found.formula, found.frame, names, **vectors))
    model.df_resid -= np.count_nonzero(model.weights == 0)
    return model.fit()


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    link: str | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
) -> Any:
    """Fit a generalized linear model from an R formula.

    Parameters
    ----------
    formula, data
        In R's dialect. A binomial response is 0 and 1, truth values, a factor whose first level
        is failure, a proportion with `weights`, or `cbind(successes, failures)`.
    family, link
        R's names, as in "binomial" and "probit", or together as "binomial(link = 'probit')".
        A statsmodels family also does.
    weights, offset
        Each a column's name or a vector.

    Returns
    -------
    statsmodels' GLM result.

    Examples
    --------
    >>> import pymediate
    >>> fit = glm("work1 ~ treat", pymediate.datasets.load("jobs"), "binomial", "probit")
    >>> round(float(fit.params["treat"]), 4)
    0.1615
    """
    names, is_quasi = callers_names(), False
    if not isinstance(family, families.Family):
        name, link = read_family(family, link)
        family, is_quasi = _FAMILIES[name][0](LINKS[link]()), "quasi" in name
    elif link is not None:
        raise ArgumentError("A statsmodels family has its own link. Leave link out.")
    found, vectors = read_call(
        formula,
        data,
        names,
        {"weights": weights, "offset": offset},
        response="event" if isinstance(family, families.Binomial) else "number",
        allowed=["offset"],
    )
    return _fit_glm(found, names, vectors, family, is_quasi=is_quasi)


def probit_regression(formula: str, data: Any, weights: Any, names: Mapping[str, Any]) -> Any:
    """Return the fit of `glm` with a probit link, for a formula that sees `names`."""
    given = {"weights": weights}
    found, vectors = read_call(formula, data, names, given, response="event", allowed=["offset"])
    return _fit_glm(found, names, vectors, families.Binomial(LINKS["probit"]()), is_quasi=False)


def read_family(family: Any, link: str | None) -> tuple[str, str]:
    """Return the names of a family and its link, from any of R's spellings."""
    if match := _WITH_LINK.fullmatch(str(family)):
        if match[2] and link not in (None, match[2]):
            raise ArgumentError(f"link={link!r} contradicts family={family!r}. Pass only one.")
        family, link = match[1], match[2] or link
    name = choose("family", family, _FAMILIES)
    link = _FAMILIES[name][1] if link is None else link
    return name, link if link == "1/mu^2" else choose("link", link, LINKS)


def identified(model: Any) -> Any:
    """Return the model, unless it has aliased columns, whose coefficients R gives as NA."""
    independent_columns(read_formula(model, "The model").design)
    return model


def _solvable(model: Any) -> Any:
    """Return the model, if it is identified and statsmodels' least squares can see that."""
    _, root = independent_columns(read_formula(model, "The model").design)
    if root.size and np.linalg.cond(root) > _MOST_CONDITION:
        raise DataError(
            "The model's columns differ so much in size that statsmodels would take some for "
            "collinear, and give wrong coefficients. Center and rescale the largest and the "
            "smallest, as with scale(x) or poly(x, 3)."
        )
    return model


def _fit_glm(
    found: Translation,
    names: Mapping[str, Any],
    vectors: dict[str, Any],
    family: Any,
    *,
    is_quasi: bool,
) -> Any:
    vectors = {name.replace("weights", "var_weights"): v for name, v in vectors.items()}
    with warnings.catch_warnings():
        # Of R's default links, that they can give a negative mean.
        warnings.filterwarnings("ignore", "The .* link function does not respect the domain")
        model = from_formula(GLM, found.formula, found.frame, names, family=family, **vectors)
    high = 1 if isinstance(family, families.Binomial) else np.inf
    low = -np.inf if isinstance(family, families.Gaussian) else 0
    is_positive = isinstance(family, families.Gamma | families.InverseGaussian)
    if not low <= model.endog.min() <= model.endog.max() <= high or (
        is_positive and not model.endog.all()
    ):
        raise DataError(
            f"The response runs from {model.endog.min():g} to {model.endog.max():g}, which the "
            f"{type(family).__name__} family cannot have. Recode it, or use another family."
        )
    # As in R, a row of no weight adds no degree of freedom.
    model.df_resid -= np.count_nonzero(model.var_weights == 0)
    # The deviance of large counts is a small difference of large terms, and never settles further.
    total = np.sum(model.var_weights * model.n_trials * model.endog) * (
        low == 0 and not is_positive
    )
    fit = _solvable(model).fit(tol=1e-12 * np.mean(model.var_weights) + 1e-15 * total, rtol=1e-13)
    if is_quasi:
        # statsmodels' own scale="X2" leaves out the numbers of trials.
        fit._results.scale = fit.pearson_chi2 / fit.df_resid
    return asking_for_offset(fit) if "offset" in vectors else fit
