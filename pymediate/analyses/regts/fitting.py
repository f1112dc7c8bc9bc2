"""Run the chains, and put their draws in the data's units."""

from dataclasses import replace
from functools import partial

import numpy as np
from joblib import parallel_config

from pymediate.analyses.machine import machine_bytes
from pymediate.analyses.regts.study import Study
from pymediate.arrays import Array, chunks
from pymediate.errors import ArgumentError, EstimationError
from pymediate.inference.blocks import Runner
from pymediate.inference.gibbs import Pace, describe_chains, run_chains
from pymediate.models.shrinkage.algebra import WIDE
from pymediate.models.shrinkage.chains import Draws, Problem, Sampler
from pymediate.models.shrinkage.posterior import Posterior

MOST_KEPT, _SHARE_OF_MEMORY = 600_000_000, 0.6
_CHAINS_IN_STEP, _MANY_ROWS, _LONGEST_STRIDE = 8, 5000, 250
_STRIDE_NS, _TASK_NS = 1e8, 1e9
_BLOCK, _FEWEST_IN_BLOCK, _MOST_IN_BLOCK = 2**16, 16, 2**22


def sample(
    problem: Problem, chains: int, burn: int, draws: int, rng: np.random.Generator, runner: Runner
) -> Posterior:
    """Return the posterior."""
    r, p, q = problem.r, problem.p, problem.q
    most = min(MOST_KEPT, int(_SHARE_OF_MEMORY * machine_bytes() / 8))
    if (kept := chains * draws * (r + p * (3 * q + 6) + 2 * q**2)) > most:
        raise ArgumentError(
            f"{chains} chains of {draws:,} draws would take {8e-9 * kept:.1f} GB, and the limit is "
            f"{8e-9 * most:.1f} GB. Pass draws={draws * most // kept} or fewer."
        )
    in_step, pace = _pace(problem, chains, runner.n_processes)
    last, *streams = map(np.random.default_rng, rng.integers(2**63, size=(chains + 1, 2)))
    sampler = Sampler(problem)
    states = [sampler.start(streams[batch]) for batch in chunks(chains, in_step)]
    try:
        arrays = run_chains(sampler.advance, states, burn, draws, pace, runner)
    except np.linalg.LinAlgError as error:
        raise _breakdown() from error
    if not all(np.isfinite(array).all() for array in arrays):
        raise _breakdown()
    return Posterior.complete(problem, Draws(*arrays), last)


def _pace(problem: Problem, chains: int, n_processes: int) -> tuple[int, Pace]:
    """Return how many chains share each NumPy call, and how the run is cut up.

    Only large models gain from threads. The stride must not depend on the workers.
    """
    rows = 0 if problem.columns is None else problem.n
    p, q, is_flat = problem.p, problem.q, problem.prior.is_flat
    is_large = rows >= _MANY_ROWS or (p >= WIDE and not is_flat)
    in_step = 1 if is_large else min(chains, _CHAINS_IN_STEP)
    noise = rows + p * (q + 1) + q**3
    nanoseconds = 3e4 + 100 * noise + (q + 1) * p**2 * (1 if is_flat else 20 + p / 30)
    stride = min(4 * _BLOCK / noise, _STRIDE_NS / nanoseconds) / in_step
    in_step = min(in_step, -(-chains // n_processes))
    task = int(_TASK_NS / (1e5 + in_step * nanoseconds)) + 1
    cost = is_large * chains * nanoseconds
    return in_step, Pace(int(np.clip(stride, 1, _LONGEST_STRIDE)), task, cost)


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
        task, cost = partial(posterior.linear_effects, scaling.scales[-1] / scales), 0.0
        runner = replace(runner, n_jobs=1)
    else:
        rows = problem.columns[0, :, : r + p].copy()
        raised = scaling.is_indicator[r - 1 : r - 1 + p] & (rows[:, r:] > 0)
        task = partial(posterior.probability_effects, 1 / scales, rows, raised)
        width, cost = width + problem.n, 50 * problem.n
    size = min(max(_BLOCK // width, _FEWEST_IN_BLOCK), _MOST_IN_BLOCK // width)
    blocks = chunks(len(posterior.spread), size)
    return np.concatenate([part.T for part in runner.map(task, blocks, cost, "Effects")], axis=-1)


def describe(draws: Array, level: float, runner: Runner) -> Array:
    """Return the statistics of draws[quantity, chain, draw]."""
    blocks = chunks(len(draws), 4 * _BLOCK // draws[0].size)
    cost = 100 * draws[0].size
    # Sending every draw to each worker of a cluster would take longer than the work.
    with parallel_config("threading"):
        parts = runner.map(lambda b: describe_chains(draws[b], level), blocks, cost, "Summarising")
    return np.vstack(parts)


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
