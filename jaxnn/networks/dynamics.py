"""Blocks with a memory: delays and integrators. Their initial conditions are never trained."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import choose, finite_array, positive_number, whole_number
from jaxnn._numerics import Params
from jaxnn.networks.network import Block, State

MAX_DELAY = 1_000_000

Delays: TypeAlias = int | Iterable[int]


def check_delays(name: str, delays: Delays, minimum: int = 0) -> tuple[int, ...]:
    """`delays` as a tuple of distinct whole numbers. A single number is one delay."""
    listed = np.atleast_1d(np.asarray(delays, object))
    taps = tuple(whole_number(f"Each delay in {name}", delay, minimum) for delay in listed)
    if not taps or len(set(taps)) < len(taps):
        raise ValueError(f"{name} must list at least one delay, and each once, got {taps}.")
    if max(taps) > MAX_DELAY:
        raise ValueError(f"{name} holds {max(taps):,}, but the longest delay is {MAX_DELAY:,}.")
    return taps


def _initial_condition(initial: Any, shape: tuple[int, ...]) -> Any:
    values = finite_array("initial", initial)
    if values.shape not in [(), (1,), shape, shape[-1:]]:
        raise ValueError(f"initial has shape {values.shape}. Pass a number, or shape {shape}.")
    return (
        tuple(map(tuple, values.tolist())) if values.ndim == 2 else tuple(values.ravel().tolist())
    )


class TappedDelay(Block):
    """a(t) = [u(t - d) for d in delays], with every channel at one delay before the next delay.

    Attributes:
        size: The number of channels.
        delays: The taps. A delay of 0 passes the present input.
        initial: The input before the first tick: a number, a value per channel, or a row for
            each of u(-1), u(-2), and so on. The state has that last layout.
    """

    size: int
    delays: Any
    initial: Any = 0.0

    def __post_init__(self) -> None:
        size, delays = whole_number("size", self.size), check_delays("delays", self.delays)
        initial = _initial_condition(self.initial, (max(delays), size))
        self._normalize(
            size=size, delays=delays, initial=initial, in_size=size, out_size=size * len(delays)
        )

    def initial_state(self) -> State:
        longest = max(self.delays)
        return np.broadcast_to(self.initial, (longest, self.size)) if longest else ()

    def step(self, params: Params, past: State, u: Array) -> tuple[State, Array]:
        """a(t) = u(t - d), where past[d - 1] is u(t - d). Hagan et al., chapters 2 and 14."""
        if not self.is_dynamic:
            return past, u
        a = jnp.concatenate([past[d - 1] if d else u for d in self.delays])
        return jnp.concatenate([u[None], past[:-1]]), a

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return np.concatenate([inputs & (delay == 0) for delay in self.delays])

    def outline(self) -> list[str]:
        return [f"{super().outline()[0]}, delays {list(self.delays)}"]


class PresetDelay(Block):
    """A delay whose initial condition is an input: from [p, u], a(0) = p(0) and a(t) = u(t - 1)."""

    size: int

    def __post_init__(self) -> None:
        size = whole_number("size", self.size)
        self._normalize(size=size, in_size=2 * size, out_size=size)

    def initial_state(self) -> State:
        return {"previous": np.zeros(self.size), "started": np.zeros(1)}

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        p, u = x[: self.size], x[self.size :]
        a = jnp.where(state["started"] > 0, state["previous"], p)
        return {"previous": u, "started": jnp.ones_like(state["started"])}, a

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[: self.size]


class Integrator(Block):
    """da/dt = u - leak·a, sampled every `dt`. The first output is a(0) = `initial`.

    With f = u - leak·a, the two methods are:

        "euler"      a[k] = a[k-1] + dt·f[k-1]                (first order)
        "trapezoid"  a[k] = a[k-1] + dt·(f[k-1] + f[k]) / 2   (second order)

    The trapezoid rule needs the present input, so it cannot be a loop's only delay.
    """

    size: int
    dt: float
    method: str = "euler"
    leak: float = 0.0
    initial: Any = 0.0

    def __post_init__(self) -> None:
        size = whole_number("size", self.size)
        choose("integration method", self.method, dict.fromkeys(["euler", "trapezoid"]))
        self._normalize(
            size=size,
            in_size=size,
            out_size=size,
            dt=positive_number("The step size dt", self.dt),
            leak=positive_number("leak", self.leak, or_zero=True),
            initial=_initial_condition(self.initial, (size,)),
        )

    def initial_state(self) -> State:
        a = np.broadcast_to(self.initial, (self.size,))
        return a if self.method == "euler" else {"halfway": a, "started": np.zeros(1)}

    def step(self, params: Params, state: State, u: Array) -> tuple[State, Array]:
        return self._euler(state, u) if self.method == "euler" else self._trapezoid(state, u)

    def _euler(self, a: Array, u: Array) -> tuple[State, Array]:
        """a(t) = a(0) + ∫ u dτ: Hagan et al., chapter 2. Here with a leak, which is 0 there."""
        return a + self.dt * (u - self.leak * a), a

    def _trapezoid(self, state: State, u: Array) -> tuple[State, Array]:
        """a[k] = a[k-1] + dt·(f[k-1] + f[k])/2, with f = u - leak·a, solved for a[k].

        The state holds the known half, a[k-1] + dt·f[k-1]/2. No time passes before the first tick.
        """
        half = self.dt / 2 * state["started"]
        a = (state["halfway"] + half * u) / (1 + half * self.leak)
        halfway = a + self.dt / 2 * (u - self.leak * a)
        return {"halfway": halfway, "started": jnp.ones_like(half)}, a

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return inputs & (self.method == "trapezoid")

    def outline(self) -> list[str]:
        leak = f", leak {self.leak:g}" if self.leak else ""
        return [f"Integrator {self.size}, dt {self.dt:g}, {self.method}{leak}"]
