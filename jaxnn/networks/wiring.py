"""Fixed blocks that route and scale signals. They have no parameters and no state."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._checks import finite_array, whole_number
from jaxnn._engine.kernels import product
from jaxnn._numerics import Params, as_column, as_index
from jaxnn.networks.network import Block, State


class Select(Block):
    """Pass on the listed `channels` of `in_size` inputs."""

    in_size: int
    channels: Any

    def __post_init__(self) -> None:
        in_size = whole_number("in_size", self.in_size)
        channels = tuple(whole_number("A channel", channel, 0) for channel in self.channels)
        if not channels or max(channels) >= in_size:
            raise ValueError(f"channels must list some of 0 to {in_size - 1}, got {channels}.")
        self._normalize(in_size=in_size, channels=channels, out_size=len(channels))

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return state, x[as_index(np.array(self.channels))]

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[list(self.channels)]

    def outline(self) -> list[str]:
        return [f"Select {self.label} of {self.in_size}"]

    @property
    def label(self) -> str:
        """The channels, as an index into the input x."""
        index = as_index(np.array(self.channels))
        if isinstance(index, slice) and self.out_size > 1:
            return f"x[{index.start}:{index.stop}]"
        return f"x{list(self.channels)}"


class Gain(Block):
    """Multiply by a fixed `matrix`, (out, in), or by a number for a single channel."""

    matrix: Any

    def __post_init__(self) -> None:
        matrix = np.atleast_2d(finite_array("matrix", self.matrix))
        if matrix.ndim != 2:
            raise ValueError(f"matrix must be (out, in), got shape {matrix.shape}.")
        entries = tuple(map(tuple, matrix.tolist()))
        self._normalize(matrix=entries, out_size=matrix.shape[0], in_size=matrix.shape[1])

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return state, product(jnp.asarray(self.matrix, x.dtype), x)

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return (np.array(self.matrix) != 0) @ inputs


class Rescale(Block):
    """a = (x - offset)·gain + shift, channel by channel, with float64 constants."""

    offset: Any
    gain: Any = 1.0
    shift: Any = 0.0

    def __post_init__(self) -> None:
        given = [finite_array(name, getattr(self, name)) for name in ("offset", "gain", "shift")]
        offset, gain, shift = (tuple(v.ravel().tolist()) for v in np.broadcast_arrays(*given))
        size = len(offset)
        self._normalize(offset=offset, gain=gain, shift=shift, in_size=size, out_size=size)

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        # In float32 one number cannot hold an offset such as a timestamp, but two can. The
        # barrier keeps the compiler from adding them up again.
        offset, gain, shift = self._constants
        coarse = offset.astype(x.dtype)
        fine, gain, shift = (
            as_column(v.astype(x.dtype), x) for v in (offset - coarse, gain, shift)
        )
        centred = lax.optimization_barrier(x - as_column(coarse, x))
        return state, (centred - fine) * gain + shift

    def on_host(self, rows: np.ndarray) -> np.ndarray:
        """The same map in NumPy float64, for examples held as rows."""
        offset, gain, shift = self._constants
        return (rows - offset) * gain + shift

    def inverse(self) -> "Rescale":
        """The map back. A channel with no gain comes back as its offset."""
        offset, gain, shift = self._constants
        return Rescale(shift, np.divide(1, gain, np.zeros_like(gain), where=gain != 0), offset)

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return inputs

    @functools.cached_property
    def _constants(self) -> tuple[Any, ...]:
        return np.array(self.offset), np.array(self.gain), np.array(self.shift)
