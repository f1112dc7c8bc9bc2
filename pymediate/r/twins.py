"""The R twin of each model of an analysis: its fitter, formula and data.

Every column and level gets a name of the package's own, so no text of the user's reaches a
formula. A term that reads no variable which gets set crosses as its values. Any other transform
stays a function in R's formula, which calls back for its values.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses.arms import Variable
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.design.factors import Factor
from pymediate.design.levels import is_numeric, level_codes, observed_levels
from pymediate.design.matrix import Term
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Fit, Model
from pymediate.models.censored import SurvregFit
from pymediate.models.counts import CountFit
from pymediate.models.exponential.fit import GlmFit
from pymediate.models.mixed.generalized import GeneralizedMixedFit
from pymediate.models.mixed.group_level import GroupLevelModel
from pymediate.models.mixed.linear import LinearMixedFit
from pymediate.models.mixed.model import MixedModel
from pymediate.models.ordered import OrderedFit
from pymediate.models.quantile.model import QuantileFit
from pymediate.r.frames import pack_column

_FAMILIES = {
    "Gaussian": "gaussian",
    "binomial": "binomial",
    "Poisson": "poisson",
    "Gamma": "Gamma",
    "inverse Gaussian": "inverse.gaussian",
}
_LINKS = {
    links.Identity: "identity",
    links.Log: "log",
    links.Logit: "logit",
    links.Probit: "probit",
    links.CLogLog: "cloglog",
}
_POWERS = {0.5: "sqrt", -1.0: "inverse", -2.0: "1/mu^2"}


def no_twin(what: str) -> ModelError:
    """Return the error for an analysis that R's mediate() cannot repeat."""
    return ModelError(f"There is no R twin to compare with: {what}.")


class Names:
    """What R calls the variables that get set, and how it holds their values."""

    def __init__(self, setup: Setup) -> None:
        ((self.mediator, model, scale),) = setup.problem.mediators
        outcome = setup.problem.outcome.design
        fixed = {name: f"c{k}" for k, name in enumerate(setup.arms.covariates)}
        self.in_r = {setup.treat: "t", self.mediator: "m", **fixed}
        self.levels: dict[str, list[Any]] = {}
        for name in self.in_r:
            variable = Variable(name, [model.design, outcome])
            if variable.is_categorical:
                self.levels[name] = variable.levels()
        self.is_binary = model.law.support == "binary"
        if self.is_binary or (model.law.support == "finite" and self.mediator in self.levels):
            self.levels[self.mediator] = scale.column(np.unique(model.observed)).tolist()
        # As log(m) is when both models use it, which R then takes for the mediator.
        own, *others = outcome.factors_of(self.mediator)
        is_response = np.array_equal(own.fitted, model.observed[:, None]) and not others
        self.response_code = own.code if is_response else None
        self.is_transformed = not (is_response or self.mediator in self.levels) and (
            model.law.support != "finite"
            and not np.array_equal(outcome.data[self.mediator], model.observed)
        )

    def value(self, name: str, value: Any) -> Any:
        """Return one value as R holds it."""
        return _label(self.levels[name].index(value)) if name in self.levels else float(value)

    def column(self, name: str, column: Any) -> Any:
        """Return a column as R holds it. R's bootstrap needs a binary mediator as 0 and 1."""
        if name not in self.levels:
            return np.asarray(column, dtype=float)
        codes = level_codes(column, self.levels[name])
        return codes * 1.0 if name == self.mediator and self.is_binary else _categories(codes)


def _label(code: int) -> str:
    return f"l{code:06d}"


def _categories(codes: Array) -> Any:
    used, positions = np.unique(codes, return_inverse=True)
    return pd.Categorical.from_codes(positions, pd.Index([_label(code) for code in used]))


@dataclass
class _Writer:
    """Writes a model's terms, and collects the columns and functions that they name."""

    model: Model
    names: Names
    side: str
    columns: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)

    def term(self, term: Term) -> str:
        return ":".join(self._factor(code) for code, _ in term.parts) or "1"

    def _factor(self, code: str) -> str:
        factors, names = self.model.design.factors, self.names
        factor, number = factors[code], list(factors).index(code)
        if factor.variables.isdisjoint(names.in_r):
            if factor.levels is not None:
                self.columns[f"x{number}"] = _categories(factor.fitted)
                return f"x{number}"
            own = {f"x{number}_{k}": column for k, column in enumerate(factor.fitted.T)}
            self.columns |= own
            return f"({' + '.join(own)})"
        if code == names.response_code:
            self.columns["m"] = factor.fitted[:, 0]
            return "m"
        inputs = sorted(factor.variables, key=str)
        arguments = [self._variable(name) for name in inputs]
        if len(inputs) == 1 and self._is_the_column(factor, inputs[0]):
            return arguments[0]
        function = f"pymediate_{self.side}{number}"
        self.functions[function] = {
            "evaluate": self._callback(factor, inputs),
            "n_levels": len(factor.levels or ()),
        }
        return f"{function}({', '.join(arguments)})"

    def _variable(self, name: str) -> str:
        data = self.model.design.data
        column, known = data[name], self.names.in_r.get(name)
        if known is not None:
            self.columns[known] = self.names.column(name, column)
            return known
        known, levels = f"v{list(data).index(name)}", self._levels(name)
        self.columns[known] = column if levels is None else level_codes(column, levels) * 1.0
        return known

    def _levels(self, name: str) -> list[Any] | None:
        column = self.model.design.data[name]
        if name in self.names.in_r:
            return self.names.levels.get(name)
        return None if is_numeric(column) else observed_levels(column)

    def _is_the_column(self, factor: Factor, name: str) -> bool:
        levels = self._levels(name)
        if factor.levels is not None:
            return levels is not None and len(np.unique(factor.fitted)) == len(levels)
        if levels is not None and len(levels) == 2:
            # Any one function of two values spans what their indicator does.
            return factor.fitted.shape[1] == 1
        column = self.columns[self.names.in_r[name]]
        return is_numeric(column) and np.array_equal(factor.fitted, column[:, None])

    def _callback(self, factor: Factor, inputs: list[str]) -> Callable[..., Array]:
        data, examples = self.model.design.data, {}
        for name in inputs:
            if (levels := self._levels(name)) is not None:
                codes = level_codes(data[name], levels)
                examples[name] = data[name][np.unique(codes, return_index=True)[1]]

        def evaluate(*columns: Array) -> Array:
            return factor.evaluate(
                {
                    name: examples[name][column.astype(int)] if name in examples else column
                    for name, column in zip(inputs, columns, strict=True)
                }
            )

        return evaluate


def write_twin(fit: Fit, rows: Array, model: Model, names: Names, setup: Setup) -> dict[str, Any]:
    """Return what `fit_twin` takes in R. `rows` are those of the analysis among the fit's."""
    is_mediator, width = model is not setup.problem.outcome, len(fit.formula.order)
    sample, writer = setup.uncertainty.sample, _Writer(model, names, "m" if is_mediator else "y")
    as_fitted = model.of_groups if isinstance(model, GroupLevelModel) else model
    fitter, options = _fitter(fit, rows, as_fitted)
    response = "m" if is_mediator and not names.is_transformed else "y"
    terms = [writer.term(term) for term in model.design.terms if term.columns.start < width]
    if "1" not in terms and fitter != "polr":
        terms.append("0")
    columns = writer.columns
    for name in setup.arms.covariates.keys() - model.design.data.keys():
        other = next(m.design for m in setup.problem.models if name in m.design.data)
        columns[names.in_r[name]] = names.column(name, other.data[name])
    # R's mediate() finds variables in the model frame, where subtracting one keeps it.
    kept = "".join(f" - {name}" for name in columns if name not in terms and name[0] != "x")
    columns[response] = (
        _categories(model.observed.astype(int)) if fitter == "polr" else model.observed
    )
    if fitter == "survreg":
        events = fit.fit.model.event
        columns["seen"] = np.ones(len(rows)) if events is None else events[rows]
        response = f"Surv({response})" if is_mediator else f"Surv({response}, seen)"
    if model.offset.any():
        columns["o"] = model.offset
        terms.append("offset(o)")
    if isinstance(model, MixedModel):
        columns["g"] = model.grouping.codes + 1.0
        terms.append(f"({_random_terms(fit, model, writer)} | g)")
    if sample.is_weighted:
        columns["w"] = sample.weights
    repeated = np.repeat(np.arange(len(rows)), sample.repeats.astype(int))
    if as_fitted is not model:
        if np.ptp(fit.weights):
            raise no_twin("R's mediate() wants the same weights for the groups and their members")
        groups = np.asarray(setup.problem.outcome.groups)
        columns["g"], repeated = groups + 1.0, np.unique(groups, return_index=True)[1]
    return {
        "fitter": fitter,
        "options": options,
        "formula": f"{response} ~ {' + '.join(dict.fromkeys(terms))}{kept}",
        "names": list(columns),
        "columns": [pack_column(column[repeated], name) for name, column in columns.items()],
        "functions": writer.functions,
        "matrix": model.design.matrix[repeated, :width],
    }


def _random_terms(fit: Any, model: MixedModel, writer: _Writer) -> str:
    terms = [t for t in model.design.terms if t.columns.start in model.random_columns]
    if not fit.is_free.all():
        raise no_twin(f"{fit.role} has uncorrelated random terms, on which R's mediate() stops")
    written = dict.fromkeys(map(writer.term, terms))
    return " + ".join([*written, *["0"] * ("1" not in written)])


def _fitter(fit: Fit, rows: Array, model: Any) -> tuple[str, dict[str, Any]]:
    """Return R's fitter and its options. The kinds are those that R's mediate() takes."""
    if isinstance(fit, GlmFit) and model.family.name in _FAMILIES:
        if fit.formula.response.successes is not None:
            raise no_twin(f"{fit.role} counts successes in trials, which R takes for weights")
        family, link = _FAMILIES[model.family.name], _link(fit, model.link)
        penalty = fit.penalty(rows)
        if (family, link) == ("gaussian", "identity") and penalty is None:
            return "lm", {}
        is_quasi = model.has_free_scale and not model.family.has_dispersion
        mean = model.link.mean(model.design.matrix @ model.params[model.layout()[0]] + model.offset)
        options = {"family": "quasi" * is_quasi + family, "link": link, "start": mean.mean()}
        return ("glm", options) if penalty is None else ("gam", options | {"penalty": penalty})
    if isinstance(fit, CountFit) and model.n_indices is None:
        return "glm.nb", {}
    if isinstance(fit, OrderedFit):
        return "polr", {"method": _link(fit, model.link.distribution).replace("logit", "logistic")}
    if isinstance(fit, SurvregFit):
        return "survreg", {"dist": fit.fit.model.dist}
    if isinstance(fit, QuantileFit):
        return "rq", {"tau": fit.fit.q}
    if isinstance(fit, LinearMixedFit):
        return "lmer", {"REML": bool(fit.fit.reml)}
    if isinstance(fit, GeneralizedMixedFit):
        return "glmer", {"family": _FAMILIES[fit.family.name], "link": _link(fit, model.link)}
    raise no_twin(
        f"R's mediate() takes no model like {fit.role}. Those that can be compared are lm, glm, "
        "glm.nb, gam, polr, survreg, rq, lmer and glmer"
    )


def _link(fit: Fit, link: links.Link) -> str:
    name = _LINKS.get(type(link))
    if isinstance(link, links.Power):
        name = _POWERS.get(link.power)
    # This link is symmetric, so modelling the other level leaves it as it is.
    inner = link.original if isinstance(link, links.Mirrored) else link
    if isinstance(inner, links.Wrapped) and type(inner.original).__name__.lower() == "cauchy":
        name = "cauchit"
    if name is None:
        raise no_twin(f"R's families lack the link of {fit.role}")
    return name
