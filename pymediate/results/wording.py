"""What the summary of `mediate` shows, and in which words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymediate.engine.effects import JOINT, Effects, Label
from pymediate.results.names import EFFECT_NAMES

NATURAL_NAMES = {"d0": "PNIE", "d1": "TNIE", "z0": "PNDE", "z1": "TNDE", "tau": "TE"}
_FOUR_ROWS = ["d_avg", "z_avg", "tau", "n_avg"]
_TEN_ROWS = ["d0", "d1", "z0", "z1", "tau", "n0", "n1", "d_avg", "z_avg", "n_avg"]
_PART_NAMES = {"zero": "crossing zero", "amount": "the amount"}
_MOST_PAIRS = 3


@dataclass(frozen=True)
class Rows:
    """The rows of a summary. A two-part analysis gives each arm, under its natural name too."""

    effects: Effects
    is_two_part: bool
    has_categories: bool

    @property
    def is_short(self) -> bool:
        """Whether one row stands for both arms."""
        return self.effects.arms_agree and not self.is_two_part

    def shown(self) -> list[int]:
        """Return the positions of R's rows, and then of each path's."""
        names = _FOUR_ROWS if self.is_short else _TEN_ROWS
        names = names[:5] if self.has_categories else names
        indirect = [name for name in names if name.startswith("d")]
        own = indirect if self.effects.are_parts else names + [f"eta{n[1:]}" for n in indirect]
        wanted = [(None, name) for name in names] + [
            (p, n) for p in self.effects.paths for n in own
        ]
        positions = {(label.path, label.name): at for at, label in enumerate(self.effects.labels)}
        return [positions[key] for key in wanted if key in positions]

    def name(self, label: Label) -> str:
        """Return a row's name."""
        name, paths = EFFECT_NAMES[label.effect], self.effects.paths
        if self.effects.are_parts:
            name += "" if label.path is None else f", {_PART_NAMES[label.path]}"
        elif paths and label.effect not in ("ade", "total"):
            name += f", {JOINT if label.path is None else label.path}"
        if self.effects.kind == "chain" and label.path in paths[1:]:
            name += f" but not {' or '.join(paths[: paths.index(label.path)])}"
        if not self.is_short and label.effect != "total":
            name += f" ({label.arm})"
        if self.is_two_part and label.path is None and label.name in NATURAL_NAMES:
            name += f" [{NATURAL_NAMES[label.name]}]"
        return name


def method_line(method: str, interval: str, *, is_clustered: bool) -> str:
    """Name the method of inference, as R does."""
    if method != "bootstrap":
        return f"{'Delta Method' if method == 'delta' else 'Quasi-Bayesian'} Confidence Intervals"
    kind = "Cluster" if is_clustered else "Nonparametric"
    name = "BCa" if interval == "bca" else "Percentile"
    return f"{kind} Bootstrap Confidence Intervals with the {name} Method"


def correlation_line(correlation: pd.DataFrame, *, is_used: bool) -> str:
    """List the strongest correlations."""
    names, matrix = correlation.index, np.nan_to_num(correlation.to_numpy())
    pairs = sorted(np.argwhere(np.triu(matrix, 1)).tolist(), key=lambda at: -abs(matrix[*at]))
    line = "; ".join(
        f"{matrix[j, k]:.3f} for {names[j]} and {names[k]}" for j, k in pairs[:_MOST_PAIRS]
    )
    line += " (the rest are in .correlation)" * (len(pairs) > _MOST_PAIRS)
    return line + ", but taken as zero" * (bool(pairs) and not is_used)
