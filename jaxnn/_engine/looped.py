"""Wp + b inside a loop over time, where a small matrix product costs more than its arithmetic.

Written as multiply-adds, which are exact in every precision setting, a small layer is compiled
into the loop itself. benchmarks/simulation.py measures the effect.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxnn._engine.kernels import product
from jaxnn._numerics import Params, as_column
from jaxnn.networks._composite import Composite
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Block, Network, State, check_shapes

MANY_SEQUENCES = 8
TINY = 8
_MOST_TERMS = 128


def looped(net: Network, params: Params, batch: tuple[int, ...]) -> tuple[Network, Params]:
    """The same network and parameters, in the form that is quickest on columns of shape `batch`."""
    if type(net) is Dense:
        return _LoopedDense(net), _LaidOut.of(check_shapes(net, params), batch)
    if not isinstance(net, Composite):
        return net, params
    shares = zip(net.blocks, net.split_params(params), strict=True)
    blocks, laid_out = zip(*(looped(*share, batch) for share in shares), strict=True)
    return dataclasses.replace(net, blocks=blocks), net.join_params(laid_out)


class _LaidOut(NamedTuple):
    """A layer's parameters, laid out once before the loop."""

    weight: Array
    columns: Array | None
    bias: Array | None

    @classmethod
    def of(cls, params: Params, batch: tuple[int, ...]) -> "_LaidOut":
        weight, bias, columns = params["weight"], params.get("bias"), None
        if not batch or (max(weight.shape) <= TINY and math.prod(batch) >= MANY_SEQUENCES):
            # The barrier keeps the compiler from moving the transpose back into the loop.
            columns = lax.optimization_barrier(lax.stop_gradient(weight).T)
        # With a copy for each sequence, a gradient is summed once and not at every tick.
        if 1 in weight.shape:
            weight = _copies(weight, batch)
        return cls(weight, columns, None if bias is None else _copies(bias, batch))


class _LoopedDense(Block):
    layer: Dense

    has_params = True

    def __post_init__(self) -> None:
        self._normalize(in_size=self.layer.in_size, out_size=self.layer.out_size)

    def step(self, params: _LaidOut, state: State, p: Array) -> tuple[State, Array]:
        weight, columns, bias = params
        wp = _times(weight, p) if columns is None else _multiply_add(weight, columns, p)
        return state, self.layer.transfer.on_columns(wp if bias is None else wp + bias)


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
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=False)] + odd_one
    return terms[0]


@_multiply_add.defjvp
def _product_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Differentiating term by term would be a hundred times slower.
    (weight, _, p), (d_weight, _, d_p) = primals, tangents
    n = _multiply_add(*primals) if p.ndim == 1 else _times(weight, p)
    return n, _times(d_weight, p) + _times(weight, d_p)
