"""Compare the study's records with the truth."""

import numpy as np
import pandas as pd

from benchmarks.calibration.design import IN_R, OURS
from benchmarks.calibration.study import KEYS


def by_effect(records: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
    """Return each effect's bias, in its standard deviations, and its coverage in percent."""
    found = records[records["refusal"].isna()].join(truth.rename("truth"), on=KEYS, how="inner")
    found = found.assign(
        error=found["estimate"] - found["truth"],
        covered=found["truth"].between(found["conf_low"], found["conf_high"]),
    )
    effects = found.groupby(["method", *KEYS])
    bias = effects["error"].mean() / effects["error"].std()
    return pd.DataFrame({"bias": bias, "coverage": 100 * effects["covered"].mean()})


def by_method(records: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
    """Return a row for each cell: its data sets, largest bias, and coverage over its effects."""
    effects, sets = by_effect(records, truth), records.drop_duplicates(["method", "number"])
    coverage = effects["coverage"].groupby("method")
    return pd.DataFrame(
        {
            "sets": sets.groupby("method").size(),
            "refused": sets.groupby("method")["refusal"].count(),
            "bias": np.abs(effects["bias"]).groupby("method").max(),
            "coverage": coverage.mean(),
            "least": coverage.min(),
            "most": coverage.max(),
        }
    )


def markdown(cells: dict[str, pd.DataFrame]) -> str:
    """Lay out each design's `by_method`: one table of pymediate's cells, and one of R's."""
    tables = []
    for methods in (OURS, IN_R):
        rows = [
            [name, *(text for method in methods for text in _cell(own, method))]
            for name, own in cells.items()
            if own.index.isin(methods).any()
        ]
        titles = [method.replace("bayes", "Bayes") for method in methods]
        header = [text for t in titles for text in (t[0].upper() + t[1:], "Bias", "Data sets")]
        lines = [["Design", *header], ["---", *["--:"] * len(header)], *rows]
        tables += ["\n".join(f"| {' | '.join(line)} |" for line in lines)] * bool(rows)
    return "\n\n".join(tables)


def _cell(design: pd.DataFrame, method: str) -> list[str]:
    if method not in design.index:
        return [""] * 3
    cell = design.loc[method]
    return [
        "{coverage:.1f} ({least:.1f} to {most:.1f})".format(**cell),
        f"{cell['bias']:.2f}",
        f"{cell['sets']:.0f}" + f", {cell['refused']:.0f} refused" * bool(cell["refused"]),
    ]
