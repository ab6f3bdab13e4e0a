"""Several copies of one network, each with its own parameters, averaged."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from jaxnn._checks import whole_number
from jaxnn._numerics import Params
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks.network import Block, Network, State, check_network
from jaxnn.transfer import Transfer


class Ensemble(Block):
    """The mean output of `size` members. Parameters and state have a leading member axis.

    With `average=False` the output lists the first member's outputs, then the second's, and so on.
    """

    member: Network
    size: int
    average: bool = True

    def __post_init__(self) -> None:
        member, size = check_network("member", self.member), whole_number("size", self.size)
        out_size = member.out_size * (1 if self.average else size)
        self._normalize(size=size, in_size=member.in_size, out_size=out_size)
        self._normalize(uses_inputs=member.uses_inputs)

    def draw(self, key: Array, initializer: Initializer) -> Params:
        keys = jax.random.split(key, self.size)
        return jax.vmap(lambda key: self.member.init(key, initializer))(keys)

    def initial_state(self) -> State:
        return jax.tree.map(lambda leaf: np.stack([leaf] * self.size), self.member.initial_state())

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return self.run_members(self.member.step_columns, params, state, x)

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        return self.member.output_transfers

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return np.resize(self.member.passes(inputs), self.out_size)

    def outline(self) -> list[str]:
        return [f"Ensemble of {self.size}", *(f"  {line}" for line in self.member.outline())]

    def run_members(
        self, run: Callable[..., tuple[State, Array]], params: Params, state: State, x: Array
    ) -> tuple[State, Array]:
        """Join what `run(its params, its state, x)` gives for each member."""
        state, y = jax.vmap(run, (0, 0, None))(params, state, x)
        return state, y.mean(axis=0) if self.average else y.reshape(-1, *y.shape[2:])
