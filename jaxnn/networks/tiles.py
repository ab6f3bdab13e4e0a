"""Send rows through a network in the portions that a CPU computes fastest."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxnn.devices import local_devices

_SIGNALS_PER_TILE = 2**18
_FEWEST_TILES = 8
_LONG_ROW = 32


def in_tiles(function: Callable[[Array], Array], rows: Array, widest: int) -> Array:
    """`function(rows)`, for a function of each row whose widest layer has `widest` signals."""
    (count, width), size = rows.shape, max(256, _SIGNALS_PER_TILE // widest)
    if [device.platform for device in local_devices()] != ["cpu"]:
        return function(rows)
    if count == 1 and max(width, widest) > _LONG_ROW:
        # At full precision XLA has no fast matrix-vector product, so give it a matrix.
        return function(jnp.tile(rows, (2, 1)))[:1]
    if count < _FEWEST_TILES * size:
        return function(rows)
    # A tile's hidden signals stay in the cache. Tiles that divide the rows spare copying them.
    size = next((s for s in range(size, size // 4, -1) if count % s == 0), size)
    whole = count - count % size
    if whole < count and widest <= width:
        return function(rows)
    y = lax.map(function, rows[:whole].reshape(-1, size, width)).reshape(whole, -1)
    return y if whole == count else jnp.concatenate([y, function(rows[whole:])])
