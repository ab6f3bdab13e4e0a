"""The slope and curvature of a problem's cost with respect to the network's outputs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxnn import losses
from jaxnn.losses import Loss
from jaxnn.numerics import as_column, factorization, product
from jaxnn.training.problem import Problem


class Quadratic(NamedTuple):
    """cost(w + d) ≈ cost + gradientᵀd + ½ dᵀ·hessian·d, with the Gauss-Newton matrix as hessian."""

    cost: Array
    gradient: Array
    hessian: Any


def at_outputs(problem: Problem, outputs: Array) -> tuple[Array, Array, Array]:
    """The cost, its gradient (out, ...), and a root R (out, out, ...) of each sample's Hessian."""
    cost, slope = jax.value_and_grad(problem.cost_of)(outputs)
    share = 1 / outputs[0].size if problem.weight is None else problem.weight.T
    root = _hessian_root(problem.loss, outputs, problem.y.T)
    scale = jnp.broadcast_to(jnp.sqrt(share), root.shape)
    return cost, slope, jnp.where(scale > 0, root * scale, 0)  # A masked root may be NaN.


def from_jacobian(problem: Problem, outputs: Array, jacobian: Array) -> Quadratic:
    """The quadratic model from outputs (out, ...) and their Jacobian (out, ..., parameters)."""
    cost, slope, root = at_outputs(problem, outputs)
    rows: Any = sum(root[:, k, ..., None] * jacobian[k][None] for k in range(len(outputs)))
    rows = rows.reshape(-1, rows.shape[-1])
    (gradient,) = product(slope.reshape(1, -1), jacobian.reshape(rows.shape))
    return Quadratic(cost, gradient, product(rows.T, rows))


def _hessian_root(loss: Loss, a: Array, t: Array) -> Array:
    """R with RᵀR = ∂²loss/∂a², for each column."""
    size = len(a)
    identity = as_column(jnp.eye(size, dtype=a.dtype), a[None])
    if loss in (losses.mse, losses.quadratic):
        return identity * jnp.full_like(a, (2 / size if loss == losses.mse else 1) ** 0.5)[None]
    if loss == losses.cross_entropy and size > 1:
        p = jax.nn.softmax(a, axis=0)
        return jnp.sqrt(p)[:, None] * (identity - p[None])
    if loss in (losses.cross_entropy, losses.binary_cross_entropy):
        return identity * jnp.sqrt(jax.nn.sigmoid(a) * jax.nn.sigmoid(-a))[None]

    def of_own_loss(a: Array, t: Array) -> Array:
        values, vectors = factorization(lambda matrix: tuple(jnp.linalg.eigh(matrix)))(
            jax.hessian(loss.per_example)(a, t)
        )
        return jnp.sqrt(jnp.maximum(values, 0))[:, None] * vectors.T

    roots = jax.vmap(of_own_loss, -1, -1)(a.reshape(size, -1), t.reshape(size, -1))
    return roots.reshape(size, *a.shape)
