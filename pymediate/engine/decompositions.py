"""Effects that compare the natural means with those at a fixed value of the mediator.

The scenarios are the four natural ones, and then the same again with the mediator fixed.
"""

from dataclasses import dataclass

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.effects import Contrasts, Label, additive, share

_PARTS = ("cde", "int_ref", "int_med", "pie")
_SUMS = {"interaction": [1, 2], "mediated": [2, 3], "eliminated": [1, 2, 3]}
EXCESS = "excess_relative_risk"


def _labels(*names: str) -> tuple[Label, ...]:
    return tuple(Label(name, name, "average") for name in names)


def _means(means: Array) -> tuple[Array, Array]:
    """Return the four natural means, and each arm's mean with the mediator fixed."""
    natural, fixed = np.split(np.moveaxis(means, -1, 0), 2)
    return natural, fixed[[0, 3]]


@dataclass(frozen=True)
class Controlled(Contrasts):
    """The controlled direct effect, the total, and the share of it that fixing eliminates."""

    scale: str
    unit: float = 1.0

    @property
    def labels(self) -> tuple[Label, ...]:
        return _labels("cde", "total", "prop_eliminated")

    def __call__(self, means: Array) -> Array:
        natural, fixed = _means(additive(means, self.scale))
        cde, total = fixed[1] - fixed[0], natural[3] - natural[0]
        if self.scale == "difference":
            return np.stack([cde * self.unit, total * self.unit, share(total - cde, total)], -1)
        cde, total = np.exp(cde), np.exp(total)
        return np.stack([cde, total, share(total - cde, total - 1)], axis=-1)


@dataclass(frozen=True)
class FourWay(Contrasts):
    """VanderWeele's (2014) four parts of the total, and then their shares and those of some sums.

    An excess relative risk is a difference over the mean under control. `is_additive` says that
    the models leave no interaction, which rounding may then not create.
    """

    scale: str
    is_additive: bool
    unit: float = 1.0

    @property
    def labels(self) -> tuple[Label, ...]:
        return _labels(*_PARTS, "total", *(f"prop_{name}" for name in (*_PARTS, *_SUMS)))

    def __call__(self, means: Array) -> Array:
        (y00, y01, y10, y11), fixed = _means(means)
        direct, pie = y10 - y00, y01 - y00
        cde, mediated = (direct, pie) if self.is_additive else (fixed[1] - fixed[0], y11 - y10)
        parts = np.array([cde, direct - cde, mediated - pie, pie])
        parts *= 1 / y00 if self.scale == EXCESS else self.unit
        return _with_shares(parts)

    def centers(self, draws: Array) -> Array:
        """The shares are those of the parts' means, since their own medians would not add up."""
        return _with_shares(np.moveaxis(draws[..., : len(_PARTS)].mean(axis=0), -1, 0))


def _with_shares(parts: Array) -> Array:
    total, sums = parts.sum(axis=0), [parts[at].sum(axis=0) for at in _SUMS.values()]
    return np.stack([*parts, total, *share(np.array([*parts, *sums]), total)], axis=-1)
