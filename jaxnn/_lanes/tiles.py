"""The elements of an array that one pass of a loop computes together."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxnn._lanes.assembly import Assembly, Value
from jaxnn._lanes.graph import Node, Placement, Shape

BUSY = 8  # Independent operations that keep the arithmetic units busy.


@dataclass(eq=False)
class Tile:
    """Element e has the index `matrix @ symbols + offsets[e]`.

    Attributes:
        symbols: What is known only at run time: loop counters, and the starts of views.
        known: The nodes that have been computed at these elements.
    """

    symbols: list[Value]
    matrix: np.ndarray
    offsets: np.ndarray
    known: dict[Node, Value] = field(default_factory=dict)

    @classmethod
    def whole(cls, shape: Shape) -> "Tile":
        return cls([], np.zeros((len(shape), 0), int), np.array(list(np.ndindex(*shape)), int))

    def __len__(self) -> int:
        return len(self.offsets)

    def placed(self, place: Placement, starts: Sequence[Value]) -> "Tile":
        """The same elements, as indices into what a view shows."""
        matrix = place.matrix
        columns = np.eye(len(matrix), dtype=int)[:, list(place.started)]
        offsets = self.offsets @ matrix.T + np.array(place.offsets, int)
        return Tile([*self.symbols, *starts], np.hstack([matrix @ self.matrix, columns]), offsets)

    def crossed(self, inner: "Tile", axes: Sequence[int]) -> "Tile":
        """With further `axes`: all these elements at the first of `inner`, then at its second…"""
        rank = len(self.matrix) + len(axes)
        same = np.eye(rank, dtype=int)
        own, other = np.delete(same, list(axes), 1), same[:, list(axes)]
        offsets = (inner.offsets @ other.T)[:, None] + self.offsets @ own.T
        matrix = np.hstack([own @ self.matrix, other @ inner.matrix])
        return Tile(self.symbols + inner.symbols, matrix, offsets.reshape(-1, rank))

    def position(self, code: Assembly, strides: np.ndarray) -> tuple[Value, np.ndarray]:
        """The sum of index times stride: its part at run time, and the rest for each element."""
        factors = (strides @ self.matrix).tolist()
        terms = [
            a * n for a, n in zip(self.symbols, factors, strict=True) if n and a.names != ("0",)
        ]
        return sum(terms[1:], terms[0]) if terms else code.constant(0), self.offsets @ strides


def sweep(
    code: Assembly,
    shape: Shape,
    sizes: Shape,
    visit: Callable[..., Sequence[Value] | None],
    carried: Sequence[Value] = (),
) -> Sequence[Value]:
    """`carried = visit(tile, *carried)` all over `shape`. Left-overs get a smaller tile."""

    def loops(chosen: list[tuple[Value, int, int]], carried: Sequence[Value]) -> Sequence[Value]:
        if (axis := len(chosen)) == len(shape):
            offsets = Tile.whole(tuple(size for *_, size in chosen)).offsets
            offsets += np.array([first for _, first, _ in chosen], int)
            tile = Tile([counter for counter, *_ in chosen], np.diag(np.array(sizes, int)), offsets)
            return visit(tile, *carried) or ()
        count, left = divmod(shape[axis], sizes[axis])
        carried = code.count(
            count, carried, lambda i, *now: loops([*chosen, (i, 0, sizes[axis])], now)
        )
        return (
            loops([*chosen, (code.constant(0), shape[axis] - left, left)], carried)
            if left
            else carried
        )

    return loops([], carried) if math.prod(shape) else carried


@functools.lru_cache(maxsize=4096)
def best_sizes(shape: Shape, most: int, factors: tuple[Shape, ...] = ()) -> Shape:
    """The quickest tile that, with its `factors`, takes at `most` so many registers."""

    def loads(sizes: Shape) -> int:
        return sum(math.prod(sizes[axis] for axis in axes) for axes in factors)

    def cost(sizes: Shape) -> tuple[float, Shape]:
        parts = [{size, n % size} - {0} for n, size in zip(shape, sizes, strict=True)]
        kinds, time = list(itertools.product(*parts)), 0
        for own in kinds:
            count = math.prod(n // a for n, a, b in zip(shape, sizes, own, strict=True) if a == b)
            time += count * (max(BUSY, math.prod(own)) + loads(own))
        return time * (1 + 0.1 * len(kinds)), sizes  # Each kind of tile is more to compile.

    fitting = [each for each in _sizes(shape, most) if math.prod(each) + loads(each) <= most]
    return min(fitting, key=cost, default=(1,) * len(shape))


def _sizes(shape: Shape, most: int) -> Iterator[Shape]:
    if not shape:
        yield ()
    for size in range(1, 1 + min(shape[0], most)) if shape else ():
        yield from ((size, *rest) for rest in _sizes(shape[1:], most // size))
