"""A simulation that advances one tick at a time, for a control loop.

A tick takes less time than handing one array to JAX. So the row and the state travel in a single
vector, and the parameters in another.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxnn import _pandas as pd
from jaxnn._engine.devices import local_devices, preferring_cpu
from jaxnn._engine.programs import program
from jaxnn._numerics import Params, precision_of
from jaxnn.networks._simulator import Simulator
from jaxnn.networks.network import State, parameter_shapes
from jaxnn.networks.wiring import Rescale

_PLAIN = {float, int, list, tuple, np.ndarray, np.float32, np.float64}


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


class Stepper:
    """A running simulation, from `DynamicModel.start`.

    Attributes:
        ticks: How many steps it has taken.
    """

    def __init__(
        self,
        net: Simulator,
        params: Params,
        past: np.ndarray,
        scaling: Rescale,
        read: Callable[[Any, Any], np.ndarray],
        answer: Callable[[np.ndarray], Any],
    ) -> None:
        self._net, self._scaling, self._read, self._answer = net, scaling, read, answer
        with preferring_cpu(), precision_of(params):
            self._params = jax.device_put(_flat(params), local_devices()[0])
        self._in_float64 = bool(self._params.dtype == np.float64)
        self._inputs, self._outputs = net.inputs, net.outputs
        self._state, self.ticks = _flat(net.initial_state()), 0
        for row in past:
            self._advance(row)

    @property
    def state(self) -> State:
        """The state of the model's network, as NumPy arrays."""
        return _shaped_like(self._net.initial_state(), self._state.astype(self._params.dtype))

    def step(self, u: Any = None, y: Any = None) -> Any:
        """The output for this tick's input `u`.

        If you pass the output `y` that was measured at this tick, later steps go on from it. The
        output returned here never depends on it. Where `y` is NaN, the model goes on from its own.
        """
        output = self._advance(self._row(u, y))
        if math.isnan(output[0]):
            raise DivergenceError(self.ticks)
        self.ticks += 1
        return self._answer(output.astype(float))

    def _advance(self, row: np.ndarray) -> np.ndarray:
        tick = program(_compile_tick, self._net)
        with jax.enable_x64(self._in_float64):
            after = np.asarray(tick(self._params, np.concatenate([row, self._state])))
        self._state = after[self._outputs :]
        return after[: self._outputs]

    def _row(self, u: Any, y: Any) -> np.ndarray:
        plain_u, plain_y = _plain(u, self._inputs), _plain(y, self._outputs, gaps=True)
        if plain_u is None or (plain_y is None and y is not None):
            return self._read(_one_row(u), _one_row(y))[0]
        row = np.zeros(self._net.in_size)
        row[: self._inputs] = plain_u
        if plain_y is not None:
            row[self._inputs : -1], row[-1] = plain_y, 1
        return self._scaling.on_host(row)


def _compile_tick(net: Simulator) -> Callable[[Array, np.ndarray], Array]:
    def tick(params: Array, vector: Array) -> Array:
        row, state = jnp.split(vector, [net.in_size])
        params = _shaped_like(parameter_shapes(net), params)
        state, y = net.step(params, _shaped_like(net.initial_state(), state), row)
        return ravel_pytree((y[: net.outputs], state))[0]

    return jax.jit(tick)


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def _shaped_like(tree: Any, vector: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = (
        vector[end - a.size : end].reshape(a.shape) for a, end in zip(leaves, ends, strict=True)
    )
    return jax.tree.unflatten(structure, parts)


def _plain(values: Any, size: int, gaps: bool = False) -> np.ndarray | None:
    """`values` as a vector, if they are just so many numbers and need no further check."""
    if type(values) not in _PLAIN:
        return np.zeros(0) if values is None and not size else None
    row = np.asarray(values).ravel()
    if not len(row) == size > 0 or row.dtype.kind not in "fi":
        return None
    return row if math.isfinite(sum(row.tolist())) or (gaps and not np.isinf(row).any()) else None


def _one_row(values: Any) -> Any:
    """A number, a vector or a frame's row, as a record of one tick."""
    if values is None:
        return None
    if isinstance(values, Mapping):
        return pd.DataFrame([values])
    if hasattr(values, "columns"):
        if len(values) != 1:
            raise ValueError(f"step takes one tick, got {len(values)} rows. Use free_run for more.")
        return values
    return values.to_frame().T if hasattr(values, "to_frame") else np.reshape(values, (1, -1))
