"""R's estimates and intervals, from the simulated means."""

from dataclasses import replace

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.effects import Effects
from pymediate.inference import intervals
from pymediate.r.replaying.refusals import wrong_in_r
from pymediate.r.replaying.simulation import Simulation
from pymediate.results.estimates import Estimates

# In standard errors: how far the scale of the weights may move an effect.
_MOST_SHIFT = 0.5


def summarize(
    means: Array, effects: Effects, level: float, interval: str | None
) -> Estimates[Effects]:
    """Summarize the draws. A bootstrap has an `interval`, and its estimate comes last."""
    draws = _effects(means, effects)
    estimate, draws = (draws[-1], draws[:-1]) if interval else (effects.centers(draws), draws)
    if interval == "bca":
        # R centres on the mean of the resamples, and takes their skewness for a jackknife's.
        skew = intervals.jackknife_acceleration(draws, np.ones(len(draws)))
        low, high = intervals.bca_interval(draws, draws.mean(axis=0), skew, level)
    else:
        low, high = intervals.percentile_interval(draws, level)
    p_value = intervals.simulation_p_value(draws, estimate)
    return Estimates(effects, estimate, draws.std(axis=0, ddof=1), low, high, p_value, draws, False)


def note_ties(found: Estimates[Effects]) -> tuple[str, ...]:
    """Say so if R's p-values rest on the sign of a rounding error."""
    count = int((found.draws == 0).any(axis=(1, 2)).sum())
    note = (
        f"In {count} of the draws an effect is exactly zero. R gives those the sign of a rounding "
        f"error, so its p-values can be larger by up to {2 * count / len(found.draws):.2g}."
    )
    return (note,) if count else ()


def check_scale_of_weights(simulation: Simulation, found: Estimates[Effects]) -> tuple[str, ...]:
    """R's variance for a normal mediator grows with the weights. Raise if it shows, or note it."""
    mediator, effects = simulation.mediator, found.effects
    size = float(mediator.prior.mean())
    is_linear = simulation.is_affine and simulation.outcome.likelihood.is_linear
    if simulation.support != "real" or is_linear or abs(size - 1) < 1e-6:
        return ()
    variance = float(mediator.dispersion(mediator.fit)[0])
    in_r, right = (
        _effects(simulation.exact_means(v), effects) for v in (variance, variance / size)
    )
    spread = intervals.robust_spread(found.draws)
    shift = np.nanmax((np.abs(in_r - right) / spread)[..., ~effects.is_proportion], initial=0)
    cause = (
        f"R multiplies the mediator's variance by the mean weight, {size:.3g}, which moves an "
        f"effect by {shift:.2g} standard errors"
    )
    if shift > _MOST_SHIFT:
        wrong_in_r(cause)
    return (f"{cause}. mediate() does not.",)


def _effects(means: Array, effects: Effects) -> Array:
    """Return [draw, 1, effect]. Each arm keeps its own value, as in R."""
    means = means.copy()
    # A discrete mediator's draws can cancel exactly, and rounding must not give that a sign.
    is_tied = np.isclose(means[:, 1::2], means[:, ::2], rtol=1e-14, atol=0)
    means[:, 1::2][is_tied] = means[:, ::2][is_tied]
    return replace(effects, arms_agree=False)(means[:, None])
