"""The order in which an epoch visits the rows.

Sorting random keys, as `jax.random.permutation` does, costs more than training a small network.
The swap-or-not shuffle (Hoang, Morris and Rogaway 2012) needs only elementwise integer
arithmetic. It depends on nothing but a seed and the epoch, so neither tiling nor resuming
changes the order.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._engine.devices import TRACING_FOR_LANES

_ROUNDS = 16  # A row escapes the shuffle with probability 2⁻¹⁶.
_ODD = np.array([0x9E3779B9, 0x7FEB352D, 0x846CA68B], np.uint32)


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> 16)) * _ODD[1]
    bits = (bits ^ (bits >> 15)) * _ODD[2]
    return bits ^ (bits >> 16)


def order_seed(key_data: Any) -> Any:
    """The seeds of some keys' orders. No key is split, since it may also draw the weights."""
    seed: Any = _ODD[0]
    for index in range(key_data.shape[-1]):
        seed = _scramble(key_data[..., index] ^ seed)
    return seed


def shuffled(seed: Array, epoch: Array, rows: int) -> Array:
    """A permutation of `range(rows)`."""
    count = np.uint32(rows)
    epoch_seed = _scramble(seed ^ _scramble(epoch.astype(jnp.uint32) + _ODD[0]))
    round_seeds = _scramble(epoch_seed + _ODD[0] * np.arange(2 * _ROUNDS, dtype=np.uint32))
    pivots, coins = round_seeds[:_ROUNDS] % count, round_seeds[_ROUNDS:]

    def one_round(place: Array, drawn: tuple[Array, Array]) -> tuple[Array, None]:
        """Pair each place with (pivot - place) mod rows, and toss one coin for each pair."""
        pivot, coin = drawn
        partner = jnp.minimum(pivot - place, pivot + count - place)
        toss = (jnp.maximum(place, partner) * _ODD[0] ^ coin) * _ODD[2]
        return lax.select(toss >= np.uint32(2**31), partner, place), None

    # XLA fuses the rounds only if they are written out.
    place, unroll = jnp.arange(rows, dtype=jnp.uint32), not TRACING_FOR_LANES.get()
    return lax.scan(one_round, place, (pivots, coins), unroll=unroll)[0].astype(jnp.int32)
