"""Compile a function of one member, and call it for many."""

import ctypes
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np
from jax import Array
from jax.dtypes import canonicalize_dtype
from jaxlib.mlir import ir

from jaxnn._lanes.assembly import Assembly
from jaxnn._lanes.blocks import sum_in_blocks
from jaxnn._lanes.emitter import Emitter
from jaxnn._lanes.graph import Node, Unsupported, mark_varying, ordered
from jaxnn._lanes.memory import LINE
from jaxnn._lanes.reader import ANY_MEMBER, Reader
from jaxnn._lanes.schedule import schedule
from jaxnn._lanes.targets import Target


def any_member(flag: Array) -> Array:
    """Inside a kernel's function: whether `flag` holds for any member of the vector."""
    return jax.ffi.ffi_call(ANY_MEMBER, jax.ShapeDtypeStruct((), bool))(flag)


class Kernel:
    """`function(shared, member)` for members like these, whose arrays have a leading axis.

    Attributes:
        lanes: The members in a vector.
        scratch: The bytes that a call needs beside its arguments and results.

    Raises:
        Unsupported: If the function has an operation, attribute or type that is not listed.
    """

    def __init__(
        self, function: Callable[[Any, Any], Any], shared: Any, members: Any, target: Target
    ) -> None:
        one = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape[1:], canonicalize_dtype(a.dtype)), members
        )
        module, self._structure = _lowered(function, shared, one)
        self._shared = len(jax.tree.leaves(shared))
        try:
            self._compile(Reader(module, self._shared), target)
        except Unsupported:
            raise
        except Exception as error:  # Such as a program nested too deeply. XLA can still run it.
            raise Unsupported(f"compiling for lanes failed with {error!r}") from error

    def _compile(self, reader: Reader, target: Target) -> None:
        top, outputs = reader.graph.region, reader.outputs
        self._types, self._tables = reader.types, reader.tables
        self._outputs = [(a.shape, a.dtype) for a in outputs]
        sum_in_blocks(reader.graph, outputs)
        mark_varying(nodes := ordered(outputs))
        self.lanes = target.vector_bytes // _usual_width(nodes)
        code = Assembly(self.lanes)
        emitter = Emitter(code, schedule(nodes, outputs, top), target.registers)
        emitter.program(top, nodes, len(self._types) + len(self._tables), outputs)
        self.scratch = emitter.scratch
        self._engine = _compiled(code.module(), target)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        self._native = signature(self._engine.get_function_address("run"))

    def __call__(self, shared: Any, members: Any) -> Any:
        """The results as NumPy arrays. Other threads run meanwhile."""
        leaves = jax.tree.leaves((shared, members))
        count = len(leaves[-1])
        arrays = [
            np.asarray(a, dtype, order="C")
            for a, (_, dtype) in zip(leaves, self._types, strict=True)
        ]
        expected = [
            (count,) * (i >= self._shared) + shape for i, (shape, _) in enumerate(self._types)
        ]
        if [a.shape for a in arrays] != expected:  # Native code would read past their ends.
            raise ValueError(f"This kernel takes arrays of the shapes {expected}.")
        results = [np.empty((count, *shape), dtype) for shape, dtype in self._outputs]
        scratch = np.empty(self.scratch + LINE, np.uint8)
        if count:
            aligned = scratch[-scratch.ctypes.data % LINE :][: self.scratch]
            self._run([*arrays, *self._tables], results, aligned, count)
        return self._structure.unflatten(results)

    def _run(
        self, arrays: list[np.ndarray], results: list[np.ndarray], scratch: np.ndarray, count: int
    ) -> None:
        addresses = np.array([a.ctypes.data for a in (*arrays, *results)], np.uintp)
        self._native(scratch.ctypes.data, addresses.ctypes.data, count)


def _lowered(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """A StableHLO module with just these arguments, and the structure of its results."""
    jitted = jax.jit(function, keep_unused=True)
    lowered = jitted.lower(*arguments)
    module: Any = lowered.compiler_ir("stablehlo")
    if "jax.const" in str(module.body.operations[0].attributes.get("arg_attrs", None)):
        # JAX passes large constants as further arguments, except in an exported function.
        Reader(module, 0)  # Refuses more clearly than the export would.
        allowed = [jax.export.DisabledSafetyCheck.custom_call(ANY_MEMBER)]
        exported = jax.export.export(jitted, disabled_checks=allowed)(*arguments)
        module = ir.Module.parse(exported.mlir_module(), module.context)
    return module, jax.tree.structure(lowered.out_info)


def _usual_width(nodes: list[Node]) -> int:
    """The bytes of the kind of float on which most of the work is done."""
    widths = Counter[int]()
    for node in nodes:
        if node.varying and node.dtype.kind == "f" and node.elementwise:
            widths[node.dtype.itemsize] += node.size
    return max(widths, key=widths.__getitem__, default=4)


def _compiled(text: str, target: Target) -> Any:
    """The text is already what an optimizer would make of it, but for folding constants."""
    _initialize()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target.processor, features=target.features, opt=1, jit=True
    )
    module = llvm.parse_assembly(text)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sccp_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


@functools.cache
def _initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
