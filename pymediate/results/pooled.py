"""The result of `pool`, and how the imputed data sets' effects are combined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.inference import intervals
from pymediate.inference.rubin import rubin_draws
from pymediate.results.estimates import C, Estimates
from pymediate.results.groups import GroupEffects
from pymediate.results.mediation import MediationResult

# Two imputations can give tails as long as Cauchy's, whose exp would overflow.
_LARGEST_LOG = 300


@dataclass(frozen=True)
class Pooling:
    """Rubin's rules, with intervals at a confidence level."""

    level: float

    def __call__(self, members: Sequence[Estimates[C]]) -> Estimates[C]:
        """Combine the estimates from imputed data sets, which count equally."""
        effects, size = members[0].effects, min(len(member.draws) for member in members)
        draws, (estimate, error, low, high, p_value) = self.combine(
            np.array([member.draws[:size] for member in members]),
            np.array([member.estimate for member in members]),
            np.array([member.std_error for member in members]),
            effects.null,
        )
        is_wild = any(member.has_wild_draws for member in members)
        return Estimates(effects, estimate, error, low, high, p_value, draws, is_wild)

    def combine(
        self, draws: Array, estimates: Array, errors: Array, null: Array
    ) -> tuple[Array, Array]:
        """Return the pooled draws and their `NUMBERS`, from arrays[imputation, ..., effect]."""
        is_ratio = null == 1

        def on_ratios(function: np.ufunc, values: Array) -> Array:
            return function(values, out=values.copy(), where=is_ratio)

        own = on_ratios(np.log, estimates)
        variances = (errors / np.where(is_ratio, estimates, 1)) ** 2
        draws, error = rubin_draws(on_ratios(np.log, draws), own, variances)
        draws = on_ratios(np.exp, draws.clip(max=np.where(is_ratio, _LARGEST_LOG, np.inf)))
        estimate = on_ratios(np.exp, own.mean(axis=0))
        limits = intervals.percentile_interval(draws, self.level)
        p_value = intervals.simulation_p_value(draws - null, estimate - null)
        error = error * np.where(is_ratio, estimate, 1)
        return draws, np.array([estimate, error, *limits, p_value])


@dataclass(frozen=True, eq=False)
class PooledGroups(GroupEffects):
    """Groups' effects, whose `means` hold the draws of `n_imputations` data sets in turn."""

    n_imputations: int
    pooling: Pooling

    def _summarize(self, means: Array) -> Array:
        each, summarize = np.array(np.split(means, self.n_imputations)), super()._summarize
        estimates, errors = np.array([summarize(own)[:2] for own in each]).swapaxes(0, 1)
        return self.pooling.combine(self.effects(each), estimates, errors, self.effects.null)[1]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledResult(MediationResult):
    """A `MediationResult` whose draws come from `n_imputations` imputed data sets together."""

    _members: tuple[MediationResult, ...]
    _pooling: Pooling

    @property
    def n_imputations(self) -> int:
        """The number of imputed data sets."""
        return len(self._members)

    def _on_scale(self, scale: str) -> MediationResult:
        members = [member._on_scale(scale)._estimates for member in self._members]
        return replace(self, _estimates=self._pooling(members), _groups=None)

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Imputations": f"{self.n_imputations}, by Rubin's rules"}
