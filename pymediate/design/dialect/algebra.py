"""R's algebra of terms. patsy's differs on `%in%`, and on a `0` or `- 1` inside brackets."""

from collections.abc import Collection, Iterable
from itertools import chain, product

from pymediate.errors import ModelError

# Each term lists the shown names of its variables. The intercept has none.
Terms = list[tuple[str, ...]]
# An operator, a bracket or a number as text, or some terms.
Piece = str | Terms

# R's precedence, from the loosest.
RANKS = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 6, "**": 6}
_SIGN = 5
MOST_COLUMNS = 10_000


class Expansion:
    """Expands the pieces of a right-hand side. The last 0 or 1 settles the intercept."""

    def __init__(self, pieces: list[Piece], text: str) -> None:
        self._left, self._text, self._has_intercept = ["", *pieces[::-1]], text, True

    def terms(self) -> Terms:
        """Return the terms, with the intercept first."""
        terms = self._expression(0, is_added=True)
        return [(), *terms] if self._has_intercept else terms

    def _expression(self, least: int, *, is_added: bool) -> Terms:
        terms = self._operand(is_added=is_added)
        while isinstance(symbol := self._left[-1], str) and RANKS.get(symbol, -1) >= least:
            self._left.pop()
            if RANKS[symbol] > _SIGN:
                terms = self._power(terms)
                continue
            right = self._expression(RANKS[symbol] + 1, is_added=is_added != (symbol == "-"))
            if symbol not in ("+", "-") and not (terms and right):
                raise self._error(f"{symbol} needs a term on each side")
            terms = _combine(symbol, terms, right)
        return terms

    def _operand(self, *, is_added: bool) -> Terms:
        piece = self._left.pop()
        if not isinstance(piece, str):
            return piece
        if piece in ("0", "1"):
            self._has_intercept = (piece == "1") == is_added
            return []
        if piece in ("+", "-"):
            terms = self._expression(_SIGN, is_added=is_added != (piece == "-"))
            return terms if piece == "+" else []
        if piece != "(":
            raise self._error(f"{piece or 'the end'} stands where a term should")
        terms = self._expression(0, is_added=is_added)
        self._left.pop()
        return terms

    def _power(self, terms: Terms) -> Terms:
        power, raised = self._left.pop(), terms
        if not (isinstance(power, str) and power.isdigit() and int(power)):
            raise self._error("a power must be a whole number from 1 up")
        for _ in range(min(int(power), len(terms)) - 1):
            raised = _combine(":", terms, raised)
        return sorted(raised, key=len)

    def _error(self, cause: str) -> ModelError:
        return ModelError(
            f"The terms {self._text.strip()!r} cannot be read: {cause}. Put arithmetic inside "
            "I(), and names with spaces in backquotes."
        )


def _combine(symbol: str, left: Terms, right: Terms) -> Terms:
    match symbol:
        case "+":
            return _distinct([*left, *right])
        case "-":
            removed = set(map(frozenset, right))
            return [term for term in left if frozenset(term) not in removed]
        case "*":
            return _distinct([*left, *right, *_combine(":", left, right)])
        case "/":
            return _distinct([*left, *_combine(":", [tuple(chain(*left))], right)])
        case "%in%":
            return _combine(":", left, [tuple(chain(*right))])
    return _distinct(first + second for first, second in product(left, right))


def _distinct(terms: Iterable[tuple[str, ...]]) -> Terms:
    found: dict[frozenset[str], tuple[str, ...]] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MOST_COLUMNS:
            raise ModelError(
                f"The formula has over {MOST_COLUMNS:,} terms, which is the limit. Use fewer "
                "variables, or interactions of a lower order."
            )
    return list(found.values())


def check_margins(terms: Terms, factors: Collection[str]) -> None:
    """Raise where R drops a level's column, trusting in a term that the model does not span."""
    terms = sorted(terms, key=len)
    for k, term in enumerate(terms):
        for factor in (name for name in term if name in factors and len(term) > 1):
            margin = set(term) - {factor}
            extras = [set(earlier) - margin for earlier in terms[:k] if margin <= set(earlier)]
            if extras and not any(extra.issubset(factors) for extra in extras):
                missing = ":".join(name for name in term if name != factor)
                raise ModelError(
                    f"The formula has {':'.join(term)} without {missing}. Beside its other terms, "
                    f"R then leaves out the first level of {factor}, so that its fit depends on "
                    f"the order of the levels. Add {missing}, or store R's columns."
                )
