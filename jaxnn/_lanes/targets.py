"""The instruction sets on which the kernels have been tested."""

import functools
import platform
from typing import NamedTuple


class Target(NamedTuple):
    """An instruction set, with LLVM's names for it."""

    name: str
    vector_bytes: int
    registers: int
    processor: str
    features: str


_AVX2 = ["avx", "avx2", "fma", "bmi", "bmi2"]
_AVX512 = [*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"]


@functools.cache
def available_targets() -> tuple[Target, ...]:
    """Those of this machine, the widest first."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return ()
    import llvmlite.binding as llvm

    present = llvm.get_host_cpu_features()
    return tuple(
        Target(name, size, registers, "x86-64", ",".join(f"+{each}" for each in needed))
        for name, size, registers, needed in [("AVX-512", 64, 32, _AVX512), ("AVX2", 32, 16, _AVX2)]
        if all(present.get(each) for each in needed)
    )
