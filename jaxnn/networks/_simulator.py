"""The simulator of a recorded system: members that measurements can steer, and their median."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import choose, positive_number, whole_number
from jaxnn._engine.kernels import median
from jaxnn._numerics import Params, as_column
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks._composite import Composite, Stage
from jaxnn.networks.combinators import Chain, Feedback, has_loop
from jaxnn.networks.diagrams import series, side_by_side
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Block, Network, State
from jaxnn.networks.wiring import Select

BLOWN_UP = 100


class Blend(Block):
    """From [y, κ, ŷ] to ŷ + κ·(y - ŷ): the measured y for κ = 1, the network's own ŷ for κ = 0.

    A channel whose y is NaN was not measured, and gives ŷ.
    """

    size: int

    def __post_init__(self) -> None:
        self._normalize(in_size=2 * whole_number("size", self.size) + 1, out_size=self.size)

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        measured, kappa, own = jnp.split(x, [self.size, self.size + 1])
        measured = jnp.where(jnp.isnan(measured), own, measured)
        return state, jnp.where(kappa == 1, measured, own + kappa * (measured - own))


class Peak(Block):
    """The largest magnitude in any of `size` channels, up to and including this tick."""

    size: int

    def __post_init__(self) -> None:
        self._normalize(in_size=whole_number("size", self.size), out_size=1)

    def initial_state(self) -> State:
        return np.zeros(1)

    def step(self, params: Params, before: State, x: Array) -> tuple[State, Array]:
        now = jnp.abs(x).max(axis=0, keepdims=True)
        peak = jax.lax.stop_gradient(jnp.where(before > now, before, now))
        return peak, peak


class Simulator(Composite):
    """The median of the members that have not blown up; NaN unless they are the majority.

    A member has blown up while an output passes 100 times the larger of `reach` and the `Peak` of
    the inputs and measurements so far.

    Attributes:
        blocks: One `steered` network or an `Ensemble` of them, and the `Peak`.
        reach: The size of an ordinary signal.
        loop: A "closed" loop takes u, an "open" one [u, y], and a "steered" one [u, y, κ]. All
            have the same parameters and state.
        with_members: Each member's outputs follow the median.
    """

    reach: float
    loop: str = "closed"
    with_members: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        members, _ = self.blocks
        absent = {"closed": self.outputs + 1, "open": 1, "steered": 0}
        self._normalize(
            reach=positive_number("reach", self.reach),
            in_size=members.in_size - choose("loop", self.loop, absent),
            out_size=self.outputs + (members.out_size if self.with_members else 0),
        )

    @classmethod
    def of(cls, members: Network, reach: float) -> "Simulator":
        """The closed loop of one `steered` network, or of an `Ensemble` that lists them."""
        return cls([members, Peak(members.in_size - 1)], reach)

    @property
    def member(self) -> Network:
        members = self.blocks[0]
        return members.member if isinstance(members, Ensemble) else members

    @property
    def inputs(self) -> int:
        """The channels of u."""
        return self.member.in_size - self.outputs - 1

    @property
    def outputs(self) -> int:
        """The channels of y."""
        return self.member.out_size

    @property
    def implied(self) -> np.ndarray:
        """The end of [u, y, κ], which this loop does not take as an input."""
        return np.full(self.member.in_size - self.in_size, float(self.loop == "open"))

    def connect(self, stages: list[Stage], x: Array) -> tuple[list[State], Array]:
        run_members, run_peak = stages
        implied = as_column(self.implied.astype(x.dtype), x)
        x = jnp.concatenate([x, jnp.broadcast_to(implied, (len(implied), *x.shape[1:]))])
        u, measured, kappa = jnp.split(x, [self.inputs, len(x) - 1])
        state, listed = run_members(x)
        measured = jnp.where(jnp.isnan(measured), 0, measured)
        peak_state, peak = run_peak(jnp.concatenate([u, kappa * measured]))

        members = listed.reshape(-1, self.outputs, *listed.shape[1:])
        bound = BLOWN_UP * jnp.maximum(self.reach, peak)
        sound = jnp.all(jnp.abs(members) <= bound[None], axis=1, keepdims=True)
        y = jnp.where(2 * sound.sum(axis=0) > len(members), median(members, sound), jnp.nan)
        return [state, peak_state], jnp.concatenate([y, listed]) if self.with_members else y

    def draw(self, key: Array, initializer: Initializer) -> Params:
        return self.join_params([self.blocks[0].init(key, initializer.replace(inputs=None)), ()])

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return np.resize(self.member.passes(np.pad(inputs, (0, len(self.implied)))), self.out_size)

    def outline(self) -> list[str]:
        inner = (f"  {line}" for line in self.blocks[0].outline())
        return [f"{super().outline()[0]}, {self.loop} loop", *inner]


def memory_length(net: Network) -> int | None:
    """How many past samples of u and y fix the state of `net`; None if no number does.

    They do if all its memory is in delay lines, with no loop but the one from its output.
    """
    lines = [block for block in net.primitives() if block.is_dynamic]
    body = net.blocks[0] if isinstance(net, Feedback) else net
    if has_loop(body) or not all(isinstance(line, TappedDelay) for line in lines):
        return None
    return _longest_path(body)


def steered(net: Network) -> Network:
    """`net` taking [u, y, κ], with the same parameters and state.

    If measured outputs can set its state, they are `blended` in. Otherwise it ignores y and κ.
    """
    if isinstance(net, Feedback) and memory_length(net) is not None:
        return blended(net)
    return series(Select(net.in_size + net.out_size + 1, range(net.in_size)), net)


def blended(net: Feedback) -> Feedback:
    """The loop with a `Blend` in it, so that one program runs open, closed and anything between."""
    blend, wire = Blend(net.out_size), range(net.in_size)
    lanes = side_by_side(Select(net.in_size, wire), blend) if wire else blend
    return Feedback([series(lanes, net.blocks[0])])


def _longest_path(net: Network) -> int:
    if isinstance(net, TappedDelay):
        return max(net.delays)
    lengths = [_longest_path(block) for block in getattr(net, "blocks", ())]
    return sum(lengths) if isinstance(net, Chain) else max(lengths, default=0)
