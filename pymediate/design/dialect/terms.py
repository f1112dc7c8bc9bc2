"""Split an R formula into its response, terms, offsets and random terms."""

from dataclasses import dataclass, field
from typing import Any

from pymediate.design.dialect.algebra import RANKS, Expansion, Piece, Terms
from pymediate.design.dialect.expressions import Expression, Scope
from pymediate.design.dialect.syntax import Token, tokenize
from pymediate.errors import ArgumentError, ModelError

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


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
    reader = _Reader(right, scope, parts)
    terms = reader.terms(tokenize(right))
    # As in R, the response does not predict itself.
    parts.terms = [term for term in terms if term != (reader.shown.get(parts.response.code),)]
    return parts


@dataclass(frozen=True)
class _Reader:
    """Reads the variables, offsets and random terms. `shown` names each variable by its code."""

    text: str
    scope: Scope
    parts: Parts
    shown: dict[str, str] = field(default_factory=dict)

    def terms(self, tokens: list[Token]) -> Terms:
        return Expansion(self._outline(tokens), self.text).terms()

    def _outline(self, tokens: list[Token]) -> list[Piece]:
        pieces, at = list[Piece](), 0
        while at < len(tokens):
            if tokens[at].text in RANKS:
                pieces.append(tokens[at].text)
                at += 1
                continue
            length = _find(tokens[at:], tuple(RANKS), self.text) or len(tokens) - at
            piece, at = self._operand(tokens[at : at + length]), at + length
            if piece is None:
                before, after = pieces[-1:], [token.text for token in tokens[at : at + 1]]
                if before not in ([], ["+"]) or after not in ([], ["+"], ["-"]):
                    raise ModelError("An offset or a random term must be added on its own, with +.")
            pieces += piece or [[]]
        return pieces

    def _operand(self, tokens: list[Token]) -> list[Piece] | None:
        first, inside = tokens[0], tokens[1:-1]
        if len(tokens) == 1 and first.kind == "number":
            return [first.text.rstrip("L")]
        if len(tokens) == 1 and first.text == ".":
            in_response = self.parts.response.names
            names = (name for name in self.scope.columns if name not in in_response)
            return [[self._term(Expression(self.scope.column(name))) for name in names]]
        if first.text == "(" and _find(tokens, (")",), self.text) == len(tokens) - 1:
            if (bar := _find(inside, ("|", "||"), self.text)) is None:
                return ["(", *self._outline(inside), ")"]
            if not 0 < bar < len(inside) - 1:
                raise ModelError("A random term needs terms and a group, as in (1 + x | school).")
            terms, group = self.terms(inside[:bar]), self.scope.read(inside[bar + 1 :], self.text)
            self.parts.random.append(RandomTerm(terms, group, inside[bar].text == "|"))
            return None
        if _find(tokens, ("|", "||"), self.text) is not None:
            raise ModelError("Put a random term in parentheses, as in (1 | school).")
        variable = self.scope.read(tokens, self.text)
        if offsets := variable.arguments_of("offset"):
            written = [offset.code for offset in self.parts.offsets]
            self.parts.offsets += [offset for offset in offsets if offset.code not in written]
            return None
        return [[self._term((variable.arguments_of("const") or [variable])[0])]]

    def _term(self, variable: Expression) -> tuple[str]:
        shown = self.shown.setdefault(variable.code, variable.shown)
        self.parts.variables.setdefault(shown, variable)
        return (shown,)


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
