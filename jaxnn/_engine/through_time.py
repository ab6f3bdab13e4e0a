"""The Jacobian of any dynamic network's outputs by its parameters w, forward in time.

For s(t + 1) = f(w, s(t), u(t)) and y(t) = h(w, s(t), u(t)), the sensitivity Z = ds/dw follows

    Z(t + 1) = ∂f/∂s · Z(t) + ∂f/∂w,        dy/dw = ∂h/∂s · Z(t) + ∂h/∂w.

The partial derivatives of all ticks are computed at once, so only this linear recursion is
sequential. A delay line needs derivatives only for its newest entry, since the rest just shift,
and none at all if no parameter acts on what enters it.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxnn._engine.kernels import product
from jaxnn._numerics import Params
from jaxnn.networks.combinators import Branch, Chain, Feedback
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.network import Network, State
from jaxnn.networks.wiring import Rescale, Select

_FEW_TERMS = 8


class _Memory(NamedTuple):
    """An array of the state that depends on the parameters."""

    leaf: int
    size: int
    fresh: int  # A tick computes this many leading entries, and shifts the old ones along.


def _memories(net: Network) -> list[_Memory]:
    found: list[tuple[int, int, bool]] = []

    def visit(block: Network, reached: np.ndarray) -> np.ndarray:
        """Which outputs depend on the parameters, given which inputs do."""
        if isinstance(block, Chain):
            for each in block.blocks:
                reached = visit(each, reached)
            return reached
        if isinstance(block, Branch):
            outputs = [visit(each, reached) for each in block.blocks]
            return np.any(outputs, axis=0) if block.merge == "sum" else np.concatenate(outputs)
        if isinstance(block, Feedback):
            return visit(block.blocks[0], np.pad(reached, (0, block.out_size), constant_values=1))
        if isinstance(block, Select | Rescale):
            return block.passes(reached)
        sizes = [np.size(leaf) for leaf in jax.tree.leaves(block.initial_state())]
        if isinstance(block, TappedDelay):
            found.extend((size, block.size, bool(reached.any())) for size in sizes)
            return np.tile(reached, len(block.delays))
        found.extend((size, size, True) for size in sizes)
        return np.ones(block.out_size, bool)

    visit(net, np.zeros(net.in_size, bool))
    return [_Memory(leaf, size, fresh) for leaf, (size, fresh, live) in enumerate(found) if live]


def sensitive_size(net: Network) -> int:
    """The number of state entries that depend on the parameters: the rows of Z."""
    return sum(memory.size for memory in _memories(net))


def simulate_with_jacobian(
    net: Network, params: Params, state: State, sensitivity: Array, u: Array
) -> tuple[State, Array, Array, Array]:
    """Run through `u`, (in, T, records), from a state in columns and Z, (records, rows, P).

    Returns:
        The last state and Z, the outputs (out, T, records), and their Jacobian, (out, T,
        records, P), with the parameters in the order of `ravel_pytree`.
    """
    memories, out = _memories(net), net.out_size
    structure: Any = jax.tree.structure(state)

    def tick(state: State, x: Array) -> Any:
        after, y = net.step_columns(params, state, x)
        return after, (state, y)

    def partials(state: State, x: Array) -> tuple[Array, Array]:
        leaves = jax.tree.leaves(state)

        def computed(params: Params, live: list[Array]) -> Array:
            swapped = dict(zip((memory.leaf for memory in memories), live, strict=True))
            before = structure.unflatten([swapped.get(i, old) for i, old in enumerate(leaves)])
            after, y = net.step_columns(params, before, x)
            new = jax.tree.leaves(after)
            return jnp.concatenate([y, *(new[m.leaf].ravel()[: m.fresh] for m in memories)])

        both = jax.jacrev(computed, (0, 1))(params, [leaves[m.leaf] for m in memories])
        by_params, by_state = (jax.vmap(_flat, axis_size=count)(each) for each in both)
        return by_params, by_state.astype(x.dtype)

    def recur(z: Array, derivatives: tuple[Array, Array]) -> tuple[Array, Array]:
        by_params, by_state = derivatives
        total = by_params + _times(by_state, z)
        parts, row, old = [], out, 0
        for _, size, fresh in memories:
            parts += [total[:, row : row + fresh], z[:, old : old + size - fresh]]
            row, old = row + fresh, old + size
        return jnp.concatenate(parts, axis=1), total[:, :out]

    count = out + sum(memory.fresh for memory in memories)
    ticks = jnp.moveaxis(u, 1, 0)
    last, (states, y) = lax.scan(tick, state, ticks)
    jacobian, by_state = jax.vmap(jax.vmap(partials, -1))(states, ticks)
    if memories:
        sensitivity, jacobian = lax.scan(recur, sensitivity, (jacobian, by_state))
    return last, sensitivity, jnp.moveaxis(y, 1, 0), jnp.moveaxis(jacobian, 2, 0)


def _times(a: Array, z: Array) -> Array:
    """a·z for each record. A few multiply-adds fuse with what surrounds them; a product cannot."""
    if z.shape[1] > _FEW_TERMS:
        return jax.vmap(product)(a, z)
    return functools.reduce(jnp.add, (a[:, :, i, None] * z[:, None, i] for i in range(z.shape[1])))


def _flat(tree: Any) -> Array:
    return ravel_pytree(tree)[0]
