"""Faster routes to the outputs that `apply_rows` and `scan_ticks` define.

Importing this module registers them, by the kind of network.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._engine.devices import TRACING_FOR_LANES, local_devices
from jaxnn._engine.looped import MANY_SEQUENCES, TINY, looped
from jaxnn._numerics import Params
from jaxnn.networks._composite import Composite
from jaxnn.networks.combinators import Feedback, has_loop
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network, State, apply_rows, scan_ticks, state_columns

_SMALL_STATE = 256
_MANY_ROWS = 2**15
_SIGNALS_PER_TILE = 2**18
_FEWEST_TILES = 8

plain_apply_rows = apply_rows.dispatch(object)


@apply_rows.register(Network)
def _in_tiles(net: Network, params: Params, rows: Array) -> Array:
    """Rows in the portions that a CPU computes fastest."""
    (count, width), widest = rows.shape, max(block.out_size for block in net.primitives())
    if max(width, widest) <= TINY and count >= _MANY_ROWS:  # Compiles to a loop over the rows.
        return plain_apply_rows(*looped(net, params, (count,)), rows)
    outputs = functools.partial(plain_apply_rows, net, params)
    size = max(256, _SIGNALS_PER_TILE // widest)
    if [device.platform for device in local_devices()] != ["cpu"] or count < _FEWEST_TILES * size:
        return outputs(rows)
    # A tile's hidden signals stay in the cache. Tiles that divide the rows spare copying them.
    size = next((s for s in range(size, size // 4, -1) if count % s == 0), size)
    whole = count - count % size
    if whole < count and widest <= width:
        return outputs(rows)
    y = lax.map(outputs, rows[:whole].reshape(-1, size, width)).reshape(whole, -1)
    return y if whole == count else jnp.concatenate([y, outputs(rows[whole:])])


@scan_ticks.register(Network)
@scan_ticks.register(Feedback)
def tick_by_tick(
    net: Network, params: Params, state: State, u: Array, resets: bool = False
) -> tuple[State, Array]:
    """The whole network, a tick at a time.

    With `resets`, `u` has one more channel, which sets the state back to rest where it is 1.
    """
    if not net.is_dynamic:
        return net.step_columns(params, state, u)
    batch = u.shape[2:]
    if batch and math.prod(batch) == 1:  # One sequence is quickest as vectors.
        state, u = jax.tree.map(lambda leaf: leaf[..., 0], (state, u))
        return jax.tree.map(lambda a: a[..., None], tick_by_tick(net, params, state, u, resets))
    quick, params = (net, params) if TRACING_FOR_LANES.get() else looped(net, params, batch)

    def tick(state: State, x: Array) -> tuple[State, Array]:
        if not resets:
            return quick.step_columns(params, state, x)

        def reset(now: Array, rest: Array) -> Array:
            return jnp.where(jnp.broadcast_to(x[-1] > 0, now.shape), rest, now)

        state = jax.tree.map(reset, state, state_columns(net, None, batch, x.dtype))
        return quick.step_columns(params, state, x[:-1])

    if math.prod(batch) >= MANY_SEQUENCES and _has_small_state(net):
        # A gradient then keeps only the states, and recomputing beats fetching the rest.
        tick = jax.checkpoint(tick, prevent_cse=False)
    state, y = lax.scan(tick, state, jnp.moveaxis(u, 1, 0))
    return state, jnp.moveaxis(y, 0, 1)


@scan_ticks.register(Composite)
def _scan_composite(net: Composite, params: Params, state: State, u: Array) -> tuple[State, Array]:
    sequences = math.prod(u.shape[2:])
    if has_loop(net) and _has_small_state(net):
        # One tick of the whole network stays in the cache, where all ticks of a block do not.
        if sequences >= MANY_SEQUENCES:
            return tick_by_tick(net, params, state, u)
        if sequences == 1:
            return _one_sequence(net, params, state, u)
    return _block_by_block(net, params, state, u)


def _block_by_block(net: Composite, params: Params, state: State, u: Array) -> tuple[State, Array]:
    """Each block finishes all ticks before the next one starts."""
    return net.run_blocks(scan_ticks, params, state, u)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _one_sequence(net: Composite, params: Params, state: State, u: Array) -> tuple[State, Array]:
    return tick_by_tick(net, params, state, u)


@_one_sequence.defjvp
def _differentiate_by_block(net: Composite, primals: tuple, tangents: tuple) -> tuple:
    # The same function, but layers outside the loop get their gradients in one product.
    return jax.jvp(functools.partial(_block_by_block, net), primals, tangents)


@scan_ticks.register(TappedDelay)
def _shift(net: TappedDelay, params: Params, past: State, u: Array) -> tuple[State, Array]:
    """Delaying a whole record only shifts it."""
    if not net.is_dynamic:
        return past, u
    longest, ticks = len(past), u.shape[1]
    line = jnp.concatenate([jnp.moveaxis(past[::-1], 0, 1), u], axis=1)
    a = jnp.concatenate([line[:, longest - d : longest - d + ticks] for d in net.delays])
    return jnp.moveaxis(line[:, ticks:], 1, 0)[::-1], a


@scan_ticks.register(Ensemble)
def _each_member(net: Ensemble, params: Params, state: State, u: Array) -> tuple[State, Array]:
    return net.run_members(functools.partial(scan_ticks, net.member), params, state, u)


def _has_small_state(net: Network) -> bool:
    return sum(np.size(leaf) for leaf in jax.tree.leaves(net.initial_state())) <= _SMALL_STATE
