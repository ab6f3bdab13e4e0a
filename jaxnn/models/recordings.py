"""Recorded signals as people hold them, checked and turned into (ticks, channels) arrays."""

from typing import Any

import numpy as np

from jaxnn._checks import finite_array, match_columns


def as_signal(
    name: str,
    data: Any,
    channels: int | None = None,
    names: Any = None,
    evenly_sampled: bool = True,
) -> np.ndarray:
    """One record as float64 (ticks, channels). A frame's columns are matched to `names`."""
    if evenly_sampled and hasattr(data, "index"):
        _refuse_jumps(name, data.index)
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


def refuse_swapped(past: Any, u: Any) -> None:
    """The names of pandas Series show where `past` was given as (y, u)."""
    if not all(hasattr(each, "to_frame") for each in (u, *past)):
        return
    first, second, name = past[0].name, past[1].name, u.name
    if None not in (first, name) and second == name != first:
        raise ValueError(
            f"past holds {first!r} and then {second!r}, but the input is {name!r}. Pass "
            "past=(u, y), with the input first."
        )


def require_adjoining(past: Any, following: Any) -> None:
    """Where both carry times, `following` must begin one tick after `past` ends."""
    if all(hasattr(each, "iloc") and each.index.dtype.kind in "mM" for each in (past, following)):
        _refuse_jumps("past, with what follows it,", past.index.append(following.index))


def _refuse_jumps(name: str, index: Any) -> None:
    """A pandas index shows where rows were dropped or never recorded."""
    if getattr(getattr(index, "dtype", None), "kind", "O") not in "iufmM" or len(index) < 3:
        return
    steps = np.diff(index.asi8 if index.dtype.kind in "mM" else index.to_numpy(float))
    usual = np.median(steps)
    if (uneven := (np.abs(steps - usual) > usual / 2) | (steps <= 0)).any():
        row = int(np.argmax(uneven)) + 1
        raise ValueError(
            f"{name} has a gap at row {row}: its index goes from {index[row - 1]} to {index[row]}. "
            "Sort and resample it evenly, or split it there and pass a list of records."
        )
