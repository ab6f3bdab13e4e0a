"""Initializers whose scale ignores the layer: uniform ranges and normal distributions."""

from collections.abc import Mapping
from dataclasses import field
from types import MappingProxyType
from typing import Any

import jax
from jax import Array

from jaxnn._checks import positive_setting
from jaxnn._struct import STATIC
from jaxnn.initializers.initializer import Claims, Initializer, Layer, ShapeInitializer

# The pairing of ranges with papers is second-hand and unconfirmed, so each is named by its range.
_RANGE_SOURCES = {
    0.1: "Paola 1994; Gopal and Woodcock 1996; Lawrence et al. 1996; Bebis et al. 1997; "
    "Paola and Schowengerdt 1997; Staufer and Fischer 1997",
    0.15: "Vuurpijl 1998",
    0.25: "Gallagher and Downs 1997",
    0.3: "Rumelhart et al. 1986; Eberhart and Dobbins 1990",
    0.5: "Sietsma and Dow 1991; Huurneman et al. 1996; Partridge and Yates 1996",
}


class Uniform(ShapeInitializer):
    limit: float

    def __post_init__(self) -> None:
        vars(self)["limit"] = positive_setting("limit", self.limit)

    @property
    def name(self) -> str:
        return f"±{self.limit:g}"

    @property
    def formula(self) -> str:
        return f"W, b ~ U(-{self.limit:g}, {self.limit:g})"

    @property
    def source(self) -> str:
        return _RANGE_SOURCES.get(self.limit, "")

    @property
    def call(self) -> str:
        return f"uniform({self.limit!r})"

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.limit * jax.random.uniform(key, shape, dtype, -1, 1)

    def weight_claims(self, layer: Layer) -> Claims:
        return Claims((-self.limit, self.limit), mean=0, variance=self.limit**2 / 3)

    biases, bias_claims = weights, weight_claims


class Normal(ShapeInitializer):
    std: float
    author: str = field(default="", metadata=STATIC)

    def __post_init__(self) -> None:
        vars(self)["std"] = positive_setting("std", self.std)

    @property
    def name(self) -> str:
        return self.author.lower() or f"normal({self.std:g})"

    @property
    def formula(self) -> str:
        return f"W, b ~ N(0, {self.std:g}²)"

    @property
    def source(self) -> str:
        return self.author

    @property
    def call(self) -> str:
        return f"normal({self.std!r})"

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.std * jax.random.normal(key, shape, dtype)

    def weight_claims(self, layer: Layer) -> Claims:
        return Claims(mean=0, variance=self.std**2)

    biases, bias_claims = weights, weight_claims


def uniform(limit: float) -> Uniform:
    """Weights and biases from U(-limit, limit).

    Examples:
        >>> net, uniform = jaxnn.Dense(20, 20), jaxnn.initializers.uniform
        >>> starts = jax.vmap(lambda limit: net.init(0, uniform(limit)))(jnp.array([0.1, 0.5]))
        >>> print(abs(starts["weight"]).max(axis=(1, 2)).round(1))
        [0.1 0.5]
    """
    return Uniform(limit)


def normal(std: float) -> Normal:
    """Weights and biases from a normal distribution with mean 0 and standard deviation `std`."""
    return Normal(std)


def nielsen() -> Normal:
    """Weights and biases from N(0, 1), as in Nielsen's *Neural Networks and Deep Learning*."""
    return Normal(1.0, author="Nielsen")


LITERATURE: Mapping[str, Initializer] = MappingProxyType(
    {uniform(limit).name: uniform(limit) for limit in _RANGE_SOURCES}
)
"""The five uniform ranges of the literature, by name: ±0.1, ±0.15, ±0.25, ±0.3 and ±0.5."""
