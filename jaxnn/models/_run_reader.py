"""The caller's signals and their past, as the rows that a dynamic model simulates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn._data.columns import Columns
from jaxnn._data.records import refuse_swapped
from jaxnn._data.sample_times import SampleTime
from jaxnn._data.signals import bridged, measured_in_a_row, read_signals
from jaxnn._data.tables import Table
from jaxnn._data.timelines import Timeline
from jaxnn.networks._simulator import Simulator, memory_length
from jaxnn.networks.wiring import Rescale


@dataclass(frozen=True)
class RunReader:
    """What a `DynamicModel` expects of its data. `scaling` takes rows [u, y, κ]."""

    net: Simulator
    scaling: Rescale
    columns: Columns
    output_columns: Columns
    sample_time: SampleTime | None
    past_length: int
    primed: bool

    def read(
        self, u: Table | None, y: Table | None = None, ticks: int = 1, prefix: str = ""
    ) -> tuple[np.ndarray, Timeline | None]:
        """Scaled rows [u, y, κ], with κ = 1 if `y` is given; `ticks` of them if neither is."""
        inputs, outputs = self.net.inputs, self.net.outputs
        if (u is None) != (inputs == 0):
            needs = "has no input, so pass None" if u is not None else "needs its inputs"
            raise ValueError(f"This system {needs} as {prefix}u.")
        if u is None and y is None:
            return np.zeros((ticks, outputs + 1)), None
        given, line = read_signals(
            u,
            y,
            (f"{prefix}u", f"{prefix}y"),
            self.columns,
            Columns.numeric(0) if y is None else self.output_columns,
            self.sample_time,
        )
        if line:
            cure = "Resample it, or if the index is wrong, pass arrays."
            line.require_rate(self.sample_time, "the model", cure)
        rows = np.zeros((len(given.x), inputs + outputs + 1))
        rows[:, :inputs] = given.x
        if y is not None:
            rows[:, inputs:-1], rows[:, -1] = given.y, 1
        return self.scaling.on_host(rows), line

    def unbroken(
        self, u: Table | None, y: Table | None = None, ticks: int = 1
    ) -> tuple[np.ndarray, Timeline | None]:
        """`read`, for rows that must be simulated in one run."""
        rows, line = self.read(u, y, ticks)
        if line:
            line.require_unbroken(self.sample_time)
        for row, channel in np.argwhere(np.isnan(rows[:, : self.net.inputs]))[:1]:
            names = self.columns.names
            column = f", column {names[channel]!r}" if names else ""
            raise ValueError(
                f"u holds nan at row {row}{column}, and no output can be simulated without its "
                "input. Fill it in, or start a new run after it, with a new past."
            )
        return rows, line

    def pair(self, past: Any) -> tuple[Table | None, Table]:
        is_pair = isinstance(past, tuple | list) and len(past) == 2
        if not self.net.inputs and past is not None and not (is_pair and past[0] is None):
            return None, past
        if not is_pair or past[1] is None:
            form = "(u, y)" if self.net.inputs else "y"
            raise ValueError(
                f"Pass past={form}: the signals for the {self.past_length} or more ticks before "
                "row 0."
            )
        return past[0], past[1]

    def past(
        self,
        past: Any,
        needed: int | None = None,
        u: Table | None = None,
        following: Timeline | None = None,
    ) -> np.ndarray:
        """The rows of `past` that matter to the run on `u`."""
        optional = needed is None and self.primed
        needed = self.past_length if needed is None else needed
        if past is None and (optional or not needed):
            return np.zeros((0, self.net.member.in_size))
        refuse_swapped(pair := self.pair(past), u)
        rows, line = self.read(*pair, prefix="past ")
        if line and following:
            following.require_after(line, self.sample_time)
        # Only what follows the last gap and the last lost input leads up to row 0.
        run = rows[line.last_run(self.sample_time)] if line else rows
        usable = int(measured_in_a_row(run[:, : self.net.inputs])[-1])
        if usable < needed:
            since = " since its last gap or lost input" * (usable < len(rows))
            cure = "Fill that in, or start later." if since else "Pass more of it."
            raise ValueError(f"past has {usable} ticks{since}, but {needed} are needed. {cure}")
        rows, memory = run[len(run) - usable :], memory_length(self.net.member)
        # A hidden state can only be run in from rest, and then all the past helps.
        return rows if memory is None else self._from_measured(rows, memory, max(needed, memory))

    def _from_measured(self, rows: np.ndarray, memory: int, needed: int) -> np.ndarray:
        """The last `needed` rows, and any more back to `memory` measured ones that set a state."""
        y, latest = rows[:, self.net.inputs : -1], max(0, len(rows) - needed)
        if not memory or not np.isnan(y[latest : latest + memory]).any():
            return rows[latest:]
        ends = np.flatnonzero(measured_in_a_row(y[: latest + memory]) >= memory)
        if len(ends):
            return rows[ends[-1] + 1 - memory :]
        if (count := np.sum(~np.isnan(y), axis=0).min()) < memory:
            raise ValueError(
                f"past y has {count} measured ticks, but {memory} are needed. Pass more of it."
            )
        y[:memory] = bridged(y)[:memory]  # Later measurements wash these guesses out.
        return rows
