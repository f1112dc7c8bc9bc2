"""Run the chains, and put their draws in the data's units."""

from functools import partial

import numpy as np

from pymediate.analyses.regts.study import Study
from pymediate.arrays import Array, chunks
from pymediate.errors import ArgumentError, EstimationError
from pymediate.inference.blocks import Runner
from pymediate.inference.gibbs import Batch, describe_chains, run_chains
from pymediate.models.shrinkage.algebra import WIDE
from pymediate.models.shrinkage.chains import Chains, Draws, Problem
from pymediate.models.shrinkage.posterior import Posterior

MOST_KEPT = 600_000_000
_CHAINS_IN_STEP, _MANY_ROWS, _LONGEST_STRIDE = 8, 5000, 250
_BLOCK, _FEWEST_IN_BLOCK = 2**16, 16


def sample(
    problem: Problem, chains: int, burn: int, draws: int, rng: np.random.Generator, runner: Runner
) -> Posterior:
    """Return the posterior. Small models share each NumPy call, and large ones the cores."""
    r, p, q = problem.r, problem.p, problem.q
    if (kept := chains * draws * (r + p * (3 * q + 6) + 2 * q**2)) > MOST_KEPT:
        raise ArgumentError(
            f"{chains} chains of {draws:,} draws would take {8e-9 * kept:.1f} GB, and the limit is "
            f"{8e-9 * MOST_KEPT:g} GB. Pass draws={draws * MOST_KEPT // kept} or fewer."
        )
    rows = 0 if problem.columns is None else problem.n
    is_large = rows >= _MANY_ROWS or (p >= WIDE and not problem.prior.is_flat)
    sizes = [c.stop - c.start for c in chunks(chains, 1 if is_large else _CHAINS_IN_STEP)]
    noise = max(sizes) * (rows + p * (q + 1) + q**3)
    stride = int(np.clip(4 * _BLOCK // noise, 1, _LONGEST_STRIDE))
    cost = is_large * (100 * rows + (q + 1) * p**3 / 30)
    last, *streams = map(np.random.default_rng, rng.integers(2**63, size=(len(sizes) + 1, 2)))
    batches: list[Batch] = [Chains(problem, *pair) for pair in zip(sizes, streams, strict=True)]
    try:
        arrays = run_chains(batches, burn, draws, stride, cost, runner)
    except np.linalg.LinAlgError as error:
        raise _breakdown() from error
    if not all(np.isfinite(array).all() for array in arrays):
        raise _breakdown()
    return Posterior.complete(problem, Draws(*arrays), last)


def _breakdown() -> EstimationError:
    return EstimationError(
        "The sampler broke down, as columns are too nearly collinear for priors this weak. "
        "Leave out a redundant column, or use the default hyperparameters."
    )


def effect_draws(study: Study, posterior: Posterior, runner: Runner) -> Array:
    """Return the effects of one unit of each exposure, as [effect, exposure, draw]."""
    problem, scaling = study.problem, study.predictors.scaling
    r, p, q = problem.r, problem.p, problem.q
    scales, width = scaling.scales[r - 1 : r - 1 + p], p * (q + 3)
    if problem.columns is None:
        task, cost = partial(posterior.linear_effects, scaling.scales[-1] / scales), 0
    else:
        rows = problem.columns[0, :, : r + p].copy()
        is_switch = scaling.is_two_valued[r - 1 : r - 1 + p] & np.isclose(scales, 1)
        raised = is_switch & (rows[:, r:] > 0)
        task = partial(posterior.probability_effects, 1 / scales, rows, raised)
        width, cost = width + problem.n, 50 * problem.n
    blocks = chunks(len(posterior.spread), max(_BLOCK // width, _FEWEST_IN_BLOCK))
    return np.concatenate([part.T for part in runner.map(task, blocks, cost, "Effects")], axis=-1)


def describe(draws: Array, level: float, runner: Runner) -> Array:
    """Return the statistics of draws[quantity, chain, draw]."""
    blocks = chunks(len(draws), 4 * _BLOCK // draws[0].size)
    task = partial(_describe_block, draws, level)
    return np.vstack(runner.map(task, blocks, 100 * draws[0].size, "Summarising"))


def _describe_block(draws: Array, level: float, block: slice) -> Array:
    return describe_chains(draws[block], level)


def coefficient_draws(study: Study, posterior: Posterior) -> dict[str, Array]:
    """Return the model's parameters in the data's units. A probit's are on its latent scale."""
    p, q, scales = study.problem.p, study.problem.q, study.predictors.scaling.scales
    of_x, of_m = scales[-p - q - 1 : -q - 1], scales[-q - 1 : -1]
    of_y = scales[-1] if study.problem.columns is None else 1.0
    return {
        "alpha": posterior.alpha * (of_y / of_x),
        "beta": posterior.beta * (of_y / of_m),
        "gamma": posterior.gamma * (of_m / of_x[:, None]),
        "covariance": posterior.covariance * np.outer(of_m, of_m),
    } | ({"sigma": np.sqrt(posterior.variance) * of_y} if study.problem.columns is None else {})
