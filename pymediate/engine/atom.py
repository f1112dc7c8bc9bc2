"""Integration over a mediator with a probability of its own at one value, usually zero.

The mean is a mixture of the outcome's mean at that value, and of its mean over the rest, for
which any other method serves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.integrand import Change, Integrand, Integrands, PathIntegrand, Rung
from pymediate.engine.path import Path
from pymediate.engine.problem import Scenario
from pymediate.models.laws import Atom
from pymediate.models.links import Link


@dataclass(frozen=True, kw_only=True)
class WithAtom(PathIntegrand):
    """A scenario's first arm governs the rest, and its last the chance of the atom.

    `outcome` holds the design at the atom, and `chance` takes the last index to its probability.
    """

    rest: Integrand
    chance: Link

    @property
    def points(self) -> int:
        return self.rest.points

    @property
    def cost(self) -> float:
        return self.rest.cost + 15.0 * self.n_rows * self.outcome.link.outputs

    def changed(self, mediator: Change, outcome: Change) -> Self:
        return replace(
            super().changed(mediator, outcome), rest=self.rest.changed(mediator, outcome)
        )

    def in_precision(self, precision: type[np.floating]) -> Self:
        return replace(super().in_precision(precision), rest=self.rest.in_precision(precision))

    def undefined(self, params: Array) -> Array:
        return self.rest.undefined(params)

    def values(self, params: Array) -> Iterator[Array]:
        arms = range(len(self.outcome.matrices))
        chances = [self.chance.mean(self.mediator.at(params, arm)[-1]) for arm in arms]
        at_atom = [self.outcome.mean(params, arm) for arm in arms]
        beyond = dict(zip(self.rest.scenarios, self.rest.values(params), strict=True))
        for t, s in self.scenarios:
            rest = beyond[Scenario(t, s[:1])]
            yield rest + chances[s[-1]] * (at_atom[t] - rest)


def atom_rung(path: Path, atom: Atom, choose: Callable[[Path], Rung]) -> Rung:
    """Return the method that adds the atom to whichever `choose` gives for the rest."""

    def around(rung: Rung) -> Rung:
        def prepare(rows: Array, draws: Array) -> Integrands:
            fields, rests = path.on_rows(rows), rung.prepare(rows, draws)
            for arm, matrix in enumerate(fields["outcome"].matrices):
                matrix[:, path.moving_columns] = path.moving_at(arm, np.array([atom.value]), rows)
            return lambda nodes: WithAtom(**fields, rest=rests(nodes), chance=atom.chance)

        return replace(rung, prepare=prepare, shortcuts=[around(r) for r in rung.shortcuts])

    return around(choose(path.beyond_atom(atom)))
