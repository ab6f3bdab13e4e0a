"""A simulator of a recorded system. Output row t always belongs to input row t."""

import dataclasses
import functools
from dataclasses import field
from typing import Any, Self

import numpy as np
from jax import Array

from jaxnn import _pandas as pd
from jaxnn._checks import whole_number
from jaxnn._data.columns import Columns
from jaxnn._data.sample_times import SampleTime
from jaxnn._data.tables import Table
from jaxnn._engine.devices import preferring_cpu
from jaxnn._engine.programs import jit_per_network, map_rows, round_up
from jaxnn._numerics import Params, precision_of
from jaxnn._struct import STATIC
from jaxnn.models._intervals import ErrorSample, half_width_ahead
from jaxnn.models._run_reader import RunReader
from jaxnn.models.base import FINDING, BaseModel, fixed_scaling
from jaxnn.models.stepper import DivergenceError, Stepper
from jaxnn.networks._simulator import Simulator, memory_length
from jaxnn.networks.network import Network, State, scan_ticks, state_columns
from jaxnn.networks.wiring import Rescale

_FEWEST_TICKS_AT_ONCE, _MOST_TICKS_AT_ONCE = 32, 2048
_WINDOWS_AT_ONCE, _WINDOW_TICKS_AT_ONCE = 1024, 2**20


class DynamicModel(BaseModel):
    """The median of networks that are each fed their own outputs. For a NARX network f,

        ŷ(t) = f(u(t), u(t - 1), ..., ŷ(t - 1), ŷ(t - 2), ...),

    with the measured y in place of ŷ where there is one. `fit_dynamics` returns such a model, and
    so does `matlab.load` for a NARX network.

    `past` is always `(u, y)` for the ticks just before the first row, or `y` alone if the system
    has no input. Once half of the members blow up, the methods raise `DivergenceError`, and
    `model(u)` and exports give NaN.

    A lost output is NaN, in `past` too, and there the model goes on from its own output.

    Attributes:
        past_length: The fewest ticks that `past` may have.
        primed: The initial state of `net` is a true start, so that `past` may be left out.
        sample_time: The step of the index that it was fitted on, such as "15 minutes", if that
            held times. Data with another is refused.
        errors: The held-out errors 1, 2, 4, 8, ... ticks ahead.
    """

    net: Simulator = field(metadata=STATIC)
    past_length: int = field(default=0, kw_only=True, metadata=STATIC)
    primed: bool = field(default=False, kw_only=True, metadata=STATIC)
    sample_time: str | None = field(default=None, kw_only=True, metadata=STATIC)
    errors: tuple[ErrorSample, ...] = field(default=(), kw_only=True, metadata=FINDING)

    def __post_init__(self) -> None:
        if not isinstance(self.net, Simulator):
            raise TypeError("net must be a dynamic model's own. For any other, use jaxnn.Model.")
        super().__post_init__()

    def free_run(
        self, u: Table | None = None, *, past: Any = None, steps: int | None = None
    ) -> np.ndarray:
        """The response to `u`, one output for each row, with no measured output after `past`.

        A system without input takes `steps` in place of `u`.
        """
        return self._answer(self._free_run(u, past, steps)[:, 0])

    def forecast(
        self,
        u: Table | None = None,
        *,
        past: Any = None,
        steps: int | None = None,
        level: float = 0.95,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(`free_run`, low, high): a band that should hold this share of the measured outputs.

        It is as wide as the held-out errors that far ahead, or as the members' disagreement,
        which grows where the input leaves what the records covered.
        """
        from scipy.special import ndtri

        run = self._free_run(u, past, steps)
        measured = half_width_ahead(self.errors, len(run), level)
        apart: np.ndarray = abs(run[:, 1:] - run[:, :1])
        apart[np.isnan(apart)] = np.inf
        # Half of a normal distribution lies within 0.6745 deviations of its median.
        deviation = np.median(apart, axis=1) / 0.6745
        gain = np.abs(self.output_scaling.gain) if self.output_scaling else 1
        half_width = self._shaped(np.maximum(measured, ndtri((1 + level) / 2) * deviation * gain))
        centre = self._answer(run[:, 0])
        return centre, centre - half_width, centre + half_width

    def forecast_frame(
        self,
        u: Table | None = None,
        *,
        past: Any = None,
        steps: int | None = None,
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """`forecast` as the columns "forecast", "low" and "high", on the index of `u`.

        Where `u` has none, the index of `past` is continued. Unless the model is `flat`, each of
        the three has a column for each output.
        """
        parts = self.forecast(u, past=past, steps=steps, level=level)
        own = None if u is None else self._reader.read(u)[1]
        before = (
            None if past is None else self._reader.read(*self._reader.pair(past), prefix="past ")[1]
        )
        index = own.labels if own else None
        if before and not own:
            index = before.after(len(parts[0]), self._reader.sample_time)
        names = ["forecast", "low", "high"]
        outputs = self.output_names or range(self.net.outputs)
        columns = names if self.flat else pd.MultiIndex.from_product([names, outputs])
        return pd.DataFrame(np.column_stack(parts), index, columns)

    def predict(
        self, u: Table | None, y: Table | None = None, *, past: Any = None, ahead: int = 1
    ) -> np.ndarray:
        """For each row t, the output predicted from u up to t and the measured y up to t - ahead.

        `past` needs `past_length + ahead - 1` rows. Without input, pass `u=None`. A `primed` model
        also takes the inputs of `net` alone, as `Model.predict` does.
        """
        if y is not None:
            rows, line = self._reader.unbroken(u, y)
        elif self.primed and u is not None:
            if (x := self.network_inputs(u)).ndim == 1:
                return self.predict(np.reshape(self._columns.encode("x", u), (1, -1)), past=past)[0]
            rows, line = np.hstack([x, np.tile(self.net.implied, (len(x), 1))]), None
        else:
            raise ValueError("predict needs the measured outputs y. Without them, use free_run.")
        memory = memory_length(self.net.member)
        if whole_number("ahead", ahead) > 1 and memory is not None:
            before = self._reader.past(past, memory + ahead - 1, u, line)
            filled = self._coasted(before, rows)[len(before) - (memory + ahead - 1) :]
            return self._answer(self._ahead(filled, memory, ahead))
        if ahead > 1:  # No window of measurements fixes a hidden state.
            rows[:, -1] = 0
        return self._answer(self._run(self._reader.past(past, None, u, line), rows)[:, 0])

    def start(self, past: Any = None) -> Stepper:
        """A simulation that goes on from `past` one tick at a time, for a control loop."""
        net, scaling, before = self._steered, self._row_scaling, self._reader.past(past)
        params, answer = self._checked_params(), self._answer
        return Stepper(
            net, params, before, scaling, lambda u, y: self._reader.unbroken(u, y)[0], answer
        )

    def with_loop(self, loop: str) -> Self:
        """The same model, whose `net`, `model(x)` and export take other inputs.

        Args:
            loop: "closed" for u, "open" for [u, y], and "steered" for [u, y, κ], with κ = 1 where
                y was measured and κ = 0 where the model goes on from its own output.
        """
        net = dataclasses.replace(self.net, loop=loop)
        constants = np.array(dataclasses.astuple(self._row_scaling))[:, : net.in_size]
        return self.replace(net=net, input_scaling=Rescale(*constants) if net.in_size else None)

    @property
    def _columns(self) -> Columns:
        return super()._columns if self.net.loop == "closed" else Columns.numeric(self.net.in_size)

    @functools.cached_property
    def _steered(self) -> Simulator:
        return dataclasses.replace(self.net, loop="steered", with_members=True)

    @functools.cached_property
    def _row_scaling(self) -> Rescale:
        """From [u, y, κ] in the data's units to the network's."""
        constants = np.tile([[0.0], [1.0], [0.0]], self.net.member.in_size)
        if before := fixed_scaling(self.input_scaling):
            constants[:, : self.net.in_size] = dataclasses.astuple(before)
        if after := fixed_scaling(self.output_scaling):
            constants[:, self.net.inputs : -1] = dataclasses.astuple(after.inverse())
        return Rescale(*constants)

    @functools.cached_property
    def _reader(self) -> RunReader:
        return RunReader(
            self.net,
            self._row_scaling,
            self.columns or Columns.numeric(self.net.inputs),
            Columns((None,) * self.net.outputs, self.output_names),
            SampleTime.parse(self.sample_time) if self.sample_time else None,
            self.past_length,
            self.primed,
        )

    def _free_run(self, u: Table | None, past: Any, steps: int | None) -> np.ndarray:
        if u is not None and steps is not None:
            raise ValueError("Pass u or steps, not both: there is one output for each row of u.")
        ticks = 0 if self.net.inputs or u is not None else whole_number("steps", steps)
        rows, line = self._reader.unbroken(u, ticks=ticks)
        return self._run(self._reader.past(past, None, u, line), rows)

    def _run(self, before: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of the `rows`, the median and then the members: (ticks, 1 + members, out)."""
        y = self._simulate(np.concatenate([before, rows]))[len(before) :]
        _refuse_divergence(y)
        return y.reshape(len(rows), -1, self.net.outputs)

    def _simulate(self, rows: np.ndarray) -> np.ndarray:
        net, count = self._steered, len(rows)
        # Stretches of a few fixed lengths keep new lengths from compiling.
        length = min(max(_FEWEST_TICKS_AT_ONCE, round_up(count, bits=1)), _MOST_TICKS_AT_ONCE)
        padded = np.concatenate([rows, np.zeros((-count % length, net.in_size))])
        state, outputs = net.initial_state(), []
        with preferring_cpu(), precision_of(params := self._device_params()):
            for stretch in padded.reshape(-1, length, net.in_size):
                state, output = net.simulate(params, stretch, state=state)
                outputs.append(output)
        return np.concatenate(outputs, dtype=np.float64)[:count]

    def _coasted(self, before: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """All these rows, with the one-step prediction in place of each lost output."""
        rows = np.concatenate([before, rows])
        y = rows[:, self.net.inputs : -1]
        if (lost := np.isnan(y)).any():
            predicted = self._simulate(rows)[:, : self.net.outputs]
            _refuse_divergence(predicted[len(before) :])
            y[lost] = predicted[lost]
        return rows

    def _ahead(self, rows: np.ndarray, measured: int, free: int) -> np.ndarray:
        """The output at the end of each window of `measured` and then `free` rows."""
        windows = np.lib.stride_tricks.sliding_window_view(rows, measured + free, axis=0)
        most = min(_WINDOWS_AT_ONCE, _WINDOW_TICKS_AT_ONCE // (measured + free))

        def last_outputs(windows: np.ndarray) -> Array:
            x = windows.swapaxes(1, 2).copy()
            x[:, measured:, self.net.inputs :] = 0
            return _last_outputs(self._steered, params, x)

        with preferring_cpu(), precision_of(params := self._device_params()):
            y = map_rows(last_outputs, windows, most)
        _refuse_divergence(y)
        return y


@jit_per_network
def _last_outputs(net: Simulator, params: Params, x: Any) -> Array:
    def last_tick(block: Network, params: Params, state: State, u: Array) -> tuple[State, Array]:
        state, y = scan_ticks(block, params, state, u)
        return state, y[:, -1]  # No earlier tick needs its median.

    state = state_columns(net, None, (len(x),), x.dtype)
    return net.run_blocks(last_tick, params, state, x.T)[1][: net.outputs].T


def _refuse_divergence(y: np.ndarray) -> None:
    if (diverged := np.isnan(y[:, 0])).any():
        raise DivergenceError(int(np.argmax(diverged)))
