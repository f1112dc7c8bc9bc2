"""The migration page names all that R exports, and only arguments that exist in Python."""

import inspect
import re
from pathlib import Path

import pytest

import pymediate

PAGE = (Path(__file__).parent.parent / "docs" / "migration.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))
# R's name and Python's, for each section that is about a function.
FUNCTIONS = dict(re.findall(r"^## `(.*)` to `(.*)`$", PAGE, re.MULTILINE))
# The R environment lacks this package, so its arguments are listed here.
MULTIMEDIATE = {
    "multimediate": "lmodel.m correlated model.y treat treat.value control.value J conf.level "
    "fun data peryr",
    "summary.mm": "object opt logit",
    "plot.mm": "x treatment effect.type logit",
}


def named(heading, column):
    """The names in backquotes in one column of a section's table."""
    rows = [line.split("|") for line in SECTIONS[heading].splitlines() if line.startswith("|")]
    return {name for row in rows for name in re.findall(r"`(.*?)`", row[1 + column])}


def test_every_argument_of_every_r_function_is_named(r):
    pairs = r.exports() + [(f, name) for f, names in MULTIMEDIATE.items() for name in names.split()]
    assert set(FUNCTIONS) <= {function for function, _ in pairs}
    for function, argument in pairs:
        if function.startswith(("print.", "summary.", "plot.")):
            assert argument in named("Summaries and plots", 1), function
        else:
            generic = re.sub(r"\.(default|mediate|mediate\.order)$", "", function)
            assert argument in named(f"`{generic}` to `{FUNCTIONS[generic]}`", 0), function


@pytest.mark.parametrize(("in_r", "name"), FUNCTIONS.items())
def test_every_python_argument_exists(in_r, name):
    parameters = inspect.signature(getattr(pymediate, name)).parameters
    assert named(f"`{in_r}` to `{name}`", 1) <= set(parameters)
