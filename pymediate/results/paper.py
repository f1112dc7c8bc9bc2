"""One table for a paper, from one result or several."""

import re
from collections.abc import Mapping
from html import escape
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pymediate.engine.effects import JOINT
from pymediate.errors import ArgumentError, suggestion
from pymediate.results.comparisons import Comparison
from pymediate.results.names import row_names
from pymediate.summary import Summary

_FORMATS = ("markdown", "html", "latex", "frame")
_LIMITS = ["estimate", "conf_low", "conf_high"]
_PATHS = ("mediator", "part")
_BESIDE = (("evalue", "E-value"), ("evalue_ci", "E-value of CI"))


def table(
    results: Any, format: str = "markdown", *, digits: int | None = None, by_arm: bool = False
) -> Any:
    """Lay out estimates with their intervals, with a row for each effect and a column a result.

    Parameters
    ----------
    results
        A result, a list of them, or a dict whose keys head the columns.
    format
        "markdown", "html" or "latex" for text, in which names are escaped; or "frame".
    digits
        The number of decimals. By default 3, or more where an interval is under 0.01 wide.
    by_arm
        Whether to give each arm's effects, beside their average. Those with none are always given.

    Returns
    -------
    str or DataFrame
        Text shows as it would print at a prompt, and in a notebook as the table or its LaTeX.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = smf.ols("job_seek ~ treat", jobs).fit()
    >>> model_y = smf.ols("depress2 ~ treat + job_seek", jobs).fit()
    >>> result = pymediate.mediate(model_m, model_y, treat="treat", method="delta")
    >>> list(table(result, "frame").index)
    ['ACME', 'ADE', 'Total Effect', 'Prop. Mediated']
    """
    if (kind := str(format).casefold()) not in _FORMATS:
        raise ArgumentError(f"format={format!r} is not supported. {suggestion(format, _FORMATS)}")
    if not (digits is None or (isinstance(digits, Integral) and 0 <= digits <= 15)):
        raise ArgumentError(f"digits must be a whole number from 0 to 15; got {digits!r}.")
    columns = {heading: _cells(one, digits, by_arm) for heading, one in _headed(results).items()}
    frame = pd.concat(columns, axis=1).fillna("")
    if kind == "frame":
        return frame
    frame = frame.rename(index=_in_one_line, columns=_in_one_line)
    html = frame.to_html()
    if kind == "html":
        return Summary.of(html, html)
    if kind == "latex":
        # A bracket at the start of a row would be read as an argument of the line break before it.
        style = frame.style.format_index("{{{}}}", escape="latex", axis=0)
        style = style.format_index(escape="latex", axis=1).format(
            lambda c: str(c).replace("-", "$-$")
        )
        latex = _spell_out(style.to_latex(hrules=True))
        return Summary.of(latex, f"<pre>{escape(latex)}</pre>")
    frame = frame.rename(index=_as_markdown, columns=_as_markdown)
    return Summary.of(frame.to_markdown(disable_numparse=True), html)


def _headed(results: Any) -> dict[str, Any]:
    if hasattr(results, "tidy") and not isinstance(results, Mapping):
        return {f"Estimate{_level(results)}": results}
    if isinstance(results, list | tuple):
        results = {f"({k})": one for k, one in enumerate(results, 1)}
    if not (
        isinstance(results, Mapping)
        and results
        and all(hasattr(r, "tidy") for r in results.values())
    ):
        raise ArgumentError("results must be a result of this package, or a list or dict of them.")
    headed = {str(heading): one for heading, one in results.items()}
    if len(headed) < len(results):
        raise ArgumentError("Two results have the same heading. Give each a name of its own.")
    if len({_level(one) for one in headed.values()} - {""}) > 1:
        return {heading + _level(one): one for heading, one in headed.items()}
    return headed


def _level(result: Any) -> str:
    """Of several confidence levels, `tidy()` gives the first."""
    level = np.ravel(getattr(result, "conf_level", 0))[0]
    return f" [{100 * level:g}% CI]" if level else ""


def _cells(result: Any, digits: int | None, by_arm: bool) -> "pd.Series[str]":
    rows = result.tidy()
    if {"effect", "arm"} <= set(rows) and not by_arm:
        is_average = rows["arm"] == "average"
        rows = rows[is_average | ~is_average.groupby(rows["effect"]).transform("any")]
    # The joint effects share their rows with those of a single mediator.
    rows = rows.assign(**{c: rows[c].mask(rows[c] == JOINT) for c in _PATHS if c in rows})
    if not set(_LIMITS) <= set(rows) or len(set(names := row_names(rows))) < len(rows):
        raise ArgumentError(
            f"A {type(result).__name__} is not a list of effects with intervals. Use its tidy()."
        )
    if isinstance(result, Comparison):
        names = [f"{'Ratio' if result.null_value else 'Difference'} of {name}" for name in names]
    interval = " [{:z.{d}f}, {:z.{d}f}]"
    cells = {}
    for name, row in zip(names, rows.to_dict("records"), strict=True):
        estimate, low, high = (row[column] for column in _LIMITS)
        d = _decimals(abs(estimate) if np.isnan(low) else high - low) if digits is None else digits
        cells[name] = f"{estimate:z.{d}f}" + (
            "" if np.isnan(low) else interval.format(low, high, d=d)
        )
        cells |= {f"{name}: {words}": f"{row[c]:.{d}f}" for c, words in _BESIDE if c in row}
    return pd.Series(cells)


def _decimals(size: float) -> int:
    """Show two digits of a size, so that a small effect does not print as zero."""
    return max(3, 1 - int(np.floor(np.log10(size)))) if 1e-14 < size < np.inf else 3


def _in_one_line(text: str) -> str:
    return " ".join(text.split())


def _as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~^@])", r"\\\1", text)


def _spell_out(latex: str) -> str:
    """pandas leaves these as they are, and LaTeX's default font prints other signs for them."""
    for sign, command in (("<", "textless"), (">", "textgreater"), ("|", "textbar")):
        latex = latex.replace(sign, f"\\{command}{{}}")
    return latex
