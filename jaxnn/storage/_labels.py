"""Class labels and column names that JSON has no type for, as plain parts and back."""

import datetime as dt
import functools
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from jaxnn import _pandas as pd


class LabelKind(NamedTuple):
    """`build(*parts(label))` is equal to the label, and of the same `type`."""

    type: type
    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]


@functools.cache
def label_kinds() -> dict[str, LabelKind]:
    """By their names in the file."""
    return {
        "bytes": LabelKind(bytes, lambda label: (label.hex(),), bytes.fromhex),
        "decimal": LabelKind(Decimal, _text, Decimal),
        "fraction": LabelKind(Fraction, Fraction.as_integer_ratio, lambda a, b: Fraction(a, b)),
        "complex": LabelKind(complex, attrgetter("real", "imag"), complex),
        "uuid": LabelKind(UUID, _text, UUID),
        "date": LabelKind(dt.date, _text, dt.date.fromisoformat),
        "time": LabelKind(dt.time, _text, dt.time.fromisoformat),
        "datetime": LabelKind(dt.datetime, _moment, _zoned(dt.datetime.fromisoformat)),
        "timedelta": LabelKind(
            dt.timedelta, attrgetter("days", "seconds", "microseconds"), dt.timedelta
        ),
        "datetime64": LabelKind(np.datetime64, _ticks, np.datetime64),
        "timedelta64": LabelKind(np.timedelta64, _ticks, np.timedelta64),
        "timestamp": LabelKind(pd.Timestamp, _moment, _zoned(pd.Timestamp)),
        "duration": LabelKind(pd.Timedelta, lambda label: (label.to_timedelta64(),), pd.Timedelta),
        "period": LabelKind(
            pd.Period,
            attrgetter("ordinal", "freqstr"),
            lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
        ),
        "interval": LabelKind(pd.Interval, attrgetter("left", "right", "closed"), pd.Interval),
    }


def _text(label: Any) -> tuple[str]:
    return (str(label),)


def _ticks(label: Any) -> tuple[int, tuple[str, int]]:
    return int(label.astype(np.int64)), np.datetime_data(label.dtype)


def _moment(label: dt.datetime) -> tuple[str, str | None]:
    """The time with its offset, and the name that zoneinfo or pytz has for its zone."""
    return label.isoformat(), getattr(label.tzinfo, "key", getattr(label.tzinfo, "zone", None))


def _zoned(parse: Callable[[str], dt.datetime]) -> Callable[[str, str | None], dt.datetime]:
    return lambda text, zone: parse(text).astimezone(ZoneInfo(zone)) if zone else parse(text)
