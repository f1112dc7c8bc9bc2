"""A table of estimates with its context, as text and as HTML."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import TypeAlias

import numpy as np
import pandas as pd

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_WIDTH = 78

# A header and rows of text. Each row starts with its label and ends with its stars.
Cells: TypeAlias = list[list[str]]


class Summary(str):
    """Text that shows without quotes at a prompt, and as a table in a notebook."""

    html: str

    @classmethod
    def of(cls, text: str, html: str) -> "Summary":
        """Pair text with the HTML that stands for it."""
        summary = cls(text)
        # The classes stop a notebook from reading the dollar signs in a name as mathematics.
        summary.html = f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


class Summarized:
    """A result that prints as its summary."""

    def summary(self) -> Summary:
        """Return the table, with its context."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html


def summarize(
    title: str,
    subtitle: str,
    table: pd.DataFrame,
    *,
    conf_level: float,
    n_draws: int,
    facts: Mapping[str, str],
    notes: Sequence[str],
) -> Summary:
    """Lay out a table with the columns of `tidy()`, whose index holds the rows' labels."""
    cells = estimate_cells(table, conf_level, min(2 / n_draws, 1.0))
    return lay_out(title, {subtitle: cells}, facts, notes)


def estimate_cells(table: pd.DataFrame, conf_level: float, resolution: float = 1e-4) -> Cells:
    """Format estimates and intervals, and p-values down to `resolution` if the table has them."""
    level = f"{100 * conf_level:g}% CI"
    numbers = table[["estimate", "conf_low", "conf_high"]].to_numpy()
    cells = [["", "Estimate", f"{level} Lower", f"{level} Upper"]]
    cells += [
        [str(label), *_format_row(values.tolist())]
        for label, values in zip(table.index, numbers, strict=True)
    ]
    if "p_value" not in table:
        return [[*row, ""] for row in cells]
    tests = [[_format_p(p, resolution), _stars(p, resolution)] for p in table["p_value"]]
    return [row + test for row, test in zip(cells, [["p-value", ""], *tests], strict=True)]


def number_cells(table: pd.DataFrame) -> Cells:
    """Format any table of numbers. A missing one shows as a dash."""
    rows = [
        [str(label), *("-" if np.isnan(value) else f"{value:#.4g}" for value in values), ""]
        for label, values in zip(table.index, table.to_numpy(float), strict=True)
    ]
    return [["", *map(str, table.columns), ""], *rows]


def lay_out(
    title: str, tables: Mapping[str, Cells], facts: Mapping[str, str], notes: Sequence[str]
) -> Summary:
    """Lay out tables under their headings, and then the facts and the notes."""
    sections, legend = [[title]], list[str]()
    for heading, cells in tables.items():
        has_stars = any(row[-1] for row in cells)
        legend = [_LEGEND] if has_stars else legend
        sections += [[heading], [*_aligned(cells), *["---", _LEGEND] * has_stars]]
    indent = max(map(len, facts)) + 2
    sections.append([f"{name + ':':<{indent}}{value}" for name, value in facts.items()])
    sections += [textwrap.wrap(f"Note: {note}", _WIDTH) for note in notes]
    text = "\n\n".join("\n".join(lines) for lines in sections)
    footer = [*legend, *(f"{k}: {v}" for k, v in facts.items()), *(f"Note: {n}" for n in notes)]
    return Summary.of(text, _html(title, tables, footer))


def _format_row(values: Sequence[float]) -> list[str]:
    """Give a row's numbers the same decimals: four digits of the largest, or of its interval."""
    sizes = [size for size in (max(map(abs, values)), 10 * (values[2] - values[1])) if size > 0]
    if not sizes or not np.isfinite(values).all():
        return [f"{value:g}" for value in values]
    if not 1e-5 < sizes[0] < 1e12:
        return [f"{value:.3e}" for value in values]
    decimals = int(np.clip(3 - np.floor(np.log10(min(sizes))), 0, 8))
    return [f"{value:.{decimals}f}" for value in values]


def _format_p(p: float, resolution: float) -> str:
    decimals = max(3, -int(np.floor(np.log10(resolution))))
    if p < resolution / 2:
        return f"<{np.ceil(round(resolution * 10**decimals, 6)) / 10**decimals:.{decimals}f}"
    return f"{p:.{decimals}f}"


def _stars(p: float, resolution: float) -> str:
    return next((stars for limit, stars in _STARS if max(p, resolution) <= limit), "")


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        f"{row[0]:<{widths[0]}}"
        + "".join(f"  {cell:>{width}}" for cell, width in zip(row[1:-1], widths[1:], strict=False))
        + f" {row[-1]}".rstrip()
        for row in rows
    ]


def _html(title: str, tables: Mapping[str, Cells], footer: list[str]) -> str:
    def line(cells: list[str], tag: str) -> str:
        sides = ["left", *["right"] * (len(cells) - 2), "left"]
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
        )

    body = "<p>".join(
        f"{escape(heading)}</p><table><thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
        for heading, (header, *rows) in tables.items()
    )
    return f"<p><strong>{escape(title)}</strong><br>{body}<p>{'<br>'.join(map(escape, footer))}</p>"
