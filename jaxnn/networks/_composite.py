"""What all networks made of networks share.

However deep the nesting, the parameters of such a network are one flat tuple, with an entry for
each primitive that has any, and likewise its state. So wiring never changes the parameters: an
`mlp` has a tuple of layers, and a NARX network has the same tuple open or closed.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from jax import Array

from jaxnn._numerics import Params
from jaxnn.networks.network import Block, Network, State, check_network

Stage: TypeAlias = Callable[[Array], tuple[State, Array]]
"""One block, with its parameters and state filled in."""


def has_params(block: Network) -> bool:
    """Whether `block` has an entry among the parameters."""
    return not isinstance(block, Block) or block.has_params


def _is_dynamic(block: Network) -> bool:
    return block.is_dynamic


class Composite(Block):
    """A network whose `blocks` share out its parameters and state. Subclasses write `connect`."""

    blocks: Sequence[Network]

    def __post_init__(self) -> None:
        blocks = tuple(check_network("Each block", block) for block in self.blocks)
        if not blocks:
            raise ValueError(f"{type(self).__name__} needs at least one block.")
        self._normalize(blocks=blocks, uses_inputs=any(block.uses_inputs for block in blocks))

    def connect(self, stages: list[Stage], x: Array) -> tuple[list[State], Array]:
        """Send `x` through the blocks, and return their new states and the output."""
        raise NotImplementedError

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return self.run_blocks(lambda block, *rest: block.step_columns(*rest), params, state, x)

    def run_blocks(
        self, run: Callable[..., tuple[State, Array]], params: Params, state: State, x: Array
    ) -> tuple[State, Array]:
        """`connect` the blocks, calling each as `run(block, its params, its state, its input)`."""
        shares = zip(self.blocks, self.split_params(params), self.split_state(state), strict=True)
        states, y = self.connect([functools.partial(run, *share) for share in shares], x)
        return self.join_states(states), y

    def initial_state(self) -> State:
        return self.join_states([block.initial_state() for block in self.blocks])

    def primitives(self) -> Iterator[Network]:
        for block in self.blocks:
            yield from block.primitives()

    @functools.cached_property
    def is_dynamic(self) -> bool:
        return any(map(_is_dynamic, self.blocks))

    @property
    def has_params(self) -> bool:
        return any(map(has_params, self.blocks))

    def split_params(self, params: Params) -> list[Params]:
        """Each block's own parameters."""
        return self._split("params", params, has_params)

    def join_params(self, params: Sequence[Params]) -> Params:
        """This network's parameters, from each block's own."""
        return self._join(params, has_params)

    def split_state(self, state: State) -> list[State]:
        """Each block's own state."""
        return self._split("state", state, _is_dynamic)

    def join_states(self, states: Sequence[State]) -> State:
        """This network's state, from each block's own."""
        return self._join(states, _is_dynamic)

    def _split(self, name: str, flat: Any, owns: Callable[[Network], bool]) -> list[Any]:
        count = sum(map(owns, self.primitives()))
        if not isinstance(flat, tuple | list) or len(flat) != count:
            raise ValueError(f"{name} for this network must be a tuple of {count} entries.")
        entries = iter(flat)
        shares = [tuple(next(entries) for p in b.primitives() if owns(p)) for b in self.blocks]
        return [
            share[0] if share and not isinstance(block, Composite) else share
            for block, share in zip(self.blocks, shares, strict=True)
        ]

    def _join(self, shares: Sequence[Any], owns: Callable[[Network], bool]) -> tuple[Any, ...]:
        flat: list[Any] = []
        for block, share in zip(self.blocks, shares, strict=True):
            if owns(block):
                flat.extend(share if isinstance(block, Composite) else [share])
        return tuple(flat)
