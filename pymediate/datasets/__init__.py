"""The data sets of R's mediation package, under its licence (GPL-2.0-or-later)."""

import json
from importlib.resources import files
from typing import Any

import pandas as pd

from pymediate.errors import ArgumentError, suggestion

__all__ = ["describe", "load", "names"]

_FILES = files(__name__)
_ELS = (
    "Based on the Education Longitudinal Study of 2002, United States Department of Education, "
    "National Center for Education Statistics."
)
_DESIGNS = (
    "Imai, Tingley and Yamamoto (2013), Experimental designs for identifying causal mechanisms, "
    "Journal of the Royal Statistical Society, Series A."
)
_SOURCES = {
    "jobs": "JOBS II, a randomized trial of a job-search workshop for unemployed workers. For "
    "illustration only; the complete data is held by ICPSR. Vinokur and Schul (1997), Journal of "
    "Consulting and Clinical Psychology, 65(5), 867-877.",
    "framing": "An experiment on how news framing shapes attitudes to immigration. Brader, "
    "Valentino and Suhay (2008), American Journal of Political Science, 52(4), 959-978.",
    "school": f"The schools of `student`, one a row. {_ELS}",
    "student": f"Hypothetical students within schools, made by multiple imputation. {_ELS}",
    "boundsdata": f"Simulated single, parallel and parallel encouragement designs. {_DESIGNS}",
    "CEDdata": f"A simulated crossover encouragement design. {_DESIGNS}",
}
_CREDIT = (
    "From the R package mediation 4.5.1, by Dustin Tingley, Teppei Yamamoto, Kentaro Hirose, "
    "Luke Keele, Kosuke Imai, Minh Trinh and Weihuang Wong (GPL-2.0-or-later)."
)


def names() -> list[str]:
    """Return the names that `load` takes."""
    return list(_SOURCES)


def describe(name: str) -> str:
    """Return what a data set is, its source and whom to credit."""
    return f"{_SOURCES[_find(name)]} {_CREDIT}"


def load(name: str) -> pd.DataFrame:
    """Return a fresh copy of a data set, with R's column names and order of levels.

    Levels that no row has are dropped, as R's model functions would drop them.

    Examples
    --------
    >>> load("jobs").shape
    (899, 17)
    """
    name = _find(name)
    columns: dict[str, Any] = json.loads((_FILES / "columns.json").read_text("utf-8"))[name]
    dtypes = {
        column: kind if isinstance(kind, str) else pd.CategoricalDtype(**kind)
        for column, kind in columns.items()
    }
    with (_FILES / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, dtype=dtypes)


def _find(name: str) -> str:
    for known in _SOURCES:
        if known.casefold() == str(name).casefold():
            return known
    raise ArgumentError(f"There is no data set {name!r}. {suggestion(name, _SOURCES)}")
