"""Keep a fit's predictions from silently leaving out its offset, as statsmodels' do."""

from functools import partial
from typing import Any

from pymediate.errors import ArgumentError


def asking_for_offset(fit: Any) -> Any:
    """Return the fit, whose `predict` and `get_prediction` need `offset` with new rows."""
    inner = fit._results
    for name in ("predict", "get_prediction"):
        if hasattr(inner, name):
            setattr(inner, name, partial(_predict, inner, name))
    return fit


def _predict(inner: Any, name: str, exog: Any = None, *arguments: Any, **options: Any) -> Any:
    if exog is not None and options.get("offset") is None:
        raise ArgumentError(
            "The model has an offset, which is not computed for new rows. Pass its values as "
            "offset=, or offset=0 to leave it out."
        )
    if name == "get_prediction" and exog is None:
        options.setdefault("offset", inner.model.offset)
    return getattr(type(inner), name)(inner, exog, *arguments, **options)
