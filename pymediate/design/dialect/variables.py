"""A translated formula in the form that patsy and statsmodels take."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import EvalEnvironment, EvalFactor, ModelDesc, Poly, Term
from patsy.builtins import C
from patsy.categorical import _CategoricalBox
from patsy.origin import Origin

from pymediate.arrays import Array
from pymediate.design.dialect.algebra import Terms
from pymediate.design.dialect.bases import Learned, categorical, numbers
from pymediate.design.dialect.expressions import Expression
from pymediate.design.dialect.functions import NAMESPACE


@dataclass(frozen=True)
class Variable:
    """An expression, with what was learned of it from the data.

    Attributes
    ----------
    levels
        Those of the complete rows, in R's order, or None to leave the values to patsy.
    is_polynomial
        Whether the levels get polynomial contrasts.
    dropped
        For a response, the rows that it makes missing, so that statsmodels drops them.
    """

    shown: str
    code: str
    learned: dict[str, Learned] = field(default_factory=dict)
    levels: list[Any] | None = None
    is_polynomial: bool = False
    dropped: Array | None = None

    @classmethod
    def learn(cls, source: Expression, frame: Any, names: Any) -> tuple["Variable", Any]:
        """Evaluate an expression on every row, and return its values too."""
        variable, state = cls(source.shown, source.code), dict[str, Any]()
        factor = _Factor(variable)
        with np.errstate(all="ignore"):
            for k in range(factor.memorize_passes_needed(state, EvalEnvironment([names]))):
                factor.memorize_chunk(state, k, frame)
                factor.memorize_finish(state, k)
            values = factor.eval(state, frame)
        learned = {k: v for k, v in state["transforms"].items() if isinstance(v, Learned)}
        return replace(variable, learned=learned), values

    def finish(self, values: Any) -> Any:
        """Give the values their levels, or as a response their missing rows."""
        if self.levels is not None:
            values = values.data if isinstance(values, _CategoricalBox) else values
            values = categorical(values, self.levels)
            if self.dropped is not None:
                values.iloc[self.dropped] = np.nan
            return C(values, Poly, self.levels) if self.is_polynomial else values
        if self.dropped is None:
            return values
        masked = numbers(values).ravel().copy()
        masked[self.dropped] = np.nan
        return pd.Series(masked, values.index) if hasattr(values, "iloc") else masked


class _Factor(EvalFactor):  # type: ignore[misc]
    """Named as the user would write it, and evaluated by R's rules."""

    def __init__(self, variable: Variable, position: int = 0) -> None:
        super().__init__(variable.code)
        self._variable, self._name = variable, EvalFactor(variable.shown).code
        # The text only serves patsy's messages. The start orders the terms as they were written.
        self.origin = Origin(" " * position + self._name, position, position + len(self._name))

    def name(self) -> str:
        return self._name

    def memorize_passes_needed(self, state: dict[str, Any], eval_env: Any) -> int:
        passes = super().memorize_passes_needed(state, eval_env.with_outer_namespace(NAMESPACE))
        state["transforms"].update(self._variable.learned)
        return passes

    def eval(self, memorize_state: dict[str, Any], data: Any) -> Any:
        with np.errstate(all="ignore"):
            return self._variable.finish(super().eval(memorize_state, data))


class Translated(str):
    """A formula's text in patsy's spelling. It carries its variables, so a fit still pickles."""

    response: list[Variable]
    terms: Terms
    variables: dict[str, Variable]

    @classmethod
    def of(cls, response: list[Variable], terms: Terms, known: dict[str, Variable]) -> "Translated":
        """Write out a formula, which has a left side only if there is a response."""
        products = [":".join(term) for term in terms if term]
        right = " + ".join(["0"] * (() not in terms) + products) or "1"
        left = " + ".join(variable.shown for variable in response)
        formula = cls(f"{left} ~ {right}" if response else right)
        formula.response, formula.terms, formula.variables = response, terms, known
        return formula

    @property
    def mentions(self) -> list[str]:
        """The factors' names, in the order in which the formula first had them."""
        return [_Factor(variable).name() for variable in self.variables.values()]

    def __patsy_get_model_desc__(self, eval_env: Any) -> Any:
        right = [
            Term([_Factor(self.variables[name], k) for name in term])
            for k, term in enumerate(self.terms)
        ]
        return ModelDesc([Term([_Factor(variable)]) for variable in self.response], right)
