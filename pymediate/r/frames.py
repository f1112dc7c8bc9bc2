"""Data frames in both directions, with their factors, level order and missing values.

A column crosses as a kind, numbers and levels. rpy2's own converter would turn R's missing
integers and truth values into -2147483648.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pymediate.errors import DataError

_LARGEST_INTEGER = 2**31 - 1
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def pack_column(column: Any, name: object) -> dict[str, Any]:
    """Return a column in the form that `unpack_column` reads in R."""
    values = pd.Series(column)
    content = infer_dtype(values)
    if content == "categorical":
        levels = [str(level) for level in values.cat.categories]
        if len(set(levels)) < len(levels):
            raise DataError(f"Two categories of {name!r} are spelt alike. Rename one.")
        return _coded("ordered" if values.cat.ordered else "factor", values.cat.codes, levels)
    if content == "string":
        codes, distinct = pd.factorize(values)
        return _coded("character", codes, distinct.tolist())
    if content in ("datetime64", "datetime", "date"):
        seconds = (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return {"kind": "time", "values": seconds.to_numpy(dtype=float, na_value=np.nan)}
    if content not in (*_NUMBERS, "boolean"):
        raise DataError(
            f"{name!r} holds {content} values, which have no counterpart in R. Convert it to "
            "numbers, text or categories, or leave it out."
        )
    numbers = values.astype("Float64").to_numpy(dtype=float, na_value=np.nan)
    is_whole = content == "integer" and not (np.abs(numbers) > _LARGEST_INTEGER).any()
    kind = "logical" if content == "boolean" else "integer" if is_whole else "double"
    return {"kind": kind, "values": numbers}


def _coded(kind: str, codes: Any, levels: list[str]) -> dict[str, Any]:
    return {"kind": kind, "values": np.where(codes < 0, np.nan, codes), "levels": levels}


def unpack_column(packed: Mapping[str, Any]) -> Any:
    """Return a column that `pack_column` wrote in R. Only one with gaps gets a nullable dtype."""
    kind, values = packed["kind"], packed["values"]
    if kind in ("factor", "ordered", "character"):
        codes = np.nan_to_num(values, nan=-1).astype(int)
        labels = pd.Categorical.from_codes(codes, packed["levels"], ordered=kind == "ordered")
        return np.asarray(labels, dtype=object) if kind == "character" else labels
    # R's NA is a signalling NaN, of which NumPy would warn.
    values = np.where(np.isnan(values), np.nan, values)
    if kind == "time":
        return pd.to_datetime(values, unit="s").round("us").array
    if kind == "double":
        return values
    if np.isnan(values).any():
        return pd.array(values, dtype="Int64" if kind == "integer" else "boolean")
    return values.astype(np.int64 if kind == "integer" else bool)


def unpack_frame(packed: Mapping[str, Any]) -> pd.DataFrame:
    """Return a frame that `pack_frame` wrote in R. Its row numbers count from zero."""
    labels = unpack_column(packed["rows"])
    index = pd.Index(labels - 1 if packed["rows"]["kind"] == "integer" else labels)
    columns = dict(enumerate(map(unpack_column, packed["columns"])))
    return pd.DataFrame(columns, index=index).set_axis(packed["names"], axis=1)
