"""Arrays in memory, and the instructions that read and write them."""

from dataclasses import dataclass

import numpy as np

from jaxnn._lanes.assembly import Assembly, Value
from jaxnn._lanes.graph import BOOL, Shape
from jaxnn._lanes.tiles import Tile

LINE = 64  # Bytes in a line of the cache, at which each array of the scratch memory starts.
_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array at `pointer` + `start`. If `varying`, each element is a vector.

    Attributes:
        strides: In bytes.
    """

    code: Assembly
    pointer: str
    start: int
    strides: np.ndarray
    dtype: np.dtype
    varying: bool = False

    def load(self, tile: Tile) -> Value:
        code, (position, offsets) = self.code, self._locate(tile)
        varying = self.varying or position.varying
        if not position.varying:
            kind, pointers = code.type(self._stored, varying), self._pointers(position, offsets)
            names = [code.put(f"load {kind}, ptr {at}, align 1", at) for at in pointers]
        elif len(set(position.names)) == 1 and not self.varying:
            names = self._load_rows(position[:1], offsets)
        else:
            names = self._gather(position, offsets)
        found = Value(code, tuple(names), self._stored, varying)
        return found.cast("trunc", BOOL) if self.dtype == BOOL else found

    def store(self, tile: Tile, value: Value) -> None:
        code, (position, offsets) = self.code, self._locate(tile)
        value = value.in_lanes() if self.varying or position.varying else value
        value = (value.cast("zext", _BYTE) if self.dtype == BOOL else value).spread(len(tile))
        for name, at in zip(value.names, self._pointers(position, offsets), strict=True):
            if position.varying:
                code.write(f"call void @llvm.masked.scatter({value.type} {name}, {self._all(at)})")
            else:
                code.write(f"store {value.type} {name}, ptr {at}, align 1")

    @property
    def _stored(self) -> np.dtype:
        return _BYTE if self.dtype == BOOL else self.dtype

    def _locate(self, tile: Tile) -> tuple[Value, np.ndarray]:
        position, offsets = tile.position(self.code, self.strides)
        if self.varying and position.varying:
            position += self.code.lane_numbers() * self.dtype.itemsize
        return position, offsets + self.start

    def _pointers(self, position: Value, offsets: np.ndarray) -> list[str]:
        put, kind = self.code.put, f"<{self.code.lanes} x ptr>" if position.varying else "ptr"
        bases = [
            put(f"getelementptr i8, ptr {self.pointer}, {position.type} {name}", name)
            for name in position.spread(len(offsets)).names
        ]
        pairs = zip(bases, offsets.tolist(), strict=True)
        return [
            put(f"getelementptr i8, {kind} {base}, i64 {offset}", base) for base, offset in pairs
        ]

    def _all(self, pointers: str) -> str:
        return f"<{self.code.lanes} x ptr> {pointers}, <{self.code.lanes} x i1> splat (i1 1)"

    def _gather(self, position: Value, offsets: np.ndarray) -> list[str]:
        put, kind = self.code.put, self.code.type(self._stored, True)
        text = f"call {kind} @llvm.masked.gather({{}}, {kind} poison)"
        return [put(text.format(self._all(at)), at) for at in self._pointers(position, offsets)]

    def _load_rows(self, position: Value, offsets: np.ndarray) -> list[str]:
        """Neighbouring elements come by one load for each lane, and a transposition."""
        code, names, size = self.code, [], self.dtype.itemsize
        for own in np.split(offsets, 1 + np.flatnonzero(np.diff(offsets) != size)):
            if not 1 < len(own) <= code.lanes:
                names += self._gather(position, own)
                continue
            width = 1 << (len(own) - 1).bit_length()
            kind = f"<{width} x {code.type(self._stored)}>"
            flags = ", ".join(f"i1 {int(i < len(own))}" for i in range(width))
            text = (
                f"call {kind} @llvm.masked.load(ptr {{}}, <{width} x i1> <{flags}>, {kind} poison)"
            )
            starts = (self._pointers(lane, own[:1])[0] for lane in code.each_lane(position))
            rows = [code.put(text.format(at), at) for at in starts]
            names += _transposed(code, rows, width, code.type(self._stored))[: len(own)]
        return names


def strides_of(shape: Shape, unit: int, padded: bool = False) -> tuple[np.ndarray, int]:
    """The strides of an array, and its size. Padding keeps rows from sharing a set of the cache."""
    strides = [unit]
    for length in reversed(shape):
        strides.insert(0, strides[0] * length + unit * (padded and length % 8 == 0))
    return np.array(strides[1:], int), strides[0]


def _transposed(code: Assembly, rows: list[str], width: int, element: str) -> list[str]:
    """From a row of `width` elements for each lane, a vector for each element."""

    def shuffled(length: int, picks: range) -> list[str]:
        kind, listed = f"<{length} x {element}>", ", ".join(f"i32 {i}" for i in picks)
        text = f"shufflevector {kind} {{}}, {kind} {{}}, <{len(picks)} x i32> <{listed}>"
        return [
            code.put(text.format(*pair), *pair) for pair in zip(rows[::2], rows[1::2], strict=True)
        ]

    length = width
    while length < code.lanes:
        rows, length = shuffled(length, range(2 * length)), 2 * length
    for _ in range(width.bit_length() - 1):  # Each pass moves one bit of the index to the front.
        rows = shuffled(length, range(0, 2 * length, 2)) + shuffled(length, range(1, 2 * length, 2))
    return rows
