"""The sampling error of a pair's parameters, from its stacked estimating equations.

The error variances are among the parameters. Once rho is not zero the coefficients depend on
them, and taking them as known would make intervals too narrow.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymediate.arrays import Array, symmetric_root
from pymediate.engine.confounding.pairs import LinearPair, Moments, Pair
from pymediate.engine.confounding.system import Equation, System
from pymediate.models.covariance import Covariance, residual_factor
from pymediate.sampling import Sample

_STEP = 1e-4


class Scores(NamedTuple):
    """One model's part of the equations: its Jacobian, and a root of its covariance."""

    jacobian: Array
    root: Array

    @classmethod
    def of(cls, pair: Pair, params: Array, equation: Equation, chosen: Covariance) -> "Scores":
        """The equations are errors @ loadings = 0, and that the squared errors average one."""
        system, is_outcome = pair.system, equation is pair.system.outcome
        moments = pair.outcome_moments if is_outcome else pair.mediator_moments
        errors, slopes, variance_slopes = _linearize(system, params, moments)
        own, scale = equation.eta.block, equation.log_variance.block
        loadings = np.zeros_like(slopes)
        loadings[:, own] = slopes[:, own]
        if is_outcome and isinstance(pair, LinearPair):
            # Generalized least squares also moves the mediator's coefficients, and it matches the
            # variance of u + k z, whose square has the further term 2 k z u.
            shared = system.mediator.eta.block
            loadings[:, shared], loadings[:, scale] = slopes[:, shared], 4 * slopes[:, scale]
        jacobian = (loadings.T * system.sample.mass) @ slopes
        jacobian[scale] += variance_slopes
        sample = replace(system.sample, clusters=chosen.clusters)
        middle = _score_covariance(equation, errors, loadings, chosen.kind, sample)
        sizes = np.sqrt(np.diag(middle))[:, None] + 1e-150
        return cls(jacobian, sizes * symmetric_root(middle / sizes / sizes.T))


def covariance_root(mediator: Scores, outcome: Scores) -> Array:
    """Return L with LL' the covariance of the parameters.

    The two models' scores are uncorrelated, since the outcome's has mean zero given the mediator.
    """
    jacobian = mediator.jacobian + outcome.jacobian
    units = np.sqrt(np.abs(np.diag(jacobian)))[:, None]
    roots = np.hstack([mediator.root, outcome.root])
    return np.linalg.solve(jacobian / units / units.T, roots / units) / units


def _linearize(
    system: System, params: Array, moments: Callable[[list[Array]], Moments]
) -> tuple[Array, Array, Array]:
    """Return standardized errors, their means' slopes, and the log variances' summed slopes."""
    values = system.values(params)
    residual, variance = moments(values)
    slopes = np.zeros((len(residual), len(params)), order="F")
    variance_slopes = np.zeros(len(params))
    units = np.exp([values[1][0] / 2, 0, values[3][0] / 2, 0])
    for k, (index, step) in enumerate(zip(system.indices, _STEP * units, strict=True)):
        if index.matrix.size:
            up, down = (
                moments([*values[:k], values[k] + h, *values[k + 1 :]]) for h in (step, -step)
            )
            slope = (down.residual - up.residual) / (2 * step * np.sqrt(variance))
            slopes[:, index.block] = index.matrix * slope[:, None]
            slope = np.log(up.variance / down.variance) / (2 * step)
            variance_slopes[index.block] = (system.sample.mass * slope) @ index.matrix
    return residual / np.sqrt(variance), slopes, variance_slopes


def _score_covariance(
    equation: Equation, errors: Array, loadings: Array, kind: str, sample: Sample
) -> Array:
    """Return the covariance of one model's part of the equations, corrected as `mediate` does."""
    excess = errors**2 - errors**2 @ sample.mass / sample.mass.sum()
    squares, scale = (sample.weights * excess)[:, None], equation.log_variance.block
    if kind == "model":
        middle = (loadings.T * sample.mass) @ loadings
        middle[scale, scale] += np.square(sample.independent_terms(squares)).sum()
        return middle
    own = loadings[:, equation.eta.block]
    spanned = own @ np.linalg.inv((own.T * sample.mass) @ own)
    leverage, width = sample.weights * np.einsum("ik,ik->i", spanned, own), own.shape[1]
    # A row with a coefficient to itself has no residual, so the model's variance stands in.
    errors = np.nan_to_num(errors * residual_factor(kind, leverage, sample, width), nan=1.0)
    if kind == "cluster" and not equation.is_binary:
        errors *= np.sqrt((sample.size - 1) / (sample.size - width))
    terms = loadings * (sample.weights * errors)[:, None]
    terms[:, scale] += squares
    terms = sample.independent_terms(terms)
    return terms.T @ terms
