"""Each mediator as a function of its own standard normal score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymediate.arrays import Array
from pymediate.engine.joint.scores import score_between
from pymediate.engine.nodes import Nodes, center_span, find_jumps, place_nodes, widest_dispersion
from pymediate.engine.path import Path
from pymediate.engine.predictor import Predictor
from pymediate.models.laws import Atom, Law

# A threshold among skipped counts makes an error that only this many rows would cancel.
_STEP_ROWS = 8192


@dataclass(frozen=True)
class Straight:
    """A normal mediator in which the outcome's design is a straight line between two `ends`."""

    law: Law
    ends: tuple[float, float]
    center: float

    @property
    def responses(self) -> Array:
        """The responses at which the design is evaluated, as [node, 1]."""
        return np.array(self.ends, dtype=float)[:, None]


@dataclass(frozen=True)
class Stepped:
    """A mediator that takes the k-th of `responses` when its score passes k thresholds.

    Attributes
    ----------
    responses
        As [node, row], with one row if all are alike.
    nodes
        Those of `responses` that the law weights: none for categories, and not an atom.
    kept
        Which of the law's values `responses` holds. The two at its ends stand for those beyond.
    """

    law: Law
    responses: Array
    nodes: Nodes | None = None
    kept: tuple[int, int] | None = None

    @classmethod
    def of(cls, paths: Sequence[Path], rows: Array, draws: Array, count: int) -> "Stepped":
        """Put a mediator on about `count` nodes, which its paths, arms and draws all share."""
        path, law = paths[0], paths[0].mediator.law
        if law.support in ("binary", "finite"):
            return cls(law, np.arange(max(path.mediator.link.outputs, 2), dtype=float)[:, None])
        if isinstance(law, Atom):
            rest = cls.of([own.beyond_atom(law) for own in paths], rows, draws, count)
            atom = np.full_like(rest.responses[:1], law.value)
            return cls(law, np.vstack([atom, rest.responses]), rest.nodes)
        predictor = path.mediator_predictor(rows)
        spans = np.array([center_span(path, predictor, draws, arm) for arm in path.arms])
        ends = np.array([spans[:, 1].min(axis=0), spans[:, 2].max(axis=0)])
        widest = widest_dispersion(law, predictor, draws)
        jumps = np.unique(np.hstack([find_jumps(own) for own in paths]))
        denser = 1
        if law.support == "counts" and any(own.outcome.design.steps_in(own.name) for own in paths):
            denser = max(_STEP_ROWS // len(rows), 4)
        points, widths = place_nodes(law, ends, widest, count, jumps, denser)
        found = [Nodes.at(own, rows, spans[:, 0].mean(axis=0), points, widths) for own in paths]
        nodes = Nodes(found[0].statistics, [], np.all([own.is_defined for own in found], axis=0))
        return cls(law, points[:, :1] if (points == points[:, :1]).all() else points, nodes)

    def trimmed(self, predictor: Predictor, draws: Array, tail: float) -> "Stepped":
        """Leave out the nodes at either end that hold under `tail` of the probability."""
        if self.nodes is None:
            return self
        arms = range(len(predictor.matrices))
        shares = np.mean([self.shares(predictor, draws, arm) for arm in arms], axis=(0, 1, 3))
        first, last = np.searchsorted(np.cumsum(shares), [tail, 1 - tail]).tolist()
        last = min(max(last, first + 1), len(shares) - 1)
        return replace(self, responses=self.responses[first : last + 1], kept=(first, last))

    def defined_responses(self, n_rows: int) -> Array:
        """Return responses[node, row], with a defined one wherever a design has no value."""
        responses = np.array(np.broadcast_to(self.responses, (len(self.responses), n_rows)))
        if self.nodes is not None and self.nodes.is_defined.any():
            own = responses[-len(self.nodes.is_defined) :]
            own[~self.nodes.is_defined] = own[self.nodes.is_defined][0]
        return responses

    def astype(self, dtype: type[np.floating]) -> "Stepped":
        """Return the same margin in another precision."""
        return self if self.nodes is None else replace(self, nodes=self.nodes.astype(dtype))

    def thresholds(self, predictor: Predictor, params: Array, arm: int) -> Array:
        """Return thresholds[draw, threshold, row]."""
        shares = self.shares(predictor, params, arm)
        # Each tail is summed from its own end, which keeps its digits.
        kept = slice(*self.kept or [None])
        below = _running(shares[:, :-1])[:, kept]
        above = _running(shares[:, :0:-1])[:, ::-1][:, kept]
        return score_between(np.maximum(below, 1e-30), np.maximum(above, 1e-30))

    def undefined(self, predictor: Predictor, params: Array, arm: int) -> Array:
        """Return each row's chance of a node at which the outcome has no design."""
        if self.nodes is None:
            return np.zeros(len(predictor.matrices[0]))
        weights = self._weights(self.nodes, predictor, params[None], arm)[0]
        return weights.sum(axis=0, where=~self.nodes.is_defined) / weights.sum(axis=0)

    def shares(self, predictor: Predictor, params: Array, arm: int) -> Array:
        """Return the probabilities[draw, node, row] of all the law's values."""
        if self.nodes is None:
            mean = predictor.mean(params, arm).clip(0, 1)
            return np.stack([1 - mean, mean] if mean.ndim == 2 else list(mean), axis=1)
        shares = self._weights(self.nodes, predictor, params, arm) * self.nodes.is_defined
        shares /= shares.sum(axis=1, keepdims=True)
        if not isinstance(self.law, Atom):
            return shares
        chance = self.law.chance.mean(predictor.at(params, arm)[-1])[:, None]
        return np.concatenate([chance, shares * (1 - chance)], axis=1)

    def _weights(self, nodes: Nodes, predictor: Predictor, params: Array, arm: int) -> Array:
        law, eta = self.law, predictor.at(params, arm)
        if isinstance(law, Atom):
            law, eta = law.rest, eta[0]
        return law.weights(nodes.statistics, eta, law.dispersion(predictor.extras(params)))


def _running(shares: Array) -> Array:
    """Return cumulative sums over the nodes. `np.cumsum` is slow along a middle axis."""
    sums = shares.copy()
    for node in range(1, sums.shape[1]):
        sums[:, node] += sums[:, node - 1]
    return sums
