"""Networks made of networks: in series, in parallel, and in a loop."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import choose
from jaxnn._numerics import Params
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks._composite import Composite, Stage, has_params
from jaxnn.networks.network import Network, State
from jaxnn.networks.wiring import Select
from jaxnn.transfer import Transfer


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

    def connect(self, stages: list[Stage], x: Array) -> tuple[list[State], Array]:
        states = []
        for stage in stages:
            state, x = stage(x)
            states.append(state)
        return states, x

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        return self.blocks[-1].output_transfers

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        for block in self.blocks:
            inputs = block.passes(inputs)
        return inputs

    def draw(self, key: Array, initializer: Initializer) -> Params:
        params, inputs = [], initializer.inputs
        for index, block in enumerate(self.blocks):
            hidden = initializer.hidden or any(map(has_params, self.blocks[index + 1 :]))
            here = initializer.replace(inputs=inputs, hidden=hidden)
            params.append(block.init(jax.random.fold_in(key, index), here))
            if inputs is not None and index + 1 < len(self.blocks):
                _, inputs = block.simulate(params[-1], inputs)
        return self.join_params(params)

    def outline(self) -> list[str]:
        return [*super().outline(), *_indented(_outlines(self))]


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

    def connect(self, stages: list[Stage], x: Array) -> tuple[list[State], Array]:
        states, outputs = zip(*(stage(x) for stage in stages), strict=True)
        summed = self.merge == "sum"
        return list(states), sum(outputs[1:], outputs[0]) if summed else jnp.concatenate(outputs)

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        each = [block.output_transfers for block in self.blocks]
        return frozenset.union(*each) if self.merge == "concatenate" and all(each) else frozenset()

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        reached = [block.passes(inputs) for block in self.blocks]
        return np.any(reached, axis=0) if self.merge == "sum" else np.concatenate(reached)

    def draw(self, key: Array, initializer: Initializer) -> Params:
        keys = jax.random.split(key, len(self.blocks))
        return self.join_params([b.init(keys[i], initializer) for i, b in enumerate(self.blocks)])

    def outline(self, loop: "Feedback | None" = None) -> list[str]:
        lines = []
        for label, blocks in lanes(self, loop):
            inner = [line for block in blocks for line in block.outline()]
            if len(blocks) > 1:
                lines += [f"{label or 'input'}:", *_indented(inner)]
            else:
                lines += [": ".join(filter(None, [label, *inner[:1]])), *inner[1:]]
        return [f"{super().outline()[0]}, {self.merge}", *_indented(lines)]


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

    def connect(self, stages: list[Stage], x: Array) -> tuple[list[State], Array]:
        (stage,) = stages
        # The output ignores the fed-back inputs, so zeros can stand in for them. The compiler
        # drops the unused half of each call.
        _, y = stage(jnp.concatenate([x, jnp.zeros((self.out_size, *x.shape[1:]), x.dtype)]))
        state, _ = stage(jnp.concatenate([x, y]))
        return [state], y

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        return self.blocks[0].output_transfers

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return self.blocks[0].passes(np.pad(inputs, (0, self.out_size)))

    def draw(self, key: Array, initializer: Initializer) -> Params:
        if (inputs := initializer.inputs) is not None:
            # What comes back is unknown until the loop has weights, so noise stands in for it.
            key, noise_key = jax.random.split(key)
            noise = jax.random.normal(noise_key, (len(inputs), self.out_size), inputs.dtype)
            initializer = initializer.replace(inputs=jnp.hstack([inputs, noise]))
        return self.join_params([self.blocks[0].init(key, initializer)])

    def outline(self) -> list[str]:
        return [*super().outline(), *_indented(_outlines(self.blocks[0], self))]


def has_loop(net: Network) -> bool:
    """Whether a signal is fed back anywhere in `net`."""
    inner = net.blocks if isinstance(net, Composite) else ()
    return isinstance(net, Feedback) or any(map(has_loop, inner))


def in_series(net: Network) -> list[Network]:
    """The blocks that a signal goes through, with nested chains opened and plain wires left out."""
    if isinstance(net, Chain):
        return [inner for block in net.blocks for inner in in_series(block)]
    if isinstance(net, Branch) and len(net.blocks) == 1:
        return in_series(net.blocks[0])
    is_wire = isinstance(net, Select) and net.channels == tuple(range(net.in_size))
    return [] if is_wire else [net]


def lanes(branch: Branch, loop: Feedback | None = None) -> list[tuple[str, list[Network]]]:
    """For each parallel path, the part of the input that it takes, in words, and its blocks.

    `loop` is the feedback loop that starts with this branch, if there is one.
    """
    names = {}
    if loop is not None:
        channels = tuple(range(branch.in_size))
        names = {channels[: loop.in_size]: "input", channels[loop.in_size :]: "fed-back output"}
    paths = []
    for blocks in map(in_series, branch.blocks):
        if blocks and isinstance(first := blocks[0], Select):
            paths.append((names.get(first.channels, first.label), blocks[1:]))
        else:
            paths.append(("" if blocks else "input", blocks))
    return paths


def _outlines(net: Network, loop: Feedback | None = None) -> list[str]:
    blocks = in_series(net)
    lines = [block.outline() for block in blocks]
    if blocks and isinstance(blocks[0], Branch):
        lines[0] = blocks[0].outline(loop)
    return [line for each in lines for line in each]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
