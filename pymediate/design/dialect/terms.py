"""Split an R formula into its response, terms, offsets and random terms."""

from dataclasses import dataclass, field
from typing import Any

from patsy import ModelDesc, PatsyError

from pymediate.design.dialect.expressions import Expression, Scope
from pymediate.design.dialect.syntax import Token, tokenize
from pymediate.errors import ArgumentError, ModelError

_OPERATORS = {
    **{symbol: symbol for symbol in ("+", "-", "*", "/", ":", "**")},
    "^": "**",
    "%in%": ":",
}
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")

# Each term lists the shown names of its variables. The intercept has none.
Terms = list[tuple[str, ...]]


@dataclass(frozen=True)
class RandomTerm:
    """`(terms | group)`, or with `||` uncorrelated terms."""

    terms: Terms
    group: Expression
    is_correlated: bool


@dataclass
class Parts:
    """A parsed formula. `variables` holds every one that it mentions, in that order."""

    response: Expression
    terms: Terms = field(default_factory=list)
    variables: dict[str, Expression] = field(default_factory=dict)
    offsets: list[Expression] = field(default_factory=list)
    random: list[RandomTerm] = field(default_factory=list)


def sides(formula: Any) -> tuple[str, str]:
    """Return the text on either side of the tilde. Without one, all is on the right."""
    if not isinstance(formula, str):
        raise ArgumentError(f'A formula must be text, such as "y ~ t + x"; got {formula!r}.')
    tokens = tokenize(formula)
    at = _find(tokens, ("~",), formula)
    return (
        ("", formula) if at is None else (formula[: tokens[at].start], formula[tokens[at].stop :])
    )


def parse(formula: str, scope: Scope) -> Parts:
    """Parse a formula that has a response."""
    left, right = sides(formula)
    if not (left.strip() and right.strip()):
        raise ModelError(f'The formula {formula!r} needs a response and terms, as in "y ~ t + x".')
    parts = Parts(scope.read(tokenize(left), left))
    parts.terms = _Reader(right, scope, parts).terms(tokenize(right))
    return parts


@dataclass(frozen=True)
class _Reader:
    """Gives each variable a number, and leaves the algebra of terms to patsy."""

    text: str
    scope: Scope
    parts: Parts
    numbers: dict[str, int] = field(default_factory=dict)

    def terms(self, tokens: list[Token]) -> Terms:
        outline = self._outline(tokens)
        try:
            found = ModelDesc.from_formula(outline).rhs_termlist
        except PatsyError as error:
            raise ModelError(
                f"The terms {self.text.strip()!r} cannot be read: {error.message}. Put "
                "arithmetic inside I(), and names with spaces in backquotes."
            ) from None
        shown = list(self.parts.variables)
        numbers = ([int(factor.code[1:]) for factor in term.factors] for term in found)
        return [tuple(shown[k] for k in own) for own in numbers]

    def _outline(self, tokens: list[Token]) -> str:
        pieces, at = [], 0
        while at < len(tokens):
            if tokens[at].text in _OPERATORS:
                pieces.append(_OPERATORS[tokens[at].text])
                at += 1
                continue
            length = _find(tokens[at:], tuple(_OPERATORS), self.text) or len(tokens) - at
            piece, at = self._operand(tokens[at : at + length]), at + length
            if piece is None:
                before, after = pieces[-1:], [token.text for token in tokens[at : at + 1]]
                if before not in ([], ["+"]) or after not in ([], ["+"], ["-"]):
                    raise ModelError("An offset or a random term must be added on its own, with +.")
                # Its place is taken by a term that is removed at once.
                piece = "(none - none)"
            pieces.append(piece)
        return " ".join(pieces)

    def _operand(self, tokens: list[Token]) -> str | None:
        first, inside = tokens[0], tokens[1:-1]
        if len(tokens) == 1 and first.kind == "number":
            return first.text.rstrip("L")
        if len(tokens) == 1 and first.text == ".":
            in_response = self.parts.response.names
            names = (name for name in self.scope.columns if name not in in_response)
            numbered = [self._number(Expression(self.scope.column(name))) for name in names]
            return f"({' + '.join(numbered) or '1'})"
        if first.text == "(" and _find(tokens, (")",), self.text) == len(tokens) - 1:
            if (bar := _find(inside, ("|", "||"), self.text)) is None:
                return f"({self._outline(inside)})"
            if not 0 < bar < len(inside) - 1:
                raise ModelError("A random term needs terms and a group, as in (1 + x | school).")
            terms, group = self.terms(inside[:bar]), self.scope.read(inside[bar + 1 :], self.text)
            self.parts.random.append(RandomTerm(terms, group, inside[bar].text == "|"))
            return None
        if _find(tokens, ("|", "||"), self.text) is not None:
            raise ModelError("Put a random term in parentheses, as in (1 | school).")
        variable = self.scope.read(tokens, self.text)
        if offsets := variable.arguments_of("offset"):
            self.parts.offsets += offsets
            return None
        return self._number((variable.arguments_of("const") or [variable])[0])

    def _number(self, variable: Expression) -> str:
        if variable.code not in self.numbers:
            self.numbers[variable.code] = len(self.numbers)
            self.parts.variables[variable.shown] = variable
        return f"v{self.numbers[variable.code]}"


def _find(tokens: list[Token], symbols: tuple[str, ...], text: str) -> int | None:
    """Return the position of the first of `symbols` that is outside all brackets."""
    depth = 0
    for k, token in enumerate(tokens):
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        if depth < 0:
            break
        if depth == 0 and token.text in symbols:
            return k
    if depth:
        raise ModelError(f"The brackets of {text.strip()!r} do not match. Check the formula.")
    return None
