"""One member's program, as a graph of few kinds of node.

| `op` | Its value | `detail` |
|---|---|---|
| argument | An array in the caller's memory | Its number |
| constant, iota | A number; each element's index along an axis | The number's bytes; the axis |
| member | The number of the member in this lane | |
| any | Whether the operand holds in any lane | |
| view | Elements of `operands[0]`; the other operands are starts | `Placement` |
| update | `base` with `new` put in where `valid`; then the starts | `Placement`, combining op |
| empty | An array that updates will fill | |
| reduce | `operands[0]` combined along axes, starting from `operands[1]` | Axes, combining op |
| loop, carried, result | See `Loop` | `Loop`; the place in it |

All others are elementwise, with operands of the node's shape or of none.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
_NOT_ELEMENTWISE = {"argument", "constant", "iota", "member", "any", "view", "update", "empty"}
_NOT_ELEMENTWISE |= {"reduce", "loop", "carried", "result"}


class Unsupported(Exception):
    """The program cannot run in lanes. The message says what stands in the way."""


@dataclass(eq=False)
class Region:
    """The body of a loop, or the whole program."""

    parent: "Region | None" = None
    depth: int = 0


@dataclass(eq=False, repr=False)
class Node:
    """An array. It is `varying` if it may differ between lanes, and otherwise held only once."""

    op: str
    shape: Shape
    dtype: np.dtype
    operands: tuple["Node", ...]
    detail: Any
    region: Region
    varying: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def elementwise(self) -> bool:
        return self.op not in _NOT_ELEMENTWISE

    @property
    def number(self) -> Any:
        """The value of a constant, and None for all else."""
        return np.frombuffer(self.detail, self.dtype)[0] if self.op == "constant" else None


class Loop(NamedTuple):
    """`carried` start as `initial`, and become `following` for as long as the first is true."""

    body: Region
    initial: Sequence[Node]
    carried: Sequence[Node]
    following: Sequence[Node]


@dataclass(frozen=True)
class Placement:
    """Index i stands for `matrix @ i + offsets`, plus a run-time start on each `started` axis."""

    rows: tuple[Shape, ...]
    offsets: Shape
    started: Shape
    rank: int

    @classmethod
    def of(cls, matrix: np.ndarray, offsets: Any = 0, started: Iterable[int] = ()) -> "Placement":
        shifts = (np.zeros(len(matrix), int) + offsets).astype(int).tolist()
        rows = tuple(map(tuple, matrix.tolist()))
        return cls(rows, tuple(shifts), tuple(started), matrix.shape[1])

    @property
    def matrix(self) -> np.ndarray:
        return np.array(self.rows, int).reshape(len(self.rows), self.rank)


def following(axes: Sequence[int | None], rank: int) -> np.ndarray:
    """The matrix by which axis d of an operand follows axis `axes[d]` of a view, or none."""
    return np.eye(rank + 1, rank, dtype=int)[[rank if axis is None else axis for axis in axes]]


class Graph:
    """Makes nodes. Equal ones are made once, and each outside all loops that it can leave."""

    def __init__(self) -> None:
        self.region = self._outermost = Region()
        self._known: dict[Hashable, Node] = {}

    def node(
        self, op: str, shape: Shape, dtype: DTypeLike, *operands: Node, detail: Hashable = None
    ) -> Node:
        region = max([self._outermost, *(a.region for a in operands)], key=lambda it: it.depth)
        key = op, tuple(shape), np.dtype(dtype), operands, detail, region
        return self._known.get(key) or self._known.setdefault(key, Node(*key))

    def constant(self, value: Any, dtype: DTypeLike = INDEX) -> Node:
        return self.node("constant", (), dtype, detail=np.asarray(value, dtype).tobytes())

    def apply(self, op: str, *operands: Node | int, dtype: DTypeLike | None = None) -> Node:
        """An elementwise operation. A plain number takes the type of the first operand."""
        first = next(a for a in operands if isinstance(a, Node))
        nodes = [a if isinstance(a, Node) else self.constant(a, first.dtype) for a in operands]
        shape, dtype = max((a.shape for a in nodes), key=len), np.dtype(dtype or first.dtype)
        if op == "convert" and first.dtype == dtype:
            return first
        for mask, other in (nodes, nodes[::-1]) if op == "multiply" else ():
            if mask.op == "convert" and mask.operands[0].dtype == BOOL:  # In XLA, False·NaN = 0.
                zero = self.constant(0, dtype)
                return self.apply("select", mask.operands[0], other, zero, dtype=dtype)
        nodes = [single(a) for a in nodes]
        if op == "divide" and dtype.kind == "f" and (divisor := nodes[1].number) is not None:
            with np.errstate(all="ignore"):  # XLA, too, multiplies by a constant's reciprocal.
                op, nodes[1] = "multiply", self.constant(1 / divisor, dtype)
        if op == "multiply" and nodes[1].number == 1:
            return self.broadcast(nodes[0], shape)
        own = max((a.shape for a in nodes), key=len)
        return self.broadcast(self.node(op, own, dtype, *nodes), shape)

    def broadcast(self, node: Node, shape: Shape, axes: Sequence[int] | None = None) -> Node:
        """`node`'s axes become these `axes` of `shape`, by default the first."""
        axes = range(len(node.shape)) if axes is None else axes
        kept = [axis if n != 1 else None for axis, n in zip(axes, node.shape, strict=True)]
        return self.view(node, shape, following(kept, len(shape)))

    def view(
        self,
        node: Node,
        shape: Shape,
        matrix: np.ndarray,
        offsets: Any = 0,
        starts: Mapping[int, Node] = {},
    ) -> Node:
        """The elements of `node` at a placement, which must stay within it."""
        if node.op == "view" and not node.operands[0].shape:
            return self.broadcast(node.operands[0], shape)
        # A view at fixed places is cheap to read again, so only other views look through starts.
        inner = node.operands[1:]
        if node.op == "view" and (not inner or (starts and not any(a.shape for a in inner))):
            outer, moved = node.detail.matrix, dict(zip(node.detail.started, inner, strict=True))
            for axis, start in starts.items():
                for target in np.flatnonzero(outer[:, axis]).tolist():
                    step = self.apply("multiply", start, int(outer[target, axis]))
                    moved[target] = (
                        self.apply("add", moved[target], step) if target in moved else step
                    )
            offsets = outer @ (np.zeros(len(matrix), int) + offsets) + node.detail.offsets
            return self.view(node.operands[0], shape, outer @ matrix, offsets, moved)
        if node.op == "update" and not starts and (found := _piece(node, shape, matrix, offsets)):
            return self.view(found[0], shape, matrix, offsets - found[1])
        moving = np.not_equal(shape, 1)
        place = Placement.of(matrix * moving, offsets, starts)
        if tuple(shape) == node.shape and place == Placement.of(np.diag(moving.astype(int))):
            return node
        return self.node(
            "view", shape, node.dtype, node, *map(single, starts.values()), detail=place
        )

    def update(
        self,
        base: Node,
        new: Node,
        matrix: np.ndarray,
        offsets: Any = 0,
        starts: Mapping[int, Node] = {},
        valid: Node | None = None,
        combine: str | None = None,
    ) -> Node:
        """`base`, with `new` at a placement that must stay within it."""
        if not new.size:
            return base
        operands = base, new, valid or self.constant(True, BOOL), *map(single, starts.values())
        detail = Placement.of(matrix, offsets, starts), combine
        return self.node("update", base.shape, base.dtype, *operands, detail=detail)

    def reduce(self, node: Node, start: Node, axes: Sequence[int], op: str) -> Node:
        kept = [axis for axis in range(len(node.shape)) if axis not in axes]
        shape = tuple(node.shape[axis] for axis in kept)
        if not node.size:
            return self.broadcast(start, shape)
        if node.size == math.prod(shape):
            only = self.view(node, shape, np.eye(len(node.shape), dtype=int)[:, kept])
            return only if (op, start.number) == ("add", 0) else self.apply(op, start, only)
        return self.node("reduce", shape, node.dtype, node, start, detail=(tuple(sorted(axes)), op))

    def loop(
        self, initial: Sequence[Node], step: Callable[..., Sequence[Node]], branch: bool = False
    ) -> list[Node]:
        """The results of a `Loop`. Nothing is moved out of a `branch`, which may be skipped."""
        outside, outermost = self.region, self._outermost
        self.region = body = Region(outside, outside.depth + 1)
        self._outermost = body if branch else outermost
        carried = [Node("carried", a.shape, a.dtype, (), i, body) for i, a in enumerate(initial)]
        # A copy lets carried values change places.
        after = [self.apply("copy", a) if a in carried else a for a in step(*carried)]
        self.region, self._outermost = outside, outermost
        detail = Loop(body, initial, carried, after)
        loop = Node("loop", (), BOOL, (*initial, *carried, *after), detail, outside)
        return [
            Node("result", a.shape, a.dtype, (loop,), i, outside) for i, a in enumerate(initial)
        ]

    def repeat(
        self, count: int, initial: Sequence[Node], step: Callable[..., Sequence[Node]]
    ) -> list[Node]:
        """`step(i, *values)` for i from 0 to `count` - 1."""

        def counted(_: Node, index: Node, *values: Node) -> list[Node]:
            after = self.apply("add", index, 1)
            return [self.apply("LT", after, count, dtype=BOOL), after, *step(index, *values)]

        return self.loop([self.constant(count > 0, BOOL), self.constant(0), *initial], counted)[2:]


def _piece(node: Node, shape: Shape, matrix: np.ndarray, offsets: Any) -> tuple[Node, Any] | None:
    """The part of a concatenation that alone holds a view, and where that part begins."""
    (base, new, *_), (place, combine) = node.operands, node.detail
    if combine or place.started or not np.array_equal(place.matrix, np.eye(len(node.shape))):
        return None
    reach, begins = matrix * np.subtract(shape, 1), np.array(place.offsets)
    low, high = (
        offsets - begins + reach.clip(*side).sum(axis=1) for side in [(None, 0), (0, None)]
    )
    if (low >= 0).all() and (high < new.shape).all():
        return new, begins
    return (base, 0) if (high < 0).any() or (low >= new.shape).any() else None


def single(node: Node) -> Node:
    """The one number that `node` repeats, or else `node`."""
    return node.operands[0] if node.op == "view" and not node.operands[0].shape else node


def terms(node: Node) -> int:
    """How many a reduction has."""
    return math.prod(node.operands[0].shape[axis] for axis in node.detail[0])


def ordered(outputs: Sequence[Node]) -> list[Node]:
    """All that the `outputs` need, each node after its operands."""
    done: dict[Node, None] = {}
    waiting = list(reversed(outputs))
    while waiting:
        if missing := [a for a in waiting[-1].operands if a not in done]:
            waiting += reversed(missing)
        else:
            done.setdefault(waiting.pop())
    return list(done)


def mark_varying(nodes: Sequence[Node]) -> None:
    """Follow the member's number through the graph, and round each loop until nothing changes."""
    sources: dict[Node, Sequence[Node]] = {}
    for node in nodes:
        if node.op == "loop":
            _, initial, carried, after = node.detail
            sources |= {
                a: (b, c, carried[0]) for a, b, c in zip(carried, initial, after, strict=True)
            }
        elif node.op == "result":
            sources[node] = [node.operands[0].detail.carried[node.detail]]
        elif node.op not in ("any", "carried"):
            sources[node] = node.operands
    changed = True
    while changed:
        changed = False
        for node, own in sources.items():
            if not node.varying and (node.op == "member" or any(a.varying for a in own)):
                node.varying = changed = True
