"""Tests that an effect is the same in both arms, or at two settings of the covariates."""

# These functions are no pytest tests.
# ruff: noqa: PT028

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses import options
from pymediate.analyses.follow_up import Rerun, read_result
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array
from pymediate.design.writing import quoted
from pymediate.engine.effects import Label
from pymediate.errors import ArgumentError, listing
from pymediate.inference import intervals
from pymediate.inference.allowance import Allowance
from pymediate.inference.blocks import numerical_work
from pymediate.inference.normal import describe_normal
from pymediate.results.comparisons import Comparison
from pymediate.results.estimates import NUMBERS, Estimates, label_rows
from pymediate.results.mediation import MediationResult
from pymediate.results.pooled import PooledResult

# In standard errors of the effects: the most that rounding does in single and double precision.
_SINGLE, _DOUBLE = 1e-2, 1e-8
_MODERATED = ("acme", "ade", "total")

# Estimates[output, effect], their draws and, for BCa intervals, their values in the jackknife.
Effect = Sequence[Array]


def test_tmint(x: MediationResult, conf_level: float | None = None) -> Comparison:
    """Test whether the ACME is the same in both arms: the treatment-mediator interaction.

    The statistic is ACME (treated) less ACME (control) or, on a ratio scale, their ratio. There is
    one test for each category of the outcome, and for each of several mediators and all jointly.

    Parameters
    ----------
    x
        A result of `mediate` or `pool` whose outcome model has an interaction. Its draws are used.
    conf_level
        The confidence level. By default, that of `x`.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = smf.ols("job_seek ~ treat + age", jobs).fit()
    >>> model_y = smf.ols("depress2 ~ treat * job_seek + age", jobs).fit()
    >>> result = pymediate.mediate(model_m, model_y, treat="treat", rng=1)
    >>> pymediate.test_tmint(result).statistic == result.d1 - result.d0
    True
    """
    x = read_result("test_tmint", x)
    level = options.read_conf_level(x.conf_level if conf_level is None else conf_level)
    if not x.interaction:
        raise ArgumentError(
            "test_tmint needs a treatment-mediator interaction, and the outcome model has none. "
            f"Add {quoted(x.treat)}:{quoted(x.mediators[0])} to its formula, and call mediate "
            "again."
        )
    estimates = x._estimates
    labels = estimates.effects.labels
    treated, control = (
        [k for k, label in enumerate(labels) if label.name == name] for name in ("d1", "d0")
    )
    first, second = (_pick(estimates, at) for at in (treated, control))
    table, draws = _compare(x, estimates, first, second, treated, level)
    names = [x._rows.name(labels[k]).replace(" (treated)", "") for k in treated]
    return Comparison(
        table.assign(arm="treated vs control"),
        draws,
        _by_category(x, list(enumerate(names)), len(names)),
        method="Test of Treatment-Mediator Interaction",
        null_value=x._null,
        conf_level=level,
        notes=_notes(x._notes, x.sims, x.n_failed),
        _compared=f"ACME (treated) {_operator(x)} ACME (control)",
        _facts=x._facts(),
    )


def test_modmed(
    x: MediationResult,
    covariates_1: Mapping[str, Any],
    covariates_2: Mapping[str, Any],
    sims: int | None = None,
    conf_level: float | None = None,
    *,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Test whether the effects are the same at two settings of the covariates.

    The analysis of `x` is run at both settings, on the same draws or resamples. Each statistic is
    an effect at the first less that at the second or, on a ratio scale, their ratio.

    Parameters
    ----------
    x
        A result of `mediate`.
    covariates_1, covariates_2
        The values to hold fixed, as in {"age": 20}. They replace any that `x` held fixed.
    sims, conf_level, rng
        By default, those of `x`.
    n_jobs, progress
        As for `mediate`.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = smf.ols("job_seek ~ treat * age", jobs).fit()
    >>> model_y = smf.ols("depress2 ~ treat + job_seek * age", jobs).fit()
    >>> result = pymediate.mediate(model_m, model_y, treat="treat", rng=1)
    >>> pymediate.test_modmed(result, {"age": 20}, {"age": 60}).names
    ('ACME', 'ADE')
    """
    rerun = Rerun.of(
        "test_modmed",
        x,
        sims=sims,
        conf_level=conf_level,
        rng=rng,
        n_jobs=n_jobs,
        progress=progress,
    )
    sims, level, effects = rerun.inference.sims, rerun.inference.level, x._estimates.effects
    with numerical_work():
        one = _holding(rerun.setup, "covariates_1", covariates_1)
        two = _holding(rerun.setup, "covariates_2", covariates_2)
        if one.arms.covariates == two.arms.covariates:
            raise ArgumentError(
                f"covariates_1 and covariates_2 are both {_setting(one)}. Pass two settings."
            )
        means = rerun.means([one.problem, two.problem])
        kept = [k for k, label in enumerate(effects.labels) if label.effect in _MODERATED]
        estimates = rerun.estimates(means, effects)
        halves = (np.split(values, 2, axis=-2) for values in _pick(estimates, kept))
        first, second = zip(*halves, strict=True)
        table, draws = _compare(x, estimates, first, second, kept, level)
    notes = [*one.arms.notes, *two.arms.notes]
    notes += [note for note in x._notes if note not in rerun.setup.arms.notes]
    if freed := [n for n in x.covariates if any(n not in s.arms.covariates for s in (one, two))]:
        notes.append(f"The result held {listing(freed)} fixed, and a setting here does not.")
    facts = {name: text for name, text in x._facts().items() if name != "Held Fixed"}
    return Comparison(
        table,
        draws,
        _by_category(x, _as_in_r(x, [effects.labels[k] for k in kept]), len(kept)),
        method="Test of Moderated Mediation",
        null_value=x._null,
        conf_level=level,
        notes=_notes(notes, sims, means.n_failed),
        _compared=f"Effects at {_setting(one)} {_operator(x)} those at {_setting(two)}",
        _facts=facts | ({"Simulations": f"{sims}"} if "Simulations" in facts else {}),
    )


# Otherwise pytest would collect them from any test module that imports them.
test_tmint.__test__ = test_modmed.__test__ = False  # type: ignore[attr-defined]


def _holding(setup: Setup, argument: str, covariates: Any) -> Setup:
    with options.naming(argument):
        return setup.holding(covariates)


def _pick(estimates: Estimates[Any], positions: list[int]) -> Effect:
    parts = [estimates.estimate, estimates.draws]
    if estimates.means is not None and estimates.means.jackknife is not None:
        parts.append(estimates.effects(estimates.means.jackknife))
    return [values[..., positions] for values in parts]


def _compare(
    x: MediationResult,
    source: Estimates[Any],
    first: Effect,
    second: Effect,
    positions: list[int],
    level: float,
) -> tuple[pd.DataFrame, Array]:
    """Return the table and draws[draw, row] that compare the effects at `positions`."""
    compare = np.subtract if x.scale == "difference" else np.divide
    estimate, draws, *jackknife = map(compare, first, second)
    # Effects that the models make equal differ by rounding, whose sign must not give a p-value.
    # Unlike a small real difference, it often cancels altogether.
    gaps, spread = np.abs(draws - x._null), intervals.robust_spread(compare(first[1], first[0]))
    is_equal = (gaps.max(axis=0) <= _SINGLE * spread) & (
        np.quantile(gaps, 0.1, axis=0) <= _DOUBLE * spread
    )
    estimate, draws = (np.where(is_equal, x._null, values) for values in (estimate, draws))
    draws = draws.reshape(len(draws), -1)
    is_normal = x.method == "delta" and not isinstance(x, PooledResult)
    if is_normal:
        df = None if source.means is None else source.means.df
        numbers = _describe_normal(draws, estimate.ravel(), x._null, level, df)
    else:
        numbers = intervals.describe(draws, estimate.ravel(), x._null, level)
    if source.means is not None and (weights := source.means.jackknife_weights) is not None:
        skew = intervals.jackknife_acceleration(jackknife[0].reshape(len(weights), -1), weights)
        numbers[2:4] = intervals.bca_interval(draws, estimate.ravel(), skew, level)
    rows = label_rows(x._estimates.effects, x.categories)
    at = np.arange(len(rows)).reshape(len(estimate), -1)[:, positions].ravel()
    table = rows.iloc[at].reset_index(drop=True)
    return table.assign(**dict(zip(NUMBERS, numbers, strict=True))), draws


def _describe_normal(
    draws: Array, estimate: Array, null: float, level: float, df: float | None
) -> Array:
    """The delta method's draws have exactly its covariance, on the log scale for ratios."""
    draws, center = (np.log(values) if null else values for values in (draws, estimate))
    allowance = None if df is None else Allowance(df)
    _, error, *limits, p_value = describe_normal(
        center, draws.std(axis=0, ddof=1), level, allowance
    )
    error, ends = (error * estimate, np.exp(limits)) if null else (error, limits)
    return np.array([estimate, error, *ends, p_value])


def _as_in_r(x: MediationResult, labels: list[Label]) -> list[tuple[int, str]]:
    """Return the positions and names of R's tests, and then of each path's."""
    names = ["d1", "d0", "z1", "z0"] if x.interaction else ["d1", "z0"]
    positions = {(label.path, label.name): k for k, label in enumerate(labels)}
    wanted = ((path, name) for path in (None, *x._estimates.effects.paths) for name in names)
    shown = [positions[key] for key in wanted if key in positions]
    return [(k, x._rows.name(labels[k])) for k in shown]


def _by_category(
    x: MediationResult, shown: list[tuple[int, str]], size: int
) -> tuple[tuple[int, str], ...]:
    """Repeat each test for every category of the outcome, which has `size` rows of the table."""
    suffixes = [f": Pr({x.outcome} = {category})" for category in x.categories or ()] or [""]
    return tuple(
        (j * size + k, name + suffix) for k, name in shown for j, suffix in enumerate(suffixes)
    )


def _notes(notes: Sequence[str], sims: int, n_failed: int) -> tuple[str, ...]:
    failed = [f"{n_failed} of {sims} resamples failed and were left out."] * bool(n_failed)
    return tuple(dict.fromkeys([*notes, *failed]))


def _operator(x: MediationResult) -> str:
    return "minus" if x.scale == "difference" else "divided by"


def _setting(setup: Setup) -> str:
    fixed = ", ".join(f"{name} = {value}" for name, value in setup.arms.covariates.items())
    return fixed or "the observed covariates"
