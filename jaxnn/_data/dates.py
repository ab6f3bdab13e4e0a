"""A date as network inputs: the time itself, and its phase in the day, the week and the year."""

from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._data.cells import Column, first_of, is_missing
from jaxnn._data.timelines import as_times

CYCLES = 86_400 * np.array([1, 7, 365.2425])
"""In seconds."""
DATE_INPUTS = 1 + 2 * len(CYCLES)
_OFFSET = r".*:\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d:?\d\d)"


def as_dates(name: str, column: Column) -> Column:
    """The column as pandas dates. Text must begin with the year, since 03/04 is ambiguous."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return column
    missing = is_missing(column)
    text = column.astype(object).astype(str).str.strip().where(~missing)
    zoned = bool(text[~missing].str.fullmatch(_OFFSET).any())
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=zoned)
    if (odd := ~missing & (dates.isna().to_numpy() | (column.dtype.kind in "biuf"))).any():
        raise ValueError(
            f"{first_of(name, column, odd)}, where a date such as 2024-12-31 belongs. Convert it "
            "with pd.to_datetime, and give its format, such as format='%d/%m/%Y'."
        )
    return dates


def index_seconds(*tables: Any) -> np.ndarray | None:
    """Each row's time, from the first pandas index, or level of one, that holds times."""
    for index in (table.index for table in tables if hasattr(table, "iloc")):
        for level in range(index.nlevels):
            times = as_times(index.get_level_values(level))
            if times is not None and times.dtype.kind in "mM" and times.notna().any():
                return np.nan_to_num((times - times.min()) / pd.Timedelta(1, "s"))
    return None


def zone_of(dates: Column) -> str | None:
    """The name of the time zone, or failing that its offset; None if there is none."""
    if (zone := dates.dt.tz) is None:
        return None
    named = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return named or dates.dropna().iloc[0].strftime("%z")


def clock_seconds(dates: Column, zone: str | None) -> np.ndarray:
    """Seconds since 1970 by the clock of the `zone`. Dates without one are taken as they read."""
    if dates.dt.tz is not None:
        dates = (dates.dt.tz_convert(zone) if zone else dates).dt.tz_localize(None)
    return (dates.to_numpy("M8[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def as_text(seconds: float) -> str:
    """The date that `clock_seconds` gave this number for."""
    return str(np.datetime64(round(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def date_inputs(seconds: np.ndarray) -> np.ndarray:
    """[t, sin(2πt/T) for each cycle T, cos(2πt/T) for each], as (rows, 7)."""
    angles = 2 * np.pi * (seconds[:, None] % CYCLES) / CYCLES
    return np.column_stack([seconds, np.sin(angles), np.cos(angles)])
