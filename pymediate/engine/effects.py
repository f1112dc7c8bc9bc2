"""Natural direct and indirect effects, as contrasts of counterfactual means."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.engine.problem import Scenario

SCALES = ("difference", "ratio", "odds_ratio")
JOINT = "joint"
# The paths of a two-part mediator: how far it is off its limit, and whether it is.
PARTS = ("amount", "zero")
_ARMS = {"0": "control", "1": "treated", "_avg": "average"}


class Label(NamedTuple):
    """An effect's name in R, its `effect` and `arm` in a table, and the path that it is of."""

    name: str
    effect: str
    arm: str
    path: str | None = None


def _by_arm(letter: str, effect: str, path: str | None = None) -> list[Label]:
    return [Label(letter + suffix, effect, arm, path) for suffix, arm in _ARMS.items()]


EFFECTS = (
    *_by_arm("d", "acme"),
    *_by_arm("z", "ade"),
    Label("tau", "total", "average"),
    *_by_arm("n", "prop_mediated"),
)


@dataclass(frozen=True)
class Effects:
    """Which effects to report, and how to get them from the means.

    Attributes
    ----------
    arms_agree
        Whether the models make each effect the same in both arms. Rounding may not part them.
    paths
        The ways that the indirect effect takes, if there are several: each gets effects of its own.
    are_parts
        Whether those are the two parts of one mediator, whose effects are made to add up.
    unit
        What differences are multiplied by.
    """

    arms_agree: bool
    scale: str = "difference"
    paths: tuple[str, ...] = ()
    are_parts: bool = False
    unit: float = 1.0

    @cached_property
    def scenarios(self) -> tuple[Scenario, ...]:
        """The four that move all paths together, then each path alone in the other arm."""
        size = max(len(self.paths), 1)
        return (
            *(Scenario(t, (s,) * size) for t in (0, 1) for s in (0, 1)),
            *(
                Scenario(t, tuple(1 - t if j == k else t for j in range(size)))
                for k in range(len(self.paths))
                for t in (0, 1)
            ),
        )

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The effects in order: `EFFECTS`, and then those of each path."""
        kinds = [("d", "acme"), ("n", "prop_mediated")] + [("eta", "complement")] * (
            not self.are_parts
        )
        own = (label for path in self.paths for kind in kinds for label in _by_arm(*kind, path))
        return (*EFFECTS, *own)

    @cached_property
    def is_proportion(self) -> Array:
        """Which effects are proportions."""
        return np.array([label.effect == "prop_mediated" for label in self.labels])

    @property
    def null(self) -> Array:
        """Each effect's value when there is none."""
        return np.where(self.is_proportion | (self.scale == "difference"), 0.0, 1.0)

    def __call__(self, means: Array) -> Array:
        """Turn means[..., scenario] into effects[..., effect]."""
        y00, y01, y10, y11, *alone = np.moveaxis(self._additive(means), -1, 0)
        joint, direct = self._in_arms(y01 - y00, y11 - y10), self._in_arms(y10 - y00, y11 - y01)
        total = joint[1] + direct[0]
        own = [
            self._in_arms(a - y00, y11 - b) for a, b in zip(alone[::2], alone[1::2], strict=True)
        ]
        if self.are_parts:
            own = [(own[k] + joint - own[1 - k]) / 2 for k in (0, 1)]
        columns = [*self._shown(joint), *self._shown(direct), self._shown(total[None])[0]]
        columns += self._proportions(joint, total)
        for effect in own:
            columns += [*self._shown(effect), *self._proportions(effect, total)]
            columns += [] if self.are_parts else self._shown(joint - effect)
        return np.stack(columns, axis=-1)

    def centers(self, draws: Array) -> Array:
        """Return R's quasi-Bayesian estimates: means, but medians for heavy-tailed proportions."""
        centers, at = draws.mean(axis=0), np.flatnonzero(self.is_proportion).reshape(-1, 3)
        centers[..., at[:, :2]] = np.median(draws[..., at[:, :2]], axis=0)
        centers[..., at[:, 2]] = centers[..., at[:, :2]].mean(axis=-1)
        return centers

    def _additive(self, means: Array) -> Array:
        """Return the means on the scale where effects are differences."""
        if self.scale == "difference":
            return means
        return np.log(means) if self.scale == "ratio" else special.logit(means)

    def _in_arms(self, control: Array, treated: Array) -> Array:
        return np.array([control, control if self.arms_agree else treated])

    def _shown(self, by_arm: Array) -> list[Array]:
        values = np.array([*by_arm, by_arm.mean(axis=0)])
        return list(values * self.unit if self.scale == "difference" else np.exp(values))

    def _proportions(self, effect: Array, total: Array) -> list[Array]:
        """On a ratio scale, the share of the excess ratio that removing the effect takes away."""
        if self.scale != "difference":
            effect, total = -np.expm1(-effect), -np.expm1(-total)
        shares = np.divide(effect, total, out=np.zeros_like(effect), where=effect != 0)
        return [*shares, shares.mean(axis=0)]
