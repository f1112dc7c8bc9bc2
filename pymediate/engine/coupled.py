"""Add to the means what two mixed models' random coefficients owe to varying together.

Where the treatment moves the mediator most, the mediator may also matter most. That covariance is
part of the indirect effect (Bauer, Preacher and Gil, 2006). It enters to first order on the
outcome's own scale, which is exact for linear models.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.engine.problem import Problem
from pymediate.inference.base import Means, Plan, Planner
from pymediate.models.links import Log
from pymediate.models.mixed.coupling import Coupling
from pymediate.models.mixed.model import MixedModel
from pymediate.sampling import is_within

# The step of a difference, in spreads of a group's coefficient.
_STEP = 0.25
_EDGE = 1e-12
# At +c and -c; then at the four corners of a mixed second difference.
_WEIGHTS = np.array([2, -2, 1, -1, -1, 1]) / 4

Transform = Callable[[Array], Array]


def find_coupling(problem: Problem, treat: str) -> Coupling | None:
    """Return it if the same groups vary in both the treatment's and the mediator's effects."""
    mediator, outcome = problem.models[0], problem.outcome
    if not (isinstance(mediator, MixedModel) and isinstance(outcome, MixedModel)):
        return None
    is_same = is_within(mediator.groups, outcome.groups) and is_within(
        outcome.groups, mediator.groups
    )
    name = problem.names[0]
    varies = outcome.has_slope_on([name], [treat]) or (
        mediator.has_slope_on([treat]) and outcome.has_slope_on([name])
    )
    return Coupling.of(mediator, outcome) if is_same and varies else None


@dataclass(frozen=True)
class CoupledMeans:
    """The `Means` at parameters that end with the covariance's entries."""

    means: Means
    slopes: Array
    forth: Transform
    back: Transform

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        return self.means.cost

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        """Return the means that the covariance gives; see `Means`."""
        plain, entries = np.split(params, [-len(self.slopes)], axis=1)
        means = self.means(np.ascontiguousarray(plain), counts)
        return self.back(self.forth(means) + np.tensordot(entries, self.slopes, 1))


def plan_coupled(
    problem: Problem,
    coupling: Coupling,
    plain: Planner,
    planner: Planner,
    draws: Array,
    resampled: bool,
) -> Plan:
    """Extend `planner` to draws that end with the covariance. `plain` takes `problem.params`."""
    count, (forth, back) = len(coupling.estimate), _scale(problem)
    points, sizes = _differences(problem, coupling)
    values = forth(plain(points, False).means(points))
    slopes = np.tensordot(np.kron(np.diag(1 / sizes), _WEIGHTS), values, 1)
    plan = planner(np.ascontiguousarray(draws[:, :-count]), resampled)
    # Where the groups' own means come too, the whole sample's are the first.
    overall = slopes.reshape(count, -1, *plan.estimate.shape)[:, 0]
    estimate = back(forth(plan.estimate) + np.tensordot(coupling.estimate, overall, 1))
    return replace(
        plan,
        estimate=estimate,
        by_row=plan.by_row + (estimate - plan.estimate),
        means=CoupledMeans(plan.means, slopes, forth, back),
        verify=lambda params, means: plan.verify(params[:, :-count], means),
    )


def _differences(problem: Problem, coupling: Coupling) -> tuple[Array, Array]:
    """Return six points for each entry of the covariance, and the size of its step.

    An entry moves the outcome's coefficients. It also joins what is unknown of a group's mediator
    coefficients to its outcome's, which acts through the means' mixed derivative (Price, 1958).
    """
    mediator, outcome = problem.models
    assert isinstance(mediator, MixedModel)
    assert isinstance(outcome, MixedModel)
    split, points, sizes = len(mediator.params), [], []
    steps = product(enumerate(_STEP * mediator.spreads()), enumerate(_STEP * outcome.spreads()))
    for shift, ((j, step_m), (k, step_y)) in zip(coupling.shifts, steps, strict=True):
        along, in_m, in_y = np.zeros((3, len(problem.params)))
        along[split : split + len(shift)] = step_m * step_y * shift
        in_m[split - mediator.n_departures : split] = step_m * coupling.unexplained[j].ravel()
        in_y[split + outcome.departures(outcome.grouping.first_rows)[k][1]] = step_y
        points += [along, -along, in_m + in_y, in_m - in_y, in_y - in_m, -in_m - in_y]
        sizes.append(step_m * step_y)
    return problem.params + np.array(points), np.array(sizes)


def _scale(problem: Problem) -> tuple[Transform, Transform]:
    """Return the map to a scale on which the means can take any value, and its inverse."""
    if problem.outcome.is_probability:
        return _log_odds, special.expit
    return (np.log, np.exp) if isinstance(problem.outcome.link, Log) else (np.asarray, np.asarray)


def _log_odds(means: Array) -> Array:
    return special.logit(means.clip(_EDGE, 1 - _EDGE))
