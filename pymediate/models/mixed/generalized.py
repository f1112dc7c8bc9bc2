"""Binomial and Poisson mixed models, as the mixedlm package fits them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pymediate.arrays import Array, triangular_root
from pymediate.design.aliasing import independent_columns
from pymediate.design.formula import Formula, build_formula, read_formula
from pymediate.design.random_terms import add_random_columns
from pymediate.errors import ModelError
from pymediate.models import links
from pymediate.models.base import Model, Use
from pymediate.models.exponential import families
from pymediate.models.exponential.newton import Likelihood
from pymediate.models.mixed import search
from pymediate.models.mixed.laplace import LaplaceRefitter
from pymediate.models.mixed.model import Grouping, MixedFit, MixedModel
from pymediate.models.mixed.rows import GroupedRows
from pymediate.sampling import Sample

FAMILIES = {"Binomial": families.Binomial(), "Poisson": families.Poisson()}
LINKS = {
    "logit": links.Logit(),
    "probit": links.Probit(),
    "cloglog": links.CLogLog(),
    "log": links.Log(),
    "identity": links.Identity(),
    "sqrt": links.Power(0.5, -np.inf),
}
# A standard error of the linear predictor that only an infinite coefficient gives.
_SEPARATED = 30
# In deviance. Differences stand in for some derivatives, so less would be lost in rounding.
_FIT_TOLERANCE = 1e-7


def is_mixedlm_fit(fit: object) -> bool:
    """Whether the mixedlm package made it, which is decided without importing that."""
    return type(fit).__module__.startswith("mixedlm.")


class GeneralizedMixedFit(MixedFit):
    """The `Fit` of a `glmer`, restated in patsy's columns, which span the same models.

    Attributes
    ----------
    modes, random_covariance, is_free
        The conditional modes as [group, term], the terms' covariance, and its free entries.
    change
        Takes coefficients of mixedlm's random terms to those of `random_columns`.
    """

    change: Array

    def __init__(self, fit: Any, role: str) -> None:
        _check_supported(fit, role)
        super().__init__(fit, role)
        matrices, design = fit.matrices, self.formula.design
        structures = matrices.random_structures
        self.observed, self.offset = matrices.y, matrices.offset
        self.family, self.link = FAMILIES[type(fit.family).__name__], LINKS[fit.family.link.name]
        written = getattr(fit, "written_model", None)
        name = structures[0].grouping_factor if written is None else written.group_name
        self.grouping = Grouping.read(name, self.formula.frame.values(name, self.formula.rows))
        if not np.array_equal(self.formula.response.fitted[:, -1], matrices.y):
            raise ModelError(
                f"The response of {role} is not a column of the numbers that were fitted. Code "
                "it as 0 and 1, or as counts, and fit the model again."
            )
        self.n_fixed = design.matrix.shape[1]
        self.coefficients = self._restate(design.matrix, matrices.X) @ fit.beta
        columns, modes, changes, start = [], [], [], 0
        for term, own in zip(fit.formula.random, structures, strict=True):
            block = slice(start, start := start + own.n_levels * own.n_terms)
            z = matrices.Z[:, block] @ np.tile(np.eye(own.n_terms), (own.n_levels, 1))
            random = self._build(term.expr, term.has_intercept).design
            changes.append(self._restate(random.matrix, z))
            self.formula, positions = add_random_columns(
                self.formula, list(random.column_names), random.matrix
            )
            by_level = fit.u[block].reshape(own.n_levels, -1)
            modes.append(by_level[own.level_indices[self.grouping.first_rows]])
            columns.append(positions)
        self.random_columns = np.concatenate(columns)
        self.modes, self.change = np.hstack(modes), block_diag(*changes)
        self.random_covariance = block_diag(*(given.cov for given in fit.VarCorr().groups.values()))
        self.is_free = block_diag(*(np.eye(own.n_terms) + own.correlated for own in structures)) > 0

    @property
    def can_refit(self) -> bool:
        """Whether the fit maximized the likelihood that `LaplaceRefitter` does."""
        structures = self.fit.matrices.random_structures
        return self.fit.nAGQ == 1 and all(own.cov_type == "us" for own in structures)

    def read_formula(self) -> Formula:
        if hasattr(self.fit, "written_model"):
            return read_formula(self.fit.written_model, self.role)
        fixed = self.fit.formula.fixed
        return self._build(fixed.terms, fixed.has_intercept)

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        if self.loses_rows(rows) and not self.can_refit:
            raise _cannot_refit(self.role, "Drop the incomplete rows from the data")
        return GeneralizedMixedModel(self, rows, use)

    def _build(self, terms: Any, has_intercept: bool) -> Formula:
        matrices = self.fit.matrices
        frame = matrices.frame
        frame = frame.copy() if isinstance(frame, pd.DataFrame) else frame.to_pandas()
        if (missing := matrices.na_info) is not None:
            frame.index = np.delete(np.arange(missing.n_original), missing.omitted_indices)
        response = self.fit.formula.response
        if (levels := matrices.response_levels) is not None:
            frame[response] = pd.Categorical(frame[response].astype(object), levels)
        elif frame[response].dtype == bool:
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
    """A `glmer` on the rows of an analysis, at the maximum of its likelihood."""

    def __init__(self, fit: GeneralizedMixedFit, rows: Array, use: Use) -> None:
        family, self.link, label = fit.family, fit.link, fit.formula.response.label
        self.design, self.grouping = fit.formula.design.take(rows), fit.grouping.take(rows)
        self.random_columns, matrix = fit.random_columns, self.design.matrix
        self.observed, self.offset = fit.observed[rows], fit.offset[rows]
        self.law = family.law(self.link, self.observed)
        self.is_probability = family.support == "binary"
        event = fit.formula.response.event
        chance = f"probability that {label} is {1 if event is None else event}"
        self.units = chance if self.is_probability else f"mean of {label}"
        likelihood, self._can_refit = Likelihood(family, self.link, self.observed), fit.can_refit
        refitter = self._summarize(fit, rows, likelihood, use)
        point, modes = self._maximum(refitter, fit, needs_refit=fit.loses_rows(rows))
        self._refitter = refitter.starting_at(point, modes)
        coefficients, departures = refitter.coefficients(point[None])[0], modes[:, 0].T
        eta = matrix @ coefficients + self.offset
        eta += refitter.rows.z.combine(modes)[:, 0]
        self.scores, self.weights = likelihood.derivatives(eta)
        if not (self.weights > 0).all():
            raise _separated(fit.role)
        spread = search.root_of(point[None, refitter.basis.shape[1] :], refitter.free)[0]
        roots = self.conditional_roots = self._conditional_roots(refitter.z_basis @ spread)
        departures = (departures + self._mode_to_mean(eta, roots)) @ refitter.z_basis.T
        extras = [0.0] * use.is_mediator
        self.params = np.concatenate([coefficients, extras, departures.T.ravel()])
        self._set_root(refitter.basis, extras)
        width = refitter.basis.shape[1]
        errors = np.linalg.norm(
            matrix @ self.joint_root[: matrix.shape[1], :width].toarray(), axis=1
        )
        is_bounded = isinstance(self.link, links.Identity | links.Power)
        if not (np.isfinite(self.params).all() and (is_bounded or errors.max() < _SEPARATED)):
            raise _separated(fit.role)

    def refitter(self, *, with_roots: bool = False) -> LaplaceRefitter:
        """Return the model in the form that the bootstrap uses; see `MixedModel`."""
        if not self._can_refit:
            raise _cannot_refit(self.design.role, 'Use method="quasi-bayes"')
        return replace(self._refitter, with_roots=with_roots)

    def _summarize(
        self, fit: GeneralizedMixedFit, rows: Array, likelihood: Likelihood, use: Use
    ) -> LaplaceRefitter:
        """Return the refitter that starts at the user's fit."""
        matrix, codes = self.design.matrix, self.grouping.codes
        origin = np.pad(fit.coefficients, (0, matrix.shape[1] - fit.n_fixed))
        modes = fit.modes[fit.grouping.codes[rows][self.grouping.first_rows]]
        fixed, z = matrix @ origin + self.offset, matrix[:, self.random_columns] @ fit.change
        eta = fixed + (z * modes[codes]).sum(axis=1)
        weights = likelihood.derivatives(eta)[1]
        columns = independent_columns(self.design, np.arange(fit.n_fixed))[0]
        if not (weights > 0).all():
            raise _separated(fit.role)
        # Only these links leave the linear predictor in the units of the response.
        unit = np.abs(eta).mean() if isinstance(self.link, links.Identity | links.Power) else 1.0
        basis = np.zeros((len(origin), len(columns)))
        root = triangular_root(matrix[:, columns], weights / weights.sum())
        basis[columns] = unit * np.linalg.inv(root)
        scale = np.sqrt(np.mean(z**2, axis=0)) / unit
        scale[scale == 0] = 1
        free = np.nonzero(np.tril(fit.is_free))
        theta = search.free_entries(fit.random_covariance * np.outer(scale, scale), free)
        return LaplaceRefitter(
            GroupedRows(likelihood, matrix @ basis, z / scale, codes),
            self.grouping.first_rows,
            weights.sum() * unit**2,
            fixed,
            free,
            np.append(np.zeros(len(columns)), theta),
            (modes * scale).T[:, None],
            basis @ np.linalg.lstsq(matrix @ basis, matrix @ origin, rcond=None)[0],
            basis,
            fit.change / scale,
            use.is_mediator,
        )

    def _maximum(
        self, refitter: LaplaceRefitter, fit: GeneralizedMixedFit, *, needs_refit: bool
    ) -> tuple[Array, Array]:
        """Return the best point and the modes there: the user's, unless they fall short."""
        given = refitter.start, refitter.modes
        if not fit.can_refit:
            return given
        counts = np.ones((1, len(self.grouping.labels)))
        (point,), found = refitter.starting_at(*given).solve(counts, _FIT_TOLERANCE)
        if not np.isfinite(point).all():
            if needs_refit:
                raise ModelError(
                    f"{fit.role} did not converge on the rows that the models share. Drop the "
                    "incomplete rows from the data, and fit both models on the rest."
                )
            return given
        if not needs_refit:
            shortfall = refitter.deviance(refitter.start) - refitter.deviance(point)
            if not shortfall > search.CONVERGED:
                return given
            self.notes = (search.stopped_short(fit.role, shortfall),)
        return point, found.departures

    def _mode_to_mean(self, eta: Array, roots: Array) -> Array:
        own = np.linalg.pinv(self._refitter.z_basis) @ roots
        covariance = (own @ own.swapaxes(1, 2)).transpose(1, 2, 0)[:, :, None]
        rows, eta = self._refitter.rows, eta[:, None]
        return rows.mode_to_mean(eta, *rows.derivatives(eta), covariance)[:, 0].T


def _in_patsy(term: Any) -> str:
    if isinstance(term, str):
        return term if term.isidentifier() else f"Q({term!r})"
    if hasattr(term, "variables"):
        return ":".join(map(_in_patsy, term.variables))
    if hasattr(term, "exponent"):
        return f"I({_in_patsy(term.name)} ** {term.exponent})"
    return _in_patsy(term.name) if hasattr(term, "name") else ""


def _cannot_refit(role: str, remedy: str) -> ModelError:
    return ModelError(
        f"{role} cannot be refitted, as it has a structured covariance or an nAGQ other than 1. "
        f"{remedy}, or fit it with the defaults."
    )


def not_whole(role: str) -> ModelError:
    """Return the error for rows that are not single trials or counts."""
    return ModelError(
        f"{role} has weights, trials or a fractional response, which a mixed model cannot "
        "have here. Fit it without weights, on one row for each trial."
    )


def _separated(role: str) -> ModelError:
    return ModelError(
        f"{role} shows separation, or has fitted means at the edge of their range. Remove the "
        "term that predicts the response perfectly, or merge its sparse categories."
    )


def _check_supported(fit: Any, role: str) -> None:
    family = getattr(fit, "family", None)
    if type(family).__name__ not in FAMILIES or fit.family.link.name not in LINKS:
        raise ModelError(
            f"{role} is from mixedlm, but is not a fitted binomial or Poisson glmer with one of "
            f"the links {', '.join(LINKS)}. For a linear mixed model, use statsmodels' mixedlm."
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
        raise not_whole(role)
    if not (fit.converged and fit.pirls_converged):
        raise ModelError(
            f"{role} did not converge. Fit it again with rescaled covariates, fewer random terms "
            "or another optimizer."
        )
