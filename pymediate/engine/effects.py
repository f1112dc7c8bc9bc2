"""Natural direct and indirect effects, as contrasts of counterfactual means."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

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


def additive(means: Array, scale: str) -> Array:
    """Return the means in the form whose differences are the effects, or their logs."""
    if scale == "difference":
        return means
    return np.log(means) if scale == "ratio" else special.logit(means)


def share(part: Array, total: Array) -> Array:
    """Return a part's share of the total, which is none if the part is exactly zero."""
    return np.divide(part, total, out=np.zeros_like(part), where=part != 0)


class Contrasts:
    """Some effects, as functions of counterfactual means."""

    scale: str

    @property
    def labels(self) -> tuple[Label, ...]:
        """The effects in order."""
        raise NotImplementedError

    def __call__(self, means: Array) -> Array:
        """Turn means[..., scenario] into effects[..., effect]."""
        raise NotImplementedError

    @cached_property
    def is_proportion(self) -> Array:
        """Which effects are proportions."""
        return np.array([label.effect.startswith("prop_") for label in self.labels])

    @property
    def null(self) -> Array:
        """Each effect's value when there is none."""
        return np.where(self.is_proportion, 0.0, float(self.scale in SCALES[1:]))

    def centers(self, draws: Array) -> Array:
        """Return R's quasi-Bayesian estimates: means, but medians for heavy-tailed proportions."""
        centers = draws.mean(axis=0)
        centers[..., self.is_proportion] = np.median(draws[..., self.is_proportion], axis=0)
        return centers


@dataclass(frozen=True)
class Effects(Contrasts):
    """The direct and indirect effects.

    Attributes
    ----------
    arms_agree
        Whether the models make each effect the same in both arms. Rounding may not part them.
    paths
        The ways that the indirect effect takes, if there are several: each gets effects of its own.
    kind
        Whether those are "parallel" mediators, a "chain" of them, or the two "parts" of one.
    unit
        What differences are multiplied by.
    """

    arms_agree: bool
    scale: str = "difference"
    paths: tuple[str, ...] = ()
    kind: Literal["parallel", "chain", "parts"] = "parallel"
    unit: float = 1.0

    @property
    def are_parts(self) -> bool:
        """Whether the paths are the parts of one mediator."""
        return self.kind == "parts"

    @cached_property
    def scenarios(self) -> tuple[Scenario, ...]:
        """The four that move all paths together, then each path in the other arm.

        It is there alone or, in a chain, with all the paths before it.
        """
        size, is_chain = max(len(self.paths), 1), self.kind == "chain"
        return (
            *(Scenario(t, (s,) * size) for t in (0, 1) for s in (0, 1)),
            *(
                Scenario(
                    t, tuple(1 - t if j == k or (is_chain and j < k) else t for j in range(size))
                )
                for k in range(len(self.paths) - is_chain)
                for t in (0, 1)
            ),
        )

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """`EFFECTS`, and then those of each path."""
        kinds = [("d", "acme"), ("n", "prop_mediated")]
        kinds += [("eta", "complement")] * (self.kind == "parallel")
        own = (label for path in self.paths for kind in kinds for label in _by_arm(*kind, path))
        return (*EFFECTS, *own)

    def __call__(self, means: Array) -> Array:
        y00, y01, y10, y11, *alone = np.moveaxis(additive(means, self.scale), -1, 0)
        joint, direct = self._in_arms(y01 - y00, y11 - y10), self._in_arms(y10 - y00, y11 - y01)
        total, pairs = joint[1] + direct[0], zip(alone[::2], alone[1::2], strict=True)
        own = [self._in_arms(control - y00, y11 - treated) for control, treated in pairs]
        if self.kind == "parts":
            own = [(own[k] + joint - own[1 - k]) / 2 for k in (0, 1)]
        elif self.kind == "chain":
            own = list(np.diff([0 * joint, *own, joint], axis=0))
        columns = [*self._shown(joint), *self._shown(direct), self._shown(total[None])[0]]
        columns += self._proportions(joint, total)
        for effect in own:
            columns += [*self._shown(effect), *self._proportions(effect, total)]
            columns += self._shown(joint - effect) if self.kind == "parallel" else []
        return np.stack(columns, axis=-1)

    def centers(self, draws: Array) -> Array:
        """As in R, the arms' average proportion is the average of their medians."""
        centers, at = super().centers(draws), np.flatnonzero(self.is_proportion).reshape(-1, 3)
        centers[..., at[:, 2]] = centers[..., at[:, :2]].mean(axis=-1)
        return centers

    def _in_arms(self, control: Array, treated: Array) -> Array:
        return np.array([control, control if self.arms_agree else treated])

    def _shown(self, by_arm: Array) -> list[Array]:
        values = np.array([*by_arm, by_arm.mean(axis=0)])
        return list(values * self.unit if self.scale == "difference" else np.exp(values))

    def _proportions(self, effect: Array, total: Array) -> list[Array]:
        """On a ratio scale, the share of the excess ratio that removing the effect takes away."""
        if self.scale != "difference":
            effect, total = -np.expm1(-effect), -np.expm1(-total)
        shares = share(effect, total)
        return [*shares, shares.mean(axis=0)]
