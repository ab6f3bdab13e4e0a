"""Superseded by `read_samples` and `numeric_rows`. Delete this with its last import."""

from typing import Any

import numpy as np

from jaxnn._checks import finite_array
from jaxnn._data.records import refuse_jumps
from jaxnn._data.tables import match_columns


def as_signal(
    name: str,
    data: Any,
    channels: int | None = None,
    names: Any = None,
    evenly_sampled: bool = True,
) -> np.ndarray:
    """One record as float64 (ticks, channels). A frame's columns are matched to `names`."""
    if evenly_sampled and hasattr(data, "index"):
        refuse_jumps(name, data.index)
    values = finite_array(name, match_columns(name, data, names and list(names))).astype(float)
    signal = values[:, None] if values.ndim == 1 else values
    if signal.ndim != 2 or channels not in (None, signal.shape[1]):
        raise ValueError(
            f"{name} has shape {values.shape}. Give a row for each tick and a column for each "
            f"channel: (ticks, {channels or 'channels'})."
        )
    return signal


def holds_records(data: Any, one_channel: bool) -> bool:
    """Whether `data` is several sequences. Those of one channel may lack their last axis."""
    if isinstance(data, list | tuple) and data:
        if len({np.shape(item)[:1] for item in data}) > 1:
            return True
        shape = (len(data), *np.shape(data[0]))
    else:
        shape = getattr(data, "shape", ())
    is_frame = hasattr(data, "columns")
    return len(shape) == 3 or (one_channel and not is_frame and len(shape) == 2 and shape[1] > 1)


def as_records(data: Any) -> list[Any]:
    """Each record of `data`, when no network says how many channels there are."""
    # A list of equally long vectors is a list of rows, unless it is wider than it is long.
    wide = isinstance(data, list | tuple) and bool(data) and np.size(data[0]) > len(data)
    return list(data) if holds_records(data, one_channel=wide) else [data]


def check_lengths(u_name: str, u: np.ndarray, y_name: str, y: np.ndarray) -> None:
    if len(u) != len(y):
        raise ValueError(
            f"{u_name} has {len(u)} ticks but {y_name} has {len(y)}. Row t of each must be the "
            "same moment; do not shift or trim one of them."
        )
