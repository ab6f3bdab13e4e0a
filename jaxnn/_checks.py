"""Checks of the caller's arguments. Each error names the argument, the place and the cure."""

import inspect
import math
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import jax
import numpy as np

from jaxnn import _pandas as pd
from jaxnn._data.tables import as_pandas, column_names

T = TypeVar("T")


def choose(what: str, name: Any, choices: Mapping[str, T]) -> T:
    """Look `name` up, listing the choices if it is not among them."""
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"Unknown {what} {name!r}. Choose from: {', '.join(choices)}.")
    return choices[name]


def warn_caller(message: str) -> None:
    """Warn at the line from which jaxnn was called, however deep within it this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "jaxnn":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def counted(count: int | np.integer, noun: str) -> str:
    """Such as "1 gap" or "2 gaps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """`value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)


def real_number(name: str, value: Any) -> float:
    """`value` as a finite float."""
    scalar = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(scalar, bool) or not isinstance(scalar, Real) or not math.isfinite(scalar):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    return float(scalar)


def positive_number(name: str, value: Any, *, or_zero: bool = False) -> float:
    """`value` as a finite float above zero, or at zero too with `or_zero`."""
    number = real_number(name, value)
    if number < 0 or (number == 0 and not or_zero):
        wanted = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be {wanted}, got {value!r}.")
    return number


def real_setting(name: str, value: Any) -> float:
    """`real_number` for a pytree's leaf. Under `jit` or `vmap` its value cannot be checked."""
    return value if _is_traced_number(value) else real_number(name, value)


def positive_setting(name: str, value: Any, *, or_zero: bool = False) -> float:
    """`positive_number` for a pytree's leaf."""
    return value if _is_traced_number(value) else positive_number(name, value, or_zero=or_zero)


def _is_traced_number(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and value.shape == ()


def finite_array(name: str, data: Any, gaps: bool = False) -> np.ndarray:
    """`data` as a non-empty floating array of finite values, or with `gaps` also of NaN."""
    data = as_pandas(data)
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray() instead.")
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length. Make them all alike.") from error
    if values.size == 0:
        raise ValueError(f"{name} is empty: its shape is {values.shape}. Pass at least one row.")
    if np.ma.is_masked(data):
        values = np.where(data.mask, np.nan, values)

    def refuse(bad: np.ndarray, cure: str) -> ValueError:
        index = np.unravel_index(np.argmax(bad), values.shape)
        others = f" and in {bad.sum() - 1} more places" if bad.sum() > 1 else ""
        value = values[index]
        shown = repr(str(value)) if isinstance(value, str) else value
        return ValueError(f"{name} holds {shown} at {_place(index, data)}{others}. {cure}")

    if gaps and values.dtype.kind == "O":
        values = np.where(pd.isna(values), np.nan, values)
    if values.dtype.kind not in "biuf":
        numeric = np.vectorize(lambda value: isinstance(value, Real | np.bool_))(values)
        if values.dtype.kind != "O" or not numeric.all():
            raise refuse(~numeric, "Convert it to real numbers, or drop it.")
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    if gaps and np.isinf(values).any():
        raise refuse(np.isinf(values), "Correct infinite values, or mark them as missing with NaN.")
    if not gaps and not np.isfinite(values).all():
        raise refuse(~np.isfinite(values), "Drop or fill in missing and infinite values.")
    return values


def _place(index: tuple[Any, ...], data: Any) -> str:
    place = [int(i) for i in index]
    if names := column_names(data):
        return f"row {place[0]}, column {names[place[1]]!r}"
    axes = {1: ["row"], 2: ["row", "column"], 3: ["record", "step", "column"]}.get(len(place))
    if axes is None:
        return f"index {tuple(place)}"
    return ", ".join(f"{axis} {i}" for axis, i in zip(axes, place, strict=True))


def narrowed(name: str, values: np.ndarray, dtype: Any) -> np.ndarray:
    """`values` as `dtype`, unless rounding would blur a column, as it does with timestamps."""
    if values.dtype.itemsize > np.dtype(dtype).itemsize and values.size:
        table = values.reshape(-1, values.shape[-1])
        low, high = table.min(axis=0), table.max(axis=0)
        size, spread = np.maximum(-low, high), high - low
        varies = spread > 16 * np.finfo(values.dtype).eps * size
        blurred = varies & (spread < 100 * np.finfo(dtype).eps * size)
        if (lost := blurred | (size > np.finfo(dtype).max)).any():
            column = int(np.argmax(lost))
            raise ValueError(
                f"Column {column} of {name} runs from {float(low[column])} to "
                f"{float(high[column])}, which {np.dtype(dtype)} cannot resolve. Subtract its "
                "mean and divide by its standard deviation first."
            )
    return values.astype(dtype, copy=False)
