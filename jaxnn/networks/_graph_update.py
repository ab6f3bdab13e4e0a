"""Update a graph's neurons: Kriesel, *A Brief Introduction to Neural Networks*, chapter 3."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._engine.deep_graphs import in_a_loop, is_deep
from jaxnn._engine.kernels import sparse_product
from jaxnn._engine.topology import Topology, Update, is_collective, split_by
from jaxnn._numerics import as_column, as_index
from jaxnn.transfer import Transfer

MAX_PROPAGATIONS = 500


def plan(graph: Topology, levels: list[np.ndarray], propagation: Any) -> list[Update]:
    """The updates of `levels`, one after another."""
    if propagation is not None:
        count = sum(len({len(graph.incoming[neuron]) for neuron in level}) for level in levels)
        if count > MAX_PROPAGATIONS:
            raise ValueError(
                f"Your propagation function would be compiled {count:,} times, once for each "
                f"number of incoming edges on each level, and the limit is {MAX_PROPAGATIONS}. "
                "Use order='synchronous', or the default weighted sum."
            )
    competes = np.array([is_collective(function) for function in graph.functions])
    updates: list[Update] = []
    for tied, run in itertools.groupby(levels, lambda level: competes[graph.group[level]].any()):
        listed = list(run)
        if tied or propagation is not None or not is_deep(listed):
            updates += [_at_once(graph, level, propagation) for level in listed]
        else:
            updates.append(in_a_loop(graph, listed, _activate))
    return updates


def _at_once(graph: Topology, level: np.ndarray, propagation: Any) -> Update:
    """All the neurons of `level` read the same activations."""

    def update(weight: Array, threshold: Array, a: Array) -> Array:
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

    return update


def _weighted_sum(graph: Topology, level: np.ndarray, weight: Array, a: Array) -> Array:
    """netⱼ = Σᵢ wᵢⱼ aᵢ."""
    edges = graph.edges_into(level)
    j, i = np.searchsorted(level, graph.target[edges]), graph.source[edges]
    return sparse_product(weight[as_index(edges)], j, i, len(level), a)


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
    """aⱼ(t) = f(netⱼ(t), aⱼ(t - 1), Θⱼ), which for a transfer function is f(netⱼ - Θⱼ)."""
    threshold = as_column(threshold, net)
    if is_collective(function):
        return function.on_columns(net - threshold)
    if isinstance(function, Transfer):
        return jnp.vectorize(function)(net - threshold).astype(net.dtype)
    threshold = jnp.broadcast_to(threshold, net.shape)
    return jnp.vectorize(function)(net, previous, threshold).astype(net.dtype)
