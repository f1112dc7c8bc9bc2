"""Write formulas from users' column names, and give formulas their namespace."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from keyword import iskeyword
from types import SimpleNamespace
from typing import Any

import numpy as np
from patsy import EvalEnvironment, ModelDesc, PatsyError
from patsy.builtins import Q

from pymediate.design.dialect.variables import Translated
from pymediate.design.limits import logpos, positive
from pymediate.errors import ModelError


def quoted(name: Any) -> str:
    """Return a column's name as a term that can mean nothing else."""
    is_plain = isinstance(name, str) and name.isascii() and name.isidentifier()
    return name if is_plain and not iskeyword(name) else f"Q({name!r})"


def callers_names() -> dict[str, Any]:
    """Return the names that the caller of a public function sees, and the package's terms."""
    frame, terms = sys._getframe(1).f_back, {"positive": positive, "logpos": logpos}
    own = {"np": np, "pymediate": SimpleNamespace(**terms), **terms}
    # A call from R, through reticulate, has no Python caller.
    callers = {} if frame is None else {**frame.f_globals, **frame.f_locals}
    return {**own, **callers, "Q": Q}


def as_environment(names: dict[str, Any]) -> Any:
    """Return names in patsy's own form."""
    return EvalEnvironment([names])


def written_terms(formula: Any) -> tuple[list[tuple[str, ...]], list[str]]:
    """Return each term's factors, with the terms as written, and the factors by first mention."""
    if isinstance(formula, Translated):
        terms, names = formula.__patsy_get_model_desc__(None).rhs_termlist, formula.mentions
    else:
        described = ModelDesc.from_formula(formula) if isinstance(formula, str) else formula
        terms = described.rhs_termlist
        factors = [factor for term in terms for factor in term.factors]
        factors.sort(key=lambda factor: factor.origin.start if factor.origin else 0)
        names = [factor.name() for factor in factors]
    return [tuple(factor.name() for factor in term.factors) for term in terms], names


@contextmanager
def reading(formula: str) -> Iterator[None]:
    """Turn patsy's errors into the package's."""
    try:
        yield
    except PatsyError as error:
        raise ModelError(f"The formula {formula!r} cannot be evaluated. {error}") from None
