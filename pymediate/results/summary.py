"""A table of estimates with its context, as text and as HTML."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_WIDTH = 78


class Summary(str):
    """Text that shows without quotes at a prompt, and as a table in a notebook."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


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
    level, resolution = f"{100 * conf_level:g}% CI", min(2 / n_draws, 1.0)
    numbers = table[["estimate", "conf_low", "conf_high"]].to_numpy()
    header = ["", "Estimate", f"{level} Lower", f"{level} Upper", "p-value", ""]
    rows = [
        [str(label), *_format_row(values.tolist()), _format_p(p, resolution), _stars(p, resolution)]
        for label, values, p in zip(table.index, numbers, table["p_value"], strict=True)
    ]
    legend = [_LEGEND] if any(row[-1] for row in rows) else []
    return lay_out(title, subtitle, header, rows, facts=facts, notes=notes, legend=legend)


def lay_out(
    title: str,
    subtitle: str,
    header: list[str],
    rows: list[list[str]],
    *,
    facts: Mapping[str, str],
    notes: Sequence[str],
    legend: Sequence[str] = (),
) -> Summary:
    """Lay out cells of text. The first and last columns align left, and the others right."""
    indent = max(map(len, facts)) + 2
    sections = [
        [title],
        [subtitle],
        [*_aligned([header, *rows]), *(["---", *legend] if legend else [])],
        [f"{name + ':':<{indent}}{value}" for name, value in facts.items()],
        *(textwrap.wrap(f"Note: {note}", _WIDTH) for note in notes),
    ]
    summary = Summary("\n\n".join("\n".join(lines) for lines in sections))
    footer = [*legend, *(f"{k}: {v}" for k, v in facts.items()), *(f"Note: {n}" for n in notes)]
    summary.html = _html(title, subtitle, header, rows, footer)
    return summary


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
    if p < 0.999 * resolution:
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


def _html(
    title: str, subtitle: str, header: list[str], rows: list[list[str]], footer: list[str]
) -> str:
    def line(cells: list[str], tag: str) -> str:
        sides = ["left", *["right"] * (len(cells) - 2), "left"]
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
        )

    # The classes stop a notebook from reading the dollar signs in a name as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(title)}</strong><br>{escape(subtitle)}</p>"
        f"<table><thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
        f"<p>{'<br>'.join(map(escape, footer))}</p></div>"
    )
