"""The time from one row to the next: a duration, some months, or a business day."""

import re
from dataclasses import dataclass

import numpy as np

from jaxnn import _pandas as pd

_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_DAY, _MONTH = _SECONDS["day"], 2_629_746
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_USUAL_WEEK = " ".join(_WEEKDAYS[:5])
_TEXT = r"(\d[\d.e+-]*) (day|hour|minute|second|month|business day|index unit)s?(?: \((.+)\))?"

_SHORTEST_WEEK = 4  # Working days. With fewer, the days off are gaps.
_MOST_HOLIDAYS = 3  # In a row, as at Christmas. A longer pause is a gap.
_CLOCK_ERROR = 0.02  # Two loggers that are set alike differ by less.


@dataclass(frozen=True)
class SampleTime:
    """So many seconds, months, business days, or units of a numeric index.

    Its text, such as "15 minutes", is kept in saved models.
    """

    count: float
    unit: str
    week: str = _USUAL_WEEK

    @classmethod
    def of(cls, times: "pd.Index") -> "SampleTime | None":
        """The usual step of dates, durations or numbers; None unless they mostly rise."""
        steps = _differences(times)
        steps = steps[~np.isnan(steps)]
        if not len(steps) or (usual := float(np.median(steps))) <= 0:
            return None
        if times.dtype.kind not in "mM":
            return cls(usual, "index unit")
        if isinstance(times, pd.DatetimeIndex) and usual >= 28 * _DAY:
            months = cls(round(usual / _MONTH), "month")
            if np.sum(months.steps(times) == 1) >= np.sum(np.abs(steps - usual) < _DAY / 2):
                return months
        if isinstance(times, pd.DatetimeIndex) and abs(usual / _DAY - 1) < _CLOCK_ERROR:
            worked = np.unique(times.dropna().day_of_week)
            if _SHORTEST_WEEK <= len(worked) < 7 and steps.sum() >= 14 * _DAY:
                return cls(1, "business day", " ".join(_WEEKDAYS[day] for day in worked))
        return cls(usual, "second")

    @classmethod
    def parse(cls, text: str) -> "SampleTime":
        if not (found := re.fullmatch(_TEXT, text)):
            raise ValueError(f"sample_time={text!r} is unknown. Write it like '15 minutes'.")
        count, unit, week = found.groups()
        if unit in _SECONDS:
            return cls(float(count) * _SECONDS[unit], "second")
        return cls(float(count), unit, week or _USUAL_WEEK)

    def __str__(self) -> str:
        count, unit = float(f"{self.count:.4g}"), self.unit
        for name, size in _SECONDS.items() if unit == "second" else ():
            if (whole := round(self.count / size)) and abs(whole * size / self.count - 1) < 1e-3:
                count, unit = whole, name
                break
        week = "" if self.week == _USUAL_WEEK else f" ({self.week})"
        return f"{count:g} {unit}{'' if count == 1 else 's'}{week}"

    def applies_to(self, times: "pd.Index") -> bool:
        """Whole numbers only count the rows, and other numbers have no known unit."""
        return times.dtype.kind in ("f" if self.unit == "index unit" else "mM")

    def steps(self, times: "pd.Index") -> np.ndarray:
        """From each row to the next, in ticks. Holidays count, and NaN marks a lost time."""
        steps = _differences(times)
        if self.unit in ("second", "index unit"):
            return steps / self.count
        if not isinstance(times, pd.DatetimeIndex):
            return steps / (self.count * (_MONTH if self.unit == "month" else _DAY))
        if self.unit == "month":
            return np.diff(np.asarray(12 * times.year + times.month, float)) / self.count
        days, known = times.tz_localize(None).to_numpy("datetime64[D]"), ~np.isnan(steps)
        steps[known] = np.busday_count(days[:-1][known], days[1:][known], weekmask=self.week)
        return steps

    def jumps(self, times: "pd.Index") -> np.ndarray:
        """For each row after the first, whether it is not the tick after the one before it."""
        steps = self.steps(times)
        longest = 1 + _MOST_HOLIDAYS if self.unit == "business day" else 1.5
        return ~((steps >= 0.5) & (steps <= longest))

    def holidays(self, times: "pd.Index") -> int:
        """How many business days are passed over without a jump."""
        passed = self.steps(times)[~self.jumps(times)] - 1
        return int(passed.sum()) if self.unit == "business day" else 0

    def contradicts(self, own: "SampleTime", times: "pd.Index") -> bool:
        """Whether `times`, whose `own` sample time is given, tick at another rate."""
        steps = self.steps(times)
        if self.unit == "business day" and isinstance(times, pd.DatetimeIndex):
            days = {_WEEKDAYS[day] for day in np.unique(times.dropna().day_of_week)}
            # Two rows may span a weekend and holidays, and tell little.
            fewest = np.nanmin(steps)
            daily = fewest == 1 or (len(steps) == 1 and 1 <= fewest <= 1 + _MOST_HOLIDAYS)
            return not (daily and days <= set(self.week.split()))
        even = steps[~own.jumps(times)]
        if own.unit == "business day" or not len(even):
            return own.unit == "business day"
        # The stamps of a real logger jitter, and a few of them tell little.
        jitter = 2 * np.ptp(even) / len(even) ** 0.5 if len(even) > 2 else 0.5
        return bool(abs(np.median(even) - 1) > _CLOCK_ERROR + min(jitter, 0.5))

    def after(self, times: "pd.Index", count: int) -> "pd.Index":
        """The `count` ticks that follow `times`."""
        ahead, last, even = np.arange(1, count + 1), times[-1], ~self.jumps(times)
        if isinstance(times, pd.DatetimeIndex) and (step := self._on_calendar(times)):
            return pd.DatetimeIndex([last + step * int(ticks) for ticks in ahead])
        if even.any():  # The text of a sample time is rounded.
            return pd.Index(
                last + ahead * (times[1:] - times[:-1])[even].sort_values()[even.sum() // 2]
            )
        is_time = times.dtype.kind in "mM"
        return pd.Index(last + ahead * (pd.Timedelta(self.count, "s") if is_time else self.count))

    def _on_calendar(self, times: "pd.DatetimeIndex") -> "pd.DateOffset | None":
        if self.unit == "business day":
            return pd.offsets.CustomBusinessDay(weekmask=self.week)
        if self.unit == "month":
            kinds = (
                pd.offsets.MonthEnd,
                pd.offsets.BMonthEnd,
                pd.offsets.MonthBegin,
                pd.offsets.BMonthBegin,
            )
            for offset in (kind(int(self.count)) for kind in kinds):
                if all(map(offset.is_on_offset, times[-24:])):
                    return offset
            return pd.DateOffset(months=int(self.count))
        # With daylight saving, a day is not always 24 hours.
        return None if self.count % _DAY else pd.DateOffset(days=int(self.count // _DAY))


def _differences(times: "pd.Index") -> np.ndarray:
    """In seconds, for dates and durations."""
    if times.dtype.kind in "mM":
        stamps = times.to_numpy(times.dtype.base)  # In UTC, if they have a zone.
        return np.diff(stamps) / np.timedelta64(1, "s")
    return np.diff(times.to_numpy(float, na_value=np.nan))
