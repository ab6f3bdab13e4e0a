"""A simulator of a recorded system. Output row t always belongs to input row t."""

import functools
from dataclasses import field
from typing import Any

import numpy as np

from jaxnn._checks import whole_number
from jaxnn._data.records import refuse_swapped, require_adjoining
from jaxnn._struct import STATIC
from jaxnn.models.intervals import ErrorSample, half_width_ahead
from jaxnn.models.model import Model
from jaxnn.models.simulator import Channels, Simulator
from jaxnn.models.stepper import Stepper
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.steering import memory_length, steered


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
        return self._answer(self._free_run(u, past, steps)[0])

    def forecast(
        self, u: Any = None, *, past: Any = None, steps: int | None = None, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(`free_run`, low, high): a band that should hold this share of the measured outputs.

        It is as wide as the held-out errors that far ahead, or as the members' disagreement,
        which grows where the input leaves what the records covered.
        """
        from scipy.special import ndtri

        scaled, members = self._free_run(u, past, steps)
        centre = self._answer(scaled)
        measured = half_width_ahead(self.errors, len(centre), level)
        apart = np.nan_to_num(members, nan=np.inf)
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
        simulator = self._simulator
        present = simulator.measured(u, y)
        before = self._past(past, self.past_length + whole_number("ahead", ahead) - 1, u, y)
        rows = np.concatenate([before, present])
        if ahead == 1 or not self._is_steerable:
            return self._answer(simulator.run(rows, len(before))[0])
        return self._answer(simulator.ahead(rows, self.past_length, ahead))

    def start(self, past: Any = None) -> Stepper:
        """A simulator that goes on from `past` one tick at a time, for a control loop."""
        return Stepper(self._simulator, self._past(past, self.past_length), self._answer)

    def predict_members(self, x: Any) -> np.ndarray:
        raise TypeError("A dynamic model needs a past. Use free_run or forecast.")

    @property
    def _ensemble(self) -> Any:
        return next(self.net.primitives())

    @functools.cached_property
    def _is_steerable(self) -> bool:
        return memory_length(self._ensemble.member) is not None

    @property
    def _simulator(self) -> Simulator:
        net, inputs, outputs = self._wiring
        return Simulator.of(net, self._checked_params()[0], self.reach, inputs, outputs)

    @functools.cached_property
    def _wiring(self) -> tuple[Ensemble, Channels, Channels]:
        net = Ensemble(steered(self._ensemble.member), self._ensemble.size, average=False)
        standardizer = self.output_scaling and self.output_scaling.inverse()
        inputs = Channels(self.net.in_size, self._columns.names, self.input_scaling)
        outputs = Channels(self.net.out_size, self.output_names, standardizer)
        return net, inputs, outputs

    def _past(self, past: Any, needed: int, u: Any = None, y: Any = None) -> np.ndarray:
        if past is None and not needed:
            return np.zeros((0, self._simulator.net.in_size))
        is_pair = isinstance(past, tuple | list) and len(past) == 2
        if not self.net.in_size and past is not None and not (is_pair and past[0] is None):
            past, is_pair = (None, past), True
        if not is_pair:
            form = "(u, y)" if self.net.in_size else "y"
            raise ValueError(
                f"Pass past={form}: the signals for the {needed} or more ticks before row 0."
            )
        refuse_swapped(past, u)
        require_adjoining(past[1], u if y is None else y)
        x = self._simulator.measured(past[0], past[1], "past ")
        if len(x) < needed:
            raise ValueError(f"past has {len(x)} ticks, but {needed} are needed. Pass more of it.")
        # A hidden state can only be run in from rest, and then all the past helps.
        return x[len(x) - needed :] if self._is_steerable else x

    def _free_run(self, u: Any, past: Any, steps: int | None) -> tuple[np.ndarray, np.ndarray]:
        if u is not None and steps is not None:
            raise ValueError("Pass u or steps, not both: there is one output for each row of u.")
        ticks = 0 if self.net.in_size or u is not None else whole_number("steps", steps)
        future = self._simulator.unmeasured(u, ticks)
        before = self._past(past, self.past_length, u)
        return self._simulator.run(np.concatenate([before, future]), len(before))

    def _answer(self, y: np.ndarray) -> np.ndarray:
        """Scaled outputs in the data's units."""
        return self._shaped(y if self.output_scaling is None else self.output_scaling.on_host(y))
