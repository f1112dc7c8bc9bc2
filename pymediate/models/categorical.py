"""What ordered and nominal models share: a response that is one of several labels."""

from typing import Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.errors import ModelError
from pymediate.models.base import Fit, Model
from pymediate.models.laws import Finite

MOST_CATEGORIES = 100


def category_labels(fit: Fit, rows: Array, codes: Array) -> tuple[Any, ...]:
    """Return the label of each code, as the response's column holds it."""
    response, (_, first) = fit.formula.response, np.unique(codes, return_index=True)
    if not 2 <= len(first) <= MOST_CATEGORIES:
        raise ModelError(
            f"The response of {fit.role}, {response.code}, has {len(first)} categories, and from "
            f"2 to {MOST_CATEGORIES} are supported. Merge some, or use a continuous model."
        )
    if response.is_bare:
        return tuple(pd.Series(next(iter(response.data.values()))[rows[first]]).tolist())
    return response.labels_at(rows[first])


def check_none_lost(fit: Fit, n_used: int, n_fitted: int) -> None:
    """Raise if `dropobs` left a category without rows."""
    if n_used < n_fitted:
        raise ModelError(
            f"A category of {fit.formula.response.code} has no rows among those that both models "
            "use. Fit both on the same rows."
        )


def describe(
    model: Model, fit: Fit, codes: Array, labels: tuple[Any, ...], *, is_ordered: bool
) -> Model:
    """Give a model whose link returns each category's probability its other attributes."""
    model.observed, model.law, model.categories = codes.astype(float), Finite(is_ordered), labels
    model.units = f"probability of each category of {fit.formula.response.label}"
    return model
