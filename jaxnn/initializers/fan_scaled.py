"""Initializers that scale with the layer's size. The draws are JAX's, and biases start at zero."""

import math
from dataclasses import field
from typing import Any, Literal

import jax
from jax import Array

from jaxnn._checks import choose, positive_setting
from jaxnn._struct import STATIC
from jaxnn.initializers.initializer import ALL_ZERO, Claims, Layer, ShapeInitializer

_DISTRIBUTIONS: dict[str, Literal["uniform", "normal"]] = {"uniform": "uniform", "normal": "normal"}


class VarianceScaling(ShapeInitializer):
    rule: str = field(metadata=STATIC)
    gain: float = field(metadata=STATIC)
    fan: Literal["fan_in", "fan_avg"] = field(metadata=STATIC)
    distribution: Literal["uniform", "normal"] = field(metadata=STATIC)
    paper: str = field(repr=False, metadata=STATIC)

    def __post_init__(self) -> None:
        choose("distribution", self.distribution, _DISTRIBUTIONS)

    @property
    def name(self) -> str:
        return f"{self.rule}_{self.distribution}"

    @property
    def formula(self) -> str:
        variance = f"{self.gain:g}/n" if self.fan == "fan_in" else f"{2 * self.gain:g}/(n + m)"
        return f"W {self.distribution} with variance {variance}, b = 0"

    @property
    def source(self) -> str:
        return self.paper

    @property
    def call(self) -> str:
        return f"{self.rule}({self.distribution!r})"

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        draw = jax.nn.initializers.variance_scaling(self.gain, self.fan, self.distribution)
        return draw(key, shape, dtype)

    def weight_claims(self, layer: Layer) -> Claims:
        fan = layer.in_size if self.fan == "fan_in" else (layer.in_size + layer.out_size) / 2
        limit = math.sqrt(3 * self.gain / fan)
        bounds = (-limit, limit) if self.distribution == "uniform" else None
        return Claims(bounds, mean=0, variance=self.gain / fan)

    def bias_claims(self, layer: Layer) -> Claims:
        return ALL_ZERO


class Orthogonal(ShapeInitializer):
    gain: float

    source = "Saxe et al. 2014"

    def __post_init__(self) -> None:
        vars(self)["gain"] = positive_setting("gain", self.gain)

    @property
    def name(self) -> str:
        return "orthogonal" if self.gain == 1 else f"orthogonal({self.gain:g})"

    @property
    def formula(self) -> str:
        return f"W = {self.gain:g}·Q with orthonormal rows or columns, b = 0"

    @property
    def call(self) -> str:
        return f"orthogonal({self.gain!r})"

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.gain * jax.nn.initializers.orthogonal()(key, shape, dtype)

    def weight_claims(self, layer: Layer) -> Claims:
        variance = self.gain**2 / max(layer.in_size, layer.out_size)
        return Claims((-self.gain, self.gain), mean=0, variance=variance)

    def bias_claims(self, layer: Layer) -> Claims:
        return ALL_ZERO


def lecun(distribution: Literal["uniform", "normal"] = "normal") -> VarianceScaling:
    """Weights of variance 1/n, for n inputs."""
    return VarianceScaling("lecun", 1.0, "fan_in", distribution, "LeCun et al. 1998")


def glorot(distribution: Literal["uniform", "normal"] = "uniform") -> VarianceScaling:
    """Weights of variance 2/(n + m), for n inputs and m units. This is the default."""
    return VarianceScaling("glorot", 1.0, "fan_avg", distribution, "Glorot and Bengio 2010")


def he(distribution: Literal["uniform", "normal"] = "normal") -> VarianceScaling:
    """Weights of variance 2/n, for n inputs: the scale that suits ReLU."""
    return VarianceScaling("he", 2.0, "fan_in", distribution, "He et al. 2015")


def orthogonal(gain: float = 1.0) -> Orthogonal:
    """A random orthogonal matrix times `gain`."""
    return Orthogonal(gain)
