"""From a scheduled graph to instructions."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jaxnn._lanes.arithmetic import elementwise
from jaxnn._lanes.assembly import Assembly, Value
from jaxnn._lanes.graph import Loop, Node, Placement, Region, Shape, following, terms
from jaxnn._lanes.memory import LINE, Buffer, strides_of
from jaxnn._lanes.schedule import SHORT, Schedule, Step, scattered
from jaxnn._lanes.tiles import BUSY, Tile, best_sizes, sweep

_UNROLLED = 96  # Instructions in the body of an elementwise loop.


class Emitter:
    """Writes the program for one vector of members.

    Attributes:
        scratch: The bytes of scratch memory that it needs.
    """

    def __init__(self, code: Assembly, plan: Schedule, registers: int) -> None:
        self._code, self._plan, self._registers = code, plan, registers
        self._buffers: dict[Node, Buffer] = {}
        self._numbers: dict[Node, Value] = {}
        self._active: Value | None = None  # The lanes that are in all the loops around here.
        self._used = self.scratch = 0
        self._member = code.member_numbers()

    def program(
        self, top: Region, nodes: Sequence[Node], arguments: int, outputs: Sequence[Node]
    ) -> None:
        for node in nodes:
            if node.op == "argument":
                self._buffers[node] = self._callers(node.detail, node.shape, node.dtype)
        self._region(top)
        for number, node in enumerate(outputs, arguments):
            self._output(node, self._callers(number, (1, *node.shape), node.dtype))

    def _output(self, node: Node, stacked: Buffer) -> None:
        rank = len(node.shape)
        place = Placement.of(following([None, *range(rank)], rank), started=[0])

        def visit(tile: Tile) -> None:
            stacked.store(tile.placed(place, [self._member]), self._at(node, tile))

        self._sweep(node.shape, visit)

    def _callers(self, number: int, shape: Shape, dtype: np.dtype) -> Buffer:
        strides, _ = strides_of(shape, dtype.itemsize)
        return Buffer(self._code, self._code.address(number), 0, strides, dtype)

    def _allocate(self, node: Node) -> Buffer:
        unit = node.dtype.itemsize * (self._code.lanes if node.varying else 1)
        strides, size = strides_of(node.shape, unit, padded=node.varying)
        start, self._used = self._used, self._used + size + -size % LINE
        self.scratch = max(self.scratch, self._used)
        return Buffer(self._code, "%scratch", start, strides, node.dtype, node.varying)

    def _sweep(self, shape: Shape, visit: Callable[[Tile], None], sizes: Shape = ()) -> None:
        with self._code.nest():
            sweep(self._code, shape, sizes or (1,) * len(shape), visit)

    def _region(self, region: Region) -> None:
        for step in reversed(self._plan.steps[region][1:]):
            node = step.nodes[0]
            if node.op == "loop":
                self._loop(node.detail)
            elif not node.shape:
                with self._code.nest():
                    self._numbers[node] = self._at(node, Tile.whole(()))
            else:
                self._store(step)

    def _store(self, step: Step) -> None:
        node, in_place = step.nodes[0], self._plan.in_place
        targets = {
            a: self._buffers[in_place[a]] if a in in_place else self._allocate(a)
            for a in step.nodes
        }

        def visit(tile: Tile) -> None:
            values = [self._at(each, tile) for each in targets]  # All loads before any store.
            for target, value in zip(targets.values(), values, strict=True):
                target.store(tile, value)

        if node.op == "update":
            self._assign(targets[node], node)
        else:
            self._sweep(node.shape, visit, self._tile_sizes(step))
        self._buffers |= targets

    def _tile_sizes(self, step: Step) -> Shape:
        node = step.nodes[0]
        if step.factors is not None:
            return best_sizes(node.shape, self._registers if step.factors else BUSY, step.factors)
        if not step.region.depth:  # It runs once.
            return ()
        if scattered(node) and not node.operands[0].varying:  # A row at a time.
            steps = strides_of(node.operands[0].shape, 1)[0] @ node.detail.matrix
            in_row = (steps == 1) & (np.cumsum(steps == 1) == 1)
            return tuple(np.where(in_row, node.shape, 1).clip(1, self._code.lanes).tolist())
        return best_sizes(node.shape, min(BUSY // 2, max(1, _UNROLLED // max(1, step.weight))))

    def _assign(self, target: Buffer, node: Node, mask: Value | None = None) -> None:
        """Make `target` hold `node`, in the lanes of the `mask`."""
        updates = []
        while node.op == "update" and node not in self._buffers:
            updates.append(node)
            node = node.operands[0]

        def copy(tile: Tile) -> None:
            value = self._at(node, tile)
            target.store(tile, value if mask is None else mask.choose(value, target.load(tile)))

        if node.op != "empty" and self._stored(node) is not target:
            self._sweep(node.shape, copy)
        for update in reversed(updates):
            self._sweep(update.operands[1].shape, functools.partial(self._update, target, update))

    def _update(self, target: Buffer, node: Node, tile: Tile) -> None:
        (_, new, valid, *starts), (place, combine) = node.operands, node.detail
        there, value = tile.placed(place, [self._at(a, tile) for a in starts]), self._at(new, tile)
        if combine:
            allowed = self._at(valid, tile)
            with self._code.nest():  # An earlier pass may have written to the same place.
                old = target.load(there)
                value = allowed.choose(elementwise(combine, [old, value], node.dtype), old)
        target.store(there, value)

    def _loop(self, loop: Loop) -> None:
        for old, first in zip(loop.carried, loop.initial, strict=True):
            taken = self._stored(first) if old in self._plan.taken_over else None
            self._buffers[old] = taken or self._allocate(old)
            self._assign(self._buffers[old], first)
        active, used = self._active, self._used

        def condition() -> Value:
            flags = self._buffers[loop.carried[0]].load(Tile.whole(()))
            return flags & active if flags.varying and active else flags

        with self._code.repeat_while(condition) as flags:
            mask = flags if flags.varying else None
            self._active = mask or active
            self._region(loop.body)
            for old, new in zip(loop.carried, loop.following, strict=True):
                self._assign(self._buffers[old], new, mask)
        self._active, self._used = active, used

    def _stored(self, node: Node) -> Buffer | None:
        if node.op == "result":
            node = node.operands[0].detail.carried[node.detail]
        return self._buffers.get(node)

    def _at(self, node: Node, tile: Tile) -> Value:
        """`node` at the elements of a tile."""
        if node in self._numbers:
            return self._numbers[node]
        if node not in tile.known:
            stored = self._stored(node)
            tile.known[node] = stored.load(tile) if stored else self._compute(node, tile)
        return tile.known[node]

    def _compute(self, node: Node, tile: Tile) -> Value:
        code = self._code
        match node.op, node.operands:
            case "constant", _:
                return code.constant(node.number, node.dtype)
            case "empty", _:
                return code.constant(0, node.dtype)
            case "member", _:
                return self._member
            case "iota", _:
                axis = np.eye(len(node.shape), dtype=int)[node.detail]
                position, offsets = tile.position(code, axis)
                return position + code.constant(offsets)
            case "any", [flags]:
                return code.any(self._at(flags, tile))
            case "view", [source, *starts]:
                shifts = [self._at(a, tile) for a in starts]
                return self._at(source, tile.placed(node.detail, shifts))
            case "reduce", _:
                return self._reduce(node, tile)
        return elementwise(node.op, [self._at(a, tile) for a in node.operands], node.dtype)

    def _reduce(self, node: Node, tile: Tile) -> Value:
        (source, start), (axes, op), count = node.operands, node.detail, len(tile)
        shape = tuple(source.shape[axis] for axis in axes)

        def terms_at(inner: Tile) -> Value:
            return self._at(source, tile.crossed(inner, axes)).spread(count * len(inner))

        def fold(total: Value, parts: Value) -> Value:
            for first in range(0, len(parts.names), count):
                total = elementwise(op, [total, parts[first : first + count]], node.dtype)
            return total

        first = self._at(start, tile)
        if terms(node) <= SHORT:
            return fold(first, terms_at(Tile.whole(shape)))
        # With few elements, several partial sums of each keep the units busy.
        most = BUSY // count if op == "add" and start.number == 0 else 1
        ways = next(n for n in range(max(1, most), 0, -1) if shape[-1] % n == 0)
        first = (first.in_lanes() if node.varying else first).spread(count * ways)

        def visit(inner: Tile, total: Value) -> list[Value]:
            return [elementwise(op, [total, terms_at(inner)], node.dtype)]

        (total,) = sweep(self._code, shape, (1,) * (len(shape) - 1) + (ways,), visit, [first])
        return fold(total[:count], total[count:])
