"""Effects with their intervals and p-values, from draws of the counterfactual means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from scipy import special

from pymediate.arrays import Array
from pymediate.engine.effects import JOINT, Contrasts, Effects, additive
from pymediate.errors import EstimationError
from pymediate.inference import intervals
from pymediate.inference.allowance import Allowance
from pymediate.inference.base import Draws, Widening
from pymediate.inference.normal import describe_normal

_LINEAR_DRAWS = 2000
# As a share of the largest mean: how far integration may take a draw out of its range.
_ROUNDING = 1e-4
NUMBERS = ("estimate", "std_error", "conf_low", "conf_high", "p_value")

C = TypeVar("C", bound=Contrasts)


@dataclass(frozen=True, eq=False)
class Estimates(Generic[C]):
    """Arrays that end in [output, effect], and whether extreme draws rule their means."""

    effects: C
    estimate: Array
    std_error: Array
    conf_low: Array
    conf_high: Array
    p_value: Array
    draws: Array
    has_wild_draws: bool
    means: Draws | None = None

    @property
    def notes(self) -> list[str]:
        """What a summary should say of how these came about."""
        notes, n_failed = [], 0 if self.means is None else self.means.n_failed
        if n_failed:
            notes.append(
                f"{n_failed} of {n_failed + len(self.draws)} resamples failed and were left out: a "
                "model did not converge on them, or they did not determine the effects."
            )
        if self.has_wild_draws:
            notes.append(
                "A few extreme draws would rule their mean, so the estimates are those at the "
                "fitted coefficients, and the standard errors come from the central 68% of draws."
            )
        return notes

    @classmethod
    def of(cls, means: Draws, effects: C, level: float, *, is_plug_in: bool) -> "Estimates[C]":
        """Summarize the draws, with BCa intervals if they come with a jackknife."""
        drawn = _within_range(means, effects.scale)
        if means.root is not None:
            return cls(
                effects,
                *_linearized(means.estimate, means.root, means.df, effects, level),
                False,
                means,
            )
        draws, estimate = effects(drawn), effects(means.estimate)
        ordered = np.sort(draws, axis=0)
        is_wild = has_long_tails = _has_wild_effects(ordered, effects)
        if not (is_wild or is_plug_in):
            estimate = effects.centers(ordered)
        if means.widening is not None:
            draws = effects(_widened(drawn, means.widening, effects.scale))
            ordered = np.sort(draws, axis=0)
            has_long_tails = is_wild or _has_wild_effects(ordered, effects)
        std_error = intervals.robust_spread(draws) if has_long_tails else draws.std(axis=0, ddof=1)
        if means.jackknife is None or means.jackknife_weights is None:
            low, high = intervals.percentile_interval(ordered, level)
        else:
            skew = intervals.jackknife_acceleration(
                effects(means.jackknife), means.jackknife_weights
            )
            low, high = intervals.bca_interval(draws, estimate, skew, level)
        p_value = intervals.simulation_p_value(draws - effects.null, estimate - effects.null)
        return cls(effects, estimate, std_error, low, high, p_value, draws, is_wild, means)


def _has_wild_effects(draws: Array, effects: Contrasts) -> bool:
    return bool(intervals.has_wild_tails(draws[..., ~effects.is_proportion]).any())


def _widened(draws: Array, widening: Widening, scale: str) -> Array:
    center = additive(widening.center, scale)
    moved = center + widening.scales * (additive(draws, scale) - center)
    if scale == "difference":
        return moved.clip(0, 1) if widening.is_probability else moved
    return _from_logs(moved, scale)


def _from_logs(values: Array, scale: str) -> Array:
    """Undo `additive`, short of where a probability rounds to 1 or a ratio's square overflows."""
    if scale == "odds_ratio":
        return special.expit(values.clip(-30, 30))
    return np.exp(values.clip(-150, 150))


def _within_range(means: Draws, scale: str) -> Array:
    """Return the draws with the rows' error added on the scale's own terms, so that it fits."""
    if scale == "difference":
        return means.draws
    error = 0 if means.row_error is None else means.row_error
    draws, top = means.draws - error, 1 if scale == "odds_ratio" else np.inf
    low, high = min(draws.min(), means.estimate.min()), max(draws.max(), means.estimate.max())
    rounding = _ROUNDING * np.abs(means.estimate).max()
    if low <= -rounding or high >= top + rounding or not (means.estimate > 0).all():
        allowed = "between 0 and 1" if top == 1 else "above 0"
        raise EstimationError(
            f"The {scale.replace('_', ' ')} needs means {allowed}, "
            f"and those of model_y run from {low:.3g} to {high:.3g} over the draws. Fit it with a "
            'link that keeps them there, or use scale="difference".'
        )
    draws = draws.clip(1e-6 * rounding, top - 1e-6 * rounding)
    if scale != "odds_ratio":
        return draws * _from_logs(error / means.estimate, scale)
    return _from_logs(special.logit(draws) + error / (means.estimate * (1 - means.estimate)), scale)


def _linearized(
    means: Array, root: Array, df: float | None, effects: Contrasts, level: float
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Return `NUMBERS` by the delta method, on the log scale for ratios, and draws to match."""
    is_ratio, estimate, step = effects.null == 1, effects(means), 1e-4

    def logged(values: Array) -> Array:
        return np.where(is_ratio, np.log(np.abs(values) + ~is_ratio), values)

    def at(change: Array) -> Array:
        return np.where(is_ratio, estimate * np.exp(change * is_ratio), estimate + change)

    above, below = (logged(effects(means + sign * step * root)) for sign in (1, -1))
    slopes = (above - below) / (2 * step)
    error = np.linalg.norm(slopes, axis=0)
    allowance, center = None if df is None else Allowance(df), logged(estimate)
    *_, high, p_value = describe_normal(center, error, level, allowance)
    reach, p_value = high - center, np.where(estimate == effects.null, 1, p_value)
    # Normal draws whose mean and covariance are exactly those of the method.
    _, sizes, directions = np.linalg.svd(
        np.nan_to_num(slopes).reshape(len(slopes), -1), full_matrices=False
    )
    half = np.random.default_rng(0).standard_normal(
        (max(_LINEAR_DRAWS // 2, len(sizes)), len(sizes))
    )
    half = np.linalg.qr(half)[0] * sizes * np.sqrt(len(half) - 0.5) @ directions
    draws = at(np.vstack([half, -half]).reshape(-1, *estimate.shape))
    return estimate, error * np.where(is_ratio, estimate, 1), at(-reach), at(reach), p_value, draws


def label_rows(effects: Effects, categories: Sequence[Any] | None) -> pd.DataFrame:
    """Return the columns of a table that name its rows: every effect, for each category in turn."""
    labels = effects.labels * (1 if categories is None else len(categories))
    table = pd.DataFrame([(label.effect, label.arm) for label in labels], columns=["effect", "arm"])
    if effects.paths:
        table["part" if effects.are_parts else "mediator"] = [
            JOINT if label.path is None else label.path for label in labels
        ]
    if effects.kind == "chain":
        earlier = {path: " or ".join(effects.paths[:k]) for k, path in enumerate(effects.paths)}
        table["not_through"] = [earlier.get(path, "") for path in table["mediator"]]
    if categories is not None:
        table["category"] = [category for category in categories for _ in effects.labels]
    return table


def without_parts(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows that split a two-part mediator's effect."""
    if "part" not in table:
        return table
    return table[table["part"] == JOINT].drop(columns="part").reset_index(drop=True)
