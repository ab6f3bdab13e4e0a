"""The elementwise operations, with XLA's answers where LLVM leaves a case undefined."""

import operator
from collections.abc import Callable

import numpy as np

from jaxnn._lanes import elementary
from jaxnn._lanes.assembly import Value
from jaxnn._lanes.graph import BOOL


def elementwise(op: str, operands: list[Value], dtype: np.dtype) -> Value:
    if op in ("convert", "bitcast"):
        return convert(operands[0], dtype) if op == "convert" else operands[0].cast(op, dtype)
    if dtype == BOOL:
        op = {"add": "or", "multiply": "and"}.get(op, op)
    return (OPERATIONS | _OWN)[op](*operands)


def convert(a: Value, dtype: np.dtype) -> Value:
    signed = "s" if a.dtype.kind == "i" else "u"
    if dtype == BOOL:
        return a.differs(0)
    if dtype.kind == "f":
        widen = "fpext" if dtype.itemsize > a.dtype.itemsize else "fptrunc"
        return a.cast(widen if a.real else f"{signed}itofp", dtype)
    if a.real:  # Saturating, and 0 for NaN.
        return a.call("llvm.fptosi.sat" if dtype.kind == "i" else "llvm.fptoui.sat", dtype=dtype)
    if a.dtype == BOOL or a.dtype.itemsize < dtype.itemsize:
        return a.cast("sext" if signed == "s" else "zext", dtype)
    return a.cast("trunc" if a.dtype.itemsize > dtype.itemsize else "bitcast", dtype)


def _extreme(name: str) -> Callable[[Value, Value], Value]:
    """NaN wins."""
    forms = {"f": f"{name}imum", "i": f"s{name}"}
    return lambda a, b: a.call("llvm." + forms.get(a.dtype.kind, f"u{name}"), b)


_maximum, _minimum = _extreme("max"), _extreme("min")


def _safe_divisor(a: Value, b: Value) -> Value:
    """1 where the processor would trap: for 0, and for the lowest integer over -1."""
    traps = b.equals(0)
    if a.dtype.kind == "i":
        traps |= a.equals(np.iinfo(a.dtype).min) & b.equals(-1)
    return traps.choose(1, b)


def _divide(a: Value, b: Value) -> Value:
    return a / b if a.real else b.equals(0).choose(-1, a / _safe_divisor(a, b))


def _remainder(a: Value, b: Value) -> Value:
    if a.real:
        return elementary.from_libm("fmod")(a, b)
    return b.equals(0).choose(a, a % _safe_divisor(a, b))


def _shift(kind: str, shift: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """A shift by the width or more leaves only the filling bits."""

    def shifted(a: Value, by: Value) -> Value:
        size, last = a.dtype.itemsize, 8 * a.dtype.itemsize - 1
        bits, by = a.cast("bitcast", f"{kind}{size}"), by.cast("bitcast", f"u{size}")
        found = shift(bits, _minimum(by, by.like(last)))
        return (found if kind == "i" else (by > last).choose(0, found)).cast("bitcast", a.dtype)

    return shifted


def _sign(a: Value) -> Value:
    return (a > 0).choose(1, (a < 0).choose(-1, a))


def _rank(a: Value) -> Value:
    """An integer in the total order of floats, which runs from -NaN past -0 and 0 to NaN."""
    bits = a.cast("bitcast", f"i{a.dtype.itemsize}")
    return (bits < 0).choose(bits ^ np.iinfo(bits.dtype).max, bits)


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda a: a.call(f"llvm.{name}")


OPERATIONS: dict[str, Callable[..., Value]] = {
    "abs": lambda a: a.call("llvm.fabs") if a.real else _maximum(a, -a),
    "add": operator.add,
    "and": operator.and_,
    "atan2": elementary.from_libm("atan2"),
    "cbrt": elementary.from_libm("cbrt"),
    "ceil": _intrinsic("ceil"),
    "clamp": lambda low, a, high: _minimum(_maximum(a, low), high),
    "convert": convert,
    "cosine": elementary.from_libm("cos"),
    "divide": _divide,
    "exp2": elementary.from_libm("exp2"),
    "exponential": elementary.exp,
    "exponential_minus_one": elementary.expm1,
    "floor": _intrinsic("floor"),
    "fma": lambda a, b, c: a.call("llvm.fma", b, c),
    "is_finite": lambda a: a.call("llvm.fabs") < np.inf,
    "log": elementary.log,
    "log2": elementary.from_libm("log2"),
    "log_plus_one": elementary.log1p,
    "maximum": _maximum,
    "minimum": _minimum,
    "multiply": operator.mul,
    "negate": operator.neg,
    "not": lambda a: a ^ -1,
    "or": operator.or_,
    "power": elementary.from_libm("pow"),
    "remainder": _remainder,
    "round_nearest_afz": _intrinsic("round"),
    "round_nearest_even": _intrinsic("roundeven"),
    "rsqrt": lambda a: a.like(1) / a.call("llvm.sqrt"),
    "select": Value.choose,
    "shift_left": _shift("u", operator.lshift),
    "shift_right_arithmetic": _shift("i", operator.rshift),
    "shift_right_logical": _shift("u", operator.rshift),
    "sign": _sign,
    "sine": elementary.from_libm("sin"),
    "sqrt": _intrinsic("sqrt"),
    "subtract": operator.sub,
    "tan": elementary.from_libm("tan"),
    "tanh": elementary.tanh,
    "xor": operator.xor,
}
"""By their names in StableHLO."""

_OWN: dict[str, Callable[..., Value]] = {
    "EQ": Value.equals,
    "NE": Value.differs,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
    "rank": _rank,
    "copy": lambda a: a,
    "second": lambda _, b: b,
}
