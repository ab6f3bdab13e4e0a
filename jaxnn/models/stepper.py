"""A simulation that advances one tick at a time, for a control loop.

A tick's arithmetic takes less time than handing one array to JAX. So the row, the bound and the
state travel in a single vector, and the parameters in another.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxnn.models.simulator import BLOWN_UP, DivergenceError, Simulator, sound_median
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.protocol import State, parameter_shapes
from jaxnn.programs import program

_PLAIN = {float, int, list, tuple, np.ndarray, np.float32, np.float64}


class Stepper:
    """A running simulation, from `DynamicModel.start`.

    Attributes:
        ticks: How many steps it has taken.
    """

    def __init__(
        self, simulator: Simulator, past: np.ndarray, answer: Callable[[np.ndarray], Any]
    ) -> None:
        self._simulator, self._answer, self.ticks = simulator, answer, 0
        self._vector = np.r_[
            np.zeros(simulator.net.in_size), simulator.bound(past), _flat(simulator.rest)
        ]
        with jax.enable_x64(simulator.in_float64):
            self._params = jax.device_put(_flat(simulator.params))
        for row in past:
            self._vector[: len(row)] = row
            self._advance()

    @property
    def state(self) -> State:
        """The state of the model's network, as NumPy arrays."""
        simulator = self._simulator
        values = self._vector[simulator.net.in_size + 1 :].astype(self._params.dtype)
        return (_shaped_like(simulator.rest, values),)

    def step(self, u: Any = None, y: Any = None) -> Any:
        """The output for this tick's input `u`.

        If you pass the output `y` that was measured at this tick, later steps go on from it. The
        output returned here never depends on it.
        """
        self._enter(u, y)
        output = self._advance()
        if math.isnan(output[0]):
            raise DivergenceError(self.ticks)
        self.ticks += 1
        return self._answer(output)

    def _enter(self, u: Any, y: Any) -> None:
        simulator, vector = self._simulator, self._vector
        inputs, outputs, kappa = simulator.inputs, simulator.outputs, simulator.net.in_size - 1
        plain_u, plain_y = _plain(u, inputs.size), _plain(y, outputs.size)
        if plain_u is None or (plain_y is None and y is not None):
            u, y = (None if row is None else _one_row(row) for row in (u, y))
            (vector[: kappa + 1],) = (
                simulator.unmeasured(u, 1) if y is None else simulator.measured(u, y)
            )
            return
        vector[: inputs.size], vector[kappa] = inputs.scaled(plain_u), y is not None
        if plain_y is not None:
            vector[inputs.size : kappa] = outputs.scaled(plain_y)

    def _advance(self) -> np.ndarray:
        simulator = self._simulator
        with jax.enable_x64(simulator.in_float64):
            after = np.array(
                program(_compile_tick, simulator.net)(self._params, self._vector), float
            )
        self._vector = after[simulator.outputs.size :]
        return after[: simulator.outputs.size]


def _compile_tick(net: Ensemble) -> Any:
    def tick(params: Array, vector: Array) -> Array:
        row, bound, state = jnp.split(vector, [net.in_size, net.in_size + 1])
        bound = jnp.maximum(bound, BLOWN_UP * jnp.abs(row).max())
        state, y = net.step_columns(
            _shaped_like(parameter_shapes(net), params),
            _shaped_like(net.initial_state(), state),
            row,
        )
        centre = sound_median(net, y, bound[0])
        return jnp.concatenate([centre, jnp.zeros_like(row), bound, ravel_pytree(state)[0]])

    return jax.jit(tick)


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(np.asarray(leaf)) for leaf in jax.tree.leaves(tree)])


def _shaped_like(tree: Any, vector: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = (
        vector[end - a.size : end].reshape(a.shape) for a, end in zip(leaves, ends, strict=True)
    )
    return jax.tree.unflatten(structure, parts)


def _plain(values: Any, size: int) -> np.ndarray | None:
    """`values` as a vector, if they are just so many finite numbers and need no further check."""
    if type(values) not in _PLAIN:
        return np.zeros(0) if values is None and not size else None
    row = np.asarray(values).ravel()
    is_plain = len(row) == size > 0 and row.dtype.kind in "fi" and math.isfinite(sum(row.tolist()))
    return row if is_plain else None


def _one_row(values: Any) -> Any:
    """A number, a vector or a frame's row, as a record of one tick."""
    if isinstance(values, Mapping):
        import pandas as pd

        return pd.DataFrame([values])
    if hasattr(values, "columns"):
        if len(values) != 1:
            raise ValueError(f"step takes one tick, got {len(values)} rows. Use free_run for more.")
        return values
    return values.to_frame().T if hasattr(values, "to_frame") else np.reshape(values, (1, -1))
