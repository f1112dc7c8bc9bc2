"""Decide which covariance each model gets, and what the bootstrap resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymediate.analyses.alignment import Pairing, cluster_codes
from pymediate.arrays import Array
from pymediate.errors import ArgumentError, DataError, ModelError
from pymediate.models.covariance import Covariance
from pymediate.sampling import Sample

FEW_CLUSTERS = 20


@dataclass(frozen=True)
class Uncertainty:
    """Each model's covariance, and the sample with the clusters that the analysis goes by."""

    covariances: tuple[Covariance, ...]
    sample: Sample
    notes: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        """The covariances in words."""
        names = ["model-based" if c.kind == "model" else c.name for c in self.covariances]
        if len(set(names)) == 1:
            return names[0]
        return f"{' and '.join(dict.fromkeys(names[:-1]))} for model_m, {names[-1]} for model_y"

    def as_robust(self) -> "Uncertainty":
        """Put sandwiches for model-based covariances, to assume no more than resamples do."""
        robust = (Covariance("HC3", "HC3") if c.kind == "model" else c for c in self.covariances)
        return replace(self, covariances=tuple(robust))

    def given_arms(self, arms: Sequence[Array]) -> "Uncertainty":
        """Check the clusters against the rows observed in each arm, and note if they are few."""
        clusters, total = self.sample.clusters, self.sample.n_clusters
        if clusters is None or total is None:
            return self
        fewest = min((len(np.unique(clusters[rows])) for rows in arms), default=total)
        if fewest == 1:
            raise DataError(
                "One treatment arm lies in a single cluster, so its effect cannot be told from "
                "that cluster's own. Cluster at a finer level, if the design allows it."
            )
        if total >= FEW_CLUSTERS and 2 * fewest >= FEW_CLUSTERS:
            return self
        count = f"{total} clusters" if total < FEW_CLUSTERS else f"{fewest} clusters in one arm"
        note = f"With only {count}, the standard errors are rough, and so is the coverage."
        return replace(self, notes=(*self.notes, note))


def read_uncertainty(
    pairing: Pairing, robust: str | None, cluster: Any, *, is_bootstrap: bool
) -> Uncertainty:
    """Put the call's `cluster` or `robust_se` first, then each fit's own, then the weights'."""
    sample = pairing.sample()
    if cluster is not None:
        if robust:
            raise ArgumentError(
                "Pass cluster or robust_se, not both. Clustered errors are already robust to "
                "heteroskedasticity."
            )
        clusters = pairing.clusters(cluster)
        chosen = Covariance("cluster", "cluster", clusters)
        return Uncertainty((chosen,) * len(pairing.fits), replace(sample, clusters=clusters))
    covariances = []
    for fit, rows in zip(pairing.fits, pairing.rows, strict=True):
        own, role = fit.covariance, fit.role
        if own.allows_dependence and robust:
            raise ArgumentError(
                f"robust_se would discard the {own.name} covariance of {role}, which is already "
                "robust. Leave robust_se out."
            )
        if own.clusters is not None:
            own = replace(own, clusters=cluster_codes(own.clusters[rows]))
        elif robust or (own.kind == "model" and sample.is_weighted):
            own = Covariance(robust or "HC3", robust or "HC3")
        if is_bootstrap and own.allows_dependence and own.clusters is None:
            raise ModelError(
                f"{role} has a {own.name} covariance, whose dependence between rows resampling "
                'would lose. Use method="quasi-bayes", or pass cluster.'
            )
        if own.kind == "fitted" and fit.loses_rows(rows) and not is_bootstrap:
            raise ModelError(
                f"{role} has a {own.name} covariance, which dropobs cannot compute again on fewer "
                "rows. Fit both models on the same rows."
            )
        covariances.append(own)
    groupings = [c.clusters for c in covariances if c.clusters is not None]
    if is_bootstrap and not all(np.array_equal(groupings[0], other) for other in groupings):
        raise ModelError(
            "The models are clustered by different groups, and a bootstrap resamples one kind. "
            "Pass cluster to say which."
        )
    coarsest = min(groupings, key=np.max, default=None)
    return Uncertainty(tuple(covariances), replace(sample, clusters=coarsest))
