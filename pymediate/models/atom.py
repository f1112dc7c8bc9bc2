"""A mediator that has a probability of its own at one value, and some distribution otherwise."""

from dataclasses import dataclass

from pymediate.arrays import Array
from pymediate.models.base import Model
from pymediate.models.laws import Law, Support
from pymediate.models.links import Link


@dataclass(frozen=True)
class Atom(Law):
    """The law of a model with two linear indices: one for the rest, and one for the atom.

    Attributes
    ----------
    value
        The atom, as a response of `rest`.
    chance
        Takes the second index to its probability.
    """

    rest: Model
    value: float
    chance: Link
    support: Support = "atom"


class FirstIndex(Model):
    """A model as if it had only its first linear index."""

    def __init__(self, model: Model, link: Link, law: Law, observed: Array) -> None:
        self.design, self.offset, self.params = model.design, model.offset, model.params
        self.link, self.law, self.observed = link, law, observed
        coefficients, extras = model.layout()
        self._layout = coefficients[0], extras

    def layout(self) -> tuple[Array, Array]:
        return self._layout
