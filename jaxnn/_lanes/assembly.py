"""LLVM's assembly text, written through values that behave like numbers."""

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxnn._lanes.graph import BOOL, INDEX

# As under XLA, subnormal numbers count as zero: bits 6 and 15 of the thread's control register.
_MODULE = """
define void @run(ptr noalias %scratch, ptr noalias %arrays, i64 %count) #0 {{
start:
  %modes = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %modes)
  %callers = load i32, ptr %modes
  %flushing = or i32 %callers, 32832
  store i32 %flushing, ptr %modes
  call void @llvm.x86.sse.ldmxcsr(ptr %modes)
  %last = sub i64 %count, 1
  br label %vector
vector:
  %first = phi i64 [0, %start], [%next, %end]
{body}
  br label %end
end:
  %next = add i64 %first, {lanes}
  %more = icmp slt i64 %next, %count
  br i1 %more, label %vector, label %done
done:
  store i32 %callers, ptr %modes
  call void @llvm.x86.sse.ldmxcsr(ptr %modes)
  ret void
}}
{helpers}
attributes #0 = {{ nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }}
"""


def _binary(floats: str, signed: str, unsigned: str = "") -> Callable[..., "Value"]:
    def operator(a: "Value", b: Any) -> "Value":
        name = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        dtype = BOOL if "cmp" in name else a.dtype
        return a.code.apply(name + " {t[0]} {0}, {1}", dtype, a, a.like(b))

    return operator


@dataclass(frozen=True, eq=False)
class Value:
    """A register for each element of a tile, or one for all: vectors if `varying`, or numbers.

    The elements take turns in each operation, so that none waits for the result of another.
    """

    code: "Assembly"
    names: tuple[str, ...]
    dtype: np.dtype
    varying: bool

    # As in XLA, a product and a sum may contract to one rounding. Nothing else is relaxed.
    __add__ = __radd__ = _binary("fadd contract", "add")
    __sub__ = _binary("fsub contract", "sub")
    __mul__ = __rmul__ = _binary("fmul contract", "mul")
    __truediv__ = _binary("fdiv", "sdiv", "udiv")
    __mod__ = _binary("frem", "srem", "urem")
    __and__, __or__, __xor__ = (_binary("", name) for name in ("and", "or", "xor"))
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _binary("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")

    def __neg__(self) -> "Value":
        return self.code.apply("fneg {t[0]} {0}", self.dtype, self) if self.real else self * -1

    def __getitem__(self, part: slice) -> "Value":
        return Value(self.code, self.names[part], self.dtype, self.varying)

    @property
    def real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def type(self) -> str:
        return self.code.type(self.dtype, self.varying)

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype)

    def choose(self, yes: Any, no: Any) -> "Value":
        """`np.where(self, yes, no)`."""
        known = yes if isinstance(yes, Value) else no
        text = "select {t[0]} {0}, {t[1]} {1}, {t[2]} {2}"
        return self.code.apply(text, known.dtype, self, known.like(yes), known.like(no))

    def cast(self, how: str, dtype: DTypeLike) -> "Value":
        return self.code.apply(how + " {t[0]} {0} to {result}", np.dtype(dtype), self)

    def call(self, function: str, *others: Any, dtype: np.dtype | None = None) -> "Value":
        operands = [self, *map(self.like, others)]
        listed = ", ".join(f"{{t[{i}]}} {{{i}}}" for i in range(len(operands)))
        return self.code.apply(
            f"call {{result}} @{function}({listed})", dtype or self.dtype, *operands
        )

    def in_lanes(self) -> "Value":
        """As vectors."""
        if self.varying:
            return self
        code, kind, vector = self.code, self.type, self.code.type(self.dtype, True)

        def splat(name: str) -> str:
            if not name.startswith("%"):
                return f"splat ({kind} {name})"
            one = code.put(f"insertelement {vector} poison, {kind} {name}, i32 0", name)
            mask = f"<{code.lanes} x i32> zeroinitializer"
            return code.put(f"shufflevector {vector} {one}, {vector} poison, {mask}", one)

        return Value(code, tuple(map(splat, self.names)), self.dtype, True)

    def spread(self, count: int) -> "Value":
        """With a name for each of so many elements."""
        return Value(self.code, self.names * (count // len(self.names)), self.dtype, self.varying)


@dataclass
class _Scope:
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)


class Assembly:
    """A function. In a nest, each instruction is written once, outside all loops it can leave."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.helpers: dict[str, str] = {}
        self._scopes, self._floor = [_Scope()], 0
        self._depths: dict[str, int] = {}
        self._numbers = itertools.count()

    def module(self) -> str:
        """The text of `run`, which takes one vector of members after another through this code."""
        body, helpers = "\n".join(self._scopes[0].lines), "\n".join(self.helpers.values())
        return _MODULE.format(lanes=self.lanes, body=body, helpers=helpers)

    def type(self, dtype: np.dtype, varying: bool = False) -> str:
        name = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char) or f"i{8 * dtype.itemsize}"
        return f"<{self.lanes} x {name}>" if varying else name

    def constant(self, values: Any, dtype: np.dtype = INDEX) -> Value:
        """A number, or one for each element."""
        numbers = np.atleast_1d(np.asarray(values).astype(dtype))
        if dtype.kind == "f":
            names = ["0x" + struct.pack(">d", number).hex() for number in numbers.tolist()]
        else:
            names = list(map(str, numbers.view(f"i{dtype.itemsize}").tolist()))
        return Value(self, tuple(names), dtype, False)

    def lane_numbers(self) -> Value:
        listed = ", ".join(f"i64 {lane}" for lane in range(self.lanes))
        return Value(self, (f"<{listed}>",), INDEX, True)

    def member_numbers(self) -> Value:
        """Lanes beyond the last member repeat it."""
        first, last = (Value(self, (name,), INDEX, False) for name in ("%first", "%last"))
        return (first + self.lane_numbers()).call("llvm.smin", last)

    def address(self, number: int) -> str:
        """That of one of the caller's arrays."""
        return self.put(
            f"load ptr, ptr {self.put(f'getelementptr ptr, ptr %arrays, i64 {number}')}"
        )

    def each_lane(self, value: Value) -> list[Value]:
        name = value.names[0]
        texts = (f"extractelement {value.type} {name}, i32 {lane}" for lane in range(self.lanes))
        return [Value(self, (self.put(text, name),), value.dtype, False) for text in texts]

    def put(self, instruction: str, *operands: str) -> str:
        """The name of the result of an `instruction` that depends only on its `operands`."""
        depth = max([self._floor, *(self._depths.get(name, 0) for name in operands)])
        known = self._scopes[depth].known
        if instruction not in known:
            known[instruction] = self._name(depth)
            self._scopes[depth].lines.append(f"{known[instruction]} = {instruction}")
        return known[instruction]

    def write(self, *lines: str) -> None:
        """Lines that stay where they are."""
        self._scopes[-1].lines += lines

    def apply(self, template: str, dtype: np.dtype, *operands: Value) -> Value:
        """An instruction for each element, on vectors if any operand varies."""
        varying, count = any(a.varying for a in operands), max(len(a.names) for a in operands)
        values = [(a.in_lanes() if varying else a).spread(count) for a in operands]
        types = {"t": [a.type for a in values], "result": self.type(dtype, varying)}
        rows = zip(*(a.names for a in values), strict=True)
        names = tuple(self.put(template.format(*row, **types), *row) for row in rows)
        return Value(self, names, dtype, varying)

    def any(self, flags: Value) -> Value:
        if not flags.varying:
            return flags
        text = f"call i1 @llvm.vector.reduce.or({flags.type} {flags.names[0]})"
        return Value(self, (self.put(text, *flags.names),), BOOL, False)

    @contextlib.contextmanager
    def nest(self) -> Iterator[None]:
        """Code that shares no load with what comes before, when memory may have been different."""
        floor, self._floor = self._floor, len(self._scopes)
        self._scopes.append(_Scope())
        yield
        self._floor = floor
        self._close()

    def count(
        self, times: int, carried: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> Sequence[Value]:
        """`carried = step(i, *carried)` for i from 0 to `times` - 1, which is at least once."""
        if times == 1:
            return step(self.constant(0), *carried)
        label, depth = f"n{next(self._numbers)}", len(self._scopes)
        initial = [self.constant(0), *carried]
        self._scopes.append(scope := _Scope())
        index, *now = (replace(a, names=tuple(self._name(depth) for _ in a.names)) for a in initial)
        after = [*step(index, *now)]
        after.insert(0, self.apply("add nuw nsw {t[0]} {0}, 1", INDEX, index))
        again = (after[0] < times).names[0]
        scope.lines[:0] = [
            f"br label %{label}.a",
            f"{label}.a:",
            f"br label %{label}",
            f"{label}:",
        ] + [
            f"{name} = phi {own.type} [{first}, %{label}.a], [{then}, %{label}.z]"
            for own, a, z in zip([index, *now], initial, after, strict=True)
            for name, first, then in zip(own.names, a.names, z.names, strict=True)
        ]
        self.write(f"br label %{label}.z", f"{label}.z:")
        self.write(f"br i1 {again}, label %{label}, label %{label}.end", f"{label}.end:")
        self._close()
        return after[1:]

    @contextlib.contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[Value]:
        """The body runs for as long as `condition()` holds in any lane."""
        label = f"w{next(self._numbers)}"
        self.write(f"br label %{label}", f"{label}:")
        with self.nest():
            go = self.any(flags := condition())
        self.write(f"br i1 {go.names[0]}, label %{label}.do, label %{label}.end", f"{label}.do:")
        yield flags
        self.write(f"br label %{label}", f"{label}.end:")

    def _name(self, depth: int) -> str:
        self._scopes[depth].names.append(name := f"%v{next(self._numbers)}")
        self._depths[name] = depth
        return name

    def _close(self) -> None:
        scope = self._scopes.pop()
        self.write(*scope.lines)
        self._scopes[-1].names += scope.names
        self._depths.update(dict.fromkeys(scope.names, len(self._scopes) - 1))
