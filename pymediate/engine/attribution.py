"""An attribution's fit and its refits to resamples, and the intervals that they give."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from joblib import parallel_config

from pymediate.arrays import Array, chunks
from pymediate.inference.blocks import Runner, numerical_work
from pymediate.inference.intervals import rank_interval
from pymediate.inference.resamples import Bootstrap, Units
from pymediate.inference.workers import checkpoint
from pymediate.models.attribution.climb import Optimum, climb
from pymediate.models.attribution.identification import Identification
from pymediate.models.attribution.mixture import Likelihood
from pymediate.models.attribution.queries import Evidence, Query
from pymediate.models.attribution.risks import Risks
from pymediate.models.attribution.rows import Rows
from pymediate.sampling import Sample

COLUMNS = ("estimate", "std_error", "lower", "upper", "conf_low", "conf_high")
_BLOCK = 10
_MOST_PATTERNS_AT_ONCE = 2**13
_MOST_ANSWERS_AT_ONCE = 2**22
_FEWEST_ROWS_FOR_THREADS = 10_000
# What a logit's ridge can leave of a probability that the risks put at zero.
_TRACE = 1e-4


@dataclass(frozen=True)
class Mixture:
    """The secondary outcome's model, and the best fit under each restriction that was tried."""

    best: Optimum
    candidates: tuple[Optimum, ...]
    identification: Identification
    spread: float

    @property
    def is_identified(self) -> bool:
        """Whether the likelihood pins the shares down."""
        checks = self.identification
        return checks.is_informative and not checks.rivals_disagree and self.best.converged

    @property
    def optima(self) -> tuple[Optimum, ...]:
        """The estimate, and the maxima that are nearly as high."""
        return (self.best, *self.identification.rivals)


@dataclass(frozen=True)
class Refits:
    """Fits to resamples, along the first axis. Those with rows in every cell are kept."""

    seed: int
    is_kept: Array
    risks: Risks
    tables: Array | None
    runner: Runner


@dataclass(frozen=True)
class Attribution:
    """Everything that a question about the classes needs."""

    rows: Rows
    monotone: bool
    risks: Risks
    mixture: Mixture | None = None
    refits: Refits | None = None

    def resampled(self, sims: int, seed: int, runner: Runner) -> "Attribution":
        """Return this with `sims` refits."""
        task, blocks = partial(self._refit, sims, seed), chunks(sims, _BLOCK)
        parts = runner.map(task, blocks, parallel_cost(self.rows), "Bootstrap")
        is_kept, outcome, exposure, tables = map(np.concatenate, zip(*parts, strict=True))
        risks = Risks(outcome, exposure)
        refits = Refits(seed, is_kept, risks, tables if tables.size else None, runner)
        return replace(self, refits=refits)

    def answer(self, scores: Array, evidence: Evidence, level: float | None) -> Array:
        """Return [person, quantity, COLUMNS]. Without a `level` there are no intervals."""
        sims = 1 if self.refits is None or level is None else len(self.refits.is_kept)
        size = min(_MOST_ANSWERS_AT_ONCE // (sims * len(scores)), _MOST_PATTERNS_AT_ONCE)
        size = 1 if evidence.x is None else size  # A group has the sample's patterns to itself.
        with numerical_work():
            parts = [
                self._answer(scores, evidence.take(people), level)
                for people in chunks(len(evidence.outcome), size)
            ]
        return np.concatenate(parts, axis=-1).T

    def estimates(self, scores: Array, evidence: Evidence) -> Array:
        """Return estimates[person, quantity] alone, without the cost of their bounds."""
        size, parts = 1 if evidence.x is None else _MOST_PATTERNS_AT_ONCE, []
        with numerical_work():
            for people in chunks(len(evidence.outcome), size):
                query, risks = self._point(scores, evidence.take(people))
                if self.mixture is None:
                    values = query.by_entropy(risks)
                else:
                    values = query.by_likelihood(self.mixture.best.table[None])[0]
                parts.append(np.where(np.isnan(query.matches(risks)), np.nan, values)[0].T)
        return np.concatenate(parts)

    def curves(self, scores: Array, group: Evidence, table: Array, values: Array) -> Array | None:
        """Return estimates[value, quantity] along the secondary outcome, if anybody matches."""
        with numerical_work():
            query, risks = self._point(scores, group)
            return None if np.isnan(query.matches(risks)).all() else query.along(table, values)

    def _point(self, scores: Array, evidence: Evidence) -> tuple[Query, Array]:
        """Return the query of the sample itself, and its risks."""
        risks = Risks(self.risks.outcome[None], self.risks.exposure[None])
        query = self._query(scores, evidence, risks, self.rows.tally(self.rows.counts).sum(0)[None])
        return query, risks.at(query.x, self.monotone)

    def _answer(self, scores: Array, evidence: Evidence, level: float | None) -> Array:
        query, risks = self._point(scores, evidence)
        if self.mixture is None:
            estimates, chance = query.by_entropy(risks), np.ones(1)
        else:
            fits = [query.by_likelihood(optimum.table[None]) for optimum in self.mixture.optima]
            estimates, chance = np.concatenate([fit[0] for fit in fits]), fits[0][1]
        bounds = query.bounds(risks, chance)[:, 0]
        error = low = high = np.full_like(bounds[0], np.nan)
        if self.refits is not None and level is not None:
            # An interval spans the estimate, its rivals, and each kind of limits that applies.
            spanned, is_open = [estimates], self._rests_on_bounds(query, risks)
            draws, ends = self._draws(self.refits, query, chance if is_open.any() else None)
            if len(draws):
                # A resample in which nobody matches the evidence has no estimate.
                masked = np.ma.masked_invalid(draws)
                draws = masked.filled(masked.mean(axis=0).filled(np.nan))
                error = draws.std(axis=0, ddof=1)
                spanned.append(rank_interval(draws, level))
            if len(ends):
                # A resample in which nobody matches allows whatever the classes do.
                ends = np.where(np.isnan(ends), np.array(query.extremes()), ends)
                limits = [rank_interval(ends[:, side], level)[side] for side in (0, 1)]
                spanned.append(np.where(is_open, limits, estimates[0]))
            low, high = np.concatenate(spanned).min(axis=0), np.concatenate(spanned).max(axis=0)
        return np.where(np.isnan(bounds[0]), np.nan, [estimates[0], error, *bounds, low, high])

    def _rests_on_bounds(self, query: Query, risks: Array) -> Array:
        """Say for each person, or each quantity and person, whether to cover the bounds."""
        if self.mixture is None or not self.mixture.identification.is_informative:
            return np.ones(1, dtype=bool)
        # Given the secondary outcome the bounds say little, and the rival maxima show the doubt.
        is_open = ~query.evidence.has_secondary & (not self.mixture.is_identified)
        if self.rows.tally(self.rows.counts).any(axis=-1).all():
            return is_open
        # A cell with one outcome rules classes out, in every resample's likelihood too.
        lower, upper = query.bounds(risks, np.ones(1))[:, 0]
        return is_open | (upper < _TRACE) | (lower > 1 - _TRACE)

    def _draws(self, refits: Refits, point: Query, chance: Array | None) -> list[Array]:
        """Return the kept resamples' estimates if any, and their bounds if `chance` is given."""
        sims, n_patterns = len(refits.is_kept), point.x.shape[1]
        size = _MOST_PATTERNS_AT_ONCE // n_patterns
        # Without covariates, the propensities are the cells' shares of the counts.
        needs_counts = point.evidence.x is None and len(point.x) > 1

        def answer(block: slice) -> list[tuple[Array, Array]]:
            kept = np.flatnonzero(refits.is_kept[block])
            counts, parts = self._counts(sims, refits.seed, block) if needs_counts else None, []
            for part in chunks(len(kept), size):
                checkpoint()
                sizes = None
                if counts is not None:
                    sizes = np.array([self.rows.tally(counts[k]).sum(axis=0) for k in kept[part]])
                parts.append(self._reanswer(refits, block.start + kept[part], point, sizes, chance))
            return parts

        cost = 300 * n_patterns * (n_patterns >= _FEWEST_ROWS_FOR_THREADS)
        # A question takes too little time for a cluster, or for a bar unless it is slow.
        runner = replace(refits.runner, progress=None) if refits.runner.progress else refits.runner
        with parallel_config("threading"):
            blocks = runner.map(
                answer, chunks(sims, _BLOCK if needs_counts else size), cost, "Intervals"
            )
        return [np.concatenate(kind) for kind in zip(*chain(*blocks), strict=True)]

    def _reanswer(
        self, refits: Refits, which: Array, point: Query, sizes: Array | None, chance: Array | None
    ) -> tuple[Array, Array]:
        fitted = Risks(refits.risks.outcome[which], refits.risks.exposure[which])
        query = self._query(point.scores, point.evidence, fitted, sizes)
        estimates = bounds = np.empty(0)
        if refits.tables is not None:
            estimates = query.by_likelihood(refits.tables[which])[0]
        if chance is not None:
            risks = fitted.at(query.x, self.monotone)
            bounds = query.bounds(risks, chance).swapaxes(0, 1)
            estimates = query.by_entropy(risks) if self.mixture is None else estimates
        return estimates, bounds

    def _query(self, scores: Array, evidence: Evidence, risks: Risks, sizes: Array | None) -> Query:
        """A group is spread over the sample's rows, and a person over the cells by propensity."""
        x = self.rows.x if evidence.x is None else evidence.x
        if evidence.x is not None or sizes is None:
            sizes = np.maximum(risks.propensities(x), 1e-100)
        return Query(scores, evidence, self.monotone, x, sizes)

    def _counts(self, sims: int, seed: int, block: slice) -> Array:
        sample = Sample(np.ones_like(self.rows.counts), self.rows.counts)
        return Bootstrap(Units(sample), sims, seed).counts(block).astype(float)

    def _refit(self, sims: int, seed: int, block: slice) -> tuple[Array, Array, Array, Array]:
        rows, mixture, resamples = self.rows, self.mixture, self._counts(sims, seed, block)
        # A cell without cases would have none in any resample, and its risk would look certain.
        # Resampling one more row with the unseen outcome gives the rule of three.
        seen = rows.tally(rows.counts)
        unseen = ~seen.any(axis=-1, keepdims=True) * seen[::-1] / seen.sum(axis=(0, 2))[:, None]
        rng = np.random.default_rng([seed, block.start, 1])
        is_kept, fits, tables = [], [], []
        for number, counts in enumerate(resamples, block.start):
            checkpoint()
            tally = rows.tally(counts)
            is_kept.append(tally.any(axis=(0, 2)).all())
            tally += unseen * rng.poisson(1, (*unseen.shape[:2], 1))
            fits.append(Risks.fit(rows.x, tally, self.risks) if is_kept[-1] else self.risks)
            if mixture is not None and mixture.identification.is_informative:
                # Maxima that fit about equally well take turns as the start.
                start = mixture.optima[number % len(mixture.optima)]
                likelihood = Likelihood(rows, counts, start.layout, mixture.spread)
                parameters = start.layout.pack(start.table)
                tables.append(climb(likelihood, parameters, True, checkpoint).table)
        outcome, exposure = zip(*((fit.outcome, fit.exposure) for fit in fits), strict=True)
        return np.array(is_kept), np.array(outcome), np.array(exposure), np.array(tables)


def parallel_cost(rows: Rows) -> float:
    """Return the nanoseconds of a fit that threads can share. Small fits hold Python's lock."""
    return 1e3 * len(rows.counts) * (len(rows.counts) >= _FEWEST_ROWS_FOR_THREADS)
