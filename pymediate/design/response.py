"""The left-hand side of a formula: which column it reads, and which event it models."""

import ast
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import ModelDesc

from pymediate.arrays import Array
from pymediate.design.frame import Frame, edited_error
from pymediate.design.levels import declares_levels, dictionary_order, is_numeric, level_codes
from pymediate.design.xor import check_no_xor


@dataclass(frozen=True)
class Response:
    """A model's response.

    Attributes
    ----------
    code
        The left-hand side as written.
    data
        The columns that it reads, on the model's rows.
    constants
        The numbers written in it.
    is_bare
        Whether it is just a column's name.
    fitted, labels
        Its columns as patsy built them, and their categories if it is categorical.
    successes
        For counts of successes and failures, the first of the two.
    event
        For a response with two labels, the second one, which R treats as the event.
    models_other_level
        Whether statsmodels modelled the label that is not `event`.
    is_indicator
        Whether it is 1 where a column equals `event`, as `models.glm` writes a factor.
    """

    code: str
    data: dict[str, Any]
    constants: tuple[float, ...]
    is_bare: bool
    fitted: Array
    labels: tuple[str, ...]
    successes: str | None = None
    event: str | None = None
    models_other_level: bool = False
    is_indicator: bool = False

    @property
    def label(self) -> str:
        """The response's name for a reader."""
        return str(next(iter(self.data))) if self.is_bare or self.is_indicator else self.code

    def take(self, rows: Array) -> "Response":
        """Keep some of the rows."""
        data = {name: column[rows] for name, column in self.data.items()}
        return replace(self, data=data, fitted=self.fitted[rows])

    def labels_at(self, rows: Array) -> tuple[Any, ...]:
        """Return the category, or else the number, that some rows have."""
        if self.labels:
            return tuple(self.labels[k] for k in self.fitted[rows].argmax(axis=1))
        return tuple(self.fitted[rows, 0].tolist())


def read_response(model: Any, frame: Frame, rows: Array, role: str) -> Response:
    """Read the response of a statsmodels formula model."""
    code = _left_side(model.formula)
    check_no_xor(code, frame, role)
    tree = ast.parse(code, mode="eval")
    nodes = list(ast.walk(tree))
    bare_name = _column_name(tree.body)
    functions = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    names = {_column_name(node) for node in nodes if id(node) not in functions}
    fitted = np.asarray(model.data.orig_endog, dtype=float).reshape(len(rows), -1)
    names_fitted = list(map(str, model.data.orig_endog.columns)) if fitted.shape[1] > 1 else []
    labels = [name[len(code) + 1 : -1] for name in names_fitted if name.startswith(f"{code}[")]
    response = Response(
        code,
        {name: frame.values(name, rows) for name in sorted(names & frame.names, key=str)},
        tuple(
            float(node.value)
            for node in nodes
            if isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        ),
        bare_name in frame.names,
        fitted,
        tuple(labels),
    )
    if len(labels) == 2 and np.isin(fitted, (0, 1)).all() and (fitted.sum(axis=1) == 1).all():
        response = _with_event(response, labels, fitted[:, 0] == 1)
    elif len(names_fitted) == 2:
        response = replace(response, successes=names_fitted[0])
    match tree.body:
        case ast.Call(
            func=ast.Name(id="I"),
            args=[ast.Compare(left=left, ops=[ast.Eq()], comparators=[ast.Constant(value=level)])],
        ) if not labels and _column_name(left) in frame.names:
            response = replace(response, event=str(level), is_indicator=True)
    if response.is_bare and not _reproduces(response.data[bare_name], fitted, labels):
        raise edited_error(role, f"{code} no longer has the values that were fitted")
    return response


def _left_side(formula: Any) -> str:
    """Return the response as patsy spells it, which is a Python expression."""
    if isinstance(formula, str):
        left = formula.partition("~")[0].strip()
        if left.isidentifier():
            return left
        formula = ModelDesc.from_formula(formula)
    products = (" * ".join(f.name() for f in term.factors) for term in formula.lhs_termlist)
    return " + ".join(products)


def _column_name(node: ast.AST) -> Any:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return name
    return None


def _with_event(response: Response, labels: list[str], is_first: Array) -> Response:
    """Name the event. statsmodels models `labels[0]`, and sorts plain text by code point."""
    columns = list(response.data.values())
    is_ordered = declares_levels(response.code) or any(
        isinstance(c, pd.Categorical) for c in columns
    )
    is_text = not is_ordered and (
        labels == sorted(labels) or (response.is_bare and isinstance(columns[0][0], str))
    )
    event = int(not is_text or dictionary_order(labels[0]) < dictionary_order(labels[1]))
    if response.is_bare:
        labels = [str(columns[0][int(row)]) for row in (is_first.argmax(), is_first.argmin())]
    return replace(response, event=labels[event], models_other_level=event == 1)


def _reproduces(column: Any, fitted: Array, labels: list[str]) -> bool:
    if column.ndim == 1 and labels:
        codes, distinct = pd.factorize(column)
        values, classes = distinct.tolist(), fitted.argmax(axis=1)
        if not all(isinstance(value, str | bool) for value in values):
            return np.array_equal(codes, pd.factorize(classes)[0])
        positions = level_codes(list(map(str, values)), labels)
        return bool(codes.min() >= 0 and np.array_equal(positions[codes], classes))
    return is_numeric(column) and np.array_equal(
        np.asarray(column, dtype=float).reshape(len(fitted), -1), fitted
    )
