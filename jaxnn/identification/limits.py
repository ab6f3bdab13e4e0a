"""Hard limits on an output, as when a tank overflows or a sensor reaches the end of its range.

Smooth neurons spend themselves on such a corner and still overshoot it. So where the records
show one, it becomes a fixed part of the loop.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.identification.lags import Lags, Recording
from jaxnn.networks.diagrams import parallel, series
from jaxnn.networks.layers import Activation
from jaxnn.networks.protocol import Network
from jaxnn.networks.wiring import Gain, Rescale, Select

_PILE = 5  # The extreme value occurs this many times as often as any of the next few.


class Limit(NamedTuple):
    """An upper (`side` = 1) or lower (-1) limit of one output, in scaled units."""

    output: int
    side: int
    level: float


def find_limits(records: list[Recording], lags: Lags) -> tuple[Limit, ...]:
    """The extremes at which an output stays although the inputs vary and would drive it on."""
    taps, y = lags.regression(records)
    design = np.column_stack([taps, np.ones(len(y))])
    inputs = taps[:, : len(lags.inputs) * records[0][0].shape[1]]

    def is_limit(values: np.ndarray, extreme: float) -> bool:
        held = values == extreme
        _, counts = np.unique(values[~held], return_counts=True)
        if len(counts) < _PILE or held.sum() < _PILE * counts[-_PILE:].max(initial=2):
            return False
        if inputs.size and inputs[held].std(axis=0).max() < 0.1:
            return False  # It has only settled.
        excess = design @ np.linalg.lstsq(design[~held], values[~held], rcond=1e-9)[0] - values
        return bool(excess[held].mean() > max(excess[~held].std() / 4, 1e-6))

    every = np.concatenate([outputs for _, outputs in records])
    return tuple(
        Limit(output, side, side * extreme)
        for side in (1, -1)
        for output, extreme in enumerate((side * every).max(axis=0).tolist())
        if is_limit(side * y[:, output], extreme)
    )


def limited(net: Network, limits: tuple[Limit, ...]) -> Network:
    """`net`, less whatever its outputs exceed the limits by. The parameters are the same."""
    if not limits:
        return net
    size = net.out_size
    outward = np.array([limit.side * np.eye(size)[limit.output] for limit in limits])
    levels = Rescale([limit.side * limit.level for limit in limits])
    excess = series(Gain(outward), levels, Activation(len(limits), "poslin"), Gain(-outward.T))
    return series(net, parallel(Select(size, range(size)), excess, merge="sum"))
