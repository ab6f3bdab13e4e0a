"""A graph of many levels, in a program whose length does not grow with them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._engine.topology import Topology, Update
from jaxnn._numerics import as_column, ceil_div

_MOST_UNROLLED = 12


def is_deep(levels: list[np.ndarray]) -> bool:
    """Whether a loop over these levels compiles much faster than each one written out."""
    return len(levels) > _MOST_UNROLLED


def in_a_loop(graph: Topology, levels: list[np.ndarray], activate: Callable[..., Array]) -> Update:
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
            here = activate(graph.functions[index], n, before, theta)
            new = jnp.where(mine, here, new)
        return (a.at[neurons].add(new, mode="drop"), sums), None

    def update(weight: Array, threshold: Array, a: Array) -> Array:
        edges = source, target, _padded(weight, edge_table)
        neurons = neuron_table, group, _padded(threshold, neuron_table), _padded(a, neuron_table)
        # The loop only ever adds, because overwriting would make its gradient copy all of `a`.
        cleared = jnp.where(as_column(np.isin(range(graph.size), neuron_table), a), 0, a)
        return lax.scan(one_slice, (cleared, jnp.zeros_like(a)), edges + neurons)[0][0]

    return update


def _slices(graph: Topology, levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each slice's edges and neurons. Numbers past the last one are padding."""
    edges = [graph.edges_into(level) for level in levels]
    width, height = (
        max(1, ceil_div(sum(map(len, parts)), len(levels))) for parts in (edges, levels)
    )
    edge_table = np.full((3 * len(levels), width), len(graph.source), np.int32)
    neuron_table = np.full((len(edge_table), height), graph.size, np.int32)
    row = 0
    for level, into in zip(levels, edges, strict=True):
        edge_table.ravel()[row * width : row * width + len(into)] = into
        row += max(0, len(into) - 1) // width
        neuron_table.ravel()[row * height : row * height + len(level)] = level
        row += ceil_div(len(level), height)
    return edge_table[:row], neuron_table[:row]


def _padded(values: Array, index: Any) -> Array:
    return values.at[index].get(mode="fill", fill_value=0)
