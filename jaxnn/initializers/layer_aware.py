"""Initializers that look beyond a shape: at the layer's place, its inputs or its eigenvalues."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxnn._checks import positive_setting
from jaxnn._engine.kernels import product
from jaxnn._numerics import as_column, default_float
from jaxnn.initializers.fan_scaled import glorot, orthogonal
from jaxnn.initializers.fixed_scale import uniform
from jaxnn.initializers.initializer import ALL_ZERO, Claims, Initializer, Layer


class NguyenWidrow(Initializer):
    uses_inputs = True
    name = "nguyen_widrow"
    formula = "hidden rows of length β = 0.7·m^(1/n), b ~ U(-β, β); outputs ~ U(-0.5, 0.5)"
    source = "Nguyen and Widrow 1990"
    call = "nguyen_widrow()"

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        if not self.hidden:
            return uniform(0.5).draw(key, layer)
        n, m, beta = layer.in_size, layer.out_size, _row_length(layer)
        direction_key, bias_key = jax.random.split(key)
        direction = jax.random.normal(direction_key, (m, n), default_float())
        weight = beta * direction / jnp.linalg.norm(direction, axis=1, keepdims=True)
        bias = jax.random.uniform(bias_key, (m,), default_float(), -beta, beta)
        if self.inputs is None:
            return weight, bias
        # The rule assumes inputs in [-1, 1], so the map from their real range goes into W and b.
        low, high = self.inputs.min(axis=0), self.inputs.max(axis=0)
        weight = (weight.T / as_column(jnp.where(high > low, (high - low) / 2, 1), weight)).T
        return weight, bias - product(weight, (high + low) / 2)

    def weight_claims(self, layer: Layer) -> Claims:
        if not self.hidden:
            return uniform(0.5).weight_claims(layer)
        if self.inputs is not None:
            return Claims(mean=0)
        beta = _row_length(layer)
        return Claims((-beta, beta), mean=0, variance=beta**2 / layer.in_size)

    def bias_claims(self, layer: Layer) -> Claims:
        if self.hidden and self.inputs is not None:
            return Claims(mean=0)
        return uniform(_row_length(layer) if self.hidden else 0.5).bias_claims(layer)


def _row_length(layer: Layer) -> float:
    return float(0.7 * layer.out_size ** (1 / layer.in_size))


class LSUV(Initializer):
    uses_inputs = True
    name = "lsuv"
    formula = "W orthogonal, divided by the standard deviation of its net input; b = 0"
    source = "Mishkin and Matas 2016"
    call = "lsuv()"

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        if self.inputs is None:
            raise ValueError(
                "lsuv needs the training inputs: call net.init(key, lsuv(), inputs=x)."
            )
        weight, bias = orthogonal().draw(key, layer)
        deviation = jnp.std(product(weight, self.inputs.T))
        return weight / jnp.where(deviation > 0, deviation, 1), bias

    def weight_claims(self, layer: Layer) -> Claims:
        return Claims(mean=0)

    def bias_claims(self, layer: Layer) -> Claims:
        return ALL_ZERO


class SpectralRadius(Initializer):
    radius: float

    source = "Jaeger 2001"

    def __post_init__(self) -> None:
        vars(self)["radius"] = positive_setting("radius", self.radius)

    @property
    def name(self) -> str:
        return f"spectral_radius({self.radius:g})"

    @property
    def formula(self) -> str:
        return f"Glorot, with recurrent W scaled to a largest |eigenvalue| of {self.radius:g}"

    @property
    def call(self) -> str:
        return f"spectral_radius({self.radius!r})"

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        weight, bias = glorot().draw(key, layer)
        if layer.recurrent:
            weight = self.radius * weight / largest_eigenvalue(weight)
        return weight, bias

    def weight_claims(self, layer: Layer) -> Claims:
        return Claims(mean=0) if layer.recurrent else glorot().weight_claims(layer)

    def bias_claims(self, layer: Layer) -> Claims:
        return ALL_ZERO


def largest_eigenvalue(matrix: Array) -> Array:
    """The spectral radius, by Gelfand's formula ρ = lim ‖Aᵏ‖^(1/k) with k = 2²⁴.

    Repeated squaring needs only products, whereas `eigvals` does not run on every accelerator.
    """

    def square(power: Array, exponent: Array) -> tuple[Array, Array]:
        norm = jnp.linalg.norm(power)
        unit = power / jnp.where(norm > 0, norm, 1)
        return product(unit, unit), jnp.log(norm) * exponent

    _, logs = lax.scan(square, matrix, 0.5 ** jnp.arange(25, dtype=matrix.dtype))
    return jnp.exp(logs.sum())


def nguyen_widrow() -> NguyenWidrow:
    """Spread the hidden units' active regions over the range of the inputs.

    Without inputs, that range is taken to be [-1, 1].
    """
    return NguyenWidrow()


def lsuv() -> LSUV:
    """Layer-sequential unit variance: each layer's net input has variance 1 on the inputs."""
    return LSUV()


def spectral_radius(radius: float = 0.9) -> SpectralRadius:
    """Glorot's rule, with each recurrent matrix scaled to a largest |eigenvalue| of `radius`."""
    return SpectralRadius(radius)
