"""The causal order of mediators whose models read one another."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from pymediate.design.matrix import Design
from pymediate.errors import ModelError


def causal_order(names: Sequence[str], designs: Sequence[Design], n_confounders: int) -> list[int]:
    """Return positions such that each follows those that it reads, and else keeps its place.

    The first `n_confounders` are confounders, which must all come before the mediators.
    """
    reads = {
        name: [other for other in names if other in design.data]
        for name, design in zip(names, designs, strict=True)
    }
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        raise ModelError(
            f"The mediator models form a cycle: {' -> '.join(map(repr, error.args[1]))}, where "
            "each is a predictor of the next. Decide which comes first, and remove the others from "
            "its model."
        ) from None
    for name in names[:n_confounders]:
        for mediator in set(reads[name]) - set(names[:n_confounders]):
            raise ModelError(
                f"The confounder {name!r} has the mediator {mediator!r} in its model, so it comes "
                "after it and does not confound it. Make it a further mediator."
            )
    ordered: list[str] = []
    while waiting := [name for name in names if name not in ordered]:
        ordered.append(next(name for name in waiting if set(reads[name]) <= set(ordered)))
    return [names.index(name) for name in ordered]
