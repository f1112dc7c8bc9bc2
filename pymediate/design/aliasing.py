"""Linearly dependent columns: which are harmless, and which leave the model unidentified."""

import numpy as np

from pymediate.arrays import Array, triangular_root
from pymediate.design.factors import Factor
from pymediate.design.matrix import Design, multiply_out
from pymediate.errors import ModelError, listing

_TOLERANCE = 1e-10


def independent_columns(design: Design, among: Array | None = None) -> tuple[Array, Array]:
    """Return the columns to fit on and their triangular root, or raise if some are aliased.

    An unused category, or a spline basis that spans the intercept, makes columns dependent
    whatever values the variables take. No prediction depends on those, so they are left out.
    """
    root = triangular_root(design.matrix if among is None else design.matrix[:, among])
    kept = np.arange(len(root)) if among is None else among
    if dependent_columns(root):
        built_in = dependent_columns(triangular_root(_generic_rows(design)[:, kept]))
        kept, root = np.delete(kept, built_in), triangular_root(np.delete(root, built_in, axis=1))
    if aliased := dependent_columns(root):
        names = [design.column_names[k] for k in kept[aliased]]
        raise ModelError(
            f"{design.role} has aliased (collinear) columns: {listing(names)} can be computed "
            "from the others, so the coefficients are not identified. Remove the redundant "
            "term, or merge sparse categories, and fit it again."
        )
    return kept, root


def dependent_columns(root: Array) -> list[int]:
    """Return the columns that earlier ones span, given a matrix's triangular root."""
    norms = np.linalg.norm(root, axis=0)
    if (np.diag(root) > _TOLERANCE * norms).all():
        return []
    found, dependent = np.empty(root.T.shape), list[int]()
    for k, column in enumerate(root.T):
        basis = found[: k - len(dependent)]
        rest = column - basis @ column @ basis
        rest -= basis @ rest @ basis
        if (size := np.linalg.norm(rest)) > _TOLERANCE * norms[k]:
            found[len(basis)] = rest / size
        else:
            dependent.append(k)
    return dependent


def _generic_rows(design: Design) -> Array:
    """Build rows in which every factor varies freely, so only built-in dependence is left."""
    rng, height = np.random.default_rng(0), 2 * design.matrix.shape[1] + 8

    def mixtures(points: Array) -> Array:
        shares = rng.normal(size=(height, len(points)))
        mixed: Array = (shares + (1 - shares.sum(axis=1, keepdims=True)) / len(points)) @ points
        return mixed

    def generic(factor: Factor) -> Array:
        if factor.levels is not None:
            return mixtures(np.eye(len(factor.levels))[np.unique(factor.fitted)])
        free = rng.normal(size=(height, factor.fitted.shape[1]))
        sums_to_one = free.shape[1] > 1 and np.allclose(factor.fitted.sum(axis=1), 1, atol=1e-12)
        return mixtures(np.eye(free.shape[1])) if sums_to_one else free

    values = {code: generic(factor) for code, factor in design.factors.items()}
    rows = np.empty((height, design.matrix.shape[1]))
    for term in design.terms:
        rows[:, term.columns] = multiply_out(
            values[code] if contrast is None else values[code] @ contrast[:-1]
            for code, contrast in term.parts
        )
    return rows
