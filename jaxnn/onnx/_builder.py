"""Assemble an ONNX graph from signals that are (batch, size), with examples as rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

BATCH = "batch"
INDEX = np.dtype(np.int64)


@dataclass(frozen=True)
class Signal:
    """A tensor in the graph."""

    name: str
    dtype: np.dtype[Any]


class Builder:
    """A graph under construction. Equal nodes and constants are made once.

    Attributes:
        wide: The floating type of the inputs, the outputs, the state and the scaling.
        may_overflow: False while the layers being added are known not to overflow.
    """

    def __init__(self, wide: np.dtype[Any]) -> None:
        self.wide, self.may_overflow = wide, True
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: dict[Any, onnx.NodeProto] = {}
        self._constants: dict[Any, onnx.TensorProto] = {}

    def input(self, name: str, dtype: Any, *sizes: int) -> Signal:
        self._inputs.append(_described(name, np.dtype(dtype), sizes))
        return Signal(name, np.dtype(dtype))

    def constant(self, values: Any, dtype: Any) -> Signal:
        array = np.asarray(values, dtype)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = array.dtype, array.shape, hashlib.sha256(content).digest()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"jaxnn/c{len(self._constants)}")
        return Signal(self._constants[key].name, array.dtype)

    def node(self, op: str, inputs: Sequence[Signal], dtype: Any, **attributes: Any) -> Signal:
        """One operator, exactly as given, whose result has `dtype`."""
        names = [signal.name for signal in inputs]
        key = op, *names, repr(attributes)
        if key not in self._nodes:
            output = f"jaxnn/{op}{len(self._nodes)}"
            outputs = [output, f"{output}/indices"] if op == "TopK" else [output]
            self._nodes[key] = helper.make_node(op, names, outputs, **attributes)
        return Signal(self._nodes[key].output[0], np.dtype(dtype))

    def math(self, op: str, *operands: Any, **attributes: Any) -> Signal:
        """An operator on signals and plain numbers, in the widest type among the signals."""
        dtype = np.result_type(*(each.dtype for each in operands if isinstance(each, Signal)))
        return self.node(op, [self.cast(each, dtype) for each in operands], dtype, **attributes)

    def test(self, op: str, x: Signal, other: Any) -> Signal:
        """A comparison, whose result is boolean."""
        return self.node(op, [x, self.cast(other, x.dtype)], bool)

    def finite(self, x: Signal, limit: float = np.inf) -> Signal:
        """Whether each row is free of NaN, with magnitudes that sum to less than `limit`."""
        return self.test("Less", self.indexed("ReduceL1", x, [1]), limit)

    def nan_unless(self, sound: Signal, y: Signal) -> Signal:
        """`y` in the `sound` rows. ONNX has no assertion, and not every runtime raises."""
        return self.node("Where", [sound, y, self.constant(np.nan, y.dtype)], y.dtype)

    def zero_for_nan(self, x: Signal, channels: np.ndarray) -> Signal:
        """`x` with 0 for NaN in the `channels`, a mask."""
        filled = self.test("And", self.node("IsNaN", [x], bool), channels)
        return self.node("Where", [filled, self.constant(0, x.dtype), x], x.dtype)

    def indexed(self, op: str, x: Signal, *indices: Any, **attributes: Any) -> Signal:
        """An operator whose further inputs are whole numbers, such as axes."""
        return self.node(op, [x, *(self.cast(i, INDEX) for i in indices)], x.dtype, **attributes)

    def cast(self, x: Any, dtype: Any) -> Signal:
        if not isinstance(x, Signal):
            return self.constant(x, dtype)
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype == dtype else self.node("Cast", [x], dtype, to=to)

    def join(self, parts: Sequence[Signal | None]) -> Signal:
        """Signals side by side. None is a signal without channels."""
        present = [part for part in parts if part is not None]
        return present[0] if len(present) == 1 else self.math("Concat", *present, axis=1)

    def take(self, x: Signal, channels: Any) -> Signal:
        channels = np.asarray(channels)
        if channels.ndim and (np.diff(channels) == 1).all():
            return self.indexed("Slice", x, channels[:1], channels[-1:] + 1, [1])
        return self.indexed("Gather", x, channels, axis=1)

    def rows_of(self, row: Any, dtype: Any) -> Signal:
        """A constant row for each example of the batch."""
        batch = self.node("Shape", [Signal(self._inputs[0].name, self.wide)], INDEX, end=1)
        shape = self.math("Concat", batch, [len(row)], axis=0)
        return self.indexed("Expand", self.constant(row, dtype), shape)

    def finish(self, outputs: dict[str, tuple[Signal, tuple[int, ...]]]) -> onnx.GraphProto:
        """The graph of these named outputs, with their sizes, and only what they depend on."""
        nodes = [helper.make_node("Identity", [y.name], [name]) for name, (y, _) in outputs.items()]
        needed = {y.name for y, _ in outputs.values()}
        nodes.reverse()
        for node in reversed(self._nodes.values()):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        return helper.make_graph(
            nodes[::-1],
            "jaxnn",
            self._inputs,
            [_described(name, y.dtype, sizes) for name, (y, sizes) in outputs.items()],
            [constant for constant in self._constants.values() if constant.name in needed],
        )


def _described(name: str, dtype: np.dtype[Any], sizes: Sequence[int]) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, kind, [BATCH, *sizes])
