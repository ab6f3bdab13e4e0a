"""Networks made of networks: in series, in parallel, and in a loop.

However deep the nesting, the parameters of such a network are one flat tuple, with an entry for
each primitive that has any, and likewise its state. So wiring never changes the parameters: an
`mlp` has a tuple of layers, and a NARX network has the same tuple open or closed.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn.checks import choose
from jaxnn.initializers.protocol import Initializer
from jaxnn.networks.protocol import Block, Network, State, check_network
from jaxnn.numerics import Params

_Run: TypeAlias = Callable[[Array], tuple[State, Array]]
"""One block, with its parameters and state filled in."""


def _has_params(block: Network) -> bool:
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

    def connect(self, runs: list[_Run], x: Array) -> tuple[list[State], Array]:
        """Send `x` through the blocks, and return their new states and the output."""
        raise NotImplementedError

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return self._run([block.step_columns for block in self.blocks], params, state, x)

    def scan_columns(self, params: Params, state: State, u: Array) -> tuple[State, Array]:
        # Without a loop, each block can finish all ticks before the next one starts.
        return self._run([block.scan_columns for block in self.blocks], params, state, u)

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
        return any(map(_has_params, self.blocks))

    def outline(self) -> list[str]:
        inner = [f"  {line}" for block in self.blocks for line in block.outline()]
        return super().outline() + inner

    def split_params(self, params: Params) -> list[Params]:
        """Each block's own parameters."""
        return self._split("params", params, _has_params)

    def join_params(self, params: Sequence[Params]) -> Params:
        """This network's parameters, from each block's own."""
        return self._join(params, _has_params)

    def split_state(self, state: State) -> list[State]:
        """Each block's own state."""
        return self._split("state", state, _is_dynamic)

    def join_states(self, states: Sequence[State]) -> State:
        """This network's state, from each block's own."""
        return self._join(states, _is_dynamic)

    def _run(self, methods: list[Any], params: Params, state: State, x: Array) -> tuple[State, Any]:
        shares = zip(methods, self.split_params(params), self.split_state(state), strict=True)
        states, y = self.connect([functools.partial(run, p, s) for run, p, s in shares], x)
        return self.join_states(states), y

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


class Chain(Composite):
    """Blocks in series: each one's output is the next one's input."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for index, (first, second) in enumerate(zip(self.blocks, self.blocks[1:], strict=False)):
            if first.out_size != second.in_size:
                raise ValueError(
                    f"Block {index} ({first.outline()[0]}) gives {first.out_size} outputs, but "
                    f"block {index + 1} ({second.outline()[0]}) takes {second.in_size} inputs."
                )
        self._normalize(in_size=self.blocks[0].in_size, out_size=self.blocks[-1].out_size)

    def connect(self, runs: list[_Run], x: Array) -> tuple[list[State], Array]:
        states = []
        for run in runs:
            state, x = run(x)
            states.append(state)
        return states, x

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        for block in self.blocks:
            inputs = block.passes(inputs)
        return inputs

    def draw(self, key: Array, initializer: Initializer) -> Params:
        params, inputs = [], initializer.inputs
        for index, block in enumerate(self.blocks):
            hidden = initializer.hidden or any(map(_has_params, self.blocks[index + 1 :]))
            here = initializer.replace(inputs=inputs, hidden=hidden)
            params.append(block.init(jax.random.fold_in(key, index), here))
            if inputs is not None and index + 1 < len(self.blocks):
                _, inputs = block.simulate(params[-1], inputs)
        return self.join_params(params)


class Branch(Composite):
    """Blocks in parallel on the same input. `merge` is "concatenate" or "sum"."""

    merge: str = "concatenate"

    def __post_init__(self) -> None:
        super().__post_init__()
        summed = choose("merge", self.merge, {"concatenate": False, "sum": True})
        first = self.blocks[0]
        for index, block in enumerate(self.blocks):
            if block.in_size != first.in_size or (summed and block.out_size != first.out_size):
                raise ValueError(
                    f"Block {index} ({block.outline()[0]}) does not match block 0 "
                    f"({first.outline()[0]}). Parallel blocks take the same inputs, and summed "
                    "ones give the same number of outputs."
                )
        out_size = first.out_size if summed else sum(block.out_size for block in self.blocks)
        self._normalize(in_size=first.in_size, out_size=out_size)

    def connect(self, runs: list[_Run], x: Array) -> tuple[list[State], Array]:
        states, outputs = zip(*(run(x) for run in runs), strict=True)
        summed = self.merge == "sum"
        return list(states), sum(outputs[1:], outputs[0]) if summed else jnp.concatenate(outputs)

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        reached = [block.passes(inputs) for block in self.blocks]
        return np.any(reached, axis=0) if self.merge == "sum" else np.concatenate(reached)

    def draw(self, key: Array, initializer: Initializer) -> Params:
        keys = jax.random.split(key, len(self.blocks))
        return self.join_params([b.init(keys[i], initializer) for i, b in enumerate(self.blocks)])

    def outline(self) -> list[str]:
        head, *inner = super().outline()
        return [f"{head}, {self.merge}", *inner]


class Feedback(Composite):
    """One block with its outputs wired back to its last inputs.

    The block must delay those inputs, so that its output can be known before they are.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        (block,) = self.blocks
        in_size = block.in_size - block.out_size
        if in_size < 0:
            raise ValueError(f"{block.outline()[0]} has too few inputs to take its outputs back.")
        if block.passes(np.arange(block.in_size) >= in_size).any():
            raise ValueError(
                "This loop has no delay in it, so its output would depend on itself:\n"
                + "\n".join(block.outline())
                + "\nPut a delay or a forward-Euler integrator on every path around the loop."
            )
        self._normalize(in_size=in_size, out_size=block.out_size)

    def connect(self, runs: list[_Run], x: Array) -> tuple[list[State], Array]:
        (run,) = runs
        # The output ignores the fed-back inputs, so zeros can stand in for them. The compiler
        # drops the unused half of each call.
        _, y = run(jnp.concatenate([x, jnp.zeros((self.out_size, *x.shape[1:]), x.dtype)]))
        state, _ = run(jnp.concatenate([x, y]))
        return [state], y

    scan_columns = Network.scan_columns

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return self.blocks[0].passes(np.pad(inputs, (0, self.out_size)))

    def draw(self, key: Array, initializer: Initializer) -> Params:
        if (inputs := initializer.inputs) is not None:
            # What comes back is unknown until the loop has weights, so noise stands in for it.
            key, noise_key = jax.random.split(key)
            noise = jax.random.normal(noise_key, (len(inputs), self.out_size), inputs.dtype)
            initializer = initializer.replace(inputs=jnp.hstack([inputs, noise]))
        return self.join_params([self.blocks[0].init(key, initializer)])
