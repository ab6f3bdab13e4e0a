"""Layers of neurons."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxnn._checks import whole_number
from jaxnn._engine.kernels import product
from jaxnn._engine.programs import jit_per_network
from jaxnn._numerics import Params, as_column, default_float
from jaxnn.initializers.initializer import Initializer, Layer
from jaxnn.networks.network import Block, Network, State, check_shapes, check_width
from jaxnn.transfer import Transfer, as_transfer


class Dense(Block):
    """A layer of neurons, a = f(Wp + b), with parameters {"weight": (out, in), "bias": (out,)}.

    Attributes:
        in_size: The number of inputs.
        out_size: The number of neurons.
        transfer: The function f: a name from `jaxnn.transfer`, or your own.
        bias: Whether there is a bias.
        recurrent: Marks a square layer on a feedback path, for `initializers.spectral_radius`.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 2.

    Examples:
        >>> layer = jaxnn.Dense(2, 1, "poslin")
        >>> print(layer.apply({"weight": [[3, 2]], "bias": [1.5]}, [-5, 8]))
        [2.5]
    """

    in_size: int
    out_size: int
    transfer: Any = "linear"
    bias: bool = dataclasses.field(default=True, kw_only=True)
    recurrent: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self._normalize(
            in_size=whole_number("in_size", self.in_size),
            out_size=whole_number("out_size", self.out_size),
            transfer=as_transfer(self.transfer),
        )
        if self.recurrent and self.in_size != self.out_size:
            raise ValueError(f"A recurrent layer must be square, got {self.outline()[0]}.")

    def step(self, params: Params, state: State, p: Array) -> tuple[State, Array]:
        """a = f(Wp + b). Hagan et al., chapter 2."""
        n = self.net_input(params, p)
        return state, self.transfer.on_columns(n)

    def net_input(self, params: Params, p: Array) -> Array:
        """n = Wp + b, for a column p of each example."""
        params = check_shapes(self, params)
        wp = product(params["weight"], p)
        return wp + as_column(params["bias"], wp) if self.bias else wp

    def draw(self, key: Array, initializer: Initializer) -> Params:
        layer = Layer(self.in_size, self.out_size, self.transfer, self.recurrent)
        if initializer.uses_inputs and initializer.inputs is not None:
            check_width("initializer.inputs", initializer.inputs, self)
        # The caller's own rule runs as written, since compiling would freeze its side effects.
        compiled = initializer.is_built_in and initializer.inputs is None
        weight, bias = _draw(layer, key, initializer) if compiled else initializer.draw(key, layer)
        params = {"weight": weight, "bias": bias} if self.bias else {"weight": weight}
        check_shapes(self, params, "The initializer's draw")
        return {name: jnp.asarray(value, default_float()) for name, value in params.items()}

    def outline(self) -> list[str]:
        return [f"{super().outline()[0]}, {self.transfer}{'' if self.bias else ', no bias'}"]

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        return frozenset([self.transfer])

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        bias = {"bias": (self.out_size,)} if self.bias else {}
        return {"weight": (self.out_size, self.in_size), **bias}


@jit_per_network
def _draw(layer: Layer, key: Array, initializer: Initializer) -> tuple[Array, Array]:
    return initializer.draw(key, layer)


class Activation(Block):
    """A transfer function on its own, a = f(n), with nothing to train."""

    size: int
    transfer: Any

    def __post_init__(self) -> None:
        size = whole_number("size", self.size)
        self._normalize(size=size, in_size=size, out_size=size, transfer=as_transfer(self.transfer))

    def step(self, params: Params, state: State, n: Array) -> tuple[State, Array]:
        return state, self.transfer.on_columns(n)

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        return frozenset([self.transfer])

    def outline(self) -> list[str]:
        return [f"Activation {self.size}, {self.transfer}"]


def short_name(net: Network) -> str:
    """A label such as "36-16-6 tansig/purelin"."""
    layers = list(net.primitives())
    if not all(isinstance(layer, Dense) for layer in layers):
        return f"{net.outline()[0]} ({net.parameter_count:,} parameters)"
    sizes = [net.in_size, *(layer.out_size for layer in layers)]
    transfers = dict.fromkeys(str(vars(layer)["transfer"]) for layer in layers)
    return f"{'-'.join(map(str, sizes))} {'/'.join(transfers)}"
