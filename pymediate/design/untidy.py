"""Labels that are probably not what the user meant, although a model can be fitted to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

import pandas as pd

from pymediate.design.levels import dictionary_order, takes_levels
from pymediate.design.matrix import Design
from pymediate.errors import listing

# So few values may well be codes, and do little harm as categories if they are not.
_MOST_CODES = 12


def untidy_notes(designs: Iterable[Design]) -> list[str]:
    """Say where categories are spellings of one label, or were meant as a quantity."""
    notes = []
    for design in designs:
        for factor in design.factors.values():
            if factor.levels is None or len(factor.variables) != 1:
                continue
            (name,) = factor.variables
            levels = [factor.levels[k] for k in sorted(pd.unique(factor.fitted))]
            is_declared = takes_levels(factor.code) or isinstance(design.data[name], pd.Categorical)
            notes += spelling_note(name, levels)
            notes += [] if is_declared else quantity_note(name, levels)
    return list(dict.fromkeys(notes))


def spelling_note(name: Any, levels: Sequence[Any]) -> list[str]:
    """Say so if some labels differ only in case, accents or spaces."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[dictionary_order(" ".join(level.split()))[0]].append(level)
    if not (alike := [level for own in spellings.values() if len(own) > 1 for level in own]):
        return []
    return [
        f"The labels {listing(alike)} of {name!r} count as different categories. If they are "
        "spellings of the same ones, merge them, as with .str.strip().str.lower(), and fit again."
    ]


def quantity_note(name: Any, levels: Sequence[Any]) -> list[str]:
    """Say so if many labels are dates, or numbers stored as text."""
    if len(levels) <= _MOST_CODES:
        return []
    if all(isinstance(level, date | timedelta) for level in levels):
        kind, remedy = "dates or times", "convert it to a number, such as of days"
    elif (
        all(isinstance(level, str) for level in levels)
        and pd.to_numeric(pd.Series(levels), errors="coerce").notna().mean() > 0.8
    ):
        kind, remedy = "numbers stored as text", "convert it with pandas.to_numeric"
    else:
        return []
    return [
        f"{name!r} holds {kind}, which count as {len(levels):,} categories. If it is a quantity, "
        f'{remedy}. If not, say so with astype("category").'
    ]
