"""From a table's encoded inputs to a network's: the scaling and the repairs that rows call for."""

from dataclasses import dataclass, replace

import numpy as np

from jaxnn._data.columns import Columns
from jaxnn._data.outliers import FarOut, without_wild
from jaxnn._data.scaling import standardizer
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Rescale

# That of a level which one row in 15 has. Blown up further, a rare level or a small part of a
# cycle would look like an outlier to every network that had not seen it.
_MOST_GAIN = 4.0


@dataclass(frozen=True)
class Preparation:
    """Standardize, and then bound and fill."""

    scaling: Rescale
    block: Repair

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        weight: np.ndarray,
        columns: Columns,
        far: dict[int, FarOut],
        gappy: np.ndarray,
    ) -> "Preparation":
        """For training rows `x`, the inputs that lie `far` out, and a mask of those with gaps."""
        sources, amounts = columns.sources, columns.amounts
        scaling = standardizer(without_wild(x, far), weight)
        offset, gain = np.array(scaling.offset), np.array(scaling.gain)
        gain = np.where(amounts, gain, np.minimum(gain, _MOST_GAIN))
        # A lone level with gaps, such as "yes" or nothing, must differ from what fills them.
        lone = ~amounts & (gain == 0) & (offset == 1) & gappy
        offset, gain = np.where(lone, 0, offset), np.where(lone, 1, gain)

        empty = np.isin(sources, columns.empty)
        if empty.all():
            raise ValueError("Every column of x is empty. Pass at least one that has values.")
        first = np.diff(sources, prepend=-1) > 0
        block = Repair(
            len(sources),
            bounds=[(i, *(np.array(ends) - offset[i]) * gain[i]) for i, (_, *ends) in far.items()],
            filled=np.flatnonzero(np.isin(sources, columns.gaps)),
            flagged=np.flatnonzero(first & ~empty & gappy),
            dropped=np.flatnonzero(empty),
        )
        return cls(Rescale(offset, gain), block)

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
