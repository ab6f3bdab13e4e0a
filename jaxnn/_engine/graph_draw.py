"""Starting weights for a neuron graph, from initializers that think in layers.

Neurons with the same sources and the same activation function are drawn as one layer. So a
layered graph starts as an `mlp` would, and elsewhere each neuron is scaled by its own fan-in.
"""

import collections
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._engine.programs import round_up
from jaxnn._engine.topology import Topology, Update
from jaxnn._numerics import ceil_div, default_float
from jaxnn.initializers.initializer import Initializer, Layer
from jaxnn.initializers.layer_aware import SpectralRadius, largest_eigenvalue
from jaxnn.transfer import Transfer, purelin

_MOST_SHAPES = 16
_MOST_ROUNDS = 32
_MOST_SIGNALS = 2**22
_MOST_DENSE = 512


class _Layers(NamedTuple):
    """Layers of one shape. Numbers past the last neuron or edge are padding."""

    shape: Layer
    hidden: bool
    sources: np.ndarray  # (layers, in)
    neurons: np.ndarray  # (layers, out)
    edges: np.ndarray  # (layers, out, in)


def draw_graph(
    graph: Topology, key: Array, initializer: Initializer, update: Update, synchronous: bool
) -> tuple[Array, Array]:
    """A weight for each edge and a threshold for each neuron, inputs included.

    `update` takes every neuron one step on.
    """
    draw = functools.partial(_draw, graph, _as_layers(graph), key, initializer)
    if not initializer.uses_inputs or initializer.inputs is None:
        weight, threshold = draw(None)
        if isinstance(initializer, SpectralRadius) and graph.on_cycle.any():
            scale = initializer.radius / _spectral_radius(graph, weight)
            weight = weight * jnp.where(graph.on_cycle, scale, 1)
        return weight, threshold

    # Noise stands in for the activations at first. Each round draws again with the same key and
    # updates every neuron once, which takes the data one level further.
    stride = ceil_div(len(initializer.inputs), max(64, _MOST_SIGNALS // len(graph.source)))
    x = jnp.asarray(initializer.inputs, default_float())[::stride].T
    noise = jax.random.uniform(key, (len(graph.units), x.shape[1]), x.dtype, -1, 1)

    def one_round(_: Any, carry: Any) -> Any:
        drawn = draw(carry[1])
        return drawn, update(*drawn, carry[1]).at[: graph.in_size].set(x)

    rounds = _MOST_ROUNDS if synchronous else min(len(graph.levels), _MOST_ROUNDS)
    nothing = jnp.zeros(len(graph.source), x.dtype), jnp.zeros(graph.size, x.dtype)
    return lax.fori_loop(0, rounds, one_round, (nothing, jnp.concatenate([x, noise])))[0]


def _draw(
    graph: Topology, batches: list[_Layers], key: Array, initializer: Initializer, a: Array | None
) -> tuple[Array, Array]:
    keys = jax.random.split(key, graph.size)
    weights, biases = [], []
    for layers in batches:

        def one(key: Array, sources: Any, layers: _Layers = layers) -> tuple[Array, Array]:
            inputs = None if a is None else a.at[sources].get(mode="fill", fill_value=0).T
            here = initializer.replace(inputs=inputs, hidden=initializer.hidden or layers.hidden)
            return here.draw(key, layers.shape)

        weight, bias = jax.vmap(one)(keys[layers.neurons[:, 0]], layers.sources)
        if (weight.shape, bias.shape) != (layers.edges.shape, layers.neurons.shape):
            raise ValueError(
                f"The initializer's draw must have the shapes {layers.edges.shape[1:]} and "
                f"{layers.neurons.shape[1:]}, got {weight.shape[1:]} and {bias.shape[1:]}."
            )
        weights.append(weight)
        biases.append(bias)

    def in_order(values: list[Array], numbers: list[np.ndarray], count: int) -> Array:
        order = np.argsort(np.concatenate([each.ravel() for each in numbers]))[:count]
        return jnp.concatenate([each.ravel() for each in values])[order].astype(default_float())

    weight = in_order(weights, [layers.edges for layers in batches], len(graph.source))
    bias = in_order(biases, [layers.neurons for layers in batches], len(graph.units))
    threshold = jnp.where(bias == 0, 0, -bias)  # Not -0.0, which would show in print.
    return weight, jnp.pad(threshold, (graph.in_size, 0))


def _as_layers(graph: Topology) -> list[_Layers]:
    alike, outputs = collections.defaultdict(list), set(graph.outputs.tolist())
    for unit in graph.units.tolist():
        sources = graph.source[graph.incoming[unit]].tobytes()
        alike[sources, graph.group[unit], unit not in outputs].append(unit)
    sizes = [(max(1, len(graph.incoming[units[0]])), len(units)) for units in alike.values()]
    if len(set(sizes)) > _MOST_SHAPES:  # Each shape is compiled, so share a few larger ones.
        sizes = [(round_up(n, bits=2), round_up(m, bits=2)) for n, m in sizes]
    by_shape = collections.defaultdict(list)
    for ((_, group, hidden), units), size in zip(alike.items(), sizes, strict=True):
        function = graph.functions[group]
        shape = Layer(*size, function if isinstance(function, Transfer) else purelin)
        by_shape[shape, hidden].append(units)
    return [_stacked(graph, *kind, layers) for kind, layers in by_shape.items()]


def _stacked(graph: Topology, shape: Layer, hidden: bool, layers: list[list[int]]) -> _Layers:
    neurons = np.full((len(layers), shape.out_size), graph.size)
    edges = np.full((*neurons.shape, shape.in_size), len(graph.source))
    for index, units in enumerate(layers):
        into = np.array([graph.incoming[unit] for unit in units])
        neurons[index, : len(units)] = units
        edges[index, : len(units), : into.shape[1]] = into
    return _Layers(shape, hidden, np.r_[graph.source, graph.size][edges[:, 0]], neurons, edges)


def _spectral_radius(graph: Topology, weight: Array) -> Array:
    """The largest |eigenvalue| of the weight matrix. Only edges on cycles affect it."""
    ends = np.array([graph.source, graph.target])[:, graph.on_cycle]
    neurons, (source, target) = np.unique(ends, return_inverse=True)
    size, weight = len(neurons), weight[np.flatnonzero(graph.on_cycle)]
    if size <= _MOST_DENSE:
        matrix = jnp.zeros((size, size), weight.dtype).at[source, target].set(weight)
        return largest_eigenvalue(matrix)

    # Without room for the matrix, watch how fast it makes a vector grow. The vector is held as
    # signs and logarithms, since along a ring its entries drift apart without limit.
    def multiply(vector: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        sign, log = vector
        top = jax.ops.segment_max(log[source], target, size)
        terms = weight * sign[source] * jnp.exp(log[source] - top[target])
        total = jax.ops.segment_sum(terms, target, size)
        log = top + jnp.log(jnp.maximum(abs(total), 1e-30))
        return (jnp.sign(total), log - log.max()), log.max()

    start = jnp.ones(size, weight.dtype), jnp.zeros(size, weight.dtype)
    return jnp.exp(lax.scan(multiply, start, length=1000)[1][200:].mean())
