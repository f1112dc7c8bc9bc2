"""The table of effects, and its summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pymediate.arrays import Array
from pymediate.inference.gibbs import STATISTICS
from pymediate.summary import Cells, Summary, estimate_cells, lay_out

KEYS = ["effect", "exposure", "mediator"]
# The limits that Vehtari and others (2021) advise.
HIGHEST_R_HAT, LOWEST_ESS = 1.01, 400
_MOST_SHOWN = 300


def effects_table(exposures: list[Any], mediators: list[Any], statistics: Array) -> pd.DataFrame:
    """Label the statistics, whose rows run through the exposures for each kind of effect."""
    kinds = [
        ("direct", None),
        *(("indirect", mediator) for mediator in mediators),
        ("total_indirect", None),
        ("total", None),
    ]
    keys = [(effect, exposure, mediator) for effect, mediator in kinds for exposure in exposures]
    table = pd.DataFrame(keys, columns=KEYS, dtype=object)
    table[STATISTICS] = statistics
    return table.assign(excludes_zero=(table["conf_low"] > 0) | (table["conf_high"] < 0))


def headings(table: pd.DataFrame) -> "pd.Series[str]":
    """Name each row's kind of effect."""
    names = [
        f"Indirect through {mediator}"
        if effect == "indirect"
        else effect.replace("_", " ").capitalize()
        for effect, mediator in zip(table["effect"], table["mediator"], strict=True)
    ]
    return pd.Series(names, index=table.index)


def shortfall(table: pd.DataFrame) -> "pd.Series[float]":
    """Return the worse of each effect's two diagnostics, scaled so that its limit is one."""
    ratios = [(table["r_hat"] - 1) / (HIGHEST_R_HAT - 1), LOWEST_ESS / table["ess"]]
    return pd.concat(ratios, axis=1).max(axis=1, skipna=False)


def unmixed(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the effects whose chains disagree, or hold too little information."""
    return ~(shortfall(table) <= 1)


def summarize_effects(
    table: pd.DataFrame, level: float, facts: Mapping[str, str], notes: Sequence[str]
) -> Summary:
    """Lay out a table for each kind of effect."""
    title, notes, shown = "Bayesian Mediation Analysis with Many Exposures", list(notes), table
    if count := unmixed(table).sum():
        title += ": THE CHAINS HAVE NOT MIXED"
        notes.insert(
            0,
            f"The chains have not mixed: {count} of {len(table)} effects have an R-hat above "
            f"{HIGHEST_R_HAT} or under {LOWEST_ESS} effective draws. Do not report these numbers. "
            "Raise draws and burn, and look at plot_trace().",
        )
    if len(table) > _MOST_SHOWN:
        shown = table[table["excludes_zero"]]
        notes.append("Only intervals that exclude zero are shown. tidy() has them all.")
    checks = {
        "Exclude zero": f"{table['excludes_zero'].sum()} of {len(table)} intervals",
        "Mixing": f"R-hat at most {table['r_hat'].max():.3f}, "
        f"effective draws at least {table['ess'].min():,.0f}",
    }
    tables = {
        str(heading): _cells(rows, level)
        for heading, rows in shown.groupby(headings(shown), sort=False)
    }
    return lay_out(title, tables, {**facts, **checks}, notes)


def _cells(rows: pd.DataFrame, level: float) -> Cells:
    header, *body = estimate_cells(rows.set_index("exposure"), level)
    marks = ["Excludes 0", *("yes" * bool(excludes) for excludes in rows["excludes_zero"])]
    cells = [[cell.replace(" CI ", " HPD ") for cell in header], *body]
    return [[*row[:-1], mark, ""] for row, mark in zip(cells, marks, strict=True)]
