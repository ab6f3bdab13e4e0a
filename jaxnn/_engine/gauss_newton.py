"""The normal equations of any problem, summed part by part so that J is never whole."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxnn._engine.layered import is_layered, layered_equations
from jaxnn._engine.through_time import sensitive_size, simulate_with_jacobian
from jaxnn._numerics import Params, ceil_div
from jaxnn.networks.network import state_columns
from jaxnn.trainers._normal_equations import NormalEquations, from_jacobian, sum_over_mean
from jaxnn.training.problem import Problem

_RESIDUALS_AT_ONCE = 1024
_RECORDS_AT_ONCE = 32


def normal_equations(problem: Problem, params: Params) -> NormalEquations:
    """What `plain_normal_equations` gives, by the quickest route that suits the network."""
    return _means(problem, params).times(sum_over_mean(problem))


def _means(problem: Problem, params: Params) -> NormalEquations:
    if problem.net.is_dynamic:
        return problem.average(lambda part: _through_time(part, params), _RECORDS_AT_ONCE)
    if is_layered(problem.net):
        return layered_equations(problem, params)
    rows = max(1, _RESIDUALS_AT_ONCE // problem.net.out_size)
    return problem.average(lambda part: _example_by_example(part, params), rows)


def _example_by_example(problem: Problem, params: Params) -> NormalEquations:
    net = problem.net

    def row(x: Array) -> Array:
        derivatives = jax.jacrev(lambda p: net.step_columns(p, net.initial_state(), x)[1])(params)
        return jax.vmap(lambda tree: ravel_pytree(tree)[0])(derivatives)

    return from_jacobian(problem, problem.outputs(params), jax.vmap(row, out_axes=1)(problem.x))


def _through_time(problem: Problem, params: Params) -> NormalEquations:
    net, dtype, size = problem.net, problem.x.dtype, problem.net.parameter_count
    most_ticks = max(1, _RESIDUALS_AT_ONCE // (problem.rows * net.out_size))
    count = ceil_div(problem.ticks, most_ticks)
    length = ceil_div(problem.ticks, count)

    def stretches(values: Array, mode: str) -> Array:
        padding = [(0, 0), (0, count * length - problem.ticks)] + [(0, 0)] * (values.ndim - 2)
        padded = jnp.pad(values, padding, mode)
        return padded.reshape(problem.rows, count, length, *values.shape[2:]).swapaxes(0, 1)

    def add(carry: Any, stretch: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (state, z, total), (x, y, weight) = carry, stretch
        state, z, outputs, jacobian = simulate_with_jacobian(net, params, state, z, x.T)
        # Nothing that overflows in a record's padding may reach the sums.
        counted = (weight.T > 0)[None]
        outputs, jacobian = (
            jnp.where(counted, outputs, 0),
            jnp.where(counted[..., None], jacobian, 0),
        )
        part = from_jacobian(problem.replace(x=x, y=y, weight=weight), outputs, jacobian)
        return (state, z, jax.tree.map(jnp.add, total, part)), None

    data = (
        stretches(problem.x, "edge"),
        stretches(problem.y, "edge"),
        stretches(problem.shares(), "constant"),
    )
    state = state_columns(net, problem.state, (problem.rows,), dtype)
    z = jnp.zeros((problem.rows, sensitive_size(net), size), dtype)
    zero = NormalEquations(*(jnp.zeros((size,) * rank, dtype) for rank in range(3)))
    return lax.scan(add, (state, z, zero), data)[0][2]
