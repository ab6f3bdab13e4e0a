"""StableHLO's ways of moving elements, each as a view or an update."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnn._lanes.graph import BOOL, INDEX, Graph, Node, Shape, following


def reshape(graph: Graph, node: Node, shape: Shape) -> Node:
    """Splitting an axis is a matrix. Where axes merge, a table holds the old indices."""
    matrix, starts = np.zeros((len(node.shape), len(shape)), int), {}
    old, new = ([math.prod(s[d + 1 :]) for d in range(len(s))] for s in (node.shape, shape))
    bounds = {1, node.size, *new}
    for axis, (length, stride) in enumerate(zip(node.shape, old, strict=True)):
        if length == 1 or not node.size:
            continue
        if stride in bounds and length * stride in bounds:
            matrix[axis] = [step // stride if step < length * stride else 0 for step in new]
            continue
        moving = [
            d for d, n in enumerate(shape) if new[d] % (length * stride) and stride % (n * new[d])
        ]
        part = tuple(shape[d] for d in moving)
        flat = graph.constant(0)
        for place, d in enumerate(moving):
            term = graph.apply("multiply", graph.node("iota", part, INDEX, detail=place), new[d])
            flat = graph.apply("add", flat, term)
        index = graph.apply("remainder", graph.apply("divide", flat, stride), length)
        starts[axis] = graph.broadcast(index, shape, moving)
    return graph.view(node, shape, matrix, starts=starts)


def window(graph: Graph, node: Node, shape: Shape, offsets: Any, steps: Any) -> Node:
    return graph.view(node, shape, np.diag(np.array(steps, int)), np.array(offsets, int))


def along(graph: Graph, node: Node, axis: int, start: Node, length: int) -> Node:
    """So many elements from `start` on."""
    shape = (*node.shape[:axis], length, *node.shape[axis + 1 :])
    return graph.view(node, shape, np.eye(len(shape), dtype=int), starts={axis: start})


def concatenate(graph: Graph, parts: Sequence[Node], shape: Shape, axis: int) -> Node:
    whole, same, done = graph.node("empty", shape, parts[0].dtype), np.eye(len(shape), dtype=int), 0
    for part in parts:
        if part.shape == shape:
            return part
        whole = graph.update(whole, part, same, done * same[axis])
        done += part.shape[axis]
    return whole


def pad(graph: Graph, node: Node, filling: Node, shape: Shape, low: Shape, between: Shape) -> Node:
    """Element i goes to low + i·(between + 1). Negative padding cuts elements off."""
    if not shape:
        return node
    lows, steps = np.array(low), np.array(between) + 1
    first = np.maximum(0, -(lows // steps))
    end = np.minimum(node.shape, -((lows - shape) // steps))
    kept = window(graph, node, tuple(np.maximum(0, end - first).tolist()), first, [1] * len(shape))
    return graph.update(graph.broadcast(filling, shape), kept, np.diag(steps), lows + first * steps)


def clamped(graph: Graph, start: Node, highest: int) -> Node:
    """As in XLA, a window that would leave its array is moved back into it."""
    start = graph.apply("minimum", start, min(highest, np.iinfo(start.dtype).max))
    return graph.apply("convert", graph.apply("maximum", start, 0), dtype=INDEX)


def window_starts(
    graph: Graph, node: Node, shape: Shape, starts: Sequence[Node]
) -> dict[int, Node]:
    room = np.subtract(node.shape, shape).tolist()
    return {d: clamped(graph, start, room[d]) for d, start in enumerate(starts) if room[d]}


class Dimensions(NamedTuple):
    """The dimension numbers of a gather or a scatter, which differ only in their names."""

    window: list[int]
    collapsed: list[int]
    batched: list[int]
    index_batched: list[int]
    started: list[int]
    vector: int


def indexed(
    graph: Graph, node: Node, indices: Node, shape: Shape, numbers: Dimensions
) -> tuple[np.ndarray, dict[int, Node], Node]:
    """For an array of `shape`: its placement in `node`, and where that needed no clamping."""
    listing = [d for d in range(len(indices.shape)) if d != numbers.vector]
    batch = [d for d in range(len(shape)) if d not in numbers.window]
    spread = [d for d in range(len(node.shape)) if d not in numbers.collapsed + numbers.batched]
    axes = dict(zip(spread, numbers.window, strict=True))
    for d, own in zip(numbers.batched, numbers.index_batched, strict=True):
        axes[d] = batch[listing.index(own)]

    every = range(len(indices.shape))
    column = following([listing.index(d) if d in listing else None for d in every], len(listing))
    starts, valid = {}, graph.constant(True, BOOL)
    for place, d in enumerate(numbers.started):
        offsets = place * np.equal(every, numbers.vector)
        start = graph.view(indices, tuple(shape[b] for b in batch), column, offsets)
        inside = clamped(graph, start, node.shape[d] - (shape[axes[d]] if d in axes else 1))
        same = graph.apply("EQ", inside, graph.apply("convert", start, dtype=INDEX), dtype=BOOL)
        starts[d], valid = graph.broadcast(inside, shape, batch), graph.apply("and", valid, same)
    matrix = following([axes.get(d) for d in range(len(node.shape))], len(shape))
    return matrix, starts, graph.broadcast(valid, shape, batch[: len(valid.shape)])


def dot(
    graph: Graph,
    pair: Sequence[Node],
    shape: Shape,
    batch: list[list[int]],
    summed: list[list[int]],
) -> Node:
    """A product is a sum of multiplied views."""
    whole = (*shape, *(pair[0].shape[d] for d in summed[0]))
    free, factors = iter(range(len(batch[0]), len(shape))), []
    for node, batched, contracted in zip(pair, batch, summed, strict=True):
        known = {d: i for i, d in enumerate(batched)}
        known |= {d: len(shape) + i for i, d in enumerate(contracted)}
        axes = [known[d] if d in known else next(free) for d in range(len(node.shape))]
        factors.append(graph.broadcast(node, whole, axes))
    terms = graph.apply("multiply", *factors)
    return graph.reduce(terms, graph.constant(0, terms.dtype), range(len(shape), len(whole)), "add")
