"""How a `DynamicModel` runs its members, in scaled units.

A row is [u, y, κ]: κ is 1 where the output y was measured, and 0 where each member feeds back
its own.

Many ticks take less time than handing one array to JAX. So the rows, the bound and the state
travel in a single vector, and the parameters in another.
"""

import functools
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxnn._data.tables import require_aligned
from jaxnn._engine.devices import local_devices, preferring_cpu
from jaxnn._engine.kernels import median
from jaxnn._engine.programs import jit_per_network, program
from jaxnn._numerics import Params, precision_of
from jaxnn.models.recordings import as_signal, check_lengths
from jaxnn.models.rows import map_rows
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import State, parameter_shapes
from jaxnn.networks.wiring import Rescale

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
    """The `steered` members.

    Attributes:
        params: Their parameters, flattened and on the device.
        rest: What `advance` carries before the first tick.
    """

    net: Ensemble
    params: Array
    rest: np.ndarray
    inputs: Channels
    outputs: Channels

    @classmethod
    def of(
        cls, net: Ensemble, params: Params, reach: float, inputs: Channels, outputs: Channels
    ) -> Self:
        """`reach` is the largest scaled value in the training records."""
        with preferring_cpu(), precision_of(params):
            on_device = jax.device_put(_flat(params), local_devices()[0])
            rest = _flat((BLOWN_UP * reach, net.initial_state()))
        return cls(net, on_device, rest, inputs, outputs)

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
        require_aligned({f"{prefix}u": u, f"{prefix}y": y})
        outputs = self.outputs.read(f"{prefix}y", y)
        rows = self.unmeasured(u, len(outputs), f"{prefix}u")
        check_lengths(f"{prefix}u", rows, f"{prefix}y", outputs)
        rows[:, self.inputs.size : -1], rows[:, -1] = outputs, 1
        return rows

    def advance(self, rows: np.ndarray, carried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the median and then the members' outputs; and what to carry on.

        That is the bound past which a member has blown up, and then the state.
        """
        simulate = program(_compile, self.net, len(rows))
        with jax.enable_x64(self._in_float64):
            after = np.asarray(simulate(self.params, np.concatenate([rows.ravel(), carried])))
        return after[: -len(carried)].reshape(len(rows), -1), after[-len(carried) :]

    def state_in(self, carried: np.ndarray) -> State:
        """The members' state, as `Network.simulate` takes it."""
        return _shaped_like(self.net.initial_state(), carried[1:].astype(self.params.dtype))

    def run(self, rows: np.ndarray, skip: int) -> tuple[np.ndarray, np.ndarray]:
        """The median, (ticks, out), and the members' outputs, for all but the first `skip` rows."""
        # Pieces of a few fixed lengths keep new lengths from compiling.
        length = min(max(_SHORTEST_PIECE, 1 << (len(rows) - 1).bit_length()), _LONGEST_PIECE)
        pieces = np.zeros((-(-len(rows) // length), length, rows.shape[1]))
        pieces.reshape(-1, rows.shape[1])[: len(rows)] = rows
        carried, outputs = self.rest, []
        for piece in pieces:
            both, carried = self.advance(piece, carried)
            outputs.append(both)
        return self._apart(np.concatenate(outputs, dtype=np.float64)[skip : len(rows)])

    def ahead(self, rows: np.ndarray, measured: int, free: int) -> np.ndarray:
        """The median at the end of each window of `measured` and then `free` rows."""
        windows = np.lib.stride_tricks.sliding_window_view(rows, measured + free, axis=0)
        bound = float(_raised(self.rest[0], rows))

        def last_output(windows: np.ndarray) -> Array:
            x = windows.swapaxes(1, 2).copy()
            x[:, measured:, self.inputs.size :] = 0
            return _last_outputs(self.net, self.params, x, bound)

        with jax.enable_x64(self._in_float64):
            most = min(_WINDOWS_AT_ONCE, _WINDOW_TICKS_AT_ONCE // (measured + free))
            return self._apart(map_rows(last_output, windows, most))[0]

    @functools.cached_property
    def _in_float64(self) -> bool:
        return bool(self.params.dtype == np.float64)

    def _apart(self, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre = both[:, : self.outputs.size]
        if (diverged := np.isnan(centre[:, 0])).any():
            raise DivergenceError(int(np.argmax(diverged)))
        return centre, both[:, self.outputs.size :].reshape(len(both), self.net.size, -1)


def _raised(bound: Any, rows: Any) -> Any:
    """The bound for members that are given these rows, which may be NumPy's or JAX's."""
    return (BLOWN_UP * abs(rows).max()).clip(bound)


def _with_median(net: Ensemble, rows: Array, bound: Any) -> Array:
    """Put first the median of the members within `bound`; NaN unless they are the majority."""
    members = rows.T.reshape(net.size, -1, len(rows))
    sound = jnp.all(jnp.abs(members) <= bound, axis=1, keepdims=True)
    centre = jnp.where(2 * sound.sum(axis=0) > net.size, median(members, sound), jnp.nan)
    return jnp.hstack([centre.T, rows])


def _compile(net: Ensemble, ticks: int) -> Any:
    def simulate(params: Array, vector: Array) -> Array:
        x, (bound,), state = jnp.split(vector, [ticks * net.in_size, ticks * net.in_size + 1])
        bound = _raised(bound, x)
        params = _shaped_like(parameter_shapes(net), params)
        state = _shaped_like(net.initial_state(), state)
        if ticks == 1:  # Laying the parameters out for a loop would cost more than the tick.
            state, y = net.step_columns(params, state, x)
        else:
            state, y = net.simulate(params, x.reshape(ticks, -1), state=state)
        return ravel_pytree((_with_median(net, y.reshape(ticks, -1), bound), bound, state))[0]

    return jax.jit(simulate)


@jit_per_network
def _last_outputs(net: Ensemble, params: Array, x: Any, bound: Any) -> Array:
    _, y = net.simulate(_shaped_like(parameter_shapes(net), params), x)
    return _with_median(net, y[:, -1], bound)


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def _shaped_like(tree: Any, vector: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = (
        vector[end - a.size : end].reshape(a.shape) for a, end in zip(leaves, ends, strict=True)
    )
    return jax.tree.unflatten(structure, parts)
