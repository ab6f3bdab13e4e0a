"""Update a graph's neurons, in time, memory and program length that follow its edges.

An update is a list of stages. Each one maps the activations `a` of all the neurons, (N, ...), to
new ones, given a weight for each edge and a threshold for each neuron.
"""

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn.networks.graph_checks import COLLECTIVE
from jaxnn.networks.topology import Topology, split_by
from jaxnn.numerics import as_column, as_index, product
from jaxnn.transfer import Transfer

Stage: TypeAlias = Callable[[Array, Array, Array], Array]

MAX_PROPAGATIONS = 500
_MOST_UNROLLED = 12
# A matrix product does this many multiply-adds in the time of one gather and scatter.
_DENSE_ADVANTAGE = 16


def plan(graph: Topology, levels: list[np.ndarray], propagation: Any) -> list[Stage]:
    """The stages that update `levels`, one after another."""
    if propagation is not None:
        count = sum(len({len(graph.incoming[neuron]) for neuron in level}) for level in levels)
        if count > MAX_PROPAGATIONS:
            raise ValueError(
                f"Your propagation function would be compiled {count:,} times, once for each "
                f"number of incoming edges on each level, and the limit is {MAX_PROPAGATIONS}. "
                "Use order='synchronous', or the default weighted sum."
            )
    competes = np.array([function in COLLECTIVE for function in graph.functions])
    stages: list[Stage] = []
    for tied, run in itertools.groupby(levels, lambda level: competes[graph.group[level]].any()):
        listed = list(run)
        if tied or propagation is not None or len(listed) <= _MOST_UNROLLED:
            stages += [_at_once(graph, level, propagation) for level in listed]
        else:
            stages.append(_in_a_loop(graph, listed))
    return stages


def _at_once(graph: Topology, level: np.ndarray, propagation: Any) -> Stage:
    """All the neurons of `level` read the same activations."""

    def stage(weight: Array, threshold: Array, a: Array) -> Array:
        if propagation is None:
            net = _weighted_sum(graph, level, weight, a)
        else:
            net = _propagate(graph, level, weight, a, propagation)
        updated = a
        for places in split_by(np.arange(len(level)), graph.group[level]):
            neurons = level[places]
            function = graph.functions[graph.group[neurons[0]]]
            given = (net, places), (a, neurons), (threshold, neurons)
            new = _activate(function, *(values[as_index(index)] for values, index in given))
            updated = updated.at[as_index(neurons)].set(new, unique_indices=True)
        return updated

    return stage


def _weighted_sum(graph: Topology, level: np.ndarray, weight: Array, a: Array) -> Array:
    """netⱼ = Σᵢ wᵢⱼ aᵢ."""
    edges = graph.edges_into(level)
    row = np.searchsorted(level, graph.target[edges]).astype(np.int32)
    sources, column = np.unique(graph.source[edges], return_inverse=True)
    if len(level) * len(sources) <= _DENSE_ADVANTAGE * len(edges) and len(edges):
        slots = np.full((len(level), len(sources)), len(weight), np.int32)
        slots[row, column] = edges
        return product(jnp.pad(weight, (0, 1))[slots], a[as_index(sources)])
    signals = as_column(weight[as_index(edges)], a) * a[graph.source[edges]]
    return jax.ops.segment_sum(signals, row, len(level), indices_are_sorted=True)


def _propagate(graph: Topology, level: np.ndarray, weight: Array, a: Array, function: Any) -> Array:
    """netⱼ = function(the activations that reach j, their weights), or 0 if none do."""
    net = jnp.zeros((len(level), *a.shape[1:]), a.dtype)
    for _ in range(a.ndim - 1):
        function = jax.vmap(function, (-1, None), -1)
    fan_in = np.array([len(graph.incoming[neuron]) for neuron in level])
    for places in split_by(np.arange(len(level)), fan_in):
        edges = graph.edges_into(level[places]).reshape(len(places), -1)
        if edges.size:
            part = jax.vmap(function)(a[graph.source[edges]], weight[edges])
            if jnp.shape(part) != (len(places), *a.shape[1:]):
                raise ValueError("propagation must return one number: the neuron's net input.")
            net = net.at[as_index(places)].set(part, unique_indices=True)
    return net


def _activate(function: Any, net: Array, previous: Array, threshold: Array) -> Array:
    threshold = as_column(threshold, net)
    if function in COLLECTIVE:
        return function.on_columns(net - threshold)
    if isinstance(function, Transfer):
        return jnp.vectorize(function)(net - threshold).astype(net.dtype)
    threshold = jnp.broadcast_to(threshold, net.shape)
    return jnp.vectorize(function)(net, previous, threshold).astype(net.dtype)


def _in_a_loop(graph: Topology, levels: list[np.ndarray]) -> Stage:
    """Many levels, as one loop over slices of equal size.

    A slice adds some edges' signals to their targets, and then activates some neurons whose sums
    are complete. A wide level or a hub takes several slices, so padding at most triples the work.
    """
    edge_table, neuron_table = _slices(graph, levels)
    source, target = (np.r_[ends, graph.size][edge_table] for ends in (graph.source, graph.target))
    group = np.r_[graph.group, -1][neuron_table]
    present = np.unique(group[group >= 0])

    def one_slice(carry: tuple[Array, Array], inputs: Any) -> tuple[tuple[Array, Array], None]:
        a, sums = carry
        source, target, weight, neurons, group, threshold, previous = inputs
        sums = sums.at[target].add(as_column(weight, a) * _padded(a, source), mode="drop")
        net, new = _padded(sums, neurons), jnp.zeros_like(previous)
        for index in present:
            # Masking the arguments keeps a NaN in another group's function out of the gradient.
            mine = as_column(group == index, net)
            n, before = jnp.where(mine, net, 0), jnp.where(mine, previous, 0)
            theta = jnp.where(group == index, threshold, 0)
            here = _activate(graph.functions[index], n, before, theta)
            new = jnp.where(mine, here, new)
        return (a.at[neurons].add(new, mode="drop"), sums), None

    def stage(weight: Array, threshold: Array, a: Array) -> Array:
        edges = source, target, _padded(weight, edge_table)
        neurons = neuron_table, group, _padded(threshold, neuron_table), _padded(a, neuron_table)
        # The loop only ever adds, because overwriting would make its gradient copy all of `a`.
        cleared = jnp.where(as_column(np.isin(range(graph.size), neuron_table), a), 0, a)
        return lax.scan(one_slice, (cleared, jnp.zeros_like(a)), edges + neurons)[0][0]

    return stage


def _slices(graph: Topology, levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each slice's edges and neurons. Numbers past the last one are padding."""
    edges = [graph.edges_into(level) for level in levels]
    width, height = (max(1, -(-sum(map(len, parts)) // len(levels))) for parts in (edges, levels))
    edge_table = np.full((3 * len(levels), width), len(graph.source), np.int32)
    neuron_table = np.full((len(edge_table), height), graph.size, np.int32)
    row = 0
    for level, into in zip(levels, edges, strict=True):
        edge_table.ravel()[row * width : row * width + len(into)] = into
        row += max(0, len(into) - 1) // width
        neuron_table.ravel()[row * height : row * height + len(level)] = level
        row += -(-len(level) // height)
    return edge_table[:row], neuron_table[:row]


def _padded(values: Array, index: Any) -> Array:
    return values.at[index].get(mode="fill", fill_value=0)
