"""The delta method: the means' error as a linear function of independent standard normals."""

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.inference.base import Draws, Planner
from pymediate.inference.blocks import Runner
from pymediate.inference.quasi_bayes import row_sampling_error
from pymediate.sampling import Sample

_PILOTS = 40


def delta(
    planner: Planner,
    params: Array,
    covariance_root: Array,
    population: Sample | None,
    step: float,
    runner: Runner,
) -> Draws:
    """Differentiate the means by central differences of `step` standard errors."""
    steps = step * covariance_root.T[covariance_root.any(axis=0)]
    # The plan measures its accuracy on draws that move every parameter at once.
    pilots = np.random.default_rng(0).standard_normal((_PILOTS, len(steps))) @ steps
    points = params + np.vstack([steps, -steps])
    plan = planner(np.vstack([params + pilots, points]), False)
    evaluate, blocks = plan.means, chunks(len(points), 32)
    means = runner.map(lambda block: evaluate(points[block]), blocks, evaluate.cost, "Stepping")
    above, below = np.split(np.vstack(means), 2)
    root = (above - below) / (2 * step)
    if population is not None:
        unit = np.eye(plan.estimate.size)
        rows = row_sampling_error(plan.by_row, plan.estimate, population, unit)
        root = np.vstack([root, rows.reshape(-1, *plan.estimate.shape)])
    return Draws(plan.estimate, plan.estimate[None], root=root)
