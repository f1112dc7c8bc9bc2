"""What groups change in an analysis: the units that were sampled, and the draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymediate.analyses.alignment import Pairing
from pymediate.analyses.uncertainty import FEW_CLUSTERS, Uncertainty, read_uncertainty
from pymediate.arrays import Array
from pymediate.engine.groups import plan_by_group
from pymediate.errors import ArgumentError, ModelError, suggestion
from pymediate.inference.base import Draws, Plan, Planner, check_size
from pymediate.inference.quasi_bayes import group_sampling_error
from pymediate.models.covariance import Covariance
from pymediate.models.mixed.model import Grouping, MixedFit
from pymediate.sampling import is_within


@dataclass(frozen=True)
class Levels:
    """The grouping whose effects are reported, and the outermost ones, which were sampled."""

    reported: Grouping
    sampled: list[Array]

    def draw(
        self,
        quasi_bayes: Callable[[Planner], Draws],
        planner: Planner,
        rng: np.random.Generator,
        *,
        population: bool,
    ) -> tuple[Draws, Array]:
        """Return the draws of the whole sample, and means[draw, group, output, scenario]."""
        sampled, groupings = self.sampled * population, [self.reported.codes]
        groupings += [codes for codes in sampled if codes is not self.reported.codes]
        sizes = [np.bincount(codes) for codes in groupings]

        def by_group(params: Array, resampled: bool) -> Plan:
            plan = plan_by_group(planner, groupings, params, resampled)
            check_size(len(params), plan.estimate.size * sum(map(len, sizes)), "means of groups")
            return plan

        draws = quasi_bayes(by_group)
        whole, *parts = np.split(draws.draws, np.cumsum([1, *map(len, sizes[:-1])]), axis=1)
        means = replace(draws, draws=whole[:, 0].copy())
        for codes, part, size in zip(groupings, parts, sizes, strict=True):
            if any(codes is other for other in sampled):
                means = means.plus(group_sampling_error(part, size / size.sum(), rng))
        return means, parts[0]


def read_levels(
    pairing: Pairing, group_out: object, robust: str | None, cluster: Any, *, is_bootstrap: bool
) -> tuple[Levels | None, Uncertainty]:
    """Return the groups, if a model is mixed, and the uncertainty that allows for them."""
    mixed = {
        fit.role: fit.grouping.take(rows)
        for fit, rows in zip(pairing.fits, pairing.rows, strict=True)
        if isinstance(fit, MixedFit)
    }
    if not mixed:
        if group_out is not None:
            raise ArgumentError("group_out applies only to multilevel models. Leave it out.")
        return None, read_uncertainty(pairing, robust, cluster, is_bootstrap=is_bootstrap)
    if robust or (cluster is not None and not is_bootstrap):
        raise ArgumentError(
            "A mixed model's draws come from its own variances, so robust_se does not apply, and "
            'cluster only to the bootstrap. Use method="bootstrap", which resamples whole groups '
            "(or the clusters that hold them) and is robust in the same way."
        )
    given = read_uncertainty(pairing, None, cluster, is_bootstrap=is_bootstrap)
    reported, clusters = _reported(mixed, group_out), given.sample.clusters
    groupings = [reported.codes, *(grouping.codes for grouping in mixed.values())]
    splits = clusters is not None and not all(is_within(codes, clusters) for codes in groupings)
    if cluster is not None and splits:
        raise ArgumentError(
            "cluster splits some groups of a mixed model, which must be resampled whole. Leave "
            "it out, or pass clusters that each hold whole groups."
        )
    sampled = _outermost(groupings if clusters is None else [*groupings, clusters])
    if is_bootstrap and len(sampled) > 1:
        raise ModelError(
            "The models' groups are crossed, and a bootstrap resamples one kind. Use "
            'method="quasi-bayes", or pass a cluster that holds whole groups of both.'
        )
    coarsest = min(sampled, key=np.max)
    # An ordinary model of the members takes them for independent, which the other one denies.
    # A sandwich on a few groups can be far too small, so the model's own covariance is a floor.
    is_few = len(reported.labels) < FEW_CLUSTERS
    by_group = Covariance(
        "cluster", "clustered by group", reported.codes, is_at_least_model_based=is_few
    )
    ordinary = by_group
    if pairing.is_group_level:
        is_weighted = np.ptp(pairing.fits[0].weights) > 0
        ordinary = Covariance("HC3", "HC3") if is_weighted else given.covariances[0]
    covariances = tuple(
        own if fit.role in mixed or own.kind != "model" else ordinary
        for fit, own in zip(pairing.fits, given.covariances, strict=True)
    )
    sample = replace(given.sample, clusters=coarsest)
    return Levels(reported, sampled), Uncertainty(covariances, sample, pairing.notes)


def check_bootstrap(*, population: bool) -> None:
    """Raise if resampling groups would not give the uncertainty of these effects."""
    if not population:
        raise ArgumentError(
            'target="sample" conditions on these groups, and a bootstrap resamples them. Use '
            'method="quasi-bayes", or target="population".'
        )


def _reported(mixed: dict[str, Grouping], group_out: object) -> Grouping:
    if group_out is None:
        return list(mixed.values())[-1]
    choices = {grouping.name: grouping for grouping in mixed.values()} | mixed
    if not isinstance(group_out, str) or group_out not in choices:
        raise ArgumentError(
            f"group_out={group_out!r} is not the grouping of a mixed model here. "
            f"{suggestion(group_out, choices)}"
        )
    return choices[group_out]


def _outermost(groupings: Sequence[Array]) -> list[Array]:
    kept: list[Array] = []
    for codes in sorted(groupings, key=np.max):
        if not any(is_within(codes, outer) for outer in kept):
            kept.append(codes)
    return kept
