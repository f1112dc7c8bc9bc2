"""From a start to a local maximum: EM, then Newton steps that are damped towards EM's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from pymediate.arrays import Array
from pymediate.models.attribution.mixture import Layout, Likelihood, State

_MOST_EM_STEPS, _MOST_NEWTON_STEPS = 30, 400
_TOLERANCE, _REFIT_TOLERANCE = 1e-7, 1e-4
# EM's steps are the cheaper, until they gain less than this.
_SLOW_GAIN = 5.0
# More damping than this can shorten a step enough to pass for convergence.
_SLIGHT_DAMPING = 1e-3
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 0.02, 1e-4, 1e8


@dataclass(frozen=True)
class Optimum:
    """Where a climb ended. `history` holds the penalized log likelihood after each step."""

    layout: Layout
    table: Array
    shares: Array
    log_likelihood: float
    history: Array
    converged: bool

    @property
    def objective(self) -> float:
        """The penalized log likelihood."""
        return float(self.history[-1])

    def criterion(self, cost: float) -> float:
        """Return the AIC if a parameter costs 2, and the BIC if it costs log n."""
        return cost * self.layout.n_parameters - 2 * self.log_likelihood


def climb(
    likelihood: Likelihood,
    start: Array,
    is_refit: bool = False,
    before_step: Callable[[], None] = lambda: None,
) -> Optimum:
    """Maximize from the parameters `start`. A step that would go downhill is never taken.

    A refit starts near its maximum and needs fewer digits, but must not stop on a plateau.
    `before_step` may raise, to end a climb that is no longer wanted.
    """
    em_steps, tolerance = (1, _REFIT_TOLERANCE) if is_refit else (_MOST_EM_STEPS, _TOLERANCE)
    state = likelihood.evaluate(start)
    history = [state.objective]
    for _ in range(em_steps):
        before_step()
        trial = likelihood.evaluate(likelihood.improve(state))
        gain = trial.objective - state.objective
        if gain > 0:
            state = trial
            history.append(state.objective)
        if not gain > _SLOW_GAIN:
            break
    damping, converged = _FIRST_DAMPING, False
    for _ in range(_MOST_NEWTON_STEPS):
        before_step()
        state, damping, converged = _newton_step(likelihood, state, damping, tolerance)
        history.append(state.objective)
        if converged or damping > _MOST_DAMPING:
            break
    layout, shares = likelihood.layout, state.shares @ likelihood.mass / likelihood.total
    table = state.parameters[layout.index]
    return Optimum(layout, table, shares, state.log_likelihood, np.array(history), converged)


def _newton_step(
    likelihood: Likelihood, state: State, damping: float, tolerance: float
) -> tuple[State, float, bool]:
    """Return the next state, the damping to try from there, and whether it is the top."""
    score, observed, complete = likelihood.derivatives(state)
    # A sum of very many terms cannot show a smaller gain.
    tolerance = max(tolerance, 1e-13 * abs(state.objective))
    while damping <= _MOST_DAMPING:
        _, step, failed = lapack.dposv(observed + damping * complete, score)
        if not failed:
            trial = likelihood.evaluate(state.parameters + step)
            gain, promised = trial.objective - state.objective, score @ step / 2
            if promised * (1 + damping / _SLIGHT_DAMPING) < tolerance:
                return trial if gain > 0 else state, damping, True
            if gain > 0:
                return trial, damping / (8 if gain > 0.7 * promised else 1.5), False
        damping = max(4 * damping, _LEAST_DAMPING)
    return state, damping, False
