"""A simulation that advances one tick at a time, for a control loop."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxnn.models.simulator import DivergenceError, Simulator
from jaxnn.networks.network import State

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
        self._carried = simulator.rest
        for row in past:
            _, self._carried = simulator.advance(row[None], self._carried)

    @property
    def state(self) -> State:
        """The state of the model's network, as NumPy arrays."""
        return (self._simulator.state_in(self._carried),)

    def step(self, u: Any = None, y: Any = None) -> Any:
        """The output for this tick's input `u`.

        If you pass the output `y` that was measured at this tick, later steps go on from it. The
        output returned here never depends on it.
        """
        both, self._carried = self._simulator.advance(self._row(u, y), self._carried)
        if math.isnan(both[0, 0]):
            raise DivergenceError(self.ticks)
        self.ticks += 1
        return self._answer(both[0, : self._simulator.outputs.size].astype(float))

    def _row(self, u: Any, y: Any) -> np.ndarray:
        simulator = self._simulator
        inputs, outputs = simulator.inputs, simulator.outputs
        plain_u, plain_y = _plain(u, inputs.size), _plain(y, outputs.size)
        if plain_u is None or (plain_y is None and y is not None):
            u, y = (None if row is None else _one_row(row) for row in (u, y))
            return simulator.unmeasured(u, 1) if y is None else simulator.measured(u, y)
        row = np.zeros((1, simulator.net.in_size))
        row[0, : inputs.size] = inputs.scaled(plain_u)
        if plain_y is not None:
            row[0, inputs.size : -1], row[0, -1] = outputs.scaled(plain_y), 1
        return row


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
