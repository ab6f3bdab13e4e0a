"""Where radial-basis neurons start: at the k-means of the training inputs."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxnn._engine.kernels import squared_distances
from jaxnn._numerics import default_float

_ROWS_PER_CENTRE = 256
_CLUSTERING_ROUNDS = 10


def centres_and_widths(key: Array, x: Array | None, size: int, count: int) -> tuple[Array, Array]:
    """For `count` neurons on `size` inputs. Without the rows `x`, those are standard normal."""
    data_key, seed_key, noise_key = jax.random.split(key, 3)
    most = _ROWS_PER_CENTRE * max(count, 16)
    if x is None:
        x = jax.random.normal(data_key, (16 * count, size), default_float())
    elif len(x) > most:
        x = x[jax.random.randint(data_key, (most,), 0, len(x))]
    centres, used = _k_means(seed_key, x, count)
    spread = jnp.sqrt(jnp.var(x, axis=0).sum())
    spread = jnp.where(spread > 0, spread, 1)
    # With fewer distinct rows than centres, scatter the spare ones so that no two start alike.
    noise = jax.random.normal(noise_key, centres.shape, x.dtype) / size**0.5
    centres = jnp.where(used[:, None], centres, centres + spread * noise)
    if count == 1:
        return centres, spread[None]
    squares = jnp.where(jnp.eye(count, dtype=bool), jnp.inf, squared_distances(centres, centres.T))
    width = jnp.sqrt(-lax.top_k(-squares, min(2, count - 1))[0]).mean(axis=1)
    return centres, jnp.where(width > 0, width, spread)


def _k_means(key: Array, x: Array, count: int) -> tuple[Array, Array]:
    """Lloyd's algorithm from k-means++ seeds: the centres, and whether each has any rows."""

    def seed(nearest: Array, chance: Array) -> tuple[Array, Array]:
        # Each row is chosen in proportion to its squared distance from the seeds so far.
        total = jnp.cumsum(jnp.where(jnp.isinf(nearest), 1, nearest))
        row = x[jnp.minimum(jnp.sum(total <= chance * total[-1]), len(x) - 1)]
        return jnp.minimum(nearest, jnp.sum((x - row[None]) ** 2, axis=1)), row

    def move(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        centres = carry[0]
        owner = jnp.argmin(squared_distances(centres, x.T), axis=0)
        members = jnp.bincount(owner, length=count)
        pull = jax.ops.segment_sum(x - centres[owner], owner, count)
        return centres + pull / jnp.maximum(members, 1)[:, None].astype(x.dtype), members > 0

    chances = jax.random.uniform(key, (count,), x.dtype)
    _, seeds = lax.scan(seed, jnp.full(len(x), jnp.inf, x.dtype), chances)
    return lax.fori_loop(0, _CLUSTERING_ROUNDS, move, (seeds, jnp.ones(count, bool)))
