"""The caller's records, checked and standardized."""

from dataclasses import dataclass

import numpy as np

from jaxnn._data.samples import Samples, read_samples
from jaxnn._data.scaling import standardizer
from jaxnn._data.tables import Records
from jaxnn.identification import _policy as policy
from jaxnn.networks.wiring import Rescale

Record = tuple[np.ndarray, np.ndarray]
"""Scaled inputs and outputs, each (ticks, channels)."""


@dataclass(frozen=True)
class Recorded:
    """Standardized records, the `given` ones, and the scalings of a model between them."""

    records: list[Record]
    given: Samples
    input_scaling: Rescale | None
    output_scaling: Rescale

    @classmethod
    def read(cls, u: Records | None, y: Records) -> "Recorded":
        given = read_samples(u, y, records=True, evenly_sampled=True, names=("u", "y"))
        u_scaling, y_scaling = None if u is None else standardizer(given.x), standardizer(given.y)
        inputs = given.by_record(u_scaling.on_host(given.x) if u_scaling else given.x)
        outputs = given.by_record(y_scaling.on_host(given.y))
        return cls(list(zip(inputs, outputs, strict=True)), given, u_scaling, y_scaling.inverse())

    @property
    def input_size(self) -> int:
        return self.given.x.shape[1]

    @property
    def output_size(self) -> int:
        return self.given.y.shape[1]

    @property
    def ticks(self) -> int:
        return len(self.given.y)

    def require(self, lead: int) -> None:
        """Refuse records that leave too little once `lead` ticks have set the state."""
        for index, (_, y) in enumerate(self.records):
            if len(y) <= lead:
                raise ValueError(
                    f"Record {index} has {len(y)} ticks, and the delays alone need {lead}. Drop "
                    "it, or use shorter delays or a smaller max_lag."
                )
        if (left := self.ticks - lead * len(self.records)) < policy.FEWEST_TICKS:
            raise ValueError(
                f"The records leave {left} ticks after the delays, and at least "
                f"{policy.FEWEST_TICKS} are needed. If rows are channels, transpose; otherwise "
                "record more."
            )
