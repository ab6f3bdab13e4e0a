"""A layer of Gaussian radial-basis neurons, whose centres start from the data."""

import jax.numpy as jnp
from jax import Array

from jaxnn._checks import whole_number
from jaxnn._engine.kernels import squared_distances
from jaxnn._engine.programs import jit_per_network
from jaxnn._numerics import Params, as_column, default_float
from jaxnn.initializers._centres import centres_and_widths
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks.network import Block, State, check_shapes
from jaxnn.transfer import Transfer, radbas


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
        params = check_shapes(self, params)
        squares = squared_distances(params["centre"], p)
        return state, jnp.exp(-squares / (2 * as_column(params["width"], squares) ** 2))

    def draw(self, key: Array, initializer: Initializer) -> Params:
        inputs = initializer.inputs
        return _start(self, key, None if inputs is None else jnp.asarray(inputs, default_float()))

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        return frozenset([radbas])

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {"centre": (self.out_size, self.in_size), "width": (self.out_size,)}


@jit_per_network
def _start(layer: Radial, key: Array, x: Array | None) -> Params:
    centres, widths = centres_and_widths(key, x, layer.in_size, layer.out_size)
    return {"centre": centres, "width": widths}
