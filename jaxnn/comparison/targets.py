"""Targets that a network can reach: a logsig output never gives a standardized -1."""

import jax
import numpy as np

from jaxnn import transfer
from jaxnn._data.scaling import standardizer
from jaxnn._numerics import default_float
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network, parameter_shapes
from jaxnn.networks.wiring import Rescale

_KNOWN_REACH = {
    transfer.purelin: (-np.inf, np.inf),
    transfer.logsig: (0.0, 1.0),
    transfer.softmax: (0.0, 1.0),
    transfer.hardlim: (0.0, 1.0),
    transfer.tansig: (-1.0, 1.0),
    transfer.hardlims: (-1.0, 1.0),
}


def output_reach(net: Network) -> tuple[float, float]:
    """The lowest output that `net` can give (0, -1 or -∞) and the highest (1 or ∞)."""
    *_, last = net.primitives()
    if isinstance(last, Dense | Activation) and last.transfer in _KNOWN_REACH:
        return _KNOWN_REACH[last.transfer]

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


def target_scaling(y: np.ndarray, reach: tuple[float, float]) -> Rescale:
    """From the units of the training targets `y` to the network's.

    An unbounded output gets standardized targets. A bounded one keeps targets that already span
    much of its range, such as 0 and 1, and has others fitted into the middle 80% of it.
    """
    low, high = reach
    least, most = y.min(axis=0), y.max(axis=0)
    if np.isinf(low):
        return standardizer(y)
    if np.isinf(high):
        return Rescale(least, standardizer(y).gain, low)
    span = high - low
    if least.min() >= low and most.max() <= high and (most - least).max() >= span / 2:
        return Rescale(np.zeros(y.shape[1]))
    return Rescale(least, 0.8 * span / np.where(most > least, most - least, 1), low + 0.1 * span)


def class_scaling(outputs: int, reach: tuple[float, float]) -> Rescale:
    """From 0 and 1 to the network's "no" and "yes", for classes under a squared error."""
    no = -1.0 if reach[0] == -1 else 0.0
    return Rescale(np.zeros(outputs), 1 - no, no)
