"""One record of a system's inputs and outputs, with NaN for lost samples, and its place in time."""

from typing import NamedTuple

import numpy as np

from jaxnn._data.columns import Columns
from jaxnn._data.sample_times import SampleTime
from jaxnn._data.samples import Samples, read_samples
from jaxnn._data.tables import Table, as_pandas, require_aligned
from jaxnn._data.timelines import Timeline, dates_as_index


class Signals(NamedTuple):
    """The numbers, and the index that says most about their time; None for plain arrays."""

    given: Samples
    timeline: Timeline | None


def read_signals(
    u: Table | None,
    y: Table | None,
    names: tuple[str, str],
    columns: Columns | None = None,
    output_columns: Columns | None = None,
    sample_time: SampleTime | None = None,
) -> Signals:
    """`read_samples` for one record. A date column is its index, and never a signal."""
    tables = dict(zip(names, map(as_pandas, (u, y)), strict=True))
    require_aligned(tables)
    tables = {name: dates_as_index(name, table) for name, table in tables.items()}
    indexed = {name: table for name, table in tables.items() if hasattr(table, "iloc")}
    timelines = [Timeline.of(name, table.index, sample_time) for name, table in indexed.items()]
    require_aligned({line.name: indexed[line.name] for line in timelines if line.tells_time})
    tables |= {name: table.reset_index(drop=True) for name, table in indexed.items()}
    given = read_samples(
        tables[names[0]],
        tables[names[1]],
        columns=columns,
        output_columns=output_columns,
        in_time=True,
        gaps=True,
        names=names,
    )
    return Signals(given, max(timelines, key=_detail, default=None))


def _detail(line: Timeline) -> tuple[bool | np.bool_, ...]:
    return line.trials.any(), line.tells_time, line.sample_time is not None, line.jumps().any()


def bridged(y: np.ndarray) -> np.ndarray:
    """Scaled signals, (ticks, channels), with straight lines over their lost samples.

    This is a rough guess, for where a model has no state yet to make a better one from.
    """
    y, ticks = y.copy(), np.arange(len(y))
    for channel, lost in zip(y.T, np.isnan(y).T, strict=True):
        if lost.any():
            channel[lost] = (
                0 if lost.all() else np.interp(ticks[lost], ticks[~lost], channel[~lost])
            )
    return y


def measured_in_a_row(y: np.ndarray) -> np.ndarray:
    """For each tick of (ticks, channels), how many complete ticks end with it."""
    ticks = np.arange(len(y))
    return ticks - np.maximum.accumulate(np.where(np.isnan(y).any(axis=1), ticks, -1))
