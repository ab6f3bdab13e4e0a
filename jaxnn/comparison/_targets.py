"""Targets that a network can reach: a logsig output never gives a standardized -1."""

import jax
import numpy as np

from jaxnn._data.scaling import standardizer
from jaxnn._numerics import default_float
from jaxnn.networks.network import Network, parameter_shapes
from jaxnn.networks.wiring import Rescale


def output_range(net: Network) -> tuple[float, float]:
    """The lowest and the highest value that all outputs of `net` can give."""
    ranges = [each.range for each in net.output_transfers if each.range is not None]
    if ranges and len(ranges) == len(net.output_transfers):
        return max(low for low, _ in ranges), min(high for _, high in ranges)

    # Any other network is asked: small and huge weights drive its outputs to their ends.
    random = np.random.default_rng(0)

    def outputs(scale: float) -> np.ndarray:
        def draw(like: np.ndarray) -> np.ndarray:
            return random.normal(0, scale, like.shape).astype(default_float())

        params = jax.tree.map(draw, parameter_shapes(net))
        return np.asarray(net.simulate(params, draw(np.empty((8, net.in_size))))[1])

    seen = np.array([outputs(scale) for scale in np.geomspace(0.1, 100, 48)])
    low = next((end for end in (0.0, -1.0) if np.nanmin(seen) >= end), -np.inf)
    return low, 1.0 if np.nanmax(seen) <= 1 else np.inf


def target_scaling(y: np.ndarray, low: float, high: float) -> Rescale:
    """From the units of the training targets `y` to the network's.

    An unbounded output gets standardized targets. A bounded one keeps targets that already span
    much of its range, such as 0 and 1, and has others fitted into the middle 80% of it.
    """
    least, most = y.min(axis=0), y.max(axis=0)
    if np.isinf(low) and np.isinf(high):
        return standardizer(y)
    if np.isinf(high):
        return Rescale(least, standardizer(y).gain, low)
    if np.isinf(low):
        return Rescale(most, standardizer(y).gain, high)
    span = high - low
    if least.min() >= low and most.max() <= high and (most - least).max() >= span / 2:
        return Rescale(np.zeros(y.shape[1]))
    return Rescale(least, 0.8 * span / np.where(most > least, most - least, 1), low + 0.1 * span)
