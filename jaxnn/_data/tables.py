"""Data frames of any library. Polars and Arrow become pandas at the door, so all behave alike."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from jaxnn import _pandas as pd

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

Table: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]
"""Rows: an array, nested lists, or a pandas, polars or Arrow frame or series.

The inputs of a fit, a study or `predict` may also be a dict of columns.
"""

Records: TypeAlias = Table | Sequence[Table]
"""One record with a row for each time step, a list of records, or an array (records, T, ...)."""


def as_pandas(data: Any) -> Any:
    """A polars or Arrow frame or series as that of pandas. Anything else is returned as it is."""
    if hasattr(type(data), "collect_schema") and hasattr(type(data), "collect"):
        raise TypeError("The data is a lazy frame. Call .collect() on it first.")
    if hasattr(data, "iloc") or not hasattr(data, "__arrow_c_stream__"):
        return data
    import narwhals.stable.v2 as nw

    found = nw.from_native(data, eager_only=True, allow_series=True)
    if isinstance(found, nw.Series):
        if found.dtype.is_integer() and found.null_count():  # Labels stay integers.
            return pd.Series(pd.array(found.to_list()), name=found.name or None)
        return _pandas_series(found)
    return pd.DataFrame({column.name: _pandas_series(column) for column in found.iter_columns()})


def _pandas_series(column: "nw.Series[Any]") -> "pd.Series[Any]":
    """Narwhals' own `to_pandas` would make polars users install PyArrow."""
    import narwhals.stable.v2 as nw

    declared = column.dtype in (nw.Categorical, nw.Enum)
    zone = getattr(column.dtype, "time_zone", None)
    if zone:
        in_utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        values: Any = pd.to_datetime(in_utc, utc=True).tz_convert(zone)
    else:
        values = pd.Categorical(column.to_list()) if declared else column.to_numpy()
    return pd.Series(values, name=column.name or None)


def column_names(data: Any) -> list[Hashable] | None:
    """The columns of a data frame; None for anything else."""
    data = as_pandas(data)
    return list(data.columns) if hasattr(data, "columns") else None


def match_columns(name: str, data: Any, expected: Sequence[Hashable] | None) -> Any:
    """Put a data frame's columns in the `expected` order. Other data is taken by position."""
    found = column_names(data := as_pandas(data))
    if found is None or expected is None or found == list(expected):
        return data
    if missing := [column for column in expected if column not in found]:
        raise ValueError(
            f"{name} lacks the columns {missing}; it has {found}. Rename them, or pass an array "
            "to match columns by position."
        )
    return data[list(expected)]


def require_aligned(named: Mapping[str, Any]) -> None:
    """Rows are paired by position, so refuse pandas objects whose indexes pair them otherwise."""
    indexes = {name: data.index for name, data in named.items() if hasattr(data, "iloc")}
    for (x, first), (y, second) in combinations(indexes.items(), 2):
        if len(first) != len(second) or first.equals(second):
            continue
        reordered = first.isin(second).all() and second.isin(first).all()
        # An index that only counts the rows says nothing, unless the other holds the same labels.
        counting = any(np.array_equal(index, range(len(index))) for index in (first, second))
        if reordered or (not counting and first.isin(second).any()):
            row = int(np.argmax(np.asarray(first, object) != np.asarray(second, object)))
            raise ValueError(
                f"Row {row} has the index {first[row]} in {x} but {second[row]} in {y}. Align "
                f"them with {y}.loc[{x}.index], or pass {y}.to_numpy() to pair them by position."
            )
