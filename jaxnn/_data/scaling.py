"""The one scaling."""

import numpy as np

from jaxnn.networks.wiring import Rescale

_ROUND_OFF = 8 * np.finfo(np.float32).eps  # What a few operations in float32 leave.


def standardizer(values: np.ndarray, weight: np.ndarray | None = None) -> Rescale:
    """The map that gives each column of `values` mean 0 and variance 1, apart from its NaNs.

    A constant column gets no gain: training cannot tell what a change in it would mean.
    """
    values = np.asarray(values, np.float64)
    if weight is not None:
        values, weight = values[weight > 0], weight[weight > 0]
    # Working within each column's own range keeps huge offsets and tiny scales exact.
    low, high = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)])
    varies = _varies(values, low, high)
    span = np.where(varies, high - low, 1)
    unit = (values - low) / span
    if (missing := np.isnan(unit)).any():
        unit[missing] = 0
        missing &= ~missing.all(axis=0)
        weight = ~missing * (1.0 if weight is None else weight[:, None])
    mean = np.average(unit, axis=0, weights=weight)
    deviation = span * np.sqrt(np.average((unit - mean) ** 2, axis=0, weights=weight))
    gain = np.divide(1, deviation, out=np.zeros_like(span), where=varies)
    return Rescale(low + span * mean, gain)


def _varies(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether each column differs by more than round-off, in float64 or in float32."""
    size = np.maximum(-low, high)
    varies = high - low > 4 * np.spacing(size)
    # Between these sizes float32 drops whole units, such as the seconds of a timestamp.
    may_count = (size > 2**23) & (size < 2**63)
    for column in np.flatnonzero(varies & ~may_count & (high - low <= _ROUND_OFF * size)):
        distinct = np.unique(values[:, column])
        rounded = np.unique(np.frexp(distinct)[0].astype(np.float32))
        # Round-off leaves only numbers that float32 tells apart, and perhaps the true one.
        varies[column] = len(distinct) > len(rounded) + 1
    return varies
