"""MATLAB's `trainrp`, which differs from `optax.rprop` in more than its first step size."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxnn._numerics import Params


def trainrp(
    delta0: float = 0.07, delt_inc: float = 1.2, delt_dec: float = 0.5, deltamax: float = 50.0
) -> optax.GradientTransformation:
    """Resilient backpropagation, for `Optax(matlab.trainrp)`, with MATLAB's names and defaults.

    Each weight moves against its gradient's sign, by a step of its own. That starts at `delta0`,
    grows by `delt_inc` up to `deltamax` while the sign holds, and shrinks by `delt_dec` otherwise.
    """

    def init(params: Params) -> tuple[Params, Params]:
        return optax.tree.full_like(params, delta0), optax.tree.zeros_like(params)

    def resized(delta: Array, sign: Array, last_sign: Array) -> Array:
        factor = jnp.select([sign * last_sign > 0, sign * last_sign < 0], [delt_inc, delt_dec], 1)
        return jnp.minimum(delta * factor, deltamax).astype(delta.dtype)

    def update(gradient: Params, state: Params, params: Params = None) -> tuple[Params, Params]:
        signs = jax.tree.map(jnp.sign, gradient)
        deltas = jax.tree.map(resized, state[0], signs, state[1])
        return jax.tree.map(lambda delta, sign: -delta * sign, deltas, signs), (deltas, signs)

    return optax.GradientTransformation(init, update)
