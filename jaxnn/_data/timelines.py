"""What a pandas index or a date column says about a record: its rate, its gaps and its trials."""

import contextlib
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._data.sample_times import SampleTime

_MOST_JUMPS = 0.4  # Of the steps. With more, the rows are not sampled evenly at all.
_CLOCK_TEXT = r"(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?|\d+:\d\d"
_DATE_TEXT = r"\d[-/Q]\d|\d\.\d+\.\d|[A-Za-z]{3}\W+\d\d|\d\W[A-Za-z]{3}"


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows of one table in time.

    Attributes:
        name: What errors call the table.
        labels: Its index, as the caller has it.
        order: The rows, trial by trial.
        trials: In that order, each row's trial: the other levels of a MultiIndex.
        times: In that order, dates, durations or numbers; None if the labels are none of these.
    """

    name: str
    labels: "pd.Index"
    order: np.ndarray
    trials: np.ndarray
    times: "pd.Index | None"

    @classmethod
    def of(cls, name: str, labels: "pd.Index", expected: SampleTime | None = None) -> "Timeline":
        if labels.nlevels == 1:
            rows = np.arange(len(labels))
            return cls(name, labels, rows, 0 * rows, as_times(labels, expected))
        levels = [as_times(labels.get_level_values(i), expected) for i in range(labels.nlevels)]
        ordered = {i: level for i, level in enumerate(levels) if level is not None}
        level = max(ordered, default=labels.nlevels - 1)
        if not _tells_time(levels[level]) and any(
            _tells_time(each) and each.nunique() > 1 for each in ordered.values()
        ):
            raise ValueError(
                f"The MultiIndex of {name} has dates and then numbers, and either may be the time. "
                "Make the time its last level, or pass a list of records."
            )
        trials = labels.droplevel(level).factorize()[0]
        order = np.argsort(trials, kind="stable")
        return cls(name, labels, order, trials[order], ordered[level][order] if ordered else None)

    @property
    def tells_time(self) -> bool:
        return _tells_time(self.times)

    @property
    def sample_time(self) -> SampleTime | None:
        """None if the index only counts or names the rows."""
        own = None if self.times is None else SampleTime.of(self.times)
        return own if own and own.applies_to(self.times) else None

    def jumps(self, expected: SampleTime | None = None) -> np.ndarray:
        """For each row after the first, whether it fails to follow the one before in its trial."""
        same_trial = np.diff(self.trials) == 0
        if self.times is None:
            return np.zeros_like(same_trial)
        step = self._step(expected)
        return same_trial & (step.jumps(self.times) if step else True)

    def last_run(self, expected: SampleTime | None) -> np.ndarray:
        """The rows after the last gap or change of trial."""
        return self.order[np.flatnonzero(self._breaks(expected)).max(initial=-1) + 1 :]

    def require_rate(self, expected: SampleTime | None, whose: str, cure: str) -> None:
        """Refuse another sample time than `expected`, which is that of `whose`."""
        own = self.sample_time
        if (
            expected
            and own
            and expected.applies_to(self.times)
            and expected.contradicts(own, self.times)
        ):
            raise ValueError(
                f"{self.name} has a sample time of {own}, but {whose} has one of {expected}. {cure}"
            )

    def require_mostly_even(self, expected: SampleTime | None) -> None:
        jumps = self.jumps(expected)
        if jumps.sum() > max(2, _MOST_JUMPS * len(jumps)):
            raise ValueError(
                f"{self.name} is not sampled evenly: {jumps.sum()} of its steps are out of line, "
                f"first {self.describe(int(np.argmax(jumps)) + 1)}. Sort and resample it."
            )

    def require_unbroken(self, expected: SampleTime | None) -> None:
        if (breaks := self._breaks(expected)).any():
            raise ValueError(
                f"{self.name} has a gap {self.describe(int(np.argmax(breaks)) + 1)}. Sort and "
                "resample it evenly, or run each side of the gap with its own past."
            )

    def require_after(self, past: "Timeline", expected: SampleTime | None) -> None:
        """Where both tell the time, this must begin one tick after `past` ends."""
        if past.times is None or self.times is None or not (past.tells_time and self.tells_time):
            return
        # Text is read as a whole, since a date alone may not show whether its day comes first.
        alike = (
            past.labels.dtype == self.labels.dtype
            and past.labels.nlevels == self.labels.nlevels == 1
        )
        first, second = (past.labels, self.labels) if alike else (past.times, self.times)
        if not alike and getattr(first, "tz", None) and getattr(second, "tz", None):
            second = second.tz_convert(first.tz)
        joined = Timeline.of("past, with what follows it,", first.append(second), expected)
        if joined.tells_time and joined.jumps(expected)[len(first) - 1]:
            raise ValueError(
                f"{joined.name} has a gap {joined.describe(len(first))}. Pass the ticks just "
                "before row 0 as past."
            )

    def after(self, count: int, expected: SampleTime | None) -> "pd.Index":
        """The labels of the `count` ticks that follow."""
        if freq := getattr(self.labels, "freq", None):
            ranges = {pd.PeriodIndex: pd.period_range, pd.TimedeltaIndex: pd.timedelta_range}
            make = ranges.get(type(self.labels), pd.date_range)
            if len(self.labels) > 1 or not expected or make is pd.period_range:
                return make(self.labels[-1], periods=count + 1, freq=freq, name=self.labels.name)[
                    1:
                ]
        if self.times is None:
            return pd.RangeIndex(len(self.labels), len(self.labels) + count)
        step = self._step(expected)
        if step is None and self.tells_time:
            raise ValueError(f"{self.name} does not show its sample time. Pass more of it.")
        return (
            (step or SampleTime(1, "index unit")).after(self.times, count).rename(self.times.name)
        )

    def describe(self, place: int) -> str:
        before, row = self.order[place - 1 : place + 1]
        return f"at row {row}: its index goes from {self.labels[before]} to {self.labels[row]}"

    def _breaks(self, expected: SampleTime | None) -> np.ndarray:
        return self.jumps(expected) | (np.diff(self.trials) != 0)

    def _step(self, expected: SampleTime | None) -> SampleTime | None:
        if expected and expected.applies_to(self.times):
            return expected
        return SampleTime.of(self.times)


def dates_as_index(name: str, data: Any) -> Any:
    """A frame without its date columns. The first is its index, unless that tells the time."""
    if not hasattr(data, "columns") or not hasattr(data, "iloc"):
        return data
    dated = [
        place
        for place, dtype in enumerate(data.dtypes)
        if dtype.kind not in "biuf" and _tells_time(as_times(pd.Index(data.iloc[:, place])))
    ]
    if not dated:
        return data
    if len(dated) == data.shape[1]:
        raise ValueError(f"{name} holds only dates. Add its signals, or pass u=None for no input.")
    rest = data.iloc[:, np.delete(np.arange(data.shape[1]), dated)]
    is_timed = Timeline.of(name, data.index).tells_time
    return rest if is_timed else rest.set_axis(pd.Index(data.iloc[:, dated[0]]))


def as_times(labels: "pd.Index", expected: SampleTime | None = None) -> "pd.Index | None":
    """Any kind of labels as a DatetimeIndex, a TimedeltaIndex or numbers; None for mere names."""
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if isinstance(labels, pd.IntervalIndex):
        return labels.left
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex) or labels.dtype.kind in "iuf":
        return labels
    labels = pd.Index(labels.to_numpy(object, na_value=None), dtype=object, name=labels.name)
    match pd.api.types.infer_dtype(labels):
        case "date" | "datetime" | "datetime64":
            return _dates(labels)
        case "timedelta" | "timedelta64":
            return pd.to_timedelta(labels)
        case "period":
            return pd.PeriodIndex(labels).to_timestamp()
        case "integer" | "floating" | "mixed-integer-float":
            return pd.to_numeric(labels)
        case "string" | "time":
            return _from_text(labels.map(str, na_action="ignore"), expected)
    return None


def _from_text(text: "pd.Index", expected: SampleTime | None) -> "pd.Index | None":
    first = text.dropna()[0].strip()
    with contextlib.suppress(ValueError):
        return pd.to_numeric(text)
    if re.fullmatch(_CLOCK_TEXT, first):
        with contextlib.suppress(ValueError):
            return pd.to_timedelta(text if first.count(":") == 2 else text + ":00")
    if not re.search(_DATE_TEXT, first):
        return None
    if re.match(r"\d{4}-", first) and (dates := _dates(text, format="ISO8601")) is not None:
        return dates

    def jumps(dates: "pd.Index") -> float:
        step = expected if expected and expected.applies_to(dates) else SampleTime.of(dates)
        return step.jumps(dates).sum() if step else np.inf

    readings = (_dates(text, dayfirst=dayfirst) for dayfirst in (False, True))
    return min((dates for dates in readings if dates is not None), key=jumps, default=None)


def _dates(labels: "pd.Index", **options: Any) -> "pd.Index | None":
    """Offsets that change with daylight saving can only be held as UTC."""
    for utc in (False, True):
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            if isinstance(dates := pd.to_datetime(labels, utc=utc, **options), pd.DatetimeIndex):
                return dates
    return None


def _tells_time(times: "pd.Index | None") -> bool:
    return times is not None and times.dtype.kind in "mM"
