"""Blocks for simulators of recorded systems: steering by measurements, and a robust average."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import whole_number
from jaxnn._engine.kernels import median
from jaxnn._numerics import Params
from jaxnn.networks.combinators import Chain, Feedback, has_loop
from jaxnn.networks.diagrams import series, side_by_side
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.network import Block, Network, State
from jaxnn.networks.wiring import Select


class Blend(Block):
    """From [y, κ, ŷ] to ŷ + κ·(y - ŷ): the measured y for κ = 1, the network's own ŷ for κ = 0."""

    size: int

    def __post_init__(self) -> None:
        self._normalize(in_size=2 * whole_number("size", self.size) + 1, out_size=self.size)

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        measured, kappa, own = jnp.split(x, [self.size, self.size + 1])
        return state, jnp.where(kappa == 1, measured, own + kappa * (measured - own))


class Median(Block):
    """The median of `members` outputs of `size` channels each, listed member by member.

    However far fewer than half of the members stray, even to NaN, their values never come out.
    """

    members: int
    size: int

    def __post_init__(self) -> None:
        in_size = whole_number("members", self.members) * whole_number("size", self.size)
        self._normalize(in_size=in_size, out_size=self.size)

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return state, median(x.reshape(self.members, self.size, *x.shape[1:]))

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return np.any(inputs.reshape(self.members, self.size), axis=0).ravel()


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

    If measured outputs can set its state, it feeds back their `Blend` with its own, so that one
    program runs open loop, closed loop and anything between. Otherwise it ignores y and κ.
    """
    blend, wire = Blend(net.out_size), range(net.in_size)
    if isinstance(net, Feedback) and memory_length(net) is not None:
        lanes = side_by_side(Select(net.in_size, wire), blend) if wire else blend
        return Feedback([series(lanes, net.blocks[0])])
    return series(Select(net.in_size + net.out_size + 1, wire), net)


def _longest_path(net: Network) -> int:
    if isinstance(net, TappedDelay):
        return max(net.delays)
    lengths = [_longest_path(block) for block in getattr(net, "blocks", ())]
    return sum(lengths) if isinstance(net, Chain) else max(lengths, default=0)
