"""Whether a network starts in a state from which it can learn. A failure is a finding, not a bug.

The four bands on scale all allow a factor of ten in amplitude, either way.
"""

from collections.abc import Callable

import numpy as np

from jaxnn.properties._draws import Draws
from jaxnn.properties.rules import Band, Property, Result, judge_keys
from jaxnn.properties.theory import flat_ends

_Measure = Callable[[Draws], np.ndarray | None]


def _within(band: Band, quantity: str) -> Callable[[_Measure], Property]:
    def decorate(measure: _Measure) -> Property:
        def judge(draws: Draws) -> Result | None:
            with np.errstate(all="ignore"):
                values = None if draws.params is None else measure(draws)
            return None if values is None else judge_keys(quantity, values, band)

        return Property(measure.__name__, "health", judge)

    return decorate


def _has_gradient(draws: Draws) -> bool:
    return not any(block.transfer.hard for block in draws.signals.blocks)


def _worst_layer(draws: Draws, figure: str, ends: int) -> np.ndarray | None:
    """The largest `figure` among the layers whose transfer function goes flat at so many ends."""
    shares = [
        getattr(layer, figure)
        for block, layer in zip(draws.signals.blocks, draws.signals.layers, strict=True)
        if flat_ends(block.transfer) == ends
    ]
    return np.max(shares, axis=0) if shares else None


@_within((0.01, 100), "mean square net input, last layer over first")
def signal(draws: Draws) -> np.ndarray | None:
    """The net inputs neither vanish nor explode."""
    layers = draws.signals.layers
    return layers[-1].mean_square / layers[0].mean_square if len(layers) > 1 else None


@_within((0.01, 100), "variance across inputs, last layer over first")
def contrast(draws: Draws) -> np.ndarray | None:
    """Different inputs stay different. Biases can keep up the signal while this is lost."""
    layers = draws.signals.layers
    return layers[-1].variance / layers[0].variance if len(layers) > 1 else None


@_within((0.01, 100), "squared gradient norm, first layer over last")
def gradient(draws: Draws) -> np.ndarray | None:
    """The gradient neither vanishes nor explodes on its way back."""
    layers = draws.signals.layers
    applies = len(layers) > 1 and _has_gradient(draws)
    return layers[0].gradient / layers[-1].gradient if applies else None


@_within((0.1, 10), "RMS singular value of the Jacobian")
def jacobian(draws: Draws) -> np.ndarray | None:
    """The outputs respond to the inputs, and not wildly."""
    return draws.signals.jacobian if _has_gradient(draws) else None


@_within((0, 0.1), "share saturated, in the worst layer")
def saturation(draws: Draws) -> np.ndarray | None:
    """Few net inputs lie on the flat ends of a sigmoid."""
    return _worst_layer(draws, "saturated", ends=2)


@_within((0, 0.5), "share of dead units, in the worst layer")
def dead_units(draws: Draws) -> np.ndarray | None:
    """Most ReLU units are active for some input."""
    return _worst_layer(draws, "dead", ends=1)


# The band stops short of 1, so that rounding does not decide for an orthogonal matrix.
@_within((0, 0.999), "spectral radius of the recurrent weights")
def spectral_radius(draws: Draws) -> np.ndarray | None:
    """A recurrent layer forgets its distant past."""
    radii = [
        np.abs(np.linalg.eigvals(np.nan_to_num(drawn.weight.astype(float), nan=1e9))).max(axis=1)
        for drawn in draws.layers
        if drawn.layer.recurrent
    ]
    return np.max(radii, axis=0) if radii else None


HEALTH = (signal, contrast, gradient, jacobian, saturation, dead_units, spectral_radius)
