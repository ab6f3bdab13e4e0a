"""From a table's encoded inputs to a network's: the scaling and the repairs that rows call for."""

from dataclasses import dataclass, replace

import numpy as np

from jaxnn._data.columns import Columns
from jaxnn._data.outliers import far_out
from jaxnn._data.scaling import standardizer
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Rescale

# That of a level which one row in 15 has. Blown up further, a rare level or a small part of a
# cycle would look like an outlier to every network that had not seen it.
_MOST_GAIN = 4.0


@dataclass(frozen=True)
class Preparation:
    """Standardize, and then bound and fill.

    Attributes:
        wild: For each bounded input, the rows that lay far out.
    """

    scaling: Rescale
    block: Repair
    wild: dict[int, np.ndarray]

    @classmethod
    def of(cls, x: np.ndarray, weight: np.ndarray, columns: Columns, bound: bool) -> "Preparation":
        """For training rows `x`. With `bound`, wild values are looked for."""
        sources, amounts = columns.sources, columns.amounts
        looked_at = np.flatnonzero(amounts).tolist() if bound else []
        far = {index: found for index in looked_at if (found := far_out(x[:, index]))}
        ordinary = x.copy() if far else x
        for index, (rows, _, _) in far.items():
            ordinary[rows, index] = np.nan
        scaling = standardizer(ordinary, weight)
        offset, gain = np.array(scaling.offset), np.array(scaling.gain)
        gain = np.where(amounts, gain, np.minimum(gain, _MOST_GAIN))

        empty = np.isin(sources, columns.empty)
        if empty.all():
            raise ValueError("Every column of x is empty. Pass at least one that has values.")
        first = np.diff(sources, prepend=-1) > 0
        block = Repair(
            len(sources),
            bounds=[(i, *(np.array(ends) - offset[i]) * gain[i]) for i, (_, *ends) in far.items()],
            filled=np.flatnonzero(np.isin(sources, columns.gaps)),
            flagged=np.flatnonzero(first & ~empty & np.isnan(x).any(axis=0)),
            dropped=np.flatnonzero(empty),
        )
        return cls(Rescale(offset, gain), block, {index: found[0] for index, found in far.items()})

    @property
    def repair(self) -> Repair | None:
        """The block, if it does anything."""
        return self.block if self.block.bounds or self.block.filled else None

    def on_host(self, x: np.ndarray) -> np.ndarray:
        scaled = self.scaling.on_host(x)
        return self.block.on_host(scaled) if self.repair else scaled

    def without_flags(self) -> "Preparation":
        return replace(self, block=replace(self.block, flagged=()))

    def held_within(self, x: np.ndarray, inputs: np.ndarray) -> "Preparation":
        """With these `inputs` bounded by their range in the rows `x`."""
        z = np.clip(self.scaling.on_host(x), *self.block.limits)[:, inputs]
        held = zip(inputs, np.nanmin(z, axis=0), np.nanmax(z, axis=0), strict=True)
        bounds = [*(each for each in self.block.bounds if each[0] not in inputs), *held]
        return replace(self, block=replace(self.block, bounds=bounds))
