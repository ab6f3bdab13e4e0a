"""One tick of a neuron graph as ONNX operators, in a file whose size follows the edges."""

from typing import Any

import numpy as np

from jaxnn._engine.topology import split_by
from jaxnn._numerics import Params
from jaxnn.networks.graph import Graph
from jaxnn.networks.network import State
from jaxnn.onnx._builder import INDEX, Builder, Signal
from jaxnn.onnx._transfers import apply_transfer, not_exportable

_ENTRIES_PER_EDGE = 16


def neuron_graph(
    graph: Builder, net: Graph, params: Params, state: State, x: Signal | None, dtype: Any
) -> tuple[State, Signal]:
    """Each level's new activations are appended to the earlier ones, where `place` finds them."""
    if net.propagation is not None:
        raise not_exportable("propagation function", net.propagation)
    topology = net.topology
    threshold = np.pad(params.get("threshold", np.zeros(len(net.units))), (net.in_size, 0))
    known = [x, state if net.is_dynamic else None]
    a = graph.cast(graph.join(known), dtype) if any(known) else None
    place, width = np.arange(topology.size), topology.size if net.is_dynamic else net.in_size
    for level in net.levels:
        groups, new = split_by(level, topology.group[level]), []
        for neurons in groups:
            edges = topology.edges_into(neurons)
            sources = place[topology.source[edges]]
            targets = np.searchsorted(neurons, topology.target[edges])
            n = _net_input(graph, a, sources, targets, params["weight"][edges], -threshold[neurons])
            function = topology.functions[topology.group[neurons[0]]]
            new.append(apply_transfer(graph, function, n, len(neurons)))
        a = graph.join([a, *new])
        place[np.concatenate(groups)], width = width + np.arange(len(level)), width + len(level)
    assert a is not None
    if net.is_dynamic:
        state = graph.take(a, place[topology.units])
    return state, graph.take(a, place[topology.outputs])


def _net_input(
    graph: Builder,
    a: Signal | None,
    sources: np.ndarray,
    targets: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
) -> Signal:
    if a is None or not len(weight):
        return graph.rows_of(bias, graph.wide if a is None else a.dtype)
    distinct, row = np.unique(sources, return_inverse=True)
    if len(distinct) * len(bias) <= _ENTRIES_PER_EDGE * len(weight):
        matrix = np.zeros((len(distinct), len(bias)))
        matrix[row, targets] = weight
        return graph.math("Gemm", graph.take(a, distinct), matrix, bias)
    signals = graph.math("Mul", graph.take(a, sources), weight)
    inputs = [graph.rows_of(bias, a.dtype), graph.rows_of(targets, INDEX), signals]
    return graph.node("ScatterElements", inputs, a.dtype, axis=1, reduction="add")
