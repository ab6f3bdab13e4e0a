"""What a network of any kind asks of its initializer, and which parameters come of it."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxnn._numerics import default_float
from jaxnn._struct import STATIC
from jaxnn.initializers.initializer import Layer, ShapeInitializer
from jaxnn.networks.network import Network


def take_census(
    net: Network, inputs: np.ndarray | None, hidden: bool
) -> tuple[list[tuple[Layer, bool]], list[bool]]:
    """Start `net` from two rules that differ only in their weights.

    Returns:
        The layers that it asks for, each with whether it is hidden; and for each array of its
        parameters, whether the rule's weights reach it.
    """
    asked: list[tuple[Layer, bool]] = []
    rules = (_Teller(asked.append, np.array(n), inputs=inputs, hidden=hidden) for n in (0, 1))
    first, second = (jax.tree.leaves(net.init(jax.random.key(0), rule)) for rule in rules)
    reached = [
        not np.array_equal(*pair, equal_nan=True) for pair in zip(first, second, strict=True)
    ]
    return list(dict.fromkeys(asked)), reached


class _Teller(ShapeInitializer):
    """Tells of each layer. A layer holds no arrays, so it gets out of any `jit` or `vmap`."""

    tell: Callable[[tuple[Layer, bool]], None] = field(metadata=STATIC)
    variant: np.ndarray

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        self.tell((layer, self.hidden))
        weight = self._noise(key, (layer.out_size, layer.in_size), default_float())
        return weight, self.biases(key, (layer.out_size,), default_float())

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        if len(shape) == 2:
            self.tell((Layer(shape[0], shape[1]), self.hidden))
        return self._noise(key, shape, dtype)

    def _noise(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return jax.random.normal(jax.random.fold_in(key, self.variant), shape, dtype)
