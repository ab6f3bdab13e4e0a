"""Take long sums in blocks, so that what leads up to them stays in the cache.

A gradient over many rows would store each layer's outputs for all of them. But it ends in sums
over the rows, and all before those treats each row alone. So it becomes a loop over blocks of rows.
A very long sum is cut even if it stores nothing, because its rounding errors would pile up.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn._lanes.graph import Graph, Node, ordered, terms
from jaxnn._lanes.indexing import along

_CACHED = 384  # Vectors that a block may store: half of a first-level cache.
_FEWEST_ROWS = 16
_LONG, _BLOCK_TERMS = 8192, 2048


class _Sums(NamedTuple):
    """Sums of one length, and the axis to cut in them and in all that only they need."""

    sums: list[Node]
    axes: dict[Node, int]
    length: int
    stored: int

    @property
    def terms(self) -> int:
        return max(map(terms, self.sums))


def sum_in_blocks(graph: Graph, outputs: Sequence[Node]) -> None:
    """Rewrite the graph in place."""
    while True:
        nodes, users = ordered(outputs), defaultdict(list)
        for node in nodes:
            for operand in node.operands:
                users[operand].append(node)
        for node in outputs:
            users[node].append(node)
        lengths = {n for node in nodes for n in _summed(node) if n > 2 * _FEWEST_ROWS}
        found = [
            _cut(nodes, users, sums, length)
            for length in sorted(lengths)
            for sums in _independent(nodes, length)
        ]
        if not (due := [each for each in found if each.stored > 2 * _CACHED or each.terms > _LONG]):
            return
        _rewrite(graph, max(due, key=lambda each: each.stored))


def _summed(node: Node) -> list[int]:
    is_sum = node.op == "reduce" and node.detail[1] == "add" and node.operands[1].number == 0
    return [node.operands[0].shape[axis] for axis in node.detail[0]] if is_sum else []


def _independent(nodes: list[Node], length: int) -> list[list[Node]]:
    """Groups of sums of this length, in each of which none needs another."""
    before: dict[Node, int] = {}
    groups = defaultdict(list)
    for node in nodes:
        before[node] = max((before[a] for a in node.operands), default=0)
        if length in _summed(node):
            groups[node.region, before[node]].append(node)
            before[node] += 1
    return list(groups.values())


def _cut(nodes: list[Node], users: dict[Node, list[Node]], sums: list[Node], length: int) -> _Sums:
    wanted: dict[Node, dict[Node, int | None]] = {}  # By each user, of each of its operands.
    for node in sums:
        wanted[node] = {node.operands[0]: node.detail[0][_summed(node).index(length)]}
    axes, stored = {}, set()
    for node in reversed(nodes):
        asked = {wanted.get(user, {}).get(node) for user in users[node]}
        if len(asked) != 1 or (axis := asked.pop()) is None or node.region is not sums[0].region:
            continue
        if node not in wanted and (passed := _passed_on(node, axis)) is not None:
            axes[node], wanted[node] = axis, passed
            spread = any(user.op == "view" and user.size > node.size for user in users[node])
            shared = node.op != "view" and len(set(users[node])) > 1
            if spread or shared or node.op == "reduce":
                stored.add(node)
    return _Sums(sums, axes, length, sum(node.size for node in stored))


def _passed_on(node: Node, axis: int) -> dict[Node, int | None] | None:
    """The axis to cut in each operand of `node`, or None if it can be made only whole."""
    if node.elementwise:
        return {a: axis for a in node.operands if a.shape}
    if node.op == "reduce":
        summed = node.operands[0]
        return {summed: [d for d in range(len(summed.shape)) if d not in node.detail[0]][axis]}
    if node.op != "view" or node.operands[0] in node.operands[1:]:
        return None
    (source, *starts), place = node.operands, node.detail
    passed: dict[Node, int | None] = {a: axis for a in starts if a.shape}
    followers = np.flatnonzero(place.matrix[:, axis]).tolist()
    if not followers:
        return passed
    d = followers[0]
    alone = followers == [d] and place.matrix[d, axis] == np.abs(place.matrix[d]).sum() == 1
    whole = source.shape[d] == node.shape[axis] and d not in place.started
    return passed | {source: d} if alone and whole else None


def _rewrite(graph: Graph, cut: _Sums) -> None:
    if cut.terms > _LONG:
        most = max(1, _BLOCK_TERMS * cut.length // cut.terms)
    else:
        most = max(_FEWEST_ROWS, _CACHED * cut.length // cut.stored)
    rows = min(range(most, most // 2, -1), key=lambda n: (cut.length % n > 0, n % 4 > 0))
    count, left = divmod(cut.length, rows)

    def add_block(first: Node, rows: int, totals: Sequence[Node]) -> list[Node]:
        @functools.cache
        def part(node: Node, axis: int | None) -> Node:
            if axis is None:
                return node
            if cut.axes.get(node) != axis:
                return along(graph, node, axis, first, rows)
            passed = _passed_on(node, axis) or {}
            operands = [part(a, passed.get(a)) for a in node.operands]
            shape = (*node.shape[:axis], rows, *node.shape[axis + 1 :])
            if node.op != "view":
                return graph.node(node.op, shape, node.dtype, *operands, detail=node.detail)
            starts = dict(zip(node.detail.started, operands[1:], strict=True))
            return graph.view(operands[0], shape, node.detail.matrix, node.detail.offsets, starts)

        for node, axis in reversed(cut.axes.items()):  # In order, to keep the recursion shallow.
            part(node, axis)
        after = []
        for node, total in zip(cut.sums, totals, strict=True):
            (summed, zero), (axes, op) = node.operands, node.detail
            summed = part(summed, axes[_summed(node).index(cut.length)])
            after.append(graph.apply(op, total, graph.reduce(summed, zero, axes, op)))
        return after

    graph.region = cut.sums[0].region
    totals = graph.repeat(
        count,
        [graph.broadcast(node.operands[1], node.shape) for node in cut.sums],
        lambda index, *totals: add_block(graph.apply("multiply", index, rows), rows, totals),
    )
    if left:
        totals = add_block(graph.constant(count * rows), left, totals)
    for node, total in zip(cut.sums, totals, strict=True):
        node.op, node.operands, node.detail = total.op, total.operands, total.detail
