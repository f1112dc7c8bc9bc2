"""The arguments that the fitters share."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels

from pymediate.arrays import Array
from pymediate.design.columns import as_frame
from pymediate.design.dialect.translation import Translation, translate
from pymediate.design.writing import as_environment, reading
from pymediate.errors import ArgumentError, DataError, listing, suggestion


def read_call(
    formula: str, data: Any, names: Mapping[str, Any], given: Mapping[str, Any], **options: Any
) -> tuple[Translation, dict[str, Array]]:
    """Translate a formula, and read whichever of weights, offset and event are `given`.

    The vectors have a value for every row, and take in the formula's `offset()` and `Surv()`.
    """
    as_frame(data)
    readers: dict[str, Callable[[Any, Any], Array]] = {
        "weights": read_weights,
        "event": read_event,
        "offset": partial(read_numbers, "offset"),
    }
    vectors = {name: readers[name](v, data) for name, v in given.items() if v is not None}
    found = translate(formula, data, names, vectors=list(vectors.values()), **options)
    if found.offset is not None:
        vectors["offset"] = vectors.get("offset", 0) + found.offset
    if found.status is not None:
        if "event" in vectors:
            raise ArgumentError("The event is given in Surv() and again as event. Give it once.")
        status = read_numbers("event", found.status, data)
        # Surv() also takes 1 for censored and 2 for an event.
        vectors["event"] = read_event(status - (np.nanmax(status) == 2), data)
    return found, vectors


def from_formula(
    kind: Any, formula: str, data: Any, names: Mapping[str, Any], **others: Any
) -> Any:
    """Build a statsmodels model whose formula sees `names`, which 0.14 takes in another form."""
    is_old = statsmodels.__version__.startswith("0.14")
    environment = as_environment(dict(names)) if is_old else dict(names)
    with reading(formula):
        return kind.from_formula(formula, data, eval_env=environment, **others)


def _read_vector(argument: str, given: Any, data: Any) -> pd.Series:
    if isinstance(given, str):
        if given not in data:
            raise ArgumentError(
                f"{argument} names {given!r}, which is not a column of the data. "
                f"{suggestion(given, getattr(data, 'columns', data))}"
            )
        given = data[given]
    elif isinstance(given, pd.Series) and not given.index.equals(
        getattr(data, "index", given.index)
    ):
        raise ArgumentError(f"{argument} has another index than the data. Pass a column's name.")
    if np.ndim(given) > 1:
        raise ArgumentError(f"{argument} has several columns. Pass one value for each row.")
    values = pd.Series(given.to_list() if hasattr(given, "to_list") else given)
    if len(values) != len(data[next(iter(getattr(data, "columns", data)))]):
        raise ArgumentError(f"{argument} has {len(values)} values. Pass one for each row.")
    return values


def read_numbers(argument: str, given: Any, data: Any) -> Array:
    """Return a column of `data` by name, or a vector for its rows, with NaN where it is missing."""
    values = _read_vector(argument, given, data)
    try:
        return np.array(values.astype("Float64").to_numpy(dtype=float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{argument} must hold numbers or truth values, and holds {listing(values.unique())}. "
            'Recode it, as in data["status"] == "dead".'
        ) from error


def read_labels(argument: str, given: Any, data: Any, rows: Array) -> Array:
    """Return a code for the label of each of `rows`, from a column's name or a vector."""
    codes = pd.factorize(_read_vector(argument, given, data).iloc[rows])[0]
    if codes.min() < 0 or codes.max() == 0:
        raise DataError(
            f"{argument} has missing labels, or only one. Give each row one of several."
        )
    return codes


def choose(argument: str, given: object, choices: Collection[str]) -> str:
    """Return the choice that `given` spells, whatever its case and punctuation."""
    name = "".join(filter(str.isalpha, str(given).casefold()))
    if name not in choices:
        raise ArgumentError(f"{argument}={given!r} is not supported. {suggestion(given, choices)}")
    return name


def read_event(event: Any, data: Any) -> Array:
    """Return 1 where the event was seen and 0 where the time is censored."""
    values = read_numbers("event", event, data)
    seen = np.unique(values[~np.isnan(values)])
    if not np.isin(seen, (0, 1)).all() or 1 not in seen:
        raise DataError(
            "event must be 1 or True where the event was seen and 0 or False where the time is "
            f"censored, with at least one event; it holds {listing(seen.tolist())}. Recode it."
        )
    return values


def read_weights(weights: Any, data: Any) -> Array:
    """Return sampling weights."""
    values = read_numbers("weights", weights, data)
    if (values < 0).any() or np.isinf(values).any():
        raise DataError("Some weights are negative or infinite. Pass weights from zero up.")
    if not (values > 0).any():
        raise DataError("Every weight is zero or missing. Check the column.")
    return values
