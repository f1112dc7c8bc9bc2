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
        value = row.get("value")
        at = (
            ""
            if value is None
            else f" at {value:.4g}"
            if isinstance(value, float)
            else f" at {value}"
        )
        return ", ".join(words) + arm + at

    return [name(dict(row.items())) for row in table.to_dict("records")]
