"""How a `DynamicModel` runs its members, in scaled units.

A row is [u, y, κ]: κ is 1 where the output y was measured, and 0 where each member feeds back
its own.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn.checks import require_aligned
from jaxnn.models.recordings import as_signal, check_lengths
from jaxnn.models.rows import map_rows
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.protocol import State
from jaxnn.networks.simulators import median
from jaxnn.networks.wiring import Rescale
from jaxnn.numerics import Params
from jaxnn.programs import jit_per_network

BLOWN_UP = 100  # times the largest scaled value in training, in the past or in the input
_SHORTEST_PIECE, _LONGEST_PIECE = 32, 2048
_WINDOWS_AT_ONCE, _WINDOW_TICKS_AT_ONCE = 1024, 2**20


class DivergenceError(FloatingPointError):
    """A simulation blew up. `step` is the first row at which it did."""

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return (
            f"The simulation diverges at step {self.step}. The input or the past probably lies "
            "outside what the training records covered."
        )


@dataclass(frozen=True)
class Channels:
    """The inputs or the outputs of a system: how many, their names, and the map to scaled units."""

    size: int
    names: tuple[Any, ...] | None
    scaling: Rescale | None

    def read(self, name: str, data: Any) -> np.ndarray:
        """The caller's record, checked and scaled."""
        return self.scaled(as_signal(name, data, self.size, self.names))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return values if self.scaling is None else self.scaling.on_host(values)


@dataclass(frozen=True)
class Simulator:
    """The `steered` members, with their parameters and their state at rest on the device.

    Attributes:
        reach: The largest scaled value in the training records.
    """

    net: Ensemble
    params: Params
    rest: State
    inputs: Channels
    outputs: Channels
    reach: float
    in_float64: bool

    def unmeasured(self, u: Any, ticks: int = 0, name: str = "u") -> np.ndarray:
        """Rows of [u, 0, κ = 0]; `ticks` of them for a system without input."""
        if (u is None) != (self.inputs.size == 0):
            needs = "has no input, so pass None" if u is not None else "needs its inputs"
            raise ValueError(f"This system {needs} as {name}.")
        inputs = np.zeros((ticks, 0)) if u is None else self.inputs.read(name, u)
        rows = np.zeros((len(inputs), self.net.in_size))
        rows[:, : self.inputs.size] = inputs
        return rows

    def measured(self, u: Any, y: Any, prefix: str = "") -> np.ndarray:
        """Rows of [u, y, κ = 1]."""
        require_aligned(f"{prefix}u", u, f"{prefix}y", y)
        outputs = self.outputs.read(f"{prefix}y", y)
        rows = self.unmeasured(u, len(outputs), f"{prefix}u")
        check_lengths(f"{prefix}u", rows, f"{prefix}y", outputs)
        rows[:, self.inputs.size : -1], rows[:, -1] = outputs, 1
        return rows

    def run(self, rows: np.ndarray, skip: int) -> tuple[np.ndarray, np.ndarray]:
        """The median, (ticks, out), and the members' outputs, for all but the first `skip` rows."""
        # Pieces of a few fixed lengths keep new lengths from compiling.
        length = min(max(_SHORTEST_PIECE, 1 << (len(rows) - 1).bit_length()), _LONGEST_PIECE)
        pieces = np.zeros((-(-len(rows) // length), length, rows.shape[1]))
        pieces.reshape(-1, rows.shape[1])[: len(rows)] = rows
        state, bound, outputs = self.rest, self.bound(rows), []
        with jax.enable_x64(self.in_float64):
            for piece in pieces:
                state, both = _simulate(self.net, self.params, state, piece, bound)
                outputs.append(np.asarray(both))
        return self._apart(np.concatenate(outputs, dtype=np.float64)[skip : len(rows)])

    def ahead(self, rows: np.ndarray, measured: int, free: int) -> np.ndarray:
        """The median at the end of each window of `measured` and then `free` rows."""
        windows = np.lib.stride_tricks.sliding_window_view(rows, measured + free, axis=0)
        bound = self.bound(rows)

        def last_output(windows: np.ndarray) -> Array:
            x = windows.swapaxes(1, 2).copy()
            x[:, measured:, self.inputs.size :] = 0
            return _last_outputs(self.net, self.params, x, bound)

        with jax.enable_x64(self.in_float64):
            most = min(_WINDOWS_AT_ONCE, _WINDOW_TICKS_AT_ONCE // (measured + free))
            return self._apart(map_rows(last_output, windows, most))[0]

    def bound(self, rows: np.ndarray) -> float:
        """A member whose output passes this has blown up."""
        return BLOWN_UP * float(np.abs(rows).max(initial=self.reach))

    def _apart(self, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre = both[:, : self.outputs.size]
        if (diverged := np.isnan(centre[:, 0])).any():
            raise DivergenceError(int(np.argmax(diverged)))
        return centre, both[:, self.outputs.size :].reshape(len(both), self.net.size, -1)


def sound_median(net: Ensemble, outputs: Array, bound: Any) -> Array:
    """The median of the members within `bound`, as columns; NaN unless they are the majority."""
    members = outputs.reshape(net.size, -1, *outputs.shape[1:])
    sound = jnp.all(jnp.abs(members) <= bound, axis=1, keepdims=True)
    return jnp.where(2 * sound.sum(axis=0) > net.size, median(members, sound), jnp.nan)


def _with_median(net: Ensemble, rows: Array, bound: Any) -> Array:
    return jnp.hstack([sound_median(net, rows.T, bound).T, rows])


@jit_per_network
def _simulate(net: Ensemble, params: Params, state: State, x: Any, bound: Any) -> Any:
    state, y = net.simulate(params, x, state=state)
    return state, _with_median(net, y, bound)


@jit_per_network
def _last_outputs(net: Ensemble, params: Params, x: Any, bound: Any) -> Array:
    return _with_median(net, net.simulate(params, x)[1][:, -1], bound)
