"""An embedded R with every file of `scripts` loaded. Importing this fails if R is missing."""

from pathlib import Path

import pandas as pd
from rpy2 import robjects
from rpy2.robjects import pandas2ri

from pymediate.r import embedded

R = robjects.r
# The scripts summarize an analysis with the package's own R code.
robjects.globalenv["bridge"] = embedded.functions()
for script in sorted(Path(__file__).with_name("scripts").glob("*.R")):
    R["source"](str(script))
_CONVERTER = robjects.default_converter + pandas2ri.converter


def to_r(frame: pd.DataFrame):
    """Return a pandas frame as an R data frame."""
    with _CONVERTER.context() as converter:
        return converter.py2rpy(frame.reset_index(drop=True))


def from_r(frame) -> pd.DataFrame:
    """Return an R data frame as a pandas frame."""
    with _CONVERTER.context() as converter:
        return converter.rpy2py(frame).reset_index(drop=True)


def versions() -> dict[str, str]:
    """Return the versions of R and of the packages behind the numbers."""
    found = R["oracle_versions"]()
    return dict(zip(found.names, found, strict=True))


def dataset(name: str) -> pd.DataFrame:
    """Return a data set of the mediation package, without unused levels."""
    return from_r(R["oracle_dataset"](name))
