"""A layer of Gaussian radial-basis neurons, whose centres start from the data."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxnn.checks import whole_number
from jaxnn.initializers.protocol import Initializer
from jaxnn.networks.protocol import Block, State, check_shapes
from jaxnn.numerics import Params, as_column, default_float, product
from jaxnn.programs import jit_per_network

_MOST_SUBTRACTED = 16
_ROWS_PER_CENTRE = 256
_CLUSTERING_ROUNDS = 10


class Radial(Block):
    """aᵢ = exp(-‖p - cᵢ‖² / (2σᵢ²)), with parameters {"centre": (out, in), "width": (out,)}.

    Whatever the initializer, the centres start from k-means on the training inputs, and each
    width is the mean distance to the two nearest centres. Pass the inputs as
    `net.init(key, inputs=x)`; without them, they are taken to be standard normal.
    """

    in_size: int
    out_size: int

    uses_inputs = True

    def __post_init__(self) -> None:
        self._normalize(
            in_size=whole_number("in_size", self.in_size),
            out_size=whole_number("out_size", self.out_size),
        )

    def step(self, params: Params, state: State, p: Array) -> tuple[State, Array]:
        shapes = {"centre": (self.out_size, self.in_size), "width": (self.out_size,)}
        params = check_shapes("params", params, shapes, self)
        squares = squared_distances(params["centre"], p)
        return state, jnp.exp(-squares / (2 * as_column(params["width"], squares) ** 2))

    def draw(self, key: Array, initializer: Initializer) -> Params:
        inputs = initializer.inputs
        return _start(self, key, None if inputs is None else jnp.asarray(inputs, default_float()))


def squared_distances(centres: Array, p: Array) -> Array:
    """‖p - c‖² from each of the `centres`, (out, in), to each column of `p`, (in, ...)."""
    if len(p) <= _MOST_SUBTRACTED:
        terms = [(p[i][None] - as_column(centres[:, i], p)) ** 2 for i in range(len(p))]
        return sum(terms[1:], terms[0])
    # ‖p‖² - 2c·p + ‖c‖² needs no (out, in, ...) array, but cancels unless it is centred first.
    middle = lax.stop_gradient(centres.mean(axis=0))
    c, p = centres - middle[None], p - as_column(middle, p)
    lengths = as_column(jnp.sum(c**2, axis=1), p) + jnp.sum(p**2, axis=0, keepdims=True)
    return jnp.maximum(lengths - 2 * product(c, p), 0)


@jit_per_network
def _start(layer: Radial, key: Array, x: Array | None) -> Params:
    data_key, seed_key, noise_key = jax.random.split(key, 3)
    count, most = layer.out_size, _ROWS_PER_CENTRE * max(layer.out_size, 16)
    if x is None:
        x = jax.random.normal(data_key, (16 * count, layer.in_size), default_float())
    elif len(x) > most:
        x = x[jax.random.randint(data_key, (most,), 0, len(x))]
    centres, used = _k_means(seed_key, x, count)
    spread = jnp.sqrt(jnp.var(x, axis=0).sum())
    spread = jnp.where(spread > 0, spread, 1)
    # With fewer distinct rows than centres, scatter the spare ones so that no two start alike.
    noise = jax.random.normal(noise_key, centres.shape, x.dtype) / layer.in_size**0.5
    centres = jnp.where(used[:, None], centres, centres + spread * noise)
    if count == 1:
        return {"centre": centres, "width": spread[None]}
    squares = jnp.where(jnp.eye(count, dtype=bool), jnp.inf, squared_distances(centres, centres.T))
    width = jnp.sqrt(-lax.top_k(-squares, min(2, count - 1))[0]).mean(axis=1)
    return {"centre": centres, "width": jnp.where(width > 0, width, spread)}


def _k_means(key: Array, x: Array, count: int) -> tuple[Array, Array]:
    """Lloyd's algorithm from k-means++ seeds: the centres, and whether each has any rows."""

    def seed(nearest: Array, chance: Array) -> tuple[Array, Array]:
        # Each row is chosen in proportion to its squared distance from the seeds so far.
        total = jnp.cumsum(jnp.where(jnp.isinf(nearest), 1, nearest))
        row = x[jnp.minimum(jnp.sum(total <= chance * total[-1]), len(x) - 1)]
        return jnp.minimum(nearest, jnp.sum((x - row[None]) ** 2, axis=1)), row

    def move(_: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        centres = carry[0]
        owner = jnp.argmin(squared_distances(centres, x.T), axis=0)
        members = jnp.bincount(owner, length=count)
        pull = jax.ops.segment_sum(x - centres[owner], owner, count)
        return centres + pull / jnp.maximum(members, 1)[:, None].astype(x.dtype), members > 0

    chances = jax.random.uniform(key, (count,), x.dtype)
    _, seeds = lax.scan(seed, jnp.full(len(x), jnp.inf, x.dtype), chances)
    return lax.fori_loop(0, _CLUSTERING_ROUNDS, move, (seeds, jnp.ones(count, bool)))
