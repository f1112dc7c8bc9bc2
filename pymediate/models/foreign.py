"""Models that another program has fitted, restated for the adapters of their families."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import block_diag
from statsmodels.discrete.discrete_model import NegativeBinomial
from statsmodels.genmod import families as sm_families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import WLS

from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import dependent_columns
from pymediate.design.formula import Formula
from pymediate.errors import ModelError, listing
from pymediate.models.base import Fit
from pymediate.models.censored import SurvregFit
from pymediate.models.counts import CountFit
from pymediate.models.exponential.fit import GlmFit
from pymediate.models.exponential.model import root_of_penalty
from pymediate.models.fitters.censored import Survreg
from pymediate.models.fitters.linear import LINKS
from pymediate.models.fitters.ordered import METHODS
from pymediate.models.mixed import generalized
from pymediate.models.mixed.linear import LinearMixedFit
from pymediate.models.mixed.model import Grouping, MixedFit
from pymediate.models.ordered import OrderedFit
from pymediate.models.quantile.model import QuantileFit

T = TypeVar("T")

_FAMILIES = {
    "gaussian": sm_families.Gaussian,
    "binomial": sm_families.Binomial,
    "quasibinomial": sm_families.Binomial,
    "poisson": sm_families.Poisson,
    "quasipoisson": sm_families.Poisson,
    "Gamma": sm_families.Gamma,
    "inverse.gaussian": sm_families.InverseGaussian,
    "negative.binomial": sm_families.NegativeBinomial,
}
_DURATIONS = {name: name for name in ("weibull", "exponential", "lognormal", "loglogistic")}
_DURATIONS |= {"gaussian": "gaussian", "loggaussian": "lognormal"}


@dataclass(frozen=True, eq=False, repr=False)
class ForeignFit:
    """A fit as its formula and plain numbers.

    Attributes
    ----------
    kind
        One of `_ADAPTERS`, which go by the names of R's fitters.
    details
        What that kind needs besides, such as a family, thresholds or a penalty.
    """

    kind: str
    formula: Formula
    coefficients: Array
    offset: Array
    weights: Array
    details: Mapping[str, Any]

    def adapt(self, role: str) -> Fit:
        """Return the adapter of its family. Messages call the model `role`."""
        formula = replace(self.formula, design=replace(self.formula.design, role=role))
        fit = _ADAPTERS[self.kind](replace(self, formula=formula), role)
        fit.weights = self.weights
        return fit

    @property
    def model(self) -> Any:
        """The statsmodels model of an unpenalized GLM, by which analyses that need one know it."""
        is_plain = self.kind in ("lm", "glm") and "penalty" not in self.details
        return self.adapt(self.formula.design.role).fit.model if is_plain else self

    def choose(self, detail: str, choices: Mapping[str, T]) -> T:
        """Return what a named detail stands for, or raise if it is not supported."""
        if self.details[detail] not in choices:
            raise ModelError(
                f"{self.formula.design.role} has the {detail} {self.details[detail]!r}, which is "
                f"not supported. Use one of {listing(choices)}."
            )
        return choices[self.details[detail]]

    @property
    def observed(self) -> Array:
        """The response. Of a factor's levels, all but the first count as a success."""
        response = self.formula.response
        return 1 - response.fitted[:, 0] if response.labels else response.fitted.squeeze()

    def as_results(self, model: Any, extras: Any = (), **others: Any) -> Any:
        """Return what the adapters read of a statsmodels result."""
        params = np.append(self.coefficients, extras)
        return SimpleNamespace(model=model, params=params, foreign=self, **others)


class _GivenFormula(Fit):
    def read_formula(self) -> Formula:
        formula: Formula = self.fit.foreign.formula
        return formula


class _Glm(_GivenFormula, GlmFit):
    def penalty(self, rows: Array) -> Array | None:
        matrix = self.fit.foreign.details.get("penalty")
        # The analysis rescales the weights to a mean of one.
        return None if matrix is None else matrix / self.weights[rows].mean()


class _Counts(_GivenFormula, CountFit):
    pass


class _Ordered(_GivenFormula, OrderedFit):
    pass


class _Duration(_GivenFormula, SurvregFit):
    pass


class _Quantile(_GivenFormula, QuantileFit):
    pass


class _Mixed(_GivenFormula, MixedFit):
    """Takes the place of the constructors that read statsmodels' and mixedlm's results."""

    def __init__(self, fit: Any, role: str) -> None:
        Fit.__init__(self, fit, role)
        details = fit.foreign.details
        self.grouping = Grouping.read(details["group_name"], details["groups"])
        self.random_columns = details["columns"]
        self.is_free = block_diag(*map(np.ones_like, details["covariances"])) > 0


class _LinearMixed(_Mixed, LinearMixedFit):
    def __init__(self, foreign: ForeignFit, role: str) -> None:
        model, details = SimpleNamespace(endog=foreign.observed), foreign.details
        super().__init__(foreign.as_results(model, reml=details["is_reml"]), role)
        self.relative_covariance = block_diag(*details["covariances"])


class _GeneralizedMixed(_Mixed, generalized.GeneralizedMixedFit):
    def __init__(self, foreign: ForeignFit, role: str) -> None:
        super().__init__(foreign.as_results(None), role)
        self.family = foreign.choose(
            "family", {name.lower(): family for name, family in generalized.FAMILIES.items()}
        )
        self.link = foreign.choose("link", generalized.LINKS)
        self.observed, self.offset = foreign.observed, foreign.offset
        if self.observed.ndim > 1 or (self.observed % 1).any():
            raise generalized.not_whole(role)
        self.coefficients, self.n_fixed = foreign.coefficients, len(foreign.coefficients)
        self.modes = foreign.details["modes"][self.grouping.first_rows]
        self.random_covariance = block_diag(*foreign.details["covariances"])
        self.change = np.eye(len(self.random_columns))

    @property
    def can_refit(self) -> bool:
        return bool(self.fit.foreign.details["is_laplace"])


def _linear(foreign: ForeignFit, role: str) -> Fit:
    if foreign.formula.response.labels:
        raise ModelError(f"{role} is a linear model of a factor. Use a binomial or ordered model.")
    matrix = foreign.formula.design.matrix
    if foreign.offset.any():
        model = GLM(foreign.observed, matrix, offset=foreign.offset)
    else:
        model = WLS(foreign.observed, matrix, hasconst=False)
    return _Glm(foreign.as_results(model, scale=np.nan), role)


def _identified(foreign: ForeignFit) -> ForeignFit:
    """Hold at zero each smooth's column that others span, as `t` does one of `s(m, by = t)`."""
    matrix, penalty = foreign.formula.design.matrix, foreign.details["penalty"]
    root = triangular_root(np.vstack([matrix, root_of_penalty(penalty)]))
    is_held = np.isin(np.arange(len(root)), dependent_columns(root))
    is_held[: int(foreign.details["n_parametric"].item())] = False
    if not is_held.any():
        return foreign
    coefficients = np.zeros(len(root))
    coefficients[~is_held] = np.linalg.lstsq(root[:, ~is_held], root @ foreign.coefficients, None)[
        0
    ]
    penalty = penalty + np.diag(is_held * np.square(matrix).sum(axis=0))
    return replace(
        foreign, coefficients=coefficients, details={**foreign.details, "penalty": penalty}
    )


def _generalized(foreign: ForeignFit, role: str) -> Fit:
    foreign = _identified(foreign) if "penalty" in foreign.details else foreign
    details, link = foreign.details, foreign.choose("link", LINKS)()
    alpha = {"alpha": details["alpha"].item()} if "alpha" in details else {}
    family = foreign.choose("family", _FAMILIES)(link, check_link=False, **alpha)
    # Only whether the scale is one is read, and any other is estimated again.
    scale = np.nan if details["family"].startswith("quasi") else 1
    matrix = foreign.formula.design.matrix
    model = GLM(foreign.observed, matrix, family, foreign.offset, hasconst=False)
    return _Glm(foreign.as_results(model, scale=scale, converged=details["converged"]), role)


def _negative_binomial(foreign: ForeignFit, role: str) -> Fit:
    foreign.choose("link", {"log": None})
    model = NegativeBinomial(foreign.observed, foreign.formula.design.matrix, offset=foreign.offset)
    return _Counts(foreign.as_results(model, foreign.details["alpha"]), role)


def _ordered(foreign: ForeignFit, role: str) -> Fit:
    formula, cuts = foreign.formula, foreign.details["thresholds"]
    codes, distribution = formula.response.fitted.argmax(axis=1), foreign.choose("method", METHODS)
    if len(np.unique(codes)) <= len(cuts):
        raise ModelError(f"The response of {role} has unused levels. Drop them and fit it again.")
    model = OrderedModel(codes, formula.design.matrix, foreign.offset, distribution)
    return _Ordered(foreign.as_results(model, [cuts[0], *np.log(np.diff(cuts))]), role)


def _duration(foreign: ForeignFit, role: str) -> Fit:
    model = Survreg(foreign.observed, foreign.formula.design.matrix)
    model.dist, model.event = foreign.choose("dist", _DURATIONS), foreign.details["event"]
    return _Duration(foreign.as_results(model, foreign.details["log_scale"]), role)


def _quantile(foreign: ForeignFit, role: str) -> Fit:
    model = SimpleNamespace(endog=foreign.observed)
    return _Quantile(foreign.as_results(model, q=foreign.details["tau"].item()), role)


_ADAPTERS: dict[str, Callable[[ForeignFit, str], Fit]] = {
    "lm": _linear,
    "glm": _generalized,
    "negbin": _negative_binomial,
    "polr": _ordered,
    "survreg": _duration,
    "rq": _quantile,
    "lmer": _LinearMixed,
    "glmer": _GeneralizedMixed,
}
