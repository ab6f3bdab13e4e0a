"""The caller's records as they came: where they break, what is lost, and the words for that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn._checks import counted
from jaxnn._data.records import holds_records, named_records
from jaxnn._data.sample_times import SampleTime
from jaxnn._data.signals import Signals, read_signals
from jaxnn._data.tables import Records
from jaxnn.identification import _policy as policy
from jaxnn.identification._spikes import find_spikes, wild_ticks


@dataclass(frozen=True)
class Rows:
    """The rows of all records, end to end and in the caller's units.

    Attributes:
        source: For each row, its place in `read` and its row there.
        begins: Whether a record or a trial begins at each row.
        jumps: Whether the index has a gap before each row.
        empty: How many records had no rows.
    """

    read: list[Signals]
    u: np.ndarray
    y: np.ndarray
    source: np.ndarray
    begins: np.ndarray
    jumps: np.ndarray
    sample_time: SampleTime | None
    empty: int

    @classmethod
    def of(cls, inputs: Records | None, outputs: Records) -> "Rows":
        read, empty = _read_each(inputs, outputs)
        timed = [line for _, line in read if line and line.sample_time]
        longest = max(timed, key=lambda line: len(line.order), default=None)
        step, parts = longest.sample_time if longest else None, []
        for place, (given, line) in enumerate(read):
            order = line.order if line else np.arange(len(given.y))
            begins, jumps = np.zeros((2, len(order)), bool)
            if line:
                if longest and len(order) > 2:
                    line.require_rate(step, longest.name, "Resample the records to one rate.")
                line.require_mostly_even(step)
                begins[1:], jumps[1:] = np.diff(line.trials) != 0, line.jumps(step)
            begins[0], source = True, np.column_stack([np.full(len(order), place), order])
            parts.append((given.x[order], given.y[order], source, begins, jumps))
        u, y, source, begins, jumps = map(np.concatenate, zip(*parts, strict=True))
        rows = cls(read, u, y, source, begins, jumps, step, empty)
        for side, values in enumerate((u, y)):
            for channel in np.flatnonzero(np.isnan(values).all(axis=0)).tolist():
                raise ValueError(f"{rows._name(side, channel)} has no values. Leave it out.")
        return rows

    def unbroken(self, outage: float = np.inf) -> list[np.ndarray]:
        """The rows of each stretch that can be simulated in one run, from a measured output on.

        A run does not go through a pause of `outage` times the usual one between measurements.
        """
        driven = ~np.isnan(self.u).any(axis=1)
        stretch = np.cumsum(self.begins | self.jumps | ~driven)
        measured = np.flatnonzero(driven & ~np.isnan(self.y).all(axis=1))
        if not len(measured):
            raise ValueError("No row has both its inputs and an output. Check u and y for NaN.")
        pauses = np.diff(measured)
        breaks = np.diff(stretch[measured]) > 0
        breaks |= pauses > outage * (np.median(pauses) if len(pauses) else 1)
        return [
            np.arange(run[0], run[-1] + 1) for run in np.split(measured, 1 + np.flatnonzero(breaks))
        ]

    def index_notes(self) -> list[str]:
        """Where the index alone splits the records, which the caller may not know."""
        trials = int(self.begins.sum())
        notes = [f"The MultiIndex is read as {trials} records."] * (trials > len(self.read))
        return notes + self._split_at(self.jumps, "index gap")

    def notes(self) -> list[str]:
        notes, step = [], self.sample_time
        if step:
            lines = [line for _, line in self.read if line and line.tells_time]
            holidays = sum(step.holidays(line.times) for line in lines)
            passed = f", with {counted(holidays, 'missing day')} taken as holidays" * bool(holidays)
            notes.append(f"The sample time is {step}{passed}.")
        notes += self.index_notes() + self._split_at(np.isnan(self.u).any(axis=1), "lost input")
        if lost := np.isnan(self.y).sum():
            notes.append(f"Left out of the errors: {counted(lost, 'lost output sample')}.")
        return notes

    def remove_spikes(self, max_lag: int) -> list[str]:
        """Mark the spikes of the outputs as lost, and say so. An input's are only named."""
        stretches = self.unbroken()
        found = find_spikes([(self.u[each], self.y[each]) for each in stretches], max_lag)
        place, channels = np.nonzero(found)
        spikes = np.concatenate(stretches)[place], channels
        impulses = [(row, c) for c, signal in enumerate(self.u.T) for row in wild_ticks(signal)]
        notes = [
            self._listed(
                1, list(zip(*spikes, strict=True)), "Treated as lost (repair=False keeps it)"
            ),
            self._listed(0, impulses, "Kept as a possible test impulse (NaN would leave it out)"),
        ]
        self.y[spikes] = np.nan
        return list(filter(None, notes))

    def _split_at(self, found: np.ndarray, cause: str) -> list[str]:
        count, first = counted(found.sum(), cause), self._place(int(np.argmax(found)))
        return [f"The records are split at {count}, first at {first}."] if found.any() else []

    def _listed(self, side: int, cells: list[tuple[int, int]], verdict: str) -> str:
        values = (self.u, self.y)[side]
        shown = [
            f"{self._name(side, channel)} = {values[row, channel]:.6g} at {self._place(row)}"
            for row, channel in cells[: policy.SPIKES_NAMED]
        ]
        more = f"; and {len(cells) - len(shown)} more" * (len(cells) > len(shown))
        return f"{verdict}: a spike of {'; '.join(shown)}{more}." if cells else ""

    def _name(self, side: int, channel: int) -> str:
        given, letter = self.read[0].given, "uy"[side]
        columns = (given.columns, given.output_columns)[side]
        if columns.names:
            return str(columns.names[channel])
        return letter if len(columns.categories) == 1 else f"{letter}[:, {channel}]"

    def _place(self, at: int) -> str:
        """Such as "row 7 (2024-05-01) of record 2"."""
        place, row = self.source[at]
        given, line = self.read[place]
        label = f" ({line.labels[row]})" if line and str(line.labels[row]) != str(row) else ""
        record = given.names[1][2:-1]
        return f"row {row}{label}" + (f" of record {record}" if record else "")


def _read_each(u: Any, y: Any) -> tuple[list[Signals], int]:
    """Each record that has rows, and how many have none."""
    if y is None or not holds_records({"y": y} if u is None else {"u": u, "y": y}, None):
        return [read_signals(u, y, ("u", "y"))], 0
    outputs = named_records("y", y)
    inputs = {f"u{name[1:]}": None for name in outputs} if u is None else named_records("u", u)
    if len(inputs) != len(outputs):
        raise ValueError(
            f"u has {len(inputs)} records but y has {len(outputs)}. Give each for every record, "
            "and join a record's channels with np.column_stack."
        )
    read: list[Signals] = []
    for names in zip(inputs, outputs, strict=True):
        pair = inputs[names[0]], outputs[names[1]]
        if any(np.shape(each)[:1] != (0,) for each in pair if each is not None):
            known = (read[0].given.columns, read[0].given.output_columns) if read else (None, None)
            read.append(read_signals(*pair, names, *known))
    if not read:
        raise ValueError("y is empty. Pass at least one record.")
    return read, len(outputs) - len(read)
