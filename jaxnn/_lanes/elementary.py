"""Elementary functions on vectors, which LLVM would compute one lane at a time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxnn._lanes.assembly import Value

# ln 2 in two parts. The first is so short that its multiples by an exponent are exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06

# tanh x ≈ x·P(x²)/Q(x²), fitted for the least relative error. It ends at 1, and never passes it.
_P = (1, 0.13434541, 0.0035595314, 2.1683254e-05, 1.4903298e-08)
_Q = (1, 0.4676787, 0.02611919, 0.00033910543, 8.3964505e-07)
_SATURATED = 8.134478569030762

_EACH_LANE = """
define internal {vector} @each.{name}({vector} %a, {vector} %b) #0 {{
start:
  %i = bitcast {vector} %a to {bits}
  %j = bitcast {vector} %b to {bits}
  %i0 = shufflevector {bits} %i, {bits} poison, <{lanes} x i32> zeroinitializer
  %j0 = shufflevector {bits} %j, {bits} poison, <{lanes} x i32> zeroinitializer
  %same_i = icmp eq {bits} %i, %i0
  %same_j = icmp eq {bits} %j, %j0
  %same = and <{lanes} x i1> %same_i, %same_j
  %agree = call i1 @llvm.vector.reduce.and(<{lanes} x i1> %same)
  %count = select i1 %agree, i32 1, i32 {lanes}
  br label %next
next:
  %lane = phi i32 [0, %start], [%following, %next]
  %so_far = phi {vector} [zeroinitializer, %start], [%found, %next]
  %x = extractelement {vector} %a, i32 %lane
  %y = extractelement {vector} %b, i32 %lane
  %answer = call {one} @{name}({arguments})
  %found = insertelement {vector} %so_far, {one} %answer, i32 %lane
  %following = add i32 %lane, 1
  %more = icmp ult i32 %following, %count
  br i1 %more, label %next, label %done
done:
  %first = shufflevector {vector} %found, {vector} poison, <{lanes} x i32> zeroinitializer
  %all = select i1 %agree, {vector} %first, {vector} %found
  ret {vector} %all
}}"""


def exp(x: Value) -> Value:
    """eˣ = 2ⁿ·eʳ."""
    n, rest = _reduced(x)
    half = n >> 1  # 2ⁿ itself may be out of range.
    return (rest + 1) * _power_of_two(half, x) * _power_of_two(n - half, x)


def expm1(x: Value) -> Value:
    """eˣ - 1 = 2ⁿ·(eʳ - 1 + 1 - 2⁻ⁿ)."""
    n, rest = _reduced(_within(x, -40, np.inf))
    half = n >> 1
    inverse = _power_of_two((-n).call("llvm.smax", -100), x)
    found = (rest + (x.like(1) - inverse)) * _power_of_two(half, x) * _power_of_two(n - half, x)
    return x.equals(0).choose(x, found)


def log(x: Value) -> Value:
    """With x = 2ⁿ·m and s = (m - 1)/(m + 1), ln x = n·ln 2 + 2(s + s³/3 + s⁵/5 + …)."""
    width, bits = np.finfo(x.dtype).nmant, _bits(x)
    n = (bits - np.array(0.5**0.5, x.dtype).view(bits.dtype)) >> width
    f = (bits - (n << width)).cast("bitcast", x.dtype) - 1
    s = f / (f + 2)
    series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(1, 2 + width // 5)])
    whole = n.cast("sitofp", x.dtype)
    found = whole * _LN2_HIGH + (f - s * (f - s * s * series) + whole * _LN2_LOW)  # 2s = f - sf
    special = x.equals(0).choose(-np.inf, (x < 0).choose(np.nan, x))
    return ((x > 0) & (x < np.inf)).choose(found, special)


def log1p(x: Value) -> Value:
    """The logarithm of the rounded 1 + x, and a first-order correction for that rounding."""
    u = x + 1
    plain = log(u)
    corrected = ((u > 0) & (u < np.inf)).choose(plain + (x - (u - 1)) / u, plain)
    return u.equals(1).choose(x, corrected)


def tanh(x: Value) -> Value:
    if x.dtype == np.float32:
        x = _within(x, -_SATURATED, _SATURATED)
        return x * _polynomial(x * x, _P) / _polynomial(x * x, _Q)
    t = expm1(_within(x.call("llvm.fabs"), 0, 20) * 2)
    return (t / (t + 2)).call("llvm.copysign", x)


def from_libm(name: str) -> Callable[..., Value]:
    """The C library's function, lane by lane. If all lanes agree, as in Adam, it is called once."""

    def function(*operands: Value) -> Value:
        first, own = operands[0], name + "f" * (operands[0].dtype == np.float32)
        code, one = first.code, first.code.type(first.dtype)
        code.helpers[own] = f"declare {one} @{own}({', '.join([one] * len(operands))})"
        if not any(a.varying for a in operands):
            return first.call(own, *operands[1:])
        code.helpers[f"each.{own}"] = _EACH_LANE.format(
            name=own,
            one=one,
            vector=code.type(first.dtype, True),
            bits=code.type(_bits(first).dtype, True),
            lanes=code.lanes,
            arguments=", ".join([f"{one} %x", f"{one} %y"][: len(operands)]),
        )
        return first.call(f"each.{own}", operands[-1])

    return function


def _reduced(x: Value) -> tuple[Value, Value]:
    """n and eʳ - 1, where x = n·ln 2 + r and |r| ≤ ½·ln 2."""
    info = np.finfo(x.dtype)
    x = _within(x, -0.75 * info.maxexp, 0.75 * info.maxexp)
    shift = x.like(1.5 * 2.0**info.nmant)  # Adding it leaves a whole number in the lowest bits.
    shifted = x.call("llvm.fma", 1 / math.log(2), shift)
    n = shifted - shift
    r = n.call("llvm.fma", -_LN2_LOW, n.call("llvm.fma", -_LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 4 + info.nmant // 5)])
    return _bits(shifted) - _bits(shift), (r * r).call("llvm.fma", series, r)


def _power_of_two(n: Value, like: Value) -> Value:
    info = np.finfo(like.dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).cast("bitcast", like.dtype)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.call("llvm.fma", x, coefficient)
    return total


def _within(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _bits(x: Value) -> Value:
    return x.cast("bitcast", f"i{x.dtype.itemsize}")
