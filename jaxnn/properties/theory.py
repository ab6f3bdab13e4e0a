"""What theory expects of wide random layers.

With σw² = n·Var(w) and z ~ N(0, 1), a layer turns the mean square net input q into
q' = σw²·E[f(√q z)²] + σb², and multiplies a squared gradient by χ = σw²·E[f′(√q z)²].
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import positive_number
from jaxnn.transfer import Transfer, TransferLike, as_transfer

# Midpoints, which miss ReLU's kink. Gauss-Hermite would step over a tanh's slope at large q.
_GRID = (np.arange(-8000, 8000) + 0.5) / 8000
_Z = 8 * _GRID
_DENSITY = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()

_FLAT = 0.04
"""A unit is saturated below this share of its steepest slope: for tanh, at |n| > 2.292."""


class FixedPoint(NamedTuple):
    """The depths of a network.

    Attributes:
        q: The mean square net input at which the layers settle, from q = 1; 0 or inf if none.
        chi: The factor on a squared gradient per layer. Gradients vanish below 1, explode above.
    """

    q: float
    chi: float


def mean_field(
    transfer: TransferLike, weight_variance: float, bias_variance: float = 0.0
) -> FixedPoint:
    """Where the mean-field recursion settles.

    Args:
        transfer: The transfer function.
        weight_variance: σw², the variance of a weight times the number of inputs.
        bias_variance: σb², the variance of a bias.
    """
    from scipy.optimize import brentq

    f = as_transfer(transfer)
    gain = positive_number("weight_variance", weight_variance, or_zero=True)
    floor = positive_number("bias_variance", bias_variance, or_zero=True)

    def growth(q: float) -> float:
        return (gain * _expectations(f, q)[0] + floor) / q - 1

    q, start = 1.0, growth(1.0)
    if abs(start) > 1e-6:
        ladder = (2.0 ** math.copysign(step, start) for step in range(1, 40))
        beyond = next((q for q in ladder if growth(q) * np.sign(start) < -1e-6), None)
        q = (math.inf if start > 0 else 0.0) if beyond is None else brentq(growth, 1, beyond)
    return FixedPoint(q, gain * _expectations(f, min(max(q, 1e-12), 1e12))[1])


def predict_layers(
    input_square: float, layers: Sequence[tuple[Transfer, float, float]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's q, and its squared gradient norm over the last layer's.

    Args:
        input_square: The mean square of the inputs.
        layers: The transfer function, σw² and σb² of each layer.
    """
    q, slopes, square = [], [], input_square
    for transfer, gain, floor in layers:
        q.append(gain * square + floor)
        square, slope = _expectations(transfer, q[-1])
        slopes.append(slope)
    chi = [slope * gain for slope, (_, gain, _) in zip(slopes, layers[1:], strict=False)]
    return np.array(q), np.cumprod([1.0, *chi[::-1]])[::-1]


@functools.lru_cache(maxsize=64)
def active_range(transfer: Transfer) -> tuple[float, float]:
    """The net inputs between which the function is not flat. An end is infinite if it never is."""
    n = 20 * _GRID
    slope = np.abs(_curve(transfer, n)[1])
    steep = np.flatnonzero(slope >= _FLAT * slope.max())
    edges = np.concatenate([[-np.inf], (n[1:] + n[:-1]) / 2, [np.inf]])
    return float(edges[steep[0]]), float(edges[steep[-1] + 1])


def flat_ends(transfer: Transfer) -> int:
    """2 for a function that saturates, such as tanh; 1 for one like ReLU; 0 for a line."""
    return sum(map(math.isfinite, active_range(transfer)))


def _expectations(transfer: Transfer, q: float) -> tuple[float, float]:
    """E[f(√q z)²] and E[f′(√q z)²]."""
    value, slope = np.asarray(_curve(transfer, np.sqrt(q) * _Z), float) ** 2 @ _DENSITY
    return float(value), float(slope)


@functools.partial(jax.jit, static_argnums=0)
def _curve(transfer: Transfer, n: Array) -> Array:
    """f(n) and f′(n), each n being a layer of one unit."""
    return jnp.concatenate(jax.jvp(transfer.on_columns, (n[None],), (jnp.ones_like(n[None]),)))
