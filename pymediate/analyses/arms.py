"""The treatment values to contrast, and the covariate values to hold fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses.variables import find_name
from pymediate.arrays import Array
from pymediate.design.binary import names_control, reads_as_absent, without_default_order
from pymediate.design.levels import (
    declares_levels,
    filled_like,
    is_numeric,
    level_codes,
    observed_levels,
    same_text,
    takes_levels,
)
from pymediate.design.matrix import Changes, Design
from pymediate.design.untidy import quantity_note, spelling_note, untidy_notes
from pymediate.errors import ArgumentError, listing, suggestion


@dataclass(frozen=True)
class Variable:
    """A column that gets set, as the designs use it."""

    name: str
    designs: Sequence[Design]

    @cached_property
    def column(self) -> Any:
        """Its values on the rows of the analysis."""
        return next(design.data[self.name] for design in self.designs if self.name in design.data)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it has levels, as opposed to being continuous."""
        return self.is_categorical or len(pd.unique(self.column)) <= 2

    @cached_property
    def is_categorical(self) -> bool:
        """Whether only the values that it has can be used."""
        return not is_numeric(self.column) or bool(self._coded_levels())

    def levels(self) -> list[Any]:
        """Return its distinct values, in the order that its dtype or a `levels=` gives them."""
        observed = observed_levels(self.column)
        for code, levels in self._coded_levels().items():
            if declares_levels(code):
                return [level for level in levels if level in observed]
        return observed

    @property
    def has_chosen_order(self) -> bool:
        """Whether the user put its levels in order, as opposed to the alphabet."""
        column = without_default_order(pd.Series(self.column))
        is_declared = any(map(declares_levels, self._coded_levels()))
        return is_declared or isinstance(column.dtype, pd.CategoricalDtype)

    def read_value(self, argument: str, value: Any) -> Any:
        """Return `value` as the column would hold it."""
        if is_numeric(self.column) and self.column.dtype.itemsize == 4 and isinstance(value, float):
            value = float(np.float32(value))
        if self.is_categorical:
            levels = self.levels()
            for level in levels if pd.api.types.is_scalar(value) and not pd.isna(value) else ():
                if level == value or same_text(level, value):
                    return level
            raise ArgumentError(
                f"{argument} is {value!r}, which is not a value of {self.name!r} in the rows "
                f"used. {suggestion(value, levels)}"
            )
        if not (isinstance(value, Real | np.bool_) and np.isfinite(float(value))):
            raise ArgumentError(
                f"{argument} must be one finite number, as {self.name!r} is numeric; got {value!r}."
            )
        return filled_like(self.column, value).item()

    def range_note(self, values: Sequence[Any]) -> list[str]:
        """Say so if a value lies outside the data."""
        if self.is_categorical:
            return []
        numbers = np.asarray(self.column, dtype=float)
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        margin = 1e-6 * (high - low)
        outside = [f"{value:g}" for value in values if not low - margin <= value <= high + margin]
        note = (
            f"{self.name} is set to {' and '.join(outside)}, outside its observed range "
            f"({low:g} to {high:g}), so the effects are extrapolated."
        )
        return [note] if outside else []

    def reference_note(self, control: Any) -> list[str]:
        """Say so if a formula makes another level the reference than the default control."""
        for code in self._coded_levels():
            if "Treatment(" in code and str(control) not in code.partition("Treatment(")[2]:
                return [
                    f"The control is {control}, whatever the reference in {code}. Pass "
                    "control_value to change it."
                ]
        return []

    def label_note(self, control: Any, treated: Any) -> list[str]:
        """Say so if the labels of a default contrast and the order of the levels disagree."""
        if self.is_discrete and control != self.levels()[0]:
            return [f"The control is {control}, by its label. R would take {treated}, the first."]
        if names_control(treated, control) or reads_as_absent(treated, control):
            return [
                f"The control is {control}, the first level, although {treated} reads like the "
                f"control. If it is, pass control_value={treated!r}, which reverses the effects."
            ]
        return []

    def _coded_levels(self) -> dict[str, tuple[Any, ...]]:
        """Find factors such as `C(t)`, whose categories are the column's own values."""
        return {
            factor.code: factor.levels
            for design in self.designs
            for factor in design.factors_of(self.name)
            if factor.levels is not None
            and len(factor.variables) == 1
            and (factor.is_bare or takes_levels(factor.code))
            and set(factor.levels) >= set(pd.unique(self.column).tolist())
        }


@dataclass(frozen=True)
class Arms:
    """The control and treated values, the fixed covariates, and what to say of them.

    `rows` marks the rows observed in each arm, if the treatment has levels.
    """

    control_value: Any
    treat_value: Any
    covariates: dict[str, Any]
    changes: tuple[Changes, Changes]
    rows: list[Array]
    notes: list[str]


def read_arms(
    designs: Sequence[Design],
    treat: str,
    mediators: Sequence[str],
    control_value: Any,
    treat_value: Any,
    covariates: Any,
) -> Arms:
    """Check the values against the data, and fill in those that were not given."""
    treatment = Variable(treat, designs)
    control, treated = _treatment_values(treatment, control_value, treat_value)
    notes, values, fixed = treatment.range_note([control, treated]), {}, {}
    if control_value is None and treat_value is None:
        notes += treatment.reference_note(control) or treatment.label_note(control, treated)
    notes += untidy_notes(designs)
    if not isinstance(covariates, Mapping | pd.Series | None):
        raise ArgumentError(
            f'covariates must be a dict of values to hold fixed, such as {{"age": 40}}; got '
            f"{covariates!r}. Covariates to adjust for go in the two formulas."
        )
    for given, value in ({} if covariates is None else covariates).items():
        if given in (treat, *mediators):
            raise ArgumentError(
                f"covariates cannot fix {given!r}, which is the "
                f"{'treatment' if given == treat else 'mediator'}. Leave it out."
            )
        names = {name for design in designs for name in design.data} - {treat, *mediators}
        variable = Variable(find_name("covariates", given, names, "in either formula"), designs)
        value = values[variable.name] = variable.read_value(f"covariates[{given!r}]", value)
        fixed[variable.name] = filled_like(variable.column, value)
        notes += variable.range_note([value])
    untreated, on_treatment = (
        {**fixed, treat: filled_like(treatment.column, value)} for value in (control, treated)
    )
    codes = level_codes(treatment.column, [control, treated])
    rows = [codes == arm for arm in (0, 1) if treatment.is_discrete and arm in codes]
    return Arms(control, treated, values, (untreated, on_treatment), rows, notes)


def check_arms_differ(designs: Sequence[Design], treat: str, arms: Arms) -> None:
    """Raise if neither formula can tell the two treatment values apart."""
    for design in designs:
        for factor in design.factors_of(treat):
            if factor.is_bare or not np.array_equal(
                design.evaluate(factor, arms.changes[0]), design.evaluate(factor, arms.changes[1])
            ):
                return
    raise ArgumentError(
        f"Both formulas give the same terms at {treat} = {arms.control_value} and "
        f"{arms.treat_value}, so every effect would be zero. Pass a control_value and a "
        "treat_value that they tell apart."
    )


def _treatment_values(treatment: Variable, control: Any, treated: Any) -> tuple[Any, Any]:
    if control is not None:
        control = treatment.read_value("control_value", control)
    if treated is not None:
        treated = treatment.read_value("treat_value", treated)
    if control is None or treated is None:
        has_few = treatment.is_discrete
        levels = treatment.levels() if has_few else [0, 1]
        if len(levels) != 2:
            doubts = spelling_note(treatment.name, levels) + quantity_note(treatment.name, levels)
            raise ArgumentError(
                f"The treatment {treatment.name!r} has {len(levels)} "
                f"level{'s' * (len(levels) > 1)}: {listing(levels)}. Pass control_value and "
                f"treat_value to say which two to contrast.{''.join(f' {d}' for d in doubts)}"
            )
        is_reversed = control == levels[1] or treated == levels[0]
        if control is None and treated is None and names_control(levels[1], levels[0]):
            is_reversed = not treatment.has_chosen_order
        if has_few and is_reversed:
            levels.reverse()
        control = levels[0] if control is None else control
        treated = levels[1] if treated is None else treated
    if control == treated:
        raise ArgumentError(
            f"control_value and treat_value are both {control!r}. Pass two different values."
        )
    return control, treated
