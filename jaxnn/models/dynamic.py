"""A simulator of a recorded system. Output row t always belongs to input row t."""

import functools
from collections.abc import Mapping
from dataclasses import field
from typing import Any

import jax
import numpy as np

from jaxnn.checks import require_aligned, whole_number
from jaxnn.models.intervals import ErrorSample, half_width_ahead
from jaxnn.models.model import Model
from jaxnn.models.recordings import as_signal, check_lengths, require_adjoining
from jaxnn.models.rows import map_rows
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.protocol import Network, State
from jaxnn.networks.simulators import memory_length, steered
from jaxnn.numerics import precision_of
from jaxnn.programs import jit_per_network
from jaxnn.records import STATIC

BLOWN_UP = 100  # times the largest scaled value in training, in the past or in the input
_PIECE_LENGTHS = (256, 4096)
_WINDOW_TICKS_AT_ONCE = 2**20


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


class DynamicModel(Model):
    """What `fit_dynamics` returns: the median of several networks, each fed its own outputs.

    `past` is always `(u, y)` for the ticks just before the first row, or `y` alone if the system
    has no input. It must have at least `past_length` rows.

    Attributes:
        past_length: How many past ticks set the state.
        reach: The largest scaled value in the training records.
        errors: The held-out errors 1, 2, 4, 8, ... ticks ahead.
    """

    past_length: int = field(default=0, kw_only=True, metadata=STATIC)
    reach: float = field(default=1.0, kw_only=True, metadata=STATIC)
    errors: tuple[ErrorSample, ...] = field(default=(), kw_only=True, metadata=STATIC)

    def free_run(self, u: Any = None, *, past: Any = None, steps: int | None = None) -> np.ndarray:
        """The response to `u`, one output for each row, with no measured output after `past`.

        A system without input takes `steps` in place of `u`.

        Raises:
            DivergenceError: If half of the members or more blow up.
        """
        return self._answer(*self._free_run(u, past, steps))

    def forecast(
        self, u: Any = None, *, past: Any = None, steps: int | None = None, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(`free_run`, low, high): a band that should hold this share of the measured outputs.

        It is as wide as the held-out errors that far ahead, or as the members' disagreement,
        which grows where the input leaves what the records covered.
        """
        from scipy.special import ndtri

        members, bound = self._free_run(u, past, steps)
        centre = self._answer(members, bound)
        measured = half_width_ahead(self.errors, len(centre), level)
        apart = np.nan_to_num(members, nan=np.inf).reshape(len(centre), -1, self.net.out_size)
        # Half of a normal distribution lies within 0.6745 deviations of its median.
        deviation = np.median(np.abs(apart - np.median(apart, 1, keepdims=True)), 1) / 0.6745
        gain = np.abs(self.output_scaling.gain) if self.output_scaling else 1
        half_width = self._shaped(np.maximum(measured, ndtri((1 + level) / 2) * deviation * gain))
        return centre, centre - half_width, centre + half_width

    def predict(self, u: Any, y: Any = None, *, past: Any = None, ahead: int = 1) -> np.ndarray:  # type: ignore[override]
        """For each row t, the output predicted from u up to t and the measured y up to t - ahead.

        `past` needs `past_length + ahead - 1` rows. Without input, pass `u=None`.
        """
        if y is None:
            raise ValueError("predict needs the measured outputs y. Without them, use free_run.")
        present = self._measured(u, y, "")
        length = self.past_length + whole_number("ahead", ahead)
        x = np.concatenate([self._past(past, length - 1, y), present])
        if ahead == 1 or not self._is_steerable:
            return self._answer(self._run(x)[-len(present) :], self._bound(x))
        windows = np.lib.stride_tricks.sliding_window_view(x, length, axis=0)[-len(present) :]

        def last_output(windows: np.ndarray) -> Any:
            x = windows.swapaxes(1, 2).copy()
            x[:, self.past_length :, self.net.in_size :] = 0
            return np.asarray(self._steered.simulate(self._members_params, x)[1])[:, -1]

        with precision_of(self.params):
            members = map_rows(last_output, windows, most=_WINDOW_TICKS_AT_ONCE // length)
        return self._answer(members, self._bound(x))

    def start(self, past: Any = None) -> "Stepper":
        """A simulator that goes on from `past` one tick at a time, for a control loop."""
        return Stepper(self, self._past(past, self.past_length))

    def predict_members(self, x: Any) -> np.ndarray:
        raise TypeError("A dynamic model needs a past. Use free_run or forecast.")

    @property
    def _ensemble(self) -> Any:
        return next(self.net.primitives())

    @functools.cached_property
    def _steered(self) -> Network:
        return Ensemble(steered(self._ensemble.member), self._ensemble.size, average=False)

    @property
    def _members_params(self) -> Any:
        return self._on_device[0]

    @property
    def _is_steerable(self) -> bool:
        return memory_length(self._ensemble.member) is not None

    def _inputs(self, name: str, u: Any, ticks: int) -> np.ndarray:
        """Scaled inputs; `ticks` empty rows for a system that has none."""
        if (u is None) != (self.net.in_size == 0):
            needs = "has no input, so pass None" if u is not None else "needs its inputs"
            raise ValueError(f"This system {needs} as {name}.")
        if u is None:
            return np.zeros((ticks, 0))
        return self._scale_inputs(as_signal(name, u, self.net.in_size, self._columns.names))

    def _measured(self, u: Any, y: Any, prefix: str) -> np.ndarray:
        """Rows of [u, y, κ = 1], scaled."""
        require_aligned(f"{prefix}u", u, f"{prefix}y", y)
        outputs = as_signal(f"{prefix}y", y, self.net.out_size, self.output_names)
        inputs = self._inputs(f"{prefix}u", u, len(outputs))
        check_lengths(f"{prefix}u", inputs, f"{prefix}y", outputs)
        return np.column_stack([inputs, self._scale_outputs(outputs), np.ones(len(outputs))])

    def _scale_outputs(self, y: np.ndarray) -> np.ndarray:
        return y if self._output_standardizer is None else self._output_standardizer.on_host(y)

    @functools.cached_property
    def _output_standardizer(self) -> Any:
        return self.output_scaling and self.output_scaling.inverse()

    def _unmeasured(self, inputs: np.ndarray) -> np.ndarray:
        """Rows of [u, 0, κ = 0]."""
        return np.concatenate([inputs, np.zeros((len(inputs), self.net.out_size + 1))], axis=1)

    def _past(self, past: Any, needed: int, following: Any = None) -> np.ndarray:
        if past is None and not needed:
            return self._unmeasured(np.zeros((0, self.net.in_size)))
        is_pair = isinstance(past, tuple | list) and len(past) == 2
        if not self.net.in_size and past is not None and not (is_pair and past[0] is None):
            past, is_pair = (None, past), True
        if not is_pair:
            form = "(u, y)" if self.net.in_size else "y"
            raise ValueError(
                f"Pass past={form}: the signals for the {needed} or more ticks before row 0."
            )
        require_adjoining(past[1], following)
        x = self._measured(past[0], past[1], "past ")
        if len(x) < needed:
            raise ValueError(f"past has {len(x)} ticks, but {needed} are needed. Pass more of it.")
        # A hidden state can only be run in from rest, and then all the past helps.
        return x[len(x) - needed :] if self._is_steerable else x

    def _free_run(self, u: Any, past: Any, steps: int | None) -> tuple[np.ndarray, np.ndarray]:
        if u is not None and steps is not None:
            raise ValueError("Pass u or steps, not both: there is one output for each row of u.")
        ticks = 0 if self.net.in_size or u is not None else whole_number("steps", steps)
        future = self._unmeasured(self._inputs("u", u, ticks))
        x = np.concatenate([self._past(past, self.past_length, u), future])
        return self._run(x)[-len(future) :], self._bound(x)

    def _run(self, x: np.ndarray) -> np.ndarray:
        """The members' outputs. Pieces of a fixed length keep new lengths from compiling."""
        length = next((n for n in _PIECE_LENGTHS if 8 * n >= len(x)), _PIECE_LENGTHS[-1])
        pieces = np.pad(x, [(0, -len(x) % length), (0, 0)]).reshape(-1, length, x.shape[1])
        state, outputs = self._steered.initial_state(), []
        with precision_of(self.params):
            for piece in pieces:
                state, y = self._steered.simulate(self._members_params, piece, state=state)
                outputs.append(y)
        return np.concatenate(outputs, dtype=np.float64)[: len(x)]

    def _bound(self, x: np.ndarray) -> Any:
        return BLOWN_UP * np.abs(x).max(initial=self.reach)

    def _answer(self, members: np.ndarray, bound: Any, first_step: int = 0) -> np.ndarray:
        """The median in the data's units, from (ticks, members·out)."""
        members = members.reshape(len(members), -1, self.net.out_size)
        sound = (np.abs(members) <= bound).all(axis=2, keepdims=True)
        count = sound.sum(axis=1, keepdims=True)
        if (diverged := 2 * count <= members.shape[1]).any():
            raise DivergenceError(first_step + int(np.argmax(diverged)))
        ranked = np.sort(np.where(sound, members, np.inf), axis=1)
        y = np.take_along_axis(ranked, np.hstack([(count - 1) // 2, count // 2]), 1).mean(axis=1)
        return self._shaped(y if self.output_scaling is None else self.output_scaling.on_host(y))


class Stepper:
    """A running simulation, from `DynamicModel.start`.

    Attributes:
        ticks: How many steps it has taken.
    """

    def __init__(self, model: DynamicModel, past: np.ndarray) -> None:
        self._model, self._bound, self.ticks = model, model._bound(past), 0
        with precision_of(model.params):
            self._state = jax.device_put(model._steered.initial_state())
        for row in past:
            self._advance(row)

    @property
    def state(self) -> State:
        """The state of the model's network, as NumPy arrays."""
        return (jax.device_get(self._state),)

    def step(self, u: Any = None, y: Any = None) -> Any:
        """The output for this tick's input `u`.

        If you pass the output `y` that was measured at this tick, later steps go on from it. The
        output returned here never depends on it.
        """
        model = self._model
        u, y = (None if row is None else _one_row(row) for row in (u, y))
        x = model._unmeasured(model._inputs("u", u, 1)) if y is None else model._measured(u, y, "")
        self._bound = max(self._bound, model._bound(x))
        output = model._answer(self._advance(x[0])[None], self._bound, self.ticks)
        self.ticks += 1
        return output[0]

    def _advance(self, row: np.ndarray) -> np.ndarray:
        model = self._model
        with precision_of(model.params):
            self._state, y = _tick(model._steered, model._members_params, self._state, row)
        return np.asarray(y, np.float64)


def _one_row(values: Any) -> Any:
    """A number, a vector or a frame's row, as a record of one tick."""
    if isinstance(values, Mapping):
        import pandas as pd

        return pd.DataFrame([values])
    if hasattr(values, "columns"):
        return values
    return values.to_frame().T if hasattr(values, "to_frame") else np.reshape(values, (1, -1))


@jit_per_network
def _tick(net: Network, params: Any, state: State, x: Any) -> tuple[State, jax.Array]:
    return net.step_columns(params, state, x)
