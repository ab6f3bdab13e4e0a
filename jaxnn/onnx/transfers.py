"""Each transfer function as ONNX operators, all of which onnxruntime has in float64 too."""

from typing import Any

import numpy as np

from jaxnn import transfer
from jaxnn.onnx.builder import INDEX, Builder, Signal

_ONE_OPERATOR: dict[Any, tuple[Any, ...]] = {
    transfer.tansig: ("Tanh",),
    transfer.logsig: ("Sigmoid",),
    transfer.poslin: ("Relu",),
    transfer.softmax: ("Softmax",),
    transfer.satlin: ("Clip", 0, 1),
    transfer.satlins: ("Clip", -1, 1),
}


def apply_transfer(graph: Builder, f: Any, n: Signal, size: int) -> Signal:
    """f(n), for a layer of `size` neurons. Any f but the linear one may hide NaN or overflow."""
    if f == transfer.purelin:
        return n
    return graph.nan_unless(graph.finite(n), _nonlinear(graph, f, n, size))


def _nonlinear(graph: Builder, f: Any, n: Signal, size: int) -> Signal:
    if f in _ONE_OPERATOR:
        op, *constants = _ONE_OPERATOR[f]
        return graph.math(op, n, *constants)
    if f in (transfer.hardlim, transfer.strict_step):
        op = "GreaterOrEqual" if f == transfer.hardlim else "Greater"
        return graph.cast(graph.test(op, n, 0), n.dtype)
    if f == transfer.hardlims:
        step = _nonlinear(graph, transfer.hardlim, n, size)
        return graph.math("Sub", graph.math("Add", step, step), 1)
    if f == transfer.compet:
        winner = graph.node("ArgMax", [n], INDEX, axis=1)
        return graph.cast(graph.test("Equal", winner, np.arange(size)), n.dtype)
    if f == transfer.radbas or getattr(f, "function", None) is transfer.gaussian().function:
        factor = -1 / (2 * f.constants[0] ** 2) if f.constants else -1
        return graph.math("Exp", graph.math("Mul", graph.math("Mul", n, n), factor))
    raise not_exportable("function", f)


def not_exportable(kind: str, own: Any) -> ValueError:
    """The error for a function or a network of the caller's own."""
    name = getattr(own, "name", None) or getattr(own, "__name__", repr(own))
    return ValueError(
        f"{name} is your own {kind}, which cannot be written as ONNX. Build the model from "
        "jaxnn's blocks and transfer functions, or serialize model(x) with jax.export."
    )
