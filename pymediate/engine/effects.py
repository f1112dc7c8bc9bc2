"""Natural direct and indirect effects, as contrasts of four counterfactual means."""

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.problem import Scenario

SCENARIOS = tuple(Scenario(t, (s,)) for t in (0, 1) for s in (0, 1))

# R's name for each effect, with its `effect` and `arm` in a table.
EFFECTS = {
    "d0": ("acme", "control"),
    "d1": ("acme", "treated"),
    "d_avg": ("acme", "average"),
    "z0": ("ade", "control"),
    "z1": ("ade", "treated"),
    "z_avg": ("ade", "average"),
    "tau": ("total", "average"),
    "n0": ("prop_mediated", "control"),
    "n1": ("prop_mediated", "treated"),
    "n_avg": ("prop_mediated", "average"),
}
DIFFERENCES = slice(0, 7)


def effects(means: Array, *, arms_agree: bool) -> Array:
    """Turn means[..., scenario] into effects[..., effect], in the order of `EFFECTS`.

    Where the models make both arms' effects equal, rounding is not allowed to part them.
    """
    y00, y01, y10, y11 = np.moveaxis(means, -1, 0)
    d0, z0 = y01 - y00, y10 - y00
    d1, z1 = (d0, z0) if arms_agree else (y11 - y10, y11 - y01)
    tau = d1 + z0
    n0, n1 = (np.divide(d, tau, out=np.zeros_like(d), where=d != 0) for d in (d0, d1))
    return np.stack([d0, d1, (d0 + d1) / 2, z0, z1, (z0 + z1) / 2, tau, n0, n1, (n0 + n1) / 2], -1)


def centers(draws: Array) -> Array:
    """Return R's quasi-Bayesian estimates: means, but medians for the heavy-tailed proportions."""
    n0, n1 = np.moveaxis(np.median(draws[..., -3:-1], axis=0), -1, 0)
    return np.hstack(
        [draws[..., DIFFERENCES].mean(axis=0), np.column_stack([n0, n1, (n0 + n1) / 2])]
    )
