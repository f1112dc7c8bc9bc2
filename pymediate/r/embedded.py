"""The embedded R: the functions of `scripts`, called with plain values. Only this imports rpy2."""

import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pymediate.errors import MediationError


class RError(Exception):
    """R stopped with this message. Callers turn it into an error that says what to do."""


def call(function: Any, *arguments: Any) -> Any:
    """Call an R closure, or a function of `scripts` by name, and return its value as plain data.

    Names and values cross as data, and none is parsed. Dicts and lists stand for R's lists, and
    float arrays for its numbers. A string or a truth value is a vector of one. Functions, and
    objects with a class, cross as they are.
    """
    scripts = functions()
    target = scripts[function] if isinstance(function, str) else function
    # R does not keep a Python function alive, so this list does until the call returns.
    callbacks: list[Any] = []
    answer = _from_r(scripts["attempt"](target, *(_to_r(x, callbacks) for x in arguments)))
    if "error" in answer:
        raise RError(answer["error"].strip())
    return answer["value"]


def is_r_object(value: object) -> bool:
    """Whether rpy2 holds `value`."""
    return isinstance(value, _interface().Sexp)


def wrap(value: Any) -> Any:
    """Return an R object in the form that rpy2's users know."""
    from rpy2 import robjects

    with robjects.default_converter.context() as converter:
        return converter.rpy2py(value)


@cache
def functions() -> Any:
    """Return the R environment that holds `scripts`. The user's workspace cannot mask its calls."""
    base = _interface().baseenv
    scripts = base["new.env"](parent=base["asNamespace"]("stats"))
    for path in sorted(Path(__file__).with_name("scripts").glob("*.R")):
        base["sys.source"](str(path), scripts)
    return scripts


def _interface() -> Any:
    try:
        with warnings.catch_warnings():
            # rpy2 warns of each environment variable that R sets.
            warnings.simplefilter("ignore")
            from rpy2 import rinterface, robjects  # noqa: F401  (robjects starts R)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise MediationError(
            f"This needs R and rpy2, which could not be loaded ({error}). Get both with "
            "`conda install -c conda-forge rpy2 r-mediation`. Or install R, run "
            'install.packages("mediation") in it, and then `pip install rpy2`. '
            "The rest of pymediate works without them."
        ) from error
    return rinterface


def _to_r(value: Any, callbacks: list[Any]) -> Any:
    r = _interface()
    if value is None:
        return r.NULL
    if isinstance(value, r.Sexp):
        return value
    if isinstance(value, str):
        return r.StrSexpVector([str(value)])
    if isinstance(value, bool | np.bool_):
        return r.BoolSexpVector([bool(value)])
    if isinstance(value, Mapping):
        named = _to_r(list(value.values()), callbacks)
        if value:
            named.do_slot_assign("names", r.StrSexpVector(list(value)))
        return named
    if isinstance(value, list | tuple):
        return r.ListSexpVector([_to_r(item, callbacks) for item in value])
    if callable(value):
        callbacks.append(r.rternalize(lambda *given: _to_r(value(*map(_from_r, given)), callbacks)))
        return callbacks[-1]
    array = np.asarray(value, dtype=float)
    if not array.size:
        return r.FloatSexpVector([])
    numbers = r.FloatSexpVector.from_memoryview(array.flatten(order="F").data)
    if array.ndim > 1:
        numbers.do_slot_assign("dim", r.IntSexpVector(array.shape))
    return numbers


def _from_r(value: Any) -> Any:
    r = _interface()
    if value.typeof == r.RTYPES.NILSXP:
        return None
    attributes = set(value.list_attrs())
    if "class" in attributes:
        return value
    if value.typeof == r.RTYPES.VECSXP:
        items = [_from_r(item) for item in value]
        return dict(zip(value.names, items, strict=True)) if "names" in attributes else items
    if value.typeof in (r.RTYPES.STRSXP, r.RTYPES.LGLSXP):
        (only,) = value
        return only
    if value.typeof in (r.RTYPES.REALSXP, r.RTYPES.INTSXP):
        shape = tuple(value.do_slot("dim")) if "dim" in attributes else -1
        flat = r.baseenv["as.double"](value)
        return np.array(flat.memoryview() if len(flat) else []).reshape(shape, order="F")
    return value
