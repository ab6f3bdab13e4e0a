"""Hard limits on an output, as when a tank overflows or a sensor reaches the end of its range.

Smooth neurons spend themselves on such a corner and still overshoot it. So where the records
show one, it becomes a fixed part of the loop.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.identification import _policy as policy
from jaxnn.identification._lags import Lags
from jaxnn.identification._recorded import Record
from jaxnn.networks.diagrams import parallel, series
from jaxnn.networks.layers import Activation
from jaxnn.networks.network import Network
from jaxnn.networks.wiring import Gain, Rescale, Select


class Limit(NamedTuple):
    """An upper (`side` = 1) or lower (-1) limit of one output, in scaled units."""

    output: int
    side: int
    level: float


def find_limits(records: list[Record], lags: Lags) -> tuple[Limit, ...]:
    """The extremes at which an output stays although the inputs vary and would drive it on."""
    taps, y = lags.regression(records)
    design = np.column_stack([taps, np.ones(len(y))])
    input_taps = len(lags.inputs) * records[0][0].shape[1]

    def is_limit(values: np.ndarray, extreme: float) -> bool:
        held = values == extreme
        levels, counts = np.unique(values[~held], return_counts=True)
        if len(levels) < policy.PILE or held.sum() < policy.PILE * counts[-policy.PILE :].max(
            initial=2
        ):
            return False
        weights = np.linalg.lstsq(design[~held], values[~held], rcond=1e-9)[0]
        # An output that has only settled is there under one drive, for most of the time.
        drive = design[:, :input_taps] @ weights[:input_taps]
        spread = np.ptp(np.quantile(drive[held], [0.25, 0.75]))
        if input_taps and spread <= policy.VARIED_DRIVE * drive.std():
            return False
        excess, resolution = design @ weights - values, np.diff(levels).min()
        return bool(
            excess[held].mean() > max(policy.EXCESS * excess[~held].std(), resolution, 1e-6)
        )

    every = np.concatenate([outputs for _, outputs in records])
    return tuple(
        Limit(output, side, side * extreme)
        for side in (1, -1)
        for output, extreme in enumerate(np.nanmax(side * every, axis=0).tolist())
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
