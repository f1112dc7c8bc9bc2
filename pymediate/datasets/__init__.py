"""The data sets of R's mediation package (GPL-2.0-or-later), and the asbestos counts."""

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
FROM_R = {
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
_SOURCES = {name: f"{source} {_CREDIT}" for name, source in FROM_R.items()} | {
    "asbestos": "Lung cancer by smoking and asbestos exposure among 21,319 men in Telemark, "
    "Norway, as a table of counts. Hilt, Langård, Lund-Larsen and Lien (1986), Scandinavian "
    "Journal of Work, Environment & Health, 12(6), 561-566, as tabulated by VanderWeele and Knol "
    "(2014) and by Luo, Li, Wang, Wei and Geng."
}


def names() -> list[str]:
    """Return the names that `load` takes."""
    return list(_SOURCES)


def describe(name: str) -> str:
    """Return what the data set `name` is, its source and whom to credit."""
    return _SOURCES[_find(name)]


def load(name: str) -> pd.DataFrame:
    """Return a fresh copy of a data set, with R's column names and order of levels.

    Levels that no row has are dropped, as R's model functions would drop them.

    Parameters
    ----------
    name
        "jobs", "framing", "school", "student", "boundsdata", "CEDdata" or "asbestos".

    Examples
    --------
    >>> load("jobs").shape
    (899, 17)
    """
    name = _find(name)
    exported = json.loads((_FILES / "columns.json").read_text("utf-8"))
    columns: dict[str, Any] = exported[name] if name in FROM_R else {}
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
