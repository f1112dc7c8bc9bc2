"""Pool the results of one analysis on several imputed data sets."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pymediate.analyses import options
from pymediate.analyses.follow_up import read_result
from pymediate.errors import ArgumentError
from pymediate.results.mediation import MediationResult
from pymediate.results.pooled import PooledGroups, PooledResult, Pooling

_SHARED = (
    *("treat", "mediators", "outcome", "control_value", "treat_value", "covariates", "categories"),
    *("scale", "units", "interaction", "arms_agree", "correlated", "method", "target", "weighted"),
    *("confounders", "nobs", "n_clusters"),
)

Results = Iterable[MediationResult] | Mapping[Any, MediationResult]


def pool(results: Results, conf_level: float | None = None) -> PooledResult:
    """Combine results of `mediate` on imputed data sets into one, by Rubin's rules.

    Estimates are the means of the results' own. Their variance is that within the m imputations
    plus 1 + 1 / m times that between them. Intervals and p-values come from the results' draws,
    spread to that variance and to Student's distribution with Rubin's degrees of freedom.

    Parameters
    ----------
    results
        One result for each imputed data set, in a list or a dict, or from `mediations`. They must
        be of the same analysis.
    conf_level
        The confidence level. By default, that of the results.

    Examples
    --------
    >>> import numpy as np
    >>> import pymediate
    >>> jobs, rng = pymediate.datasets.load("jobs"), np.random.default_rng(0)
    >>> imputed = [jobs.assign(age=jobs.age + rng.normal(size=len(jobs))) for _ in range(5)]
    >>> results = pymediate.mediations(imputed, "treat", "job_seek", "depress2", "age", rng=1)
    >>> pymediate.pool(results).n_imputations
    5
    """
    members = _read_members(results, [*_SHARED, *["conf_level"] * (conf_level is None)])
    first = members[0]
    level = options.read_conf_level(first.conf_level if conf_level is None else conf_level)
    pooling, own = Pooling(level), [member._estimates for member in members]
    estimates = pooling(own)
    size = len(estimates.draws) // len(members)
    n_failed = sum(member.n_failed for member in members)
    notes = [note for member in members for note in member._notes]
    notes += [f"{n_failed} resamples failed in all, and were left out."] * bool(n_failed)
    if len(members) == 1:
        notes.append("With one imputation, the intervals leave out the error of imputing.")
    if first.method != "delta" and len({member.sims for member in members}) > 1:
        notes.append(f"The results differ in sims, so only {size} draws of each were used.")
    settings: dict[str, Any] = {
        field.name: getattr(first, field.name) for field in fields(first)
    } | {
        "_estimates": estimates,
        "_groups": _pooled_groups(members, size, pooling),
        "_correlation": np.mean([member._correlation for member in members], axis=0),
        "_notes": tuple(dict.fromkeys(notes)),
        "_origin": None,
        "_outcome_spread": first._outcome_spread
        and float(np.mean([m._outcome_spread or 0 for m in members])),
        "conf_level": level,
        "boot_ci_type": "perc",
        "sims": size * len(members) + n_failed,
        "n_failed": n_failed,
    }
    return PooledResult(**settings, _members=tuple(members), _pooling=pooling)


def amelidiate(g: Results) -> PooledResult:
    """R's name for `pool`. R stacks the draws, which is too narrow with few imputations.

    Parameters
    ----------
    g
        The results, as for `pool`.
    """
    return pool(g)


def _read_members(results: Any, shared: list[str]) -> list[MediationResult]:
    given = results.values() if isinstance(results, Mapping) else results
    members = [read_result("pool", one) for one in given] if is_list_like(given) else []
    if not members:
        raise ArgumentError(
            "pool needs a list with a result of mediate() for each imputed data set; got "
            f"{'an empty one' if is_list_like(given) else type(results).__name__}."
        )
    for position, member in enumerate(members):
        if isinstance(member, PooledResult):
            raise ArgumentError(
                f"Result {position} is already pooled. Pool all the data sets' results at once."
            )
        for name in shared:
            if (own := getattr(member, name)) != (expected := getattr(members[0], name)):
                raise ArgumentError(
                    f"The results do not match: {name} is {expected!r} in result 0, and {own!r} in "
                    f"result {position}. Pool only one analysis, repeated on imputed data sets."
                )
        if member._estimates.effects != members[0]._estimates.effects or (
            member.covariance != members[0].covariance
        ):
            raise ArgumentError(
                f"The results do not match: result {position} comes from other models, or another "
                "covariance, than result 0. Pool only one analysis, repeated on imputed data sets."
            )
    return members


def _pooled_groups(
    members: list[MediationResult], size: int, pooling: Pooling
) -> PooledGroups | None:
    groups = [member._groups for member in members if member._groups is not None]
    if not groups:
        return None
    if len(groups) < len(members) or any(list(g.labels) != list(groups[0].labels) for g in groups):
        raise ArgumentError(
            "The results do not match: their mixed models have different groups. Pool only one "
            "analysis, repeated on imputed data sets."
        )
    means = np.concatenate([group.means[:size] for group in groups])
    name, labels, effects = groups[0].name, groups[0].labels, groups[0].effects
    return PooledGroups(name, labels, means, effects, pooling.level, len(groups), pooling)
