"""Debiased estimates of the indirect effects, with their variances.

With sparse least-squares fits a and b of the two stages, an outcome's effects are

    (the debiased coefficients of the exposures for the response Mb) + a (debiased b - b).

The errors of a and b then enter only through their product. The first term's noise is the
mediators' and the second's is the outcome's, so their variances add.
"""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.mmm.regressions import ROWS_FOR_LEAST_SQUARES, Regressions
from pymediate.engine.mmm.study import Study
from pymediate.engine.mmm.work import run_blocks
from pymediate.errors import EstimationError
from pymediate.inference.blocks import Runner
from pymediate.models.penalized.debiasing import (
    Errors,
    Variance,
    balanced,
    debiasing_weights,
    design_effect,
)
from pymediate.models.penalized.selection import Span
from pymediate.models.penalized.stage import Adjustment, Stage

FEWEST_ROWS = 30
# The share of a deviation that rounding, or single precision, leaves of a redundant mediator.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Debiased:
    """Arrays of exposures by outcomes, with NaN where the data cannot tell an effect."""

    estimate: Array
    std_error: Array
    dof: Array


def debias(study: Study, is_unpenalized: bool, robust: bool, runner: Runner) -> Debiased:
    """Estimate every entry of alpha beta. The covariates are never penalised here."""
    adjustment, (n, q) = Adjustment(study.z), study.x.shape
    dof = n - study.z.shape[1]
    stage = Stage.prepare(np.hstack([study.x, study.m]), study.y, adjustment, standardize=True)
    used = _without_redundant_mediators(stage, q, dof)
    spread = np.where(stage.is_used, stage.x.std(axis=0), 1)
    both = np.zeros_like(stage.x)
    both[:, used] = (stage.x / spread)[:, used]
    x, m = both[:, :q], adjustment.residuals(study.m) / (stage.x_scale * spread)[q:]
    is_small = is_unpenalized or len(used) * ROWS_FOR_LEAST_SQUARES <= dof
    if dof < FEWEST_ROWS and not is_small:
        raise EstimationError(
            f"Intervals after selection need {FEWEST_ROWS} more rows than covariates, and there "
            f"are {dof}. Use more rows, or fewer exposures and mediators."
        )
    threshold = np.sqrt(2 * np.log(max(len(used), n)) * design_effect(both, stage.y, study.groups))
    first = Regressions(x, threshold, dof, is_small, runner)
    second = Regressions(both, threshold, dof, is_small, runner)
    alpha, noise = first.fit(m, "Selecting exposures")
    slopes, residuals = second.fit(stage.y, "Selecting mediators")
    exposures = used[used < q]
    reached = np.flatnonzero(alpha.any(axis=0) & both[:, q:].any(axis=0))
    own_x = first.own_parts(exposures, "Debiasing exposures")
    if is_small:
        own_m = second.own_parts(q + reached, "Debiasing mediators")
    else:
        # Among the mediators themselves, a lasso would take many as proxies of an exposure.
        left = np.where(both[:, q:].any(axis=0), noise.std(axis=0), 0)
        noise = noise / np.where(left > _ROUNDING, left, np.inf)
        among = Regressions(noise, threshold, dof, is_small, runner)
        own_m = among.own_parts(reached, "Debiasing mediators")
    links, free = alpha[np.ix_(exposures, reached)], adjustment.basis()

    of_m = debiasing_weights(both, own_m, q + reached, Span.of(both, reached[:0]))
    weights = np.nan_to_num(of_m) @ links.T
    weights[:, links[:, np.isnan(of_m[0])].any(axis=1)] = np.nan
    for j in [] if is_small else np.flatnonzero(links.any(axis=1) & ~np.isnan(weights[0])):
        wanted = np.zeros(both.shape[1])
        wanted[q + reached] = links[j]
        # The exposure comes first: its direct effect must not pass for an indirect one.
        weights[:, j] = balanced(both, weights[:, j], wanted, exposures[j], threshold, dof // 2)

    def variance(weights: Array, span: Span, y: Array) -> Variance:
        errors = Errors(span.residuals(y), np.hstack([free, span.basis]))
        return errors.robust(weights, study.groups) if robust else errors.classical(weights)

    def for_outcome(block: slice) -> Array:
        y, beta = stage.y[:, block.start], slopes[q:, block.start]
        carried = m @ beta
        causes = first.span_for(carried, np.flatnonzero(alpha[:, beta != 0].any(axis=1)))
        selected = Span.of(both, np.flatnonzero(slopes[:, block.start]))
        of_x = debiasing_weights(x, own_x, exposures, causes)
        is_mediator = selected.columns >= q
        gaps = -both[:, selected.columns].T @ weights
        gaps[is_mediator] += alpha[np.ix_(exposures, selected.columns[is_mediator] - q)].T
        through = weights + selected.dual() @ gaps
        estimate = carried @ of_x + y @ through - links @ beta[reached]
        total = variance(of_x, causes, carried) + variance(through, selected, y)
        # Both stages can miss a path whose two links lie just under the threshold. Its size
        # counts as two standard errors, so that no interval shrinks to a point.
        missed = threshold**2 * np.linalg.norm(of_x, axis=0) / np.sqrt(dof) / 2
        missed *= residuals[:, block.start].std() * (not is_small)
        return np.stack([estimate, np.sqrt(total.value + missed**2), total.dof])

    found = np.full((3, q, len(study.outcomes)), np.nan)
    columns = run_blocks(runner, for_outcome, len(study.outcomes), 1, both.shape, "Intervals")
    found[:, exposures] = np.stack(columns, axis=2)
    found[:, :, ~stage.y.any(axis=0)] = np.nan
    units = stage.y_scale / (stage.x_scale * spread)[:q, None]
    return Debiased(found[0] * units, found[1] * units, found[2])


def _without_redundant_mediators(stage: Stage, q: int, dof: int) -> Array:
    """Mediators that others determine, as when shares sum to one, change no indirect effect."""
    used = np.flatnonzero(stage.is_used)
    mediators = used[used >= q]
    if len(mediators) < dof:
        # Without pivots the later one goes, whatever the units and the rounding.
        columns = stage.x[:, mediators]
        own = np.abs(np.diag(np.linalg.qr(columns, mode="r")))
        mediators = mediators[own > _ROUNDING * np.linalg.norm(columns, axis=0)]
    return np.concatenate([used[used < q], mediators])
