"""Parse an R expression into Python's syntax tree.

Names and strings become nodes, never text, so no column name or label can turn into code.
"""

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\s*(?:
    (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<quoted>`(?:[^`\\]|\\.)+`)
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?)
    |(?P<name>(?:[^\W\d]|\.)[\w.]*)
    |(?P<symbol>%in%|%/%|%%|\*\*|\|\||[<>=!]=|\S))""",
    re.VERBOSE | re.DOTALL,
)
# R's precedence, from the loosest.
_COMPARISON, _SIGN, _POWER = 4, 9, 10
_OPERATORS: dict[str, tuple[int, ast.operator | ast.cmpop | None]] = {
    "|": (1, ast.BitOr()),
    "&": (2, ast.BitAnd()),
    "==": (_COMPARISON, ast.Eq()),
    "!=": (_COMPARISON, ast.NotEq()),
    "<": (_COMPARISON, ast.Lt()),
    "<=": (_COMPARISON, ast.LtE()),
    ">": (_COMPARISON, ast.Gt()),
    ">=": (_COMPARISON, ast.GtE()),
    "+": (5, ast.Add()),
    "-": (5, ast.Sub()),
    "*": (6, ast.Mult()),
    "/": (6, ast.Div()),
    "%%": (7, ast.Mod()),
    "%/%": (7, ast.FloorDiv()),
    "%in%": (7, None),
    ":": (8, None),
    "^": (_POWER, ast.Pow()),
    "**": (_POWER, ast.Pow()),
}
_PREFIXES = {"!": (3, ast.Invert()), "-": (_SIGN, ast.USub()), "+": (_SIGN, ast.UAdd())}


class Token(NamedTuple):
    """A piece of a formula, and where it stands in the text."""

    kind: str
    text: str
    start: int
    stop: int


class NotR(Exception):
    """The tokens are not an R expression. They may be a Python one."""


def tokenize(text: str) -> list[Token]:
    """Split a formula into strings, backquoted names, numbers, names and symbols."""
    found = ((str(match.lastgroup), match) for match in _TOKEN.finditer(text))
    return [Token(kind, match[kind], *match.span(kind)) for kind, match in found]


def call(function: str, *arguments: ast.expr) -> ast.Call:
    """Return the tree of a call."""
    return ast.Call(ast.Name(function), list(arguments), [])


class Parser:
    """A parser by precedence.

    `value` gives the tree of a name, and is told whether it was backquoted. `function` gives
    that of a name which is called.
    """

    def __init__(
        self,
        tokens: list[Token],
        value: Callable[[str, bool], ast.expr],
        function: Callable[[str], ast.expr],
    ) -> None:
        self._left = [Token("end", "", 0, 0)] * 2 + tokens[::-1]
        self._value, self._function = value, function

    def parse(self) -> ast.expr:
        """Return the tree of all the tokens."""
        tree = self._expression(0)
        self._expect("")
        return tree

    def _expression(self, least: int) -> ast.expr:
        tree, last = self._operand(), 0
        while self._next in _OPERATORS and _OPERATORS[self._next][0] >= least:
            symbol = self._left.pop().text
            rank, operator = _OPERATORS[symbol]
            if rank == last == _COMPARISON:
                raise NotR
            right, last = self._expression(rank + (rank != _POWER)), rank
            if isinstance(operator, ast.cmpop):
                tree = ast.Compare(tree, [operator], [right])
            elif operator is None:
                tree = call("is_in" if symbol == "%in%" else "seq", tree, right)
            else:
                tree = ast.BinOp(tree, operator, right)
        return tree

    def _operand(self) -> ast.expr:
        kind, text, _, _ = self._left.pop()
        if kind == "string":
            return ast.Constant(ast.literal_eval(text))
        if kind == "number":
            digits = text.rstrip("L")
            return ast.Constant(int(digits) if digits.isdigit() else float(digits))
        if kind == "quoted":
            return self._value(re.sub(r"\\([`\\])", r"\1", text[1:-1]), True)
        if kind == "name":
            return self._call(text) if self._next == "(" else self._value(text, False)
        if text in _PREFIXES:
            rank, operator = _PREFIXES[text]
            return ast.UnaryOp(operator, self._expression(rank))
        if text != "(":
            raise NotR
        tree = self._expression(0)
        self._expect(")")
        return tree

    def _call(self, name: str) -> ast.expr:
        self._expect("(")
        arguments, keywords = [], []
        while self._next != ")":
            if self._left[-1].kind == "name" and self._left[-2].text == "=":
                keyword, _ = self._left.pop().text.replace(".", "_"), self._left.pop()
                keywords.append(ast.keyword(keyword, self._expression(0)))
            else:
                arguments.append(self._expression(0))
            if self._next != ")":
                self._expect(",")
        self._expect(")")
        if name == "c" and not keywords:
            return ast.List(arguments)
        return ast.Call(self._function(name), arguments, keywords)

    @property
    def _next(self) -> str:
        return self._left[-1].text

    def _expect(self, text: str) -> None:
        if self._left.pop().text != text:
            raise NotR
