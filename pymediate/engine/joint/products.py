"""The outcome's moving columns as plain arrays, for any values of several mediators.

A column is a sum of products. Each product multiplies some straight mediators by a table over
the nodes of the stepped ones.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from pymediate.arrays import Array
from pymediate.design.matrix import Term
from pymediate.engine.joint.margins import Stepped, Straight
from pymediate.engine.problem import Problem
from pymediate.errors import ModelError, listing

_LARGEST_TABLE, _MOST_IN_A_TERM = 2**26, 8


@dataclass(frozen=True)
class Product:
    """`table` has an axis for each of the mediators `stepped`, then one of rows or of one row."""

    column: int
    straight: tuple[int, ...]
    stepped: tuple[int, ...]
    table: Array

    def at(self, values: Mapping[int, Array]) -> Array:
        """Multiply out, given each straight mediator less its center, and each other's node."""
        *sizes, n_rows = self.table.shape
        place, stride = np.arange(n_rows), n_rows
        for k, size in zip(self.stepped[::-1], sizes[::-1], strict=True):
            place, stride = values[k] if stride == 1 else place + stride * values[k], stride * size
        return prod((values[k] for k in self.straight), start=self.table.take(place))

    def astype(self, dtype: type[np.floating]) -> "Product":
        """Return the same product in another precision."""
        return replace(self, table=self.table.astype(dtype))


# By the mediators that their terms read.
Products = dict[tuple[int, ...], list[Product]]


def tabulate(
    problem: Problem, margins: Sequence[Straight | Stepped], arm: int, rows: Array
) -> Products:
    """Return the products that add up to the outcome's moving columns in one of its arms."""
    by_members: dict[tuple[int, ...], list[Term]] = defaultdict(list)
    for term in problem.outcome.design.terms:
        members = tuple(k for k, name in enumerate(problem.names) if name in term.variables)
        by_members[members].append(term)
    return {
        members: list(_products(problem, {k: margins[k] for k in members}, terms, arm, rows))
        for members, terms in by_members.items()
        if members
    }


def _products(
    problem: Problem,
    margins: dict[int, Straight | Stepped],
    terms: list[Term],
    arm: int,
    rows: Array,
) -> Iterator[Product]:
    table = _evaluate(problem, margins, terms, arm, rows)
    straight = [k for k, margin in margins.items() if isinstance(margin, Straight)]
    stepped = tuple(k for k in margins if k not in straight)
    for axis, margin in enumerate(margins.values(), 1):
        if isinstance(margin, Straight):
            (low, high), (start, stop) = margin.ends, np.moveaxis(table, axis, 0)
            slope = (stop - start) / (high - low)
            table = np.stack([start + slope * (margin.center - low), slope], axis=axis)
    columns = np.r_[tuple(term.columns for term in terms)].tolist()
    for powers in np.ndindex(*[2] * len(straight)):
        power_of = dict(zip(straight, powers, strict=True))
        picked = table[:, *(power_of.get(k, slice(None)) for k in margins)]
        present = tuple(k for k in straight if power_of[k])
        for column, own in zip(columns, picked, strict=True):
            if own.any():
                yield Product(column, present, stepped, np.ascontiguousarray(own))


def _evaluate(
    problem: Problem,
    margins: dict[int, Straight | Stepped],
    terms: list[Term],
    arm: int,
    rows: Array,
) -> Array:
    """Return the terms as [column, a node of each mediator, row], with zeros where undefined."""
    changes, responses = dict(problem.arms[arm]), [m.responses for m in margins.values()]
    known = {*changes, *problem.names}
    if all(t.variables <= known for t in terms) and all(r.shape[1] == 1 for r in responses):
        rows = rows[:1]
    shape = (*map(len, responses), len(rows))
    if len(margins) > _MOST_IN_A_TERM or prod(shape) > _LARGEST_TABLE:
        raise ModelError(
            f"A term of model_y joins {listing(problem.names[k] for k in margins)}, which is too "
            "many to integrate over. Use terms in fewer mediators."
        )
    for axis, (k, own) in enumerate(zip(margins, responses, strict=True)):
        along = own.reshape([len(own) if a == axis else 1 for a in range(len(margins))] + [-1])
        changes |= problem.changes(k, np.broadcast_to(along, shape).ravel())
    values = problem.outcome.design.terms_at(terms, changes, np.tile(rows, prod(shape[:-1])))
    return np.nan_to_num(values.T, posinf=0, neginf=0).reshape(-1, *shape)
