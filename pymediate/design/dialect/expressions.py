"""One variable of a formula, such as `log(x + 1)`, as the Python that shows it and computes it."""

import ast
import builtins
import math
import unicodedata
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, reduce
from keyword import iskeyword
from typing import Any

from patsy import builtins as patsy_builtins

from pymediate.design.dialect.functions import FUNCTIONS, PREFIX
from pymediate.design.dialect.syntax import NotR, Parser, Token, call
from pymediate.errors import ModelError, suggestion

_CONSTANTS = {
    "TRUE": True,
    "T": True,
    "True": True,
    "FALSE": False,
    "F": False,
    "False": False,
    "NULL": None,
    "None": None,
    "NA": math.nan,
    "Inf": math.inf,
    "pi": math.pi,
}
# Calls that mark a part of the model. They are taken apart, and never evaluated.
MARKERS = ("offset", "cbind", "Surv", "const")
# Room for 100 operations inside a call. Python cannot print or compile a much deeper tree.
_DEEPEST = 105
_PYTHON_NAMES = {*vars(builtins), *patsy_builtins.__all__}


@dataclass(frozen=True)
class Expression:
    """A tree, and whether it was read by R's rules and not by Python's."""

    tree: ast.expr
    is_r: bool = True
    written: str | None = None

    @property
    def shown(self) -> str:
        """What the coefficients are named after."""
        text = self.written or ast.unparse(self.tree)
        return text if isinstance(self.tree, ast.Name | ast.Call) or self.written else f"I({text})"

    @cached_property
    def code(self) -> str:
        """What is evaluated."""
        return ast.unparse(_with_r_rules(deepcopy(self.tree)) if self.is_r else self.tree)

    @property
    def names(self) -> set[Any]:
        """The names that it may read from the data."""
        nodes = list(ast.walk(self.tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        found: set[Any] = {n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in called}
        for node in nodes:
            match node:
                case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                    found.add(name)
        return found

    def arguments_of(self, marker: str) -> list["Expression"]:
        """Return the arguments, if this is a call of `marker`."""
        match self.tree:
            case ast.Call(func=ast.Name(id=name), args=given, keywords=named) if name == marker:
                if any(keyword.arg not in ("time", "event") for keyword in named):
                    raise ModelError(f"{self.shown} has an argument that is not supported.")
                named = sorted(named, key=lambda keyword: keyword.arg != "time")
                return [Expression(tree, self.is_r) for tree in [*given, *(k.value for k in named)]]
        return []


@dataclass(frozen=True)
class Scope:
    """The columns of the data, and behind them the caller's names."""

    columns: Collection[Any]
    names: Mapping[str, Any]

    def read(self, tokens: list[Token], formula: str) -> Expression:
        """Read tokens as R, or failing that as Python."""
        text = formula[tokens[0].start : tokens[-1].stop]
        try:
            tree = Parser(tokens, self._value, self._function).parse()
            return _as_written(text, tree, is_r=True)
        except (NotR, SyntaxError):
            pass
        try:
            tree = ast.parse(f"({text})", mode="eval").body
        except (SyntaxError, RecursionError):
            raise ModelError(
                f"The term {text[:200]} is neither R nor Python that a formula can hold. Refer to "
                "columns by name, in backquotes if need be, or store the term as a column."
            ) from None
        if any(token.text == "^" for token in tokens):
            raise ModelError(
                f"The term {text} is Python, where ^ is not a power. Write ** in its place."
            )
        return _as_written(text, tree, is_r=False)

    def column(self, name: Any) -> ast.expr:
        """Return the tree that reads a column, whatever its name."""
        is_plain = isinstance(name, str) and name.isidentifier() and not iskeyword(name)
        if is_plain and unicodedata.is_normalized("NFKC", name):
            return ast.Name(name)
        return call("Q", ast.Constant(name))

    def _value(self, name: str, is_quoted: bool) -> ast.expr:
        if name in self.columns:
            return self.column(name)
        if name in _CONSTANTS and not is_quoted and name not in self.names:
            return ast.Constant(_CONSTANTS[name])
        if iskeyword(name):
            raise NotR
        if is_quoted or (tree := self._python(name)) is None:
            raise ModelError(
                f"The formula names {name!r}, which is not a column of the data. "
                f"{suggestion(name, self.columns)}"
            )
        return tree

    def _function(self, name: str) -> ast.expr:
        if (ours := name.replace(".", "_")) in FUNCTIONS or name in MARKERS:
            return ast.Name(ours)
        if iskeyword(name) or name.startswith("."):
            raise NotR
        if (tree := self._python(name)) is None:
            known = [function.replace("_", ".") for function in FUNCTIONS]
            raise ModelError(
                f"The formula calls {name}(), which is not known. Store that term as a column, "
                f"or use one of R's functions. {suggestion(name, known)}"
            )
        return tree

    def _python(self, name: str) -> ast.expr | None:
        """Read a name such as np.log, if its first part is known."""
        head, *attributes = name.split(".")
        is_known = head in self.names or head in _PYTHON_NAMES or head in self.columns
        if not (is_known and all(part.isidentifier() for part in (head, *attributes))):
            return None
        first: ast.expr = ast.Name(head)
        return reduce(ast.Attribute, attributes, first)


def _as_written(text: str, tree: ast.expr, *, is_r: bool) -> Expression:
    level: list[ast.AST] = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ModelError(
            f"The term {text[:40]}... chains over 100 operations. Store it as a column, for "
            "example with data[items].sum(axis=1, skipna=False)."
        )
    return Expression(tree, is_r, text if _spells(text, tree) else None)


def _spells(text: str, tree: ast.expr) -> bool:
    """Whether the text is already the Python of one term, whose spelling is then kept."""
    try:
        own = ast.parse(text, mode="eval").body
    except SyntaxError:
        return False
    is_term = isinstance(own, ast.Name | ast.Call | ast.Attribute | ast.Subscript)
    return is_term and ast.unparse(own) == ast.unparse(tree)


def _with_r_rules(node: Any, is_inside_python: bool = False) -> Any:
    """Make operators treat truth values, whole numbers and missing values as R's do.

    The arguments of a Python function keep Python's rules, except that a power cannot overflow.
    """

    def inner(child: ast.expr, helper: str | None = None) -> ast.expr:
        child = _with_r_rules(child, is_inside_python)
        is_plain = helper is None or isinstance(child, ast.Constant)
        return child if is_plain else call(f"{PREFIX}{helper}", child)

    def rule(operator: ast.AST) -> str | None:
        if is_inside_python and not isinstance(operator, ast.Pow):
            return None
        return "logical" if isinstance(operator, ast.BitAnd | ast.BitOr | ast.Invert) else "number"

    match node:
        case ast.Call():
            name = getattr(node.func, "id", "")
            is_inside_python = name not in FUNCTIONS
            node.func = node.func if is_inside_python else ast.Name(PREFIX + name)
            node.args = list(map(inner, node.args))
            node.keywords = [ast.keyword(k.arg, inner(k.value)) for k in node.keywords]
        case ast.BinOp():
            node.left, node.right = (inner(side, rule(node.op)) for side in (node.left, node.right))
        case ast.UnaryOp():
            node.operand = inner(node.operand, rule(node.op))
        case ast.List():
            return call(f"{PREFIX}joined", *map(inner, node.elts))
        case ast.Compare():
            left, right = inner(node.left), inner(node.comparators[0])
            if is_inside_python:
                return ast.Compare(left, node.ops, [right])
            return call(f"{PREFIX}compare", ast.Constant(type(node.ops[0]).__name__), left, right)
    return node
