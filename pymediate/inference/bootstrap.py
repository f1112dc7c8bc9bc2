"""The nonparametric bootstrap: refit on each resample, then take the means there."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.errors import EstimationError
from pymediate.inference.base import Derived, Draws, Means, Planner, check_size
from pymediate.inference.blocks import Runner
from pymediate.inference.intervals import robust_spread
from pymediate.inference.resamples import Bootstrap, Jackknife, Resamples, Units, blocks_of
from pymediate.models.base import Refitter
from pymediate.sampling import Sample

MOST_FAILED = 0.1
# In standard errors: how far two equally good fits may disagree on a contrast.
_DETERMINED = 0.01
_COUNTING_NS_PER_ROW = 5


def bootstrap(
    planner: Planner,
    params: Array,
    refitters: Mapping[str, Refitter],
    sample: Sample,
    sims: int,
    rng: np.random.Generator,
    runner: Runner,
    *,
    population: bool,
    with_jackknife: bool,
    derived: Derived | None = None,
    remedy: str = 'Merge sparse categories, simplify the models, or use method="quasi-bayes".',
) -> Draws:
    """Resample rows or clusters. For a `population`, average over the resampled rows too."""
    check_size(sims, len(params))
    job = _Job(params, refitters, sample, population, runner, derived)
    resamples = Bootstrap(Units(sample), sims, int(rng.integers(2**63)))
    refits = job.refit(resamples, "Refitting")
    check_failures(refits.failures, sims, remedy)
    plan = planner(refits.params[~refits.failed], population)
    means, is_determined = job.evaluate(plan.means, resamples, refits)
    undetermined = {
        "the effects were not determined, as a treatment level or a category that they depend "
        "on was missing or perfectly predicted": ~is_determined & ~refits.failed
    }
    check_failures(refits.failures | undetermined, sims, remedy)
    draws = means[is_determined]
    plan.verify(refits.params[is_determined], draws)
    if not with_jackknife:
        return Draws(plan.estimate, draws, sims - len(draws))
    deletions = Jackknife(Units(sample))
    left_out, is_usable = job.evaluate(plan.means, deletions, job.refit(deletions, "Jackknife"))
    return Draws(
        plan.estimate, draws, sims - len(draws), left_out[is_usable], deletions.weights[is_usable]
    )


@dataclass(frozen=True)
class _Refits:
    """Parameters and their rivals by resample, and which resamples failed for each cause."""

    params: Array
    rivals: Array
    failures: dict[str, Array]

    @property
    def failed(self) -> Array:
        failed: Array = np.any(list(self.failures.values()), axis=0)
        return failed


@dataclass(frozen=True)
class _Job:
    fitted: Array
    refitters: Mapping[str, Refitter]
    sample: Sample
    population: bool
    runner: Runner
    derived: Derived | None

    def refit(self, resamples: Resamples, label: str) -> _Refits:
        refitters, parts = self.refitters, blocks_of(resamples, self.sample)
        # A refitter that works on groups' totals needs more resamples at once to fill its arrays.
        most = max(getattr(refitter, "counts_at_once", 0) for refitter in refitters.values())
        size = most // (parts[0].stop * len(self.sample.repeats))
        joined = {parts[at.start].start: parts[at] for at in chunks(len(parts), size)}

        def refit_block(block: slice) -> list[tuple[Array, Array]]:
            counts = np.vstack([resamples.counts(part) for part in joined[block.start]])
            return [refitter(counts) for refitter in refitters.values()]

        cost = self._counting_cost + sum(refitter.cost for refitter in refitters.values())
        spans = [slice(start, own[-1].stop) for start, own in joined.items()]
        blocks = self.runner.map(refit_block, spans, cost, label)
        by_model = [np.concatenate(fits, axis=1) for fits in zip(*blocks, strict=True)]
        failures = {
            f"{role} did not converge (separation, or a mean at the edge of its range)": (
                ~np.isfinite(fits).all(axis=(0, 2))
            )
            for role, fits in zip(refitters, by_model, strict=True)
        }
        params, rivals = np.concatenate(by_model, axis=2)
        refits = _Refits(params, rivals, failures)
        params[refits.failed] = rivals[refits.failed] = self.fitted[: params.shape[1]]
        if (derived := self.derived) is None:
            return refits
        more = np.vstack(
            self.runner.map(
                lambda block: derived(params[block], resamples.counts(block)),
                blocks_of(resamples, self.sample),
                derived.cost,
                label,
            )
        )
        return _Refits(np.hstack([params, more]), np.hstack([rivals, more]), failures)

    def evaluate(self, means: Means, resamples: Resamples, refits: _Refits) -> tuple[Array, Array]:
        """Return the means by resample, and whether the resample determines their contrasts."""
        population = self.population

        def evaluate_block(block: slice) -> Array:
            counts = resamples.counts(block) if population else None
            params, rivals = refits.params[block], refits.rivals[block]
            both = np.array([means(params, counts)] * 2)
            if (loose := (params != rivals).any(axis=1)).any():
                both[1, loose] = means(rivals[loose], None if counts is None else counts[loose])
            return both

        blocks, cost = blocks_of(resamples, self.sample), self._counting_cost + means.cost
        both = np.concatenate(self.runner.map(evaluate_block, blocks, cost, "Averaging"), axis=1)
        contrasts, rival_contrasts = both[..., 1:] - both[..., :1]
        usable = ~refits.failed & np.isfinite(both).all(axis=(0, 2, 3))
        if usable.any():
            tolerance = _DETERMINED * robust_spread(contrasts[usable]) + 1e-12 * abs(
                both[0, ..., :1]
            )
            usable &= (np.abs(contrasts - rival_contrasts) <= tolerance).all(axis=(1, 2))
        return both[0], usable

    @property
    def _counting_cost(self) -> float:
        return _COUNTING_NS_PER_ROW * len(self.sample.repeats)


def check_failures(failures: Mapping[str, Array], sims: int, remedy: str) -> None:
    """Raise if too many resamples failed. `failures` marks them for each cause."""
    n_failed = int(np.any(list(failures.values()), axis=0).sum())
    if n_failed > MOST_FAILED * sims:
        causes = "; ".join(f"in {f.sum()}, {cause}" for cause, f in failures.items() if f.any())
        raise EstimationError(
            f"{n_failed} of {sims} bootstrap resamples failed, which is more than a tenth: "
            f"{causes}. {remedy}"
        )
