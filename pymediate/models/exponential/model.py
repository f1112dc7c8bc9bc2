"""A generalized linear model on the rows of an analysis: its checks and its covariances."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pymediate.arrays import Array, symmetric_root, triangular_root
from pymediate.design.aliasing import dependent_columns, independent_columns
from pymediate.design.matrix import Design
from pymediate.errors import ModelError
from pymediate.models.base import Model
from pymediate.models.covariance import check_enough_rows, check_finite, residual_factor
from pymediate.models.exponential.newton import Likelihood, NewtonRefitter, Penalty
from pymediate.sampling import Sample

# In standard errors: how far from the maximum an optimizer may have stopped.
_CONVERGED = 0.05


class GeneralizedLinearModel(Model):
    """The `Model` behind OLS, WLS, GLM, Logit, Probit, Poisson and GLMGam fits.

    Parameters
    ----------
    trials
        The number of binomial trials in each row, or ones.
    has_free_scale
        Whether the fit estimated a dispersion for its covariance.
    is_least_squares
        Whether R would hold the fit as an `lm`, whose clustered covariance has one more factor.
    fitted_covariance
        Returns the fit's own covariance matrix.
    needs_refit
        Whether `coefficients` come from more rows than these.
    penalty
        The matrix P, if the fit minimized the deviance plus b'Pb. It counts as information.

    Attributes
    ----------
    shortfall
        How far the coefficients lie from the maximum, in standard errors.
    """

    def __init__(
        self,
        design: Design,
        likelihood: Likelihood,
        coefficients: Array,
        sample: Sample,
        *,
        offset: Array,
        trials: Array,
        has_free_scale: bool,
        is_least_squares: bool,
        is_mediator: bool,
        needs_refit: bool,
        fitted_covariance: Callable[[], Array] | None = None,
        penalty: Array | None = None,
    ) -> None:
        self.design, self.offset = design, offset
        self.link, self.observed = likelihood.link, likelihood.observed
        self._likelihood, self.family, self._sample = likelihood, likelihood.family, sample
        self._prior, self.has_free_scale = sample.weights * trials, has_free_scale
        self.is_least_squares, self._is_mediator = is_least_squares, is_mediator
        self._fitted_covariance = fitted_covariance
        self.trials = trials
        self._penalty_root = None if penalty is None else root_of_penalty(penalty)
        self._columns, root = independent_columns(
            design if penalty is None else replace(design, matrix=self._penalized(design.matrix))
        )
        self._df: float = sample.size - len(self._columns)
        check_enough_rows(design.role, len(self._columns), sample)
        is_unweighted = likelihood.is_linear and bool((sample.mass == 1).all())
        self._move_to(coefficients, root if is_unweighted and penalty is None else None)
        if needs_refit or len(self._columns) < len(coefficients):
            steps, _, _ = self.refitter().solve(sample.repeats[None], tolerance=1e-8)
            self._move_to(coefficients + self._basis @ steps[0])
        self._check_maximum()
        self.law = self.family.law(self.link, self.observed)
        self.is_probability = self.family.support == "binary"
        self.params = self._coefficients
        if is_mediator:
            self.params = np.append(self._coefficients, self._log_dispersion(1.0))

    def check_law(self) -> None:
        """Raise if only the mean of `law` can be trusted."""
        if self.family.support == "counts" and (self.has_free_scale or (self.observed % 1).any()):
            raise ModelError(
                "model_m is a quasi-Poisson fit (it has a free scale, or a response that is not "
                "a count), which gives the mediator a mean but no distribution, and model_y is "
                "not linear in the mediator. Fit model_m as Poisson on counts, or as Gamma."
            )

    def refitter(self) -> NewtonRefitter:
        """Return the model in the form that the bootstrap uses."""
        return NewtonRefitter(
            self._likelihood,
            self._coefficients,
            self._eta,
            self.design.matrix @ self._basis,
            self._basis,
            self._prior,
            self._error_variance,
            is_mediator=self._is_mediator,
            penalty=self._penalty,
        )

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        """Return L with LL' the covariance of `params`; see `Model`."""
        width = len(self._columns)
        whitened = np.zeros((width + 1, width + 1))
        spread = self._dispersion_influence()[:, None]
        if kind in ("model", "fitted"):
            whitened[-1, -1] = np.square(sample.independent_terms(spread)).sum()
            whitened[:-1, :-1] = np.eye(width) if kind == "model" else self._whitened_own()
        else:
            terms = np.hstack([self._influence(kind, sample), spread])
            terms = sample.independent_terms(terms)
            whitened = terms.T @ terms
            if self._penalty is not None:
                # The allowance for smoothing bias that the model-based covariance has too.
                whitened[:-1, :-1] += self._penalty.curvature
        to_params = np.zeros((len(self.params), width + 1))
        to_params[: len(self._basis), :-1] = self._basis * self._scale**0.5
        to_params[len(self._basis) :, -1] = 1
        root: Array = to_params @ symmetric_root(whitened)
        return root

    def influence(self) -> Array:
        """Return each row's influence; see `Model`."""
        return np.column_stack([self._influence("HC0", self._sample), self._dispersion_influence()])

    def _move_to(self, coefficients: Array, root: Array | None = None) -> None:
        """Set the coefficients, and the coordinates in which their information is the identity."""
        self._coefficients = coefficients
        self._eta = self.design.matrix @ coefficients + self.offset
        self._score, self._information = self._likelihood.derivatives(self._eta)
        self._mean = self.link.mean(self._eta)
        if not np.isfinite(self._score).all():
            raise self._failure()
        mass = self._sample.repeats * self._prior
        if root is None:
            matrix, columns = self.design.matrix, self._columns
            matrix = matrix if len(columns) == len(coefficients) else matrix[:, columns]
            root = triangular_root(matrix, mass * self._information)
            if self._penalty_root is not None:
                root = triangular_root(np.vstack([root, self._penalty_root[:, columns]]))
        if not (np.diag(root) > 0).all():
            raise self._failure()
        self._basis = np.zeros((len(coefficients), len(root)))
        self._basis[self._columns] = np.linalg.inv(root)
        self._penalty = None
        if self._penalty_root is not None:
            rows = self._penalty_root @ self._basis
            self._penalty = Penalty(rows.T @ rows, self._penalty_root @ coefficients @ rows)
            self._df = self._sample.size - self._penalty.effective_width
        informative = self._information > 0
        squares = self._score[informative] ** 2 / self._information[informative]
        pearson = float(mass[informative] @ squares) / self._df
        # An exact fit leaves only rounding error, which must not pass for a standard error.
        rounding = 1e-22 * float(mass @ (self._information * self._eta**2))
        self._scale = max(pearson, 1e-300) if self.has_free_scale else 1.0
        self._error_variance = self._scale + rounding

    def _penalized(self, matrix: Array) -> Array:
        """Return rows of the design, and below them those that the penalty amounts to."""
        return matrix if self._penalty_root is None else np.vstack([matrix, self._penalty_root])

    def _check_maximum(self) -> None:
        """Take one more Newton step, which at a finite maximum goes nowhere.

        Under separation it gains no likelihood, yet moves the perfectly predicted rows onward.
        """
        gradient = (self._sample.repeats * self._prior * self._score) @ self.design.matrix
        step = gradient @ self._basis - (0 if self._penalty is None else self._penalty.slope)
        self.shortfall = float(np.sqrt(step @ step / self._error_variance))
        if not self.shortfall <= _CONVERGED:
            raise self._failure()
        certain = self._perfectly_predicted()
        if certain.any():
            rows = self.design.matrix[certain] @ self._basis
            runs_on = np.abs(rows @ step) > 0.02 * np.maximum(1, np.abs(self._eta[certain]) / 100)
            if runs_on.any() or not self._others_determine_fit(certain):
                raise self._failure()

    def _perfectly_predicted(self) -> Array:
        at_limit = np.isin(self.observed, self.family.limits)
        certain: Array = at_limit & (np.abs(self.observed - self._mean) < 1e-5)
        return certain

    def _others_determine_fit(self, certain: Array) -> bool:
        """Whether the rows that have not rounded to their response pin every coefficient."""
        others = ~certain | (np.abs(self.observed - self._mean) > 1e-12)
        rows = self._penalized(self.design.matrix[others])
        return not dependent_columns(triangular_root(rows[:, self._columns]))

    def _failure(self) -> ModelError:
        role, (low, high) = self.design.role, self.family.limits
        if ((self._mean < low) | (self._mean > high)).any():
            return ModelError(
                f"{role} did not converge to a valid fit: some fitted means are impossible for "
                f"a {self.family.name} response. Use a link that keeps them in range."
            )
        if certain := int(self._perfectly_predicted().sum()):
            return ModelError(
                f"{role} shows separation: it predicts {certain} rows perfectly, so some "
                "coefficient is infinite and the fit cannot converge. Remove the term that "
                "separates the response, or merge its sparse categories."
            )
        if self._likelihood.is_linear and self._penalty_root is None:
            return ModelError(
                f"The coefficients of {role} are not the least-squares ones, as happens when "
                "columns differ hugely in size. Center and rescale them, and fit it again."
            )
        return not_converged(role)

    def _log_dispersion(self, inflation: float) -> float:
        if not self.family.has_dispersion:
            return 0.0
        misfit = self.family.misfit(self.observed, self._mean)
        mean_misfit = np.average(misfit, weights=self._sample.mass) * inflation
        if not np.isfinite(mean_misfit):
            raise ModelError(
                f"model_m is {self.family.name}, which needs a positive mediator, and some "
                "values are zero. Use a family that allows them."
            )
        n_over_df = np.asarray(self._sample.size / self._df)
        return float(np.log(self.family.dispersion(np.asarray(mean_misfit), n_over_df)))

    def _dispersion_influence(self) -> Array:
        """Return each row's influence on the log of a mediator's dispersion."""
        if not (self._is_mediator and self.family.has_dispersion):
            return np.zeros(len(self.observed))
        misfit, sample = self.family.misfit(self.observed, self._mean), self._sample
        elasticity = 1.0
        if self.family.support == "positive":
            elasticity = (self._log_dispersion(1.001) - self.params[-1]) / np.log(1.001)
        relative = misfit / np.average(misfit, weights=sample.mass) - 1
        influence: Array = elasticity * sample.weights * relative / sample.mass.sum()
        return influence

    def _influence(self, kind: str, sample: Sample) -> Array:
        """Return each row's whitened influence, with the corrections of R's sandwich package."""
        rows = self.design.matrix @ self._basis
        residual = self._prior * self._score / self._scale**0.5
        leverage = self._prior * self._information * np.einsum("ik,ik->i", rows, rows)
        residual *= residual_factor(kind, leverage, sample, round(sample.size - self._df))
        # A row with a coefficient to itself has no residual (R gives NaN), so the model's
        # variance stands in.
        residual = np.where(np.isnan(residual), self._prior * np.sqrt(self._information), residual)
        if kind == "cluster" and self.is_least_squares:
            residual *= np.sqrt((sample.size - 1) / self._df)
        rows *= residual[:, None]
        return rows

    def _whitened_own(self) -> Array:
        weights = self._sample.repeats * self._prior * self._information
        whiten = (self.design.matrix @ self._basis).T @ (self.design.matrix * weights[:, None])
        if self._penalty_root is not None:
            whiten += (self._penalty_root @ self._basis).T @ self._penalty_root
        assert self._fitted_covariance is not None
        own = check_finite(self._fitted_covariance(), self.design.role)
        return whiten @ own @ whiten.T / self._scale


def root_of_penalty(penalty: Array) -> Array:
    """Return R with R'R the penalty, and with no rounding error along what it leaves free.

    Scaling comes first, since the smooths' penalties can differ by many orders of magnitude.
    """
    sizes = np.sqrt(np.diag(penalty))
    scale = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(penalty / scale / scale[:, None])
    return (vectors * np.sqrt(np.where(values > 1e-12, values, 0))).T * sizes


def not_converged(role: str) -> ModelError:
    """Return the error for coefficients that are not the maximum-likelihood ones."""
    return ModelError(
        f"{role} did not converge: its coefficients do not maximize its likelihood. Fit it "
        "again with a larger maxiter, another method, or rescaled covariates."
    )
