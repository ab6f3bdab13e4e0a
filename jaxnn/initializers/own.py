"""Initializers made from the caller's own functions."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array

from jaxnn.initializers.protocol import Claims, Layer, ShapeInitializer
from jaxnn.records import STATIC

DrawFunction: TypeAlias = Callable[[Array, tuple[int, ...], Any], Array]


class Custom(ShapeInitializer):
    weight_function: DrawFunction = field(metadata=STATIC)
    bias_function: DrawFunction | None = field(metadata=STATIC)
    label: str = field(metadata=STATIC)
    declared: tuple[Any, Any, Any] = field(metadata=STATIC)

    @property
    def name(self) -> str:
        return self.label

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return jnp.asarray(self.weight_function(key, shape, dtype))

    def biases(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return jnp.asarray((self.bias_function or super().biases)(key, shape, dtype))

    def weight_claims(self, layer: Layer) -> Claims:
        fans = layer.in_size, layer.out_size
        return Claims(*(claim(*fans) if callable(claim) else claim for claim in self.declared))


def custom(
    weights: DrawFunction,
    bias: DrawFunction | None = None,
    *,
    name: str | None = None,
    bounds: tuple[float, float] | Callable[[int, int], tuple[float, float]] | None = None,
    mean: float | Callable[[int, int], float] | None = None,
    variance: float | Callable[[int, int], float] | None = None,
) -> Custom:
    """An initializer from JAX functions `(key, shape, dtype)`.

    Args:
        weights: Called with the shape (in, out), as JAX's initializers are.
        bias: Called with the shape (out,). Biases are zero without it.
        name: The label in tables; by default the function's name.
        bounds: The weights' (low, high), for `check_initializer` to hold them to. Like `mean`
            and `variance`, it may be a function of (fan_in, fan_out).
        mean: The weights' mean.
        variance: The weights' variance.
    """
    if not callable(weights) or not (bias is None or callable(bias)):
        raise TypeError("weights and bias must be functions of (key, shape, dtype).")
    limits = bounds if bounds is None or callable(bounds) else tuple(bounds)
    label = name or str(getattr(weights, "__name__", "custom"))
    return Custom(weights, bias, label, (limits, mean, variance))
