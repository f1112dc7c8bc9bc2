"""The sampling error of a pair's parameters, from its stacked estimating equations.

The error variances are among the parameters. Once rho is not zero the coefficients depend on
them, and taking them as known would make intervals too narrow.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pymediate.arrays import Array, symmetric_root
from pymediate.engine.confounding.pairs import LinearPair, Moments, Pair
from pymediate.engine.confounding.system import Equation, System
from pymediate.models.covariance import Covariance, residual_factor
from pymediate.sampling import Sample

_STEP = 1e-4


def covariance_root(pair: Pair, params: Array, covariances: Sequence[Covariance]) -> Array:
    """Return L with LL' the covariance of `params`, under each model's own kind of covariance.

    The two models' scores are uncorrelated, since the outcome's has mean zero given the mediator.
    """
    system, mass = pair.system, pair.system.sample.mass
    jacobian, roots = np.zeros((len(params), len(params))), []
    sides = (system.mediator, pair.mediator_moments), (system.outcome, pair.outcome_moments)
    for (equation, moments), chosen in zip(sides, covariances, strict=True):
        errors, slopes, variance_slopes = _linearize(system, params, moments)
        # The equations: errors @ loadings = 0, and the squared errors average one.
        loadings, own, scale = (
            np.zeros_like(slopes),
            equation.eta.block,
            equation.log_variance.block,
        )
        loadings[:, own] = slopes[:, own]
        if isinstance(pair, LinearPair) and equation is system.outcome:
            # Generalized least squares also moves the mediator's coefficients, and it matches the
            # variance of u + k z, whose square has the further term 2 k z u.
            shared = system.mediator.eta.block
            loadings[:, shared], loadings[:, scale] = slopes[:, shared], 4 * slopes[:, scale]
        jacobian += (loadings.T * mass) @ slopes
        jacobian[scale] += variance_slopes
        sample = replace(system.sample, clusters=chosen.clusters)
        middle = _score_covariance(equation, errors, loadings, chosen.kind, sample)
        sizes = np.sqrt(np.diag(middle)) + 1e-150
        roots.append(sizes[:, None] * symmetric_root(middle / sizes / sizes[:, None]))
    units = np.sqrt(np.abs(np.diag(jacobian)))[:, None]
    return np.linalg.solve(jacobian / units / units.T, np.hstack(roots) / units) / units


def _linearize(
    system: System, params: Array, moments: Callable[[list[Array]], Moments]
) -> tuple[Array, Array, Array]:
    """Return standardized errors, their means' slopes, and the log variances' summed slopes."""
    values = system.values(params)
    residual, variance = moments(values)
    slopes, variance_slopes = np.zeros((len(residual), len(params))), np.zeros(len(params))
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
    squares, own = np.zeros_like(loadings), loadings[:, equation.eta.block]
    excess = errors**2 - np.average(errors**2, weights=sample.mass)
    squares[:, equation.log_variance.block] = (sample.weights * excess)[:, None]
    if kind == "model":
        terms = sample.independent_terms(squares)
        return (loadings.T * sample.mass) @ loadings + terms.T @ terms
    spanned = own @ np.linalg.inv((own.T * sample.mass) @ own)
    leverage, width = sample.weights * np.einsum("ik,ik->i", spanned, own), own.shape[1]
    errors = np.nan_to_num(errors * residual_factor(kind, leverage, sample, width), nan=1.0)
    if kind == "cluster" and not equation.is_binary:
        errors *= np.sqrt((sample.size - 1) / (sample.size - width))
    terms = sample.independent_terms(loadings * (sample.weights * errors)[:, None] + squares)
    return terms.T @ terms
