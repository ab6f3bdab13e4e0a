"""A transfer function as ONNX operators, translated from the operations that JAX traces in it."""

import functools
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxnn.onnx._builder import INDEX, Builder, Signal
from jaxnn.transfer import Transfer

# onnxruntime has all of these in float64 too.
_NAMESAKES = ["add", "sub", "mul", "div", "neg", "abs", "max", "min", "exp", "log", "sqrt", "tanh"]
_MATH = {name: name.title() for name in _NAMESAKES} | {"logistic": "Sigmoid"}
_TESTS = {"eq": "Equal", "gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"}


def apply_transfer(graph: Builder, f: Any, n: Signal, size: int) -> Signal:
    """f(n), for a layer of `size` neurons. Any f but the linear one may hide NaN or overflow."""
    if not (isinstance(f, Transfer) and f.is_built_in):
        raise not_exportable("function", f)
    a = _translate(graph, _traced(f, size, n.dtype), [n])
    return graph.nan_unless(graph.finite(n), a) if graph.may_overflow and a != n else a


@functools.lru_cache
def _traced(f: Transfer, size: int, dtype: np.dtype[Any]) -> Any:
    with jax.enable_x64(bool(dtype == np.float64)):
        return jax.make_jaxpr(f)(np.zeros(size, dtype))


def _translate(graph: Builder, traced: Any, inputs: list[Signal]) -> Signal:
    """One example's vectors become (batch, size), and its numbers (batch, 1), which broadcast."""
    signals = dict(zip(traced.jaxpr.invars, inputs, strict=True))
    for equation in traced.eqns:
        name, settings, (result,) = equation.primitive.name, equation.params, equation.outvars
        x = [
            graph.constant(v.val, v.aval.dtype) if isinstance(v, Literal) else signals[v]
            for v in equation.invars
        ]
        if inner := settings.get("jaxpr", settings.get("call_jaxpr")):
            y = _translate(graph, inner, x)
        elif name in ("convert_element_type", "broadcast_in_dim", "reshape", "stop_gradient"):
            y = graph.cast(x[0], result.aval.dtype)
        elif name in ("reduce_max", "reduce_sum"):
            y = graph.indexed(name.title().replace("_", ""), x[0], [1])
        elif name == "argmax":
            y = graph.node("ArgMax", x, INDEX, axis=1)
        elif name == "iota":
            y = graph.constant(np.arange(*result.aval.shape), INDEX)
        elif name == "integer_pow":
            y = graph.math("Pow", x[0], settings["y"])
        else:
            y = graph.test(_TESTS[name], *x) if name in _TESTS else graph.math(_MATH[name], *x)
        signals[result] = y
    return signals[traced.jaxpr.outvars[0]]


def not_exportable(kind: str, own: Any) -> ValueError:
    """The error for a function or a network of the caller's own."""
    name = getattr(own, "name", None) or getattr(own, "__name__", repr(own))
    return ValueError(
        f"{name} is your own {kind}, which cannot be written as ONNX. Build the model from "
        "jaxnn's blocks and transfer functions, or serialize model(x) with jax.export."
    )
