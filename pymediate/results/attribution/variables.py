"""The user's columns, and the words for cells and classes that follow from them."""

from dataclasses import dataclass
from typing import Any

from pymediate.design.binary import Binary
from pymediate.design.covariates import Covariates

# When the outcome occurs in each class, for exposures a and b.
_LABELS = {
    "0000": "never (immune)",
    "0001": "{a} and {b} (synergistic)",
    "0010": "{a} without {b}",
    "0011": "{a}",
    "0100": "{b} without {a}",
    "0101": "{b}",
    "0110": "{a} or {b}, not both",
    "0111": "{a} or {b} (parallel)",
    "1000": "neither {a} nor {b}",
    "1001": "both or neither",
    "1010": "unless {b}",
    "1011": "unless {b} without {a}",
    "1100": "unless {a}",
    "1101": "unless {a} without {b}",
    "1110": "unless {a} and {b}",
    "1111": "always (doomed)",
}


@dataclass(frozen=True)
class Variables:
    """The columns of an attribution."""

    first: Binary
    second: Binary
    outcome: Binary
    secondary: Any
    covariates: Covariates

    @property
    def binary(self) -> tuple[Binary, Binary, Binary]:
        """The exposures and the outcome."""
        return self.first, self.second, self.outcome

    @property
    def names(self) -> list[Any]:
        """Every column that can be evidence."""
        secondary = [] if self.secondary is None else [self.secondary]
        return [*(column.name for column in self.binary), *secondary, *self.covariates.variables]

    def label(self, code: str) -> str:
        """Say when the outcome occurs in a class."""
        return _LABELS[code].format(a=self.first.name, b=self.second.name)

    def cell(self, cell: int) -> str:
        """Give the exposures' values in a cell."""
        return f"{setting(self.first, cell // 2)}, {setting(self.second, cell % 2)}"

    def inequality(self, cells: tuple[int, int]) -> str:
        """State that the first cell's risk is at most the second's."""
        return " <= ".join(f"risk({self.cell(cell)})" for cell in cells)


def setting(column: Binary, code: int) -> str:
    """Write a binary column at 0 or 1 in the user's terms."""
    return f"{column.name}={column.levels[code]}"
