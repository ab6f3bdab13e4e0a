"""The normal equations of a problem, from its plain Jacobian.

This is their definition. `_engine.gauss_newton` reaches the same numbers without ever holding J.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxnn._engine.kernels import positive_root, product
from jaxnn._numerics import Params
from jaxnn.losses import Loss
from jaxnn.training.problem import Problem


class NormalEquations(NamedTuple):
    """eᵀe, Jᵀe and JᵀJ, for the errors e and their Jacobian J = ∂e/∂w.

    For a loss other than squares: its sum, half its gradient and half its Gauss-Newton matrix.
    """

    ete: Array
    jte: Array
    jtj: Array

    def times(self, factor: Array | float) -> Self:
        return jax.tree.map(lambda term: factor * term, self)


def plain_normal_equations(problem: Problem, params: Params) -> NormalEquations:
    """From the derivative of every output by every parameter."""
    w, unravel = ravel_pytree(params)
    jacobian = jax.jacfwd(lambda w: problem.outputs(unravel(w)))(w)
    return from_jacobian(problem, problem.outputs(params), jacobian).times(sum_over_mean(problem))


def from_jacobian(problem: Problem, outputs: Array, jacobian: Array) -> NormalEquations:
    """From outputs (out, ...) and their Jacobian (out, ..., parameters), as means over samples."""
    cost, slope, root = at_outputs(problem, outputs)
    j = sum(root[:, k, ..., None] * jacobian[k][None] for k in range(len(outputs)))
    j = jnp.reshape(j, (-1, jacobian.shape[-1]))
    (gradient,) = product(slope.reshape(1, -1), jacobian.reshape(j.shape))
    return NormalEquations(cost, gradient / 2, product(j.T, j) / 2)


def sum_over_mean(problem: Problem) -> Array | float:
    """eᵀe, or the summed loss, divided by the problem's cost."""
    to_squares = problem.loss.to_squares
    return (to_squares(problem.net.out_size) if to_squares else 1) * problem.samples


def at_outputs(problem: Problem, outputs: Array) -> tuple[Array, Array, Array]:
    """The cost, its gradient (out, ...), and a root R (out, out, ...) of each sample's Hessian."""
    cost, slope = jax.value_and_grad(problem.cost_of)(outputs)
    root = _curvature_root(problem.loss, outputs, problem.y.T)
    share = 1 / outputs[0].size if problem.weight is None else problem.weight.T
    scale = jnp.broadcast_to(jnp.sqrt(share), root.shape)
    return cost, slope, jnp.where(scale > 0, root * scale, 0)  # A masked root may be NaN.


def _curvature_root(loss: Loss, a: Array, t: Array) -> Array:
    """R with RᵀR = ∂²loss/∂a², for each column."""
    if a.ndim > 1:
        return jax.vmap(lambda a, t: _curvature_root(loss, a, t), -1, -1)(a, t)
    if loss.curvature_root:
        return loss.curvature_root(a, t)
    return positive_root(jax.hessian(loss.on_columns)(a, t))
