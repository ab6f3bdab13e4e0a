"""Wp + b inside a loop over time, where a small matrix product costs more than its arithmetic.

Written as multiply-adds, which are exact in every precision setting, a small layer is compiled
into the loop itself. benchmarks/simulation.py measures the effect.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxnn.numerics import as_column, product

MANY_SEQUENCES = 8
TINY = 8
_MOST_TERMS = 128


class LoopedLayer(NamedTuple):
    """A layer's parameters, laid out once before the loop."""

    weight: Array
    columns: Array | None
    bias: Array | None

    @classmethod
    def of(cls, weight: Array, bias: Array | None, batch: tuple[int, ...]) -> "LoopedLayer":
        """For sequences held on the trailing axes `batch`."""
        weight, columns = jnp.asarray(weight), None
        if not batch or (max(weight.shape) <= TINY and math.prod(batch) >= MANY_SEQUENCES):
            # The barrier keeps the compiler from moving the transpose back into the loop.
            columns = lax.optimization_barrier(lax.stop_gradient(weight).T)
        # With a copy for each sequence, a gradient is summed once and not at every tick.
        if 1 in weight.shape:
            weight = _copies(weight, batch)
        return cls(weight, columns, None if bias is None else _copies(bias, batch))

    def net_input(self, p: Array) -> Array:
        """n = Wp + b."""
        weight, columns, bias = self
        n = _times(weight, p) if columns is None else _multiply_add(weight, columns, p)
        return n if bias is None else n + bias


def _copies(values: Any, batch: tuple[int, ...]) -> Array:
    shape = jnp.shape(values)
    return jnp.broadcast_to(jnp.reshape(values, shape + (1,) * len(batch)), shape + batch)


def _times(weight: Array, p: Array) -> Array:
    one_for_each = weight.ndim == p.ndim + 1
    return jnp.sum(weight * p[None], axis=1) if one_for_each else product(weight, p)


@jax.custom_jvp
def _multiply_add(weight: Array, columns: Array, p: Array) -> Array:
    if p.ndim == 1 and not TINY < len(p) <= _MOST_TERMS:
        return jnp.sum(columns * p[:, None], axis=0)
    terms = [as_column(columns[i], p) * p[i : i + 1] for i in range(len(p))]
    while len(terms) > 1:  # In pairs, so that the additions do not wait for one another.
        terms = [sum(terms[i + 1 : i + 2], terms[i]) for i in range(0, len(terms), 2)]
    return terms[0]


@_multiply_add.defjvp
def _product_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Differentiating term by term would be a hundred times slower.
    (weight, _, p), (d_weight, _, d_p) = primals, tangents
    n = _multiply_add(*primals) if p.ndim == 1 else _times(weight, p)
    return n, _times(d_weight, p) + _times(weight, d_p)
