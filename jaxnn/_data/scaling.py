"""The one scaling."""

import numpy as np

from jaxnn.networks.wiring import Rescale


def standardizer(values: np.ndarray, weight: np.ndarray | None = None) -> Rescale:
    """The map that gives each column of `values` mean 0 and variance 1.

    A constant column gets no gain: training cannot tell what a change in it would mean.
    """
    values = np.asarray(values, np.float64)
    if weight is not None:
        values, weight = values[weight > 0], weight[weight > 0]
    # Working within each column's own range keeps huge offsets and tiny scales exact.
    low, high = values.min(axis=0), values.max(axis=0)
    varies = high - low > 4 * np.spacing(np.maximum(-low, high))
    span = np.where(varies, high - low, 1)
    unit = (values - low) / span
    mean = np.average(unit, axis=0, weights=weight)
    deviation = span * np.sqrt(np.average((unit - mean) ** 2, axis=0, weights=weight))
    gain = np.divide(1, deviation, out=np.zeros_like(span), where=varies)
    return Rescale(low + span * mean, gain)
