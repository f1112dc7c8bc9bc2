"""Add to the means what two mixed models' random coefficients owe to varying together.

Where the treatment moves the mediator most, the mediator may also matter most. That covariance is
part of the indirect effect (Bauer, Preacher and Gil, 2006). It enters to first order on the
outcome's own scale, which is exact for linear models.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.engine.conditional import curved_models
from pymediate.engine.problem import Problem
from pymediate.inference.base import Means, Plan, Planner
from pymediate.models.links import Log
from pymediate.models.mixed.coupling import Coupling
from pymediate.models.mixed.model import MixedModel
from pymediate.sampling import is_within

# The step of a difference, in typical moves of a group's coefficients.
_STEP = 0.25
_EDGE = 1e-12
# At +c and -c; then at the four corners of a mixed second difference.
_WEIGHTS = np.array([2, -2, 1, -1, -1, 1]) / 4

Transform = Callable[[Array], Array]


def find_coupling(problem: Problem, treat: str) -> Coupling | None:
    """Return it if groups vary in both the treatment's and the mediator's effects."""
    mediator, outcome, name = problem.models[0], problem.outcome, problem.names[0]
    if not (isinstance(mediator, MixedModel) and isinstance(outcome, MixedModel)):
        return None
    groupings = mediator.groups, outcome.groups
    if not (
        outcome.has_slope_on([name]) and (is_within(*groupings) or is_within(*groupings[::-1]))
    ):
        return None
    # On a curve, the treatment's effect varies with a group's intercept too.
    varies = mediator.has_slope_on([treat]) or outcome.has_slope_on([name], [treat])
    return Coupling.of(mediator, outcome) if varies or mediator in curved_models(problem) else None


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
    points = _differences(problem, coupling)
    values = forth(plain(points, False).means(points))
    slopes = np.tensordot(np.kron(np.eye(count), _WEIGHTS / _STEP**2), values, 1)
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


def _differences(problem: Problem, coupling: Coupling) -> Array:
    """Return six points for each entry of the covariance.

    An entry moves the outcome's coefficients. It also joins what is unknown of a group's mediator
    coefficients to its outcome's, which acts through the means' mixed derivative (Price, 1958).
    """
    split, end = np.cumsum([len(model.params) for model in problem.models])
    along, in_m, in_y = np.zeros((3, len(coupling.estimate), len(problem.params)))
    along[:, split:end] = _STEP**2 * coupling.shifts
    for moves, own, stop in zip((in_m, in_y), coupling.pairs, (split, end), strict=True):
        moves[:, stop - own.shape[1] : stop] = _STEP * own
    steps = np.stack([along, -along, in_m + in_y, in_m - in_y, in_y - in_m, -in_m - in_y], axis=1)
    return problem.params + steps.reshape(-1, len(problem.params))


def _scale(problem: Problem) -> tuple[Transform, Transform]:
    """Return the map to a scale on which the means can take any value, and its inverse."""
    if problem.outcome.is_probability:
        return _log_odds, special.expit
    return (np.log, np.exp) if isinstance(problem.outcome.link, Log) else (np.asarray, np.asarray)


def _log_odds(means: Array) -> Array:
    return special.logit(means.clip(_EDGE, 1 - _EDGE))
