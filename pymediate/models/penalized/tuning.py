"""The strength of the penalty that predicts held-out rows best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.models.penalized.descent import ROUGH, Descent, Predictors
from pymediate.models.penalized.stage import Adjustment

_STEP, _WEAKEST = 0.85, 1e-4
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


def best_strength(
    folds: Sequence[Fold], y: Array, strongest: Array, l1_ratio: float, by_row: bool
) -> Array:
    """Walk down from `strongest` in all folds at once, and stop each unit past its least error.

    The weak penalties that this skips are the ones that take nearly all of a whole path's time.
    """
    sides = [fold.responses(y) for fold in folds]
    descents = [
        Descent(fold.training, training, l1_ratio, by_row)
        for fold, (training, _) in zip(folds, sides, strict=True)
    ]
    least, best_step = np.full(len(strongest), np.inf), np.zeros(len(strongest), dtype=int)
    units = np.flatnonzero(strongest)
    for step in range(int(np.log(_WEAKEST) / np.log(_STEP)) + 1):
        if not len(units):
            break
        error = np.zeros(len(units))
        for fold, (_, held_out), descent in zip(folds, sides, descents, strict=True):
            descent.solve(strongest * _STEP**step, units, ROUGH)
            columns = descent.columns(units)
            squares = (held_out[:, columns] - descent.fitted(fold.held_out, columns)) ** 2
            error += squares.sum(axis=None if by_row else 0)
        is_better = error < least[units]
        least[units[is_better]], best_step[units[is_better]] = error[is_better], step
        has_risen = error > _CLEAR_RISE * least[units]
        patience = np.where(has_risen, _STEPS_AFTER_RISE, _STEPS_WITHOUT_GAIN)
        units = units[step - best_step[units] < patience]
    return strongest * _STEP**best_step
