"""A maximum-likelihood model on the rows of an analysis: its checks and its covariances."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array, symmetric_root, triangular_root
from pymediate.design.aliasing import independent_columns
from pymediate.design.matrix import Design
from pymediate.errors import ModelError
from pymediate.models.base import Model
from pymediate.models.covariance import check_enough_rows, check_finite, residual_factor
from pymediate.models.likelihood.refit import QuasiNewtonRefitter
from pymediate.models.likelihood.surface import Scores, Surface
from pymediate.sampling import Sample

# In standard errors: how far from the maximum an optimizer may stop without a note.
_CONVERGED = 0.05


class LikelihoodModel(Model):
    """A `Model` defined by its `Scores`. The family sets its link, law and units.

    The user's coefficients are only the start. statsmodels' default optimizers for these
    families often stop short, so the maximum is always found again.

    Parameters
    ----------
    coefficients
        As [index, column].
    columns
        The columns that each index uses. By default, all of them.
    is_refit
        Whether the coefficients come from more rows than these.
    fitted_covariance
        Returns the fit's own covariance matrix, as one of `params`, if it can have one.
    """

    surface_type: type[Surface] = Surface

    def __init__(
        self,
        design: Design,
        scores: Scores,
        coefficients: Array,
        extras: Array,
        sample: Sample,
        *,
        offset: Array | None = None,
        columns: Sequence[Array] | None = None,
        is_refit: bool,
        fitted_covariance: Callable[[], Array] | None = None,
    ) -> None:
        self.design, self._sample, self._fitted_covariance = design, sample, fitted_covariance
        self.offset = np.zeros(len(design.matrix)) if offset is None else offset
        columns = columns or [np.arange(design.matrix.shape[1])]
        bases = [_orthonormal_basis(design, among, sample) for among in columns]
        rows = [design.matrix @ basis for basis in bases]
        copies = len(coefficients) // len(bases)
        self._basis = block_diag(*bases * copies, np.eye(len(extras)))
        eta = coefficients @ design.matrix.T
        eta[0] += self.offset
        start = self.surface_type(scores, eta, extras, rows * copies)
        check_enough_rows(design.role, start.width, sample)
        step = self._find_maximum(start)
        (eta, (extras,)) = start.at(step[None])
        self._surface = replace(start, eta=eta[:, 0], extras=extras)
        self.params = np.append(coefficients, start.extras) + self._basis @ step
        self._information = self._surface.information(np.zeros(start.width), sample.mass)
        try:
            self._whiten = np.linalg.inv(np.linalg.cholesky(self._information)).T
        except np.linalg.LinAlgError:
            raise self._no_maximum() from None
        if not is_refit and step @ self._information @ step > _CONVERGED**2:
            self.notes = (
                f"The optimizer of {design.role} stopped short of the maximum, so the fit was "
                "continued from there. Its own summary shows other coefficients than those used.",
            )

    @property
    def extras(self) -> Array:
        """The fitted parameters that follow the coefficients."""
        return self._surface.extras

    def refitter(self) -> QuasiNewtonRefitter:
        covariance = self._whiten @ self._whiten.T
        weights = self._sample.weights
        return QuasiNewtonRefitter(self._surface, self.params, self._basis, covariance, weights)

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        """The information is the observed one. HC2 and HC3 use the linear design's leverage."""
        to_params, surface = self._basis @ self._whiten, self._surface
        if kind == "model":
            return to_params
        if kind == "fitted":
            if self._fitted_covariance is None:
                raise ModelError(
                    f"The cov_type of {self.design.role} cannot be used, as its response has "
                    "unused categories. Remove them and fit it again."
                )
            own, undo = (
                check_finite(self._fitted_covariance(), self.design.role),
                np.linalg.pinv(to_params),
            )
            return to_params @ symmetric_root(undo @ own @ undo.T)
        leverage = sample.weights * np.max([(rows**2).sum(axis=1) for rows in surface.rows], axis=0)
        factor = np.nan_to_num(residual_factor(kind, leverage, sample, surface.width), nan=1.0)
        terms = sample.independent_terms(self.influence() * factor[:, None])
        return to_params @ symmetric_root(terms.T @ terms)

    def influence(self) -> Array:
        scores = self._surface.row_gradients(np.zeros(self._surface.width)) @ self._whiten
        return scores * self._sample.weights[:, None]

    def _find_maximum(self, start: Surface) -> Array:
        """Under separation the last step gains nothing, yet still moves some rows onward."""
        step, last = start.maximize(self._sample.mass, tolerance=1e-5)
        if not np.isfinite(step).all():
            raise self._no_maximum()
        eta, extras = start.at(np.array([step, step + last]))
        moves = [np.ptp(eta, axis=1).max() / start.scores.unit(extras[0]), *np.ptp(extras, axis=0)]
        information = start.information(step, self._sample.mass)[: start.parts[len(eta) - 1].stop]
        weakest = np.linalg.eigvalsh(information[:, : len(information)])[0]
        if max(moves) > 0.02 or weakest * start.scores.unit(extras[0]) ** 2 < 1e-9:
            raise self._no_maximum()
        return step

    def _no_maximum(self) -> ModelError:
        return ModelError(
            f"{self.design.role} does not converge to a finite maximum. The usual causes are "
            "separation (a term or a sparse category predicts the response perfectly), and a "
            "zero-inflated model of data without excess zeros. Merge sparse categories, or "
            "simplify the model."
        )


def _orthonormal_basis(design: Design, among: Array, sample: Sample) -> Array:
    kept, _ = independent_columns(design, among)
    basis = np.zeros((design.matrix.shape[1], len(kept)))
    basis[kept] = np.linalg.inv(triangular_root(design.matrix[:, kept], sample.mass))
    return basis
