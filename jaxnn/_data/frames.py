"""Whatever holds a table's rows, as a numeric array or a pandas frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import finite_array
from jaxnn._data.tables import as_pandas


def as_table(name: str, table: Any, row_length: int | None = None) -> Any:
    """A numeric array if that is what it is, and otherwise a pandas frame."""
    table = as_pandas(table)
    if isinstance(table, np.ndarray) and table.dtype.kind in "mM":
        table = _unnamed(pd.DataFrame(_checked_rank(name, table)))
    if not isinstance(table, Mapping) and not hasattr(table, "iloc"):
        if (
            hasattr(table, "toarray")
            or np.asarray(table, object if _mixed(table) else None).size == 0
        ):
            finite_array(name, table)
        if not _mixed(table):
            return _checked_rank(name, table if np.ma.is_masked(table) else np.asarray(table))
    if isinstance(table, pd.Series):
        is_row = row_length is not None and row_length > 1
        frame = table.to_frame().T.infer_objects() if is_row else table.to_frame()
        frame.attrs = {
            "unnamed": isinstance(table.index, pd.RangeIndex) if is_row else table.name is None
        }
    elif isinstance(table, pd.DataFrame):
        frame = table
    elif isinstance(table, list) and isinstance(table[0], Mapping):
        frame = pd.DataFrame(table)
    elif isinstance(table, Mapping):
        frame = pd.DataFrame({key: _cells(values) for key, values in table.items()})
    else:
        cells = _checked_rank(name, np.asarray(table, object))
        if np.ma.is_masked(table):
            cells = np.where(table.mask, np.nan, cells)
        rows = cells[None] if cells.shape == (row_length,) else cells
        frame = _unnamed(pd.DataFrame(rows).infer_objects())
    if frame.empty:
        raise ValueError(f"{name} is empty: its shape is {frame.shape}. Pass at least one row.")
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns named {twice!r}. Rename or drop one.")
    return frame


def _cells(values: Any) -> Any:
    """NumPy would turn a NaN among strings into "nan"."""
    return list(values) if isinstance(values, list | tuple) else np.atleast_1d(values)


def _mixed(table: Any) -> bool:
    try:
        return np.asarray(table).dtype.kind not in "biuf"
    except ValueError as error:
        raise ValueError("The rows differ in length. Make them all alike.") from error


def _checked_rank(name: str, values: np.ndarray) -> np.ndarray:
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {values.shape}. Pass a table, (rows, columns).")
    return values


def _unnamed(frame: "pd.DataFrame") -> "pd.DataFrame":
    frame.attrs = {"unnamed": True}
    return frame
