"""Recorded signals: whether data is one record or several."""

from typing import Any

import numpy as np

_MOST_CHANNELS_IN_NESTED_LISTS = 10  # Any longer, and an inner list may as well be a record.


def holds_records(named: dict[str, Any], channels: int | None) -> bool:
    """Whether the signals are several records. Those of one channel may lack their last axis.

    Args:
        named: The inputs, if there are any, and the outputs.
        channels: How many the first of them has, where a network tells.
    """
    (name, first), *_ = named.items()
    shapes = [_shape(data) for data in named.values()]
    shape = shapes[0]
    if len(shape) == 3 or (channels is None and len(shapes[-1]) == 3):
        return True
    if len(shape) != 2 or shape[1] == 1 or hasattr(first, "columns"):
        return False
    if channels is not None:
        return channels == 1
    # A record's inputs and outputs are equally long, and only rows may differ in width.
    if shapes[-1][:1] == shape[:1] and shapes[-1] != shape:
        return False
    lists = [data for data in named.values() if isinstance(data, list | tuple)]
    if any(hasattr(data[0], "__array__") for data in lists if data):
        return True
    if not isinstance(first, list | tuple):
        return False
    if _MOST_CHANNELS_IN_NESTED_LISTS < shape[1] <= shape[0]:
        raise ValueError(
            f"{name} may be {shape[0]} records of {shape[1]} ticks, or one record of {shape[1]} "
            f"channels. Pass a list of arrays for the first, or np.array({name}) for the second."
        )
    return shape[1] > shape[0]


def named_records(name: str, data: Any) -> dict[str, Any]:
    """Each record of `data`, under the name that errors give it."""
    if hasattr(data, "columns") or len(_shape(data)) < 2:
        return {name: data}
    return {f"{name}[{index}]": record for index, record in enumerate(data)}


def _shape(data: Any) -> tuple[int, ...]:
    """Its shape, without a copy. A list of unequal items counts as having three axes."""
    if not isinstance(data, list | tuple) or not data:
        return getattr(data, "shape", ())
    if len({np.shape(item)[:1] for item in data}) > 1:
        return (len(data), -1, -1)
    return (len(data), *np.shape(data[0]))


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
