"""The Gauss-Newton matrix of a static network of `Dense` layers, without forming its Jacobian.

An output's derivative by the weight Wᵢₖ is δᵢ·pₖ: the neuron's sensitivity times the input. So

    H[Wᵢₖ, Wⱼₗ] = Σ over examples of (Σ over outputs of δᵢ δⱼ) · (pₖ pₗ),

one product of a table of δ pairs with a table of p pairs. The outputs are summed before that
product, and within a layer both tables are symmetric: a quarter of the work of JᵀJ for one output,
and less for several.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxnn._engine.kernels import product
from jaxnn._engine.probes import Reading, probed
from jaxnn._numerics import Params
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Block, Network, State
from jaxnn.trainers._normal_equations import NormalEquations, at_outputs
from jaxnn.training.problem import Problem

_NUMBERS_AT_ONCE = 2**19


def is_layered(net: Network) -> bool:
    """Whether `net` is static, and only its `Dense` layers have parameters."""
    return not net.is_dynamic and all(
        type(block) is Dense or (isinstance(block, Block) and not block.has_params)
        for block in net.primitives()
    )


def layered_equations(problem: Problem, params: Params) -> NormalEquations:
    """The normal equations as means over the samples, for a network that `is_layered`."""
    whole = Chain([problem.net])
    net, params = probed(whole, Dense), whole.join_params([params])
    layers = [block for block in whole.primitives() if isinstance(block, Dense)]
    pairs = list(itertools.combinations_with_replacement(range(len(layers)), 2))

    def tables(part: Problem) -> tuple[Array, Array, list[Array]]:
        def run(params: Params, nudges: State) -> tuple[Array, State]:
            return net.step_columns(params, tuple(Reading(None, n) for n in nudges), part.x.T)[::-1]

        nudges = tuple(jnp.zeros((layer.out_size, part.rows), part.x.dtype) for layer in layers)
        outputs, backpropagate, readings = jax.vjp(run, params, nudges, has_aux=True)
        cost, slope, root = at_outputs(part, outputs)
        # Without the barrier, XLA would transpose δ again for every row of the tables.
        deltas = lax.optimization_barrier(jax.vmap(backpropagate)(root)[1])
        ones = jnp.ones_like(outputs[:1])  # A bias is a weight on a constant input.
        inputs = [
            (jnp.concatenate([p, ones]) if layer.bias else p)[None]
            for layer, (p, _) in zip(layers, readings, strict=True)
        ]
        blocks = [_block(deltas, inputs, a, b) for a, b in pairs]
        return cost, ravel_pytree(backpropagate(slope)[0])[0], blocks

    widest = max(max(layer.in_size, layer.out_size) for layer in layers) + 1
    rows = int(np.clip(_NUMBERS_AT_ONCE // widest**2, 256, 2048))
    cost, gradient, blocks = problem.average(tables, rows)
    grid = {}
    for (a, b), block in zip(pairs, blocks, strict=True):
        grid[a, b] = _spread(block, layers[a], layers[b], a == b)
        grid[b, a] = grid[a, b] if a == b else grid[a, b].T
    order = range(len(layers))
    matrix = jnp.block([[grid[a, b] for b in order] for a in order])
    return NormalEquations(cost, gradient / 2, matrix / 2)


def _block(deltas: list[Array], inputs: list[Array], a: int, b: int) -> Array:
    """(δ pairs, p pairs) for the layers a and b."""
    weights, (p,) = _pairs(deltas, a, b), inputs[a]
    if a == b and len(weights) == 1:  # A lone neuron has no use for a table of its inputs.
        return product(weights * p, p.T)[np.triu_indices(len(p))][None]
    return product(weights, _pairs(inputs, a, b).T)


def _pairs(signals: list[Array], a: int, b: int) -> Array:
    """Σ over the first axis of uᵢ·vⱼ, a row for each pair; within one layer, only for i ≤ j."""
    u, v = signals[a], signals[b]
    if a == b:
        i, j = np.triu_indices(u.shape[1])
        return functools.reduce(jnp.add, (each[i] * each[j] for each in u))
    outer = functools.reduce(jnp.add, (s[:, None] * t[None] for s, t in zip(u, v, strict=True)))
    return outer.reshape(-1, outer.shape[-1])


def _spread(block: Array, first: Dense, second: Dense, same: bool) -> Array:
    """From (δ pairs, p pairs) to (parameters of the first layer, those of the second)."""
    n, m = first.in_size, second.in_size
    units = _pair_numbers(first.out_size, second.out_size, same)
    inputs = _pair_numbers(n + first.bias, m + second.bias, same)
    full = block[:, inputs][units].transpose(0, 2, 1, 3)

    def flatten(values: Array, size: int, axis: int) -> Array:
        # A layer's parameters are flattened as its biases, then its weights row by row.
        weights, biases = jnp.split(values, [size], axis + 1)
        merged = (*values.shape[:axis], -1, *values.shape[axis + 2 :])
        return jnp.concatenate([v.reshape(merged) for v in (biases, weights) if v.size], axis)

    return flatten(flatten(full, m, 2), n, 0)


def _pair_numbers(rows: int, columns: int, same: bool) -> np.ndarray:
    if not same:
        return np.arange(rows * columns).reshape(rows, columns)
    numbers = np.zeros((rows, rows), int)
    numbers[np.triu_indices(rows)] = np.arange(rows * (rows + 1) // 2)
    return np.maximum(numbers, numbers.T)
