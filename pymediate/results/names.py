"""What readers call the rows of a tidy table."""

from typing import Any

import pandas as pd

EFFECT_NAMES = {
    "acme": "ACME",
    "ade": "ADE",
    "total": "Total Effect",
    "complement": "Complement",
    "prop_mediated": "Prop. Mediated",
    "cde": "Controlled Direct",
    "int_ref": "Reference Interaction",
    "int_med": "Mediated Interaction",
    "pie": "Pure Indirect",
    "prop_eliminated": "Prop. Eliminated",
    "prop_interaction": "Prop. Interaction",
}
EFFECT_NAMES |= {
    f"prop_{e}": f"Prop. {EFFECT_NAMES[e]}" for e in ("cde", "int_ref", "int_med", "pie")
}
_QUALIFIERS = ("exposure", "mediator", "part", "outcome", "category", "group")


def name_routes(table: pd.DataFrame) -> pd.DataFrame:
    """Name a chain's later mediators by what their effects leave out, as in "b but not a"."""
    if "not_through" not in table:
        return table
    routes = zip(table["mediator"], table["not_through"], strict=True)
    return table.assign(mediator=[f"{m} but not {others}" if others else m for m, others in routes])


def row_names(table: pd.DataFrame) -> list[str]:
    """Name each row by its effect, and by whatever else tells it from the others."""
    has_arms = "arm" in table and table["arm"].nunique() > 1

    def name(row: dict[Any, Any]) -> str:
        effect = str(row.get("effect", ""))
        shared = effect in ("ade", "total")
        words = [EFFECT_NAMES.get(effect, effect)] * bool(effect)
        words += [
            str(row[key])
            for key in _QUALIFIERS
            if pd.notna(row.get(key)) and not (shared and row[key] == "joint")
        ]
        arm = f" ({row['arm']})" if has_arms and effect != "total" else ""
        return ", ".join(words) + arm + (f" at {row['value']}" if "value" in row else "")

    if "value" in table and table["value"].dtype.kind == "f":
        table = table.assign(value=_told_apart(table["value"]))
    return [name(row) for row in name_routes(table).to_dict("records")]


def _told_apart(values: "pd.Series[float]") -> "pd.Series[str]":
    """Write numbers with as many digits as keep different ones different."""
    written = (values.map(f"{{:.{digits}g}}".format) for digits in range(6, 18))
    return next(texts for texts in written if texts.nunique() == values.nunique(dropna=False))
