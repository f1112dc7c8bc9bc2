"""The outcome's mean on a block of rows, with the mediator integrated out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from pymediate.arrays import Array, chunks
from pymediate.engine.predictor import Predictor
from pymediate.engine.problem import Scenario

# Larger arrays leave the cache. On smaller ones, threads wait for the interpreter.
_CACHE_BYTES = 2**19
# What one row, at one point, takes for a draw under the cheapest link.
VALUE_NS = 25.0
# A longer sum in single precision would show its rounding.
_SUMMED_ROWS = 2304

Change: TypeAlias = Callable[[Predictor], Predictor]


@dataclass(frozen=True, kw_only=True)
class Integrand:
    """Plain arrays that give each row's mean in each scenario."""

    mediators: tuple[Predictor, ...]
    outcome: Predictor
    scenarios: tuple[Scenario, ...]

    @property
    def precision(self) -> np.dtype[np.floating]:
        """The dtype of the arithmetic."""
        return self.outcome.precision

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.outcome.matrices[0])

    @property
    def points(self) -> int:
        """How many values one row holds at a time, for one draw."""
        return 1

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        link = self.outcome.link
        return VALUE_NS * self.n_rows * self.points * link.outputs * link.cost

    @property
    def sums_rows_first(self) -> bool:
        """Whether a draw's cost does not grow with the rows."""
        return False

    def batches(self, n_draws: int) -> list[slice]:
        """Cut the draws into batches whose values fit the cache."""
        row_bytes = self.n_rows * self.points * self.outcome.link.outputs * self.precision.itemsize
        return chunks(n_draws, max(_CACHE_BYTES // row_bytes, 4))

    def undefined(self, params: Array) -> Array:
        """Return each row's chance of a mediator value that is left out for having no design."""
        return np.zeros(self.n_rows)

    def values(self, params: Array) -> Iterator[Array]:
        """Yield means[draw, row], or means[output, draw, row], for each scenario."""
        raise NotImplementedError

    def total(self, params: Array, weights: Array) -> Array:
        """Return sums[draw, output, scenario] by weights[row] or weights[draw, row]."""
        outputs = self.outcome.link.outputs
        sums = np.empty((len(params), outputs, len(self.scenarios)))
        weights = weights.astype(self.precision, copy=False)
        first, *rest = chunks(self.n_rows, _SUMMED_ROWS)
        for draws in self.batches(len(params)):
            for k, values in enumerate(self.values(params[draws])):
                if weights.ndim == 1:
                    summed = values[..., first] @ weights[first]
                    for rows in rest:
                        summed = np.add(summed, values[..., rows] @ weights[rows], dtype=float)
                else:
                    summed = np.einsum("...di,di->...d", values, weights[draws])
                sums[draws, :, k] = summed.reshape(outputs, -1).T
        return sums

    def by_row(self, params: Array) -> Array:
        """Return means[row, output, scenario] at one parameter vector."""
        values = [means.reshape(-1, self.n_rows).T for means in self.values(params[None])]
        return np.stack(values, axis=-1, dtype=float)

    def changed(self, mediator: Change, outcome: Change) -> Self:
        """Return the integrand with a change made to each of its predictors."""
        mediators = tuple(map(mediator, self.mediators))
        return replace(self, mediators=mediators, outcome=outcome(self.outcome))

    def in_precision(self, precision: type[np.floating]) -> Self:
        """Return the same integrand in another dtype."""
        mediators = tuple(mediator.astype(precision) for mediator in self.mediators)
        return replace(self, mediators=mediators, outcome=self.outcome.astype(precision))


@dataclass(frozen=True, kw_only=True)
class PathIntegrand(Integrand):
    """The integrand of a single mediator, which `moving_columns` of the outcome move with."""

    moving_columns: Array

    @property
    def mediator(self) -> Predictor:
        """The mediator's linear predictor."""
        return self.mediators[0]

    def moving_part(self, params: Array, values: Array) -> Array:
        """Return what the moving columns add to eta when they take values[column, ..., row]."""
        return self.outcome.part(params, values, self.moving_columns)


@dataclass(frozen=True)
class Rung:
    """A way to integrate the mediator out.

    Attributes
    ----------
    prepare
        Takes some rows and the draws to come. Returns their integrand by number of nodes.
    ladder
        The numbers of nodes to try. An exact method has one.
    can_explode
        Whether some draws may have an infinite mean, which the method would cut short.
    is_random
        Whether its error is noise, independent between rows.
    shortcuts
        Ever finer approximations to it, which the draws may take if one is measured to be enough.
    """

    prepare: Callable[[Array, Array], "Integrands"]
    ladder: tuple[int, ...] = (1,)
    can_explode: bool = False
    is_random: bool = False
    shortcuts: Sequence["Rung"] = ()


Integrands: TypeAlias = Callable[[int], Integrand]
