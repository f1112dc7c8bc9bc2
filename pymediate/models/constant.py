"""A mediator that is held at one value, in the place of its model."""

import numpy as np

from pymediate.arrays import Array
from pymediate.models.base import Model
from pymediate.models.laws import Finite
from pymediate.models.links import Link


class _Never(Link):
    def mean(self, eta: Array) -> Array:
        return np.zeros_like(eta)


class Constant(Model):
    """A binary model whose response is always zero. It keeps its model's rows and groups."""

    link, law = _Never(), Finite(support="binary")

    def __init__(self, model: Model) -> None:
        self.design, self.params = model.design, model.params
        self.observed = self.offset = np.zeros(len(model.observed))
        self._groups = model.groups

    @property
    def groups(self) -> Array | None:
        return self._groups

    def layout(self) -> tuple[Array, Array]:
        return np.arange(self.design.matrix.shape[1]), np.empty(0, dtype=int)
