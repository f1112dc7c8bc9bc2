"""The strength of the penalty that predicts held-out rows best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.models.penalized.descent import ROUGH, Descent, Predictors
from pymediate.models.penalized.stage import Adjustment

# The weakest penalty is about 1/10,000 of the strongest.
_STEP, STEPS = 0.85, 57
# The search ends some steps past the best strength: few if the error has clearly risen.
_CLEAR_RISE, _STEPS_AFTER_RISE, _STEPS_WITHOUT_GAIN = 1.03, 3, 8


def assign_folds(groups: Array, count: int, rng: np.random.Generator) -> Array:
    """Return each row's fold. The rows of a group, coded from 0 up, stay together."""
    return (rng.permutation(groups.max() + 1) % count)[groups]


@dataclass(frozen=True)
class Fold:
    """The predictors on both sides of a split, adjusted as the training rows say."""

    is_held_out: Array
    free: Array
    adjustment: Adjustment
    training: Predictors
    held_out: Array

    @classmethod
    def split(cls, x: Array, free: Array, is_held_out: Array) -> "Fold":
        """Hold some rows out."""
        adjustment = Adjustment(free[~is_held_out])
        training, held_out = _divide(x, free, is_held_out, adjustment)
        return cls(is_held_out, free, adjustment, Predictors(training), held_out)

    def responses(self, y: Array) -> tuple[Array, Array]:
        """Return the training and the held-out rows of `y`, adjusted likewise."""
        return _divide(y, self.free, self.is_held_out, self.adjustment)


def _divide(
    columns: Array, free: Array, is_held_out: Array, adjustment: Adjustment
) -> tuple[Array, Array]:
    training = columns[~is_held_out]
    held_out = columns[is_held_out] - free[is_held_out] @ adjustment.coefficients(training)
    return adjustment.residuals(training), np.asfortranarray(held_out)


class Search:
    """A walk down from the `strongest` penalties in all folds at once.

    Each unit stops a little past its least error. The weak penalties that this skips are the
    ones that take nearly all of a whole path's time.
    """

    def __init__(
        self,
        folds: Sequence[Fold],
        y: Array,
        strongest: Array,
        new_descent: Callable[[Predictors, Array], Descent],
        by_row: bool,
    ) -> None:
        self._strongest, self._by_row, self._folds = strongest, by_row, []
        for fold in folds:
            training, held_out = fold.responses(y)
            descent = new_descent(fold.training, training)
            self._folds.append((descent, fold.held_out, held_out))
        self._least = np.full(len(strongest), np.inf)
        self._best_step = np.zeros(len(strongest), dtype=int)
        self._open = np.flatnonzero(strongest)

    @property
    def best(self) -> Array:
        """Each unit's strength of least error so far."""
        return self._strongest * _STEP**self._best_step

    def advance(self, step: int) -> None:
        """Try the next strength. The steps go from 0 up to `STEPS`, in order."""
        units = self._open
        if not len(units):
            return
        error = np.zeros(len(units))
        for descent, x, y in self._folds:
            descent.solve(self._strongest * _STEP**step, units, ROUGH)
            columns = descent.columns(units)
            squares = (y[:, columns] - descent.fitted(x, columns)) ** 2
            error += squares.sum(axis=None if self._by_row else 0)
        self._best_step[units[error < self._least[units]]] = step
        self._least[units] = np.minimum(self._least[units], error)
        has_risen = error > _CLEAR_RISE * self._least[units]
        patience = np.where(has_risen, _STEPS_AFTER_RISE, _STEPS_WITHOUT_GAIN)
        self._open = units[step - self._best_step[units] < patience]
