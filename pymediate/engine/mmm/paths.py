"""The largest products alpha[j, k] beta[k, l], found one mediator at a time."""

import numpy as np

from pymediate.arrays import Array


def count_paths(alpha: Array, beta: Array) -> int:
    """Return the number of nonzero paths."""
    return int(np.count_nonzero(alpha, axis=0) @ np.count_nonzero(beta, axis=1))


def strongest_paths(alpha: Array, beta: Array, top: int) -> tuple[Array, Array, Array]:
    """Return the exposures, mediators and outcomes of the `top` nonzero paths, largest first."""
    held, n_held = [np.empty((0, 3), dtype=int)], 0

    def best() -> Array:
        paths = np.vstack(held)
        sizes = np.abs(alpha[paths[:, 0], paths[:, 1]] * beta[paths[:, 1], paths[:, 2]])
        return paths[largest(sizes, top)]

    for mediator in np.flatnonzero(alpha.any(axis=0) & beta.any(axis=1)):
        exposures = largest(alpha[:, mediator], top)
        for rank, outcome in enumerate(largest(beta[mediator], top), start=1):
            # A path of the i-th exposure and the j-th outcome is at best in place i j.
            some = exposures[: top // rank]
            held.append(np.column_stack(np.broadcast_arrays(some, mediator, outcome)))
            n_held += len(some)
        if n_held > 4 * top:
            held, n_held = [best()], top
    exposure, mediator, outcome = best().T
    return exposure, mediator, outcome


def largest(values: Array, top: int) -> Array:
    """Return the positions of up to `top` nonzero values, by absolute size."""
    nonzero = np.flatnonzero(values)
    return nonzero[np.argsort(-np.abs(values[nonzero]), kind="stable")[:top]]
