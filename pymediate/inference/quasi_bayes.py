"""Quasi-Bayesian inference: the means at normal draws of the parameters."""

import numpy as np

from pymediate.arrays import Array, chunks, triangular_root
from pymediate.errors import EstimationError
from pymediate.inference.base import Draws, Planner, check_size
from pymediate.inference.blocks import Runner
from pymediate.sampling import Sample

_BLOCK_NS = 3e6


def quasi_bayes(
    planner: Planner,
    params: Array,
    covariance_root: Array,
    population: Sample | None,
    sims: int,
    rng: np.random.Generator,
    runner: Runner,
) -> Draws:
    """Draw the means. With a `population`, add the error of having sampled its rows."""
    check_size(sims, len(params))
    draws = params + rng.standard_normal((sims, covariance_root.shape[1])) @ covariance_root.T
    # A sparse root leaves them by column, and `take` would then copy them all each time.
    draws = np.ascontiguousarray(draws)
    plan = planner(draws, False)
    check_size(sims, plan.estimate.size, "means")
    evaluate = plan.means
    blocks = chunks(sims, max(32, int(_BLOCK_NS / evaluate.cost)))
    means = np.vstack(runner.map(lambda b: evaluate(draws[b]), blocks, evaluate.cost, "Drawing"))
    if not np.isfinite(means).all():
        raise EstimationError(
            "Some draws give an infinite mean outcome, because a coefficient is very poorly "
            "determined or a term grows too fast beyond the data. Simplify the models."
        )
    plan.verify(draws, means)
    if population is None:
        return Draws(plan.estimate, means)
    normals = rng.standard_normal((sims, plan.estimate.size))
    error = row_sampling_error(plan.by_row, plan.estimate, population, normals).reshape(means.shape)
    return Draws(plan.estimate, means + error, row_error=error)


def group_sampling_error(means: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Return the error of having sampled the groups, given means[draw, group, output, scenario].

    Each draw uses its own spread of the groups. That of their estimates is shrunk, so too small.
    """
    weights = rng.standard_normal(means.shape[:2]) * shares * np.sqrt(1 + 1 / (len(shares) - 1))
    # The same as weighting the groups' departures from their average.
    weights -= weights.sum(axis=1, keepdims=True) * shares
    return np.einsum("dg,dg...->d...", weights, means)


def row_sampling_terms(by_row: Array, estimate: Array, sample: Sample) -> Array:
    """Return T such that T'T is the covariance of the row means, as an average of the rows."""
    terms = (by_row - estimate).reshape(len(by_row), -1)
    terms *= (sample.weights / sample.mass.sum())[:, None]
    return sample.independent_terms(terms)


def row_sampling_error(by_row: Array, estimate: Array, sample: Sample, normals: Array) -> Array:
    """Return normal draws with that covariance."""
    terms = row_sampling_terms(by_row, estimate, sample)
    # The symmetric root, by SVD: contrasts that are the same in every row then get no noise.
    _, sizes, directions = np.linalg.svd(triangular_root(terms))
    error: Array = normals @ (directions.T * sizes) @ directions
    return error
