"""Binomial and Poisson mixed models, as the mixedlm package fits them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pymediate.arrays import Array, symmetric_root
from pymediate.design.aliasing import independent_columns
from pymediate.design.formula import Formula, build_formula
from pymediate.design.random_terms import add_random_columns
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Model, Refitter, Use
from pymediate.models.glm import families
from pymediate.models.glm.newton import Likelihood
from pymediate.models.mixed.model import Grouping, MixedFit, MixedModel
from pymediate.sampling import Sample

_FAMILIES = {"Binomial": families.Binomial(), "Poisson": families.Poisson()}
_LINKS = {
    "logit": links.Logit(),
    "probit": links.Probit(),
    "cloglog": links.CLogLog(),
    "log": links.Log(),
    "identity": links.Identity(),
    "sqrt": links.Power(0.5, -np.inf),
}
# A standard error of the linear predictor that only an infinite coefficient gives.
_SEPARATED = 30


def is_mixedlm_fit(fit: object) -> bool:
    """Whether the mixedlm package made it, which is decided without importing that."""
    return type(fit).__module__.startswith("mixedlm.")


class GeneralizedMixedFit(MixedFit):
    """The `Fit` of a `glmer`, restated in patsy's columns, which span the same models.

    Attributes
    ----------
    departures, spread
        The conditional modes as [group, random column], and a root of their covariance.
    """

    def __init__(self, fit: Any, role: str) -> None:
        _check_supported(fit, role)
        super().__init__(fit, role)
        matrices, design = fit.matrices, self.formula.design
        structures = matrices.random_structures
        name = structures[0].grouping_factor
        self.grouping = Grouping.read(name, self.formula.frame.values(name, self.formula.rows))
        if not np.array_equal(self.formula.response.fitted, matrices.y[:, None]):
            raise ModelError(
                f"The response of {role} is not a column of the numbers that were fitted. Code "
                "it as 0 and 1, or as counts, and fit the model again."
            )
        self.n_fixed = design.matrix.shape[1]
        self.coefficients = self._restate(design.matrix, matrices.X) @ fit.beta
        columns, departures, spreads, start = [], [], [], 0
        covariances = fit.VarCorr().groups.values()
        for term, own, given in zip(fit.formula.random, structures, covariances, strict=True):
            block = slice(start, start := start + own.n_levels * own.n_terms)
            z = matrices.Z[:, block] @ np.tile(np.eye(own.n_terms), (own.n_levels, 1))
            random = self._build(term.expr, term.has_intercept).design
            change = self._restate(random.matrix, z)
            self.formula, positions = add_random_columns(
                self.formula, list(random.column_names), random.matrix
            )
            modes = fit.u[block].reshape(own.n_levels, -1)
            departures.append(modes[own.level_indices[self.grouping.first_rows]] @ change.T)
            spreads.append(change @ symmetric_root(np.atleast_2d(given.cov)))
            columns.append(positions)
        self.random_columns = np.concatenate(columns)
        self.departures, self.spread = np.hstack(departures), block_diag(*spreads)

    def read_formula(self) -> Formula:
        fixed = self.fit.formula.fixed
        return self._build(fixed.terms, fixed.has_intercept)

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        if self.loses_rows(rows):
            raise ModelError(
                f"dropobs cannot refit {self.role}, a binomial or Poisson mixed model. Drop the "
                "incomplete rows from the data, and fit both models on the rest."
            )
        return GeneralizedMixedModel(self, rows, use)

    def _build(self, terms: Any, has_intercept: bool) -> Formula:
        matrices = self.fit.matrices
        frame = matrices.frame
        frame = frame.copy() if isinstance(frame, pd.DataFrame) else frame.to_pandas()
        if (missing := matrices.na_info) is not None:
            frame.index = np.delete(np.arange(missing.n_original), missing.omitted_indices)
        response = self.fit.formula.response
        if frame[response].dtype == bool:
            frame[response] = frame[response].astype(int)
        codes = [str(int(has_intercept)), *filter(None, map(_in_patsy, terms))]
        return build_formula(f"{_in_patsy(response)} ~ {' + '.join(codes)}", frame, self.role)

    def _restate(self, ours: Array, theirs: Array) -> Array:
        """Return the matrix that takes coefficients of `theirs` to those of `ours`."""
        change, _, rank, _ = np.linalg.lstsq(ours, theirs, rcond=None)
        error = np.abs(ours @ change - theirs).max(axis=0)
        if rank != theirs.shape[1] or (error > 1e-7 * np.abs(theirs).max(axis=0)).any():
            raise ModelError(
                f"The terms of {self.role} cannot be rebuilt from its data. Write them with "
                "columns, products and I(x**2), give each interaction its main effects, and do "
                "not change the data after fitting."
            )
        return change


class GeneralizedMixedModel(MixedModel):
    """A `glmer` on its own rows, in the order of the analysis."""

    def __init__(self, fit: GeneralizedMixedFit, rows: Array, use: Use) -> None:
        result, label = fit.fit, fit.formula.response.label
        self.design, self.grouping = fit.formula.design.take(rows), fit.grouping.take(rows)
        self.random_columns, matrix = fit.random_columns, self.design.matrix
        self.observed, self.offset = result.matrices.y[rows], result.matrices.offset[rows]
        family, self.link = _FAMILIES[type(result.family).__name__], _LINKS[result.family.link.name]
        self.law = family.law(self.link, self.observed)
        self.is_probability = family.support == "binary"
        self.units = f"probability that {label} is 1" if self.is_probability else f"mean of {label}"
        coefficients = np.pad(fit.coefficients, (0, matrix.shape[1] - fit.n_fixed))
        z = matrix[:, self.random_columns]
        eta = matrix @ coefficients + self.offset
        eta += (z * fit.departures[self.grouping.codes]).sum(axis=1)
        likelihood = Likelihood(family, self.link, self.observed)
        weights = likelihood.derivatives(eta)[1]
        if not (weights > 0).all():
            raise _separated(fit.role)
        roots = self._conditional_roots(weights, fit.spread)
        departures = fit.departures + self._mode_to_mean(likelihood, eta, roots)
        extras = [0.0] * use.is_mediator
        self.params = np.concatenate([coefficients, extras, departures.T.ravel()])
        columns, root = independent_columns(self.design, np.arange(fit.n_fixed))
        basis = np.zeros((len(coefficients), len(columns)))
        basis[columns] = np.linalg.inv(root)
        self._set_root(basis, weights, roots, extras)
        errors = np.linalg.norm(matrix @ self._root[: len(basis), : len(root)].toarray(), axis=1)
        is_bounded = isinstance(self.link, links.Identity | links.Power)
        if not (np.isfinite(self.params).all() and (is_bounded or errors.max() < _SEPARATED)):
            raise _separated(fit.role)

    def refitter(self) -> Refitter:
        raise ModelError(
            f"{self.design.role} is a binomial or Poisson mixed model, which the bootstrap does "
            'not refit. Use method="quasi-bayes".'
        )

    def _mode_to_mean(self, likelihood: Likelihood, eta: Array, roots: Array) -> Array:
        """Return the first-order distance from each group's conditional mode to its mean.

        Normal draws about the mode would overstate a count or a rare event, however many groups.
        """
        low, middle, high = (likelihood.derivatives(eta + h)[0] for h in (-1e-3, 0, 1e-3))
        third = (low - 2 * middle + high) / 1e-6
        z, covariances = self.design.matrix[:, self.random_columns], roots @ roots.swapaxes(1, 2)
        variances = np.einsum("ij,ijk,ik->i", z, covariances[self.grouping.codes], z)
        return (covariances @ self.grouping.products(z, (third * variances / 2)[:, None]))[..., 0]


def _in_patsy(term: Any) -> str:
    if isinstance(term, str):
        return term if term.isidentifier() else f"Q({term!r})"
    if hasattr(term, "variables"):
        return ":".join(map(_in_patsy, term.variables))
    if hasattr(term, "exponent"):
        return f"I({_in_patsy(term.name)} ** {term.exponent})"
    return _in_patsy(term.name) if hasattr(term, "name") else ""


def _separated(role: str) -> ModelError:
    return ModelError(
        f"{role} shows separation, or has fitted means at the edge of their range. Remove the "
        "term that predicts the response perfectly, or merge its sparse categories."
    )


def _check_supported(fit: Any, role: str) -> None:
    family = getattr(fit, "family", None)
    if type(family).__name__ not in _FAMILIES or fit.family.link.name not in _LINKS:
        raise ModelError(
            f"{role} is from mixedlm, but is not a fitted binomial or Poisson glmer with one of "
            f"the links {', '.join(_LINKS)}. For a linear mixed model, use statsmodels' mixedlm."
        )
    matrices = fit.matrices
    factors = [structure.grouping_factor for structure in matrices.random_structures]
    if len(set(factors)) != 1 or not isinstance(fit.formula.random[0].grouping, str):
        raise ModelError(
            f"{role} has {len(set(factors))} grouping factors, or a nested one. As in R, a model "
            "can have one. Keep the one that matters most."
        )
    is_binomial = type(family).__name__ == "Binomial"
    is_whole = np.isin(matrices.y, (0, 1)) if is_binomial else matrices.y % 1 == 0
    if (matrices.weights != 1).any() or not is_whole.all():
        raise ModelError(
            f"{role} has weights, trials or a fractional response, which a mixed model cannot "
            "have here. Fit it without weights, on one row for each trial."
        )
    if not (fit.converged and fit.pirls_converged):
        raise ModelError(
            f"{role} did not converge. Fit it again with rescaled covariates, fewer random terms "
            "or another optimizer."
        )
