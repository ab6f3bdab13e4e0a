"""Initializers made from the caller's own functions."""

from collections.abc import Callable
from dataclasses import astuple, field
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import positive_number, real_number
from jaxnn._struct import STATIC
from jaxnn.initializers.initializer import Claims, Layer, ShapeInitializer

DrawFunction: TypeAlias = Callable[[Array, tuple[int, ...], Any], Array]


class Custom(ShapeInitializer):
    weight_function: DrawFunction = field(metadata=STATIC)
    bias_function: DrawFunction | None = field(metadata=STATIC)
    label: str = field(metadata=STATIC)
    declared: tuple[Any, ...] = field(metadata=STATIC)

    @property
    def name(self) -> str:
        return self.label

    @property
    def is_built_in(self) -> bool:
        return False

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return jnp.asarray(self.weight_function(key, shape, dtype))

    def biases(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return jnp.asarray((self.bias_function or super().biases)(key, shape, dtype))

    def weight_claims(self, layer: Layer) -> Claims:
        fans = layer.in_size, layer.out_size
        return _checked(*(claim(*fans) if callable(claim) else claim for claim in self.declared))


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
    given = bounds, mean, variance
    fixed = astuple(_checked(*(None if callable(claim) else claim for claim in given)))
    declared = tuple(a if callable(a) else b for a, b in zip(given, fixed, strict=True))
    return Custom(weights, bias, name or _name_of(weights), declared)


def _checked(bounds: Any, mean: Any, variance: Any) -> Claims:
    if bounds is not None:
        if np.shape(bounds) != (2,) or not bounds[0] <= bounds[1]:
            raise ValueError(f"bounds must be a pair (low, high) in that order, got {bounds!r}.")
        bounds = float(bounds[0]), float(bounds[1])
    return Claims(
        bounds,
        None if mean is None else real_number("mean", mean),
        None if variance is None else positive_number("variance", variance, or_zero=True),
    )


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", "custom")
    # JAX's initializers are all closures named init. The function that made one says more.
    path = getattr(function, "__qualname__", name).split(".<locals>.")
    return str(path[-2] if name == "init" and len(path) > 1 else name)
