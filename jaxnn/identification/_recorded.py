"""The caller's records: checked, rid of spikes, split where they break, and standardized."""

import warnings
from dataclasses import dataclass

import numpy as np

from jaxnn._checks import counted
from jaxnn._data.sample_times import SampleTime
from jaxnn._data.samples import Samples
from jaxnn._data.scaling import standardizer
from jaxnn._data.tables import Records
from jaxnn.identification import _policy as policy
from jaxnn.identification._rows import Rows
from jaxnn.networks.wiring import Rescale

Record = tuple[np.ndarray, np.ndarray]
"""Scaled inputs and outputs, each (ticks, channels). A lost output is NaN."""


@dataclass(frozen=True)
class Recorded:
    """Unbroken, standardized records, and the scalings of a model between them.

    Attributes:
        given: The first of the caller's records, whose columns all of them have.
        notes: What was decided in reading them, in sentences for the summary.
    """

    records: list[Record]
    given: Samples
    input_scaling: Rescale | None
    output_scaling: Rescale
    sample_time: SampleTime | None
    notes: list[str]

    @classmethod
    def read(cls, u: Records | None, y: Records, max_lag: int, repair: bool) -> "Recorded":
        """With `repair`, a spike is lost, unless an input within `max_lag` ticks explains it."""
        rows = Rows.of(u, y)
        if split := rows.index_notes():
            warnings.warn(" ".join(split), stacklevel=3)
        notes = rows.notes()
        if repair:
            notes += rows.remove_spikes(max_lag)
        stretches = rows.unbroken(policy.OUTAGE)
        if outages := len(stretches) - len(rows.unbroken()):
            notes.append(f"The records start afresh after {counted(outages, 'long outage')}.")
        kept = np.concatenate(stretches)
        u_scaling = None if u is None else standardizer(rows.u[kept])
        y_scaling = standardizer(rows.y[kept])
        inputs, outputs = (
            u_scaling.on_host(rows.u) if u_scaling else rows.u,
            y_scaling.on_host(rows.y),
        )
        records = [(inputs[each], outputs[each]) for each in stretches]
        records += [(inputs[:0], outputs[:0])] * rows.empty
        return cls(
            records, rows.read[0].given, u_scaling, y_scaling.inverse(), rows.sample_time, notes
        )

    @property
    def input_size(self) -> int:
        return self.given.x.shape[1]

    @property
    def output_size(self) -> int:
        return self.given.y.shape[1]

    @property
    def ticks(self) -> int:
        return sum(len(y) for _, y in self.records)

    def longer_than(self, lead: int) -> list[Record]:
        """The records that outlast the `lead` ticks which set the state. Too few are refused."""
        records = [(u, y) for u, y in self.records if len(y) > lead]
        left = np.min(sum(np.sum(~np.isnan(y[lead:]), axis=0) for _, y in records))
        if left < policy.FEWEST_TICKS:
            raise ValueError(
                f"The records leave {left} measured ticks after the delays, which take {lead} "
                f"from the start of each, and at least {policy.FEWEST_TICKS} are needed. If rows "
                "are channels, transpose; otherwise record more, or use shorter delays. "
                + " ".join(self.notes)
            )
        return records
