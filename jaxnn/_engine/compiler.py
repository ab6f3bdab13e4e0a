"""Compile a function of a tile of members, for its devices and with the options that suit them."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxnn._engine.stored_keys import restore_keys, store_keys

OnTile: TypeAlias = Callable[[Any, Any], Any]
"""A function of what all members share, and of the members' own arrays."""

# These hold for one program and change no global setting. Splitting sums into padded windows
# of 32 would keep them from XLA's fast reduction kernels.
CPU_RUN_FAST = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
CPU_COMPILE_FAST = {"xla_backend_optimization_level": 1}
# Trying out kernels for each product would take most of the time of compiling.
GPU_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """The tiles have their own mesh, and NaN is their word for a run that has stopped."""
    with jax.set_mesh(None), jax.debug_nans(False), jax.debug_infs(False):  # type: ignore[arg-type]
        yield


def mesh_of(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), ("members",))


def compile_tile(function: OnTile, devices: tuple[Any, ...], brief: bool, kind: Hashable) -> Any:
    """A jitted `function`. Each `kind` of arguments gets its own, so that it can be freed alone."""

    @functools.wraps(function)
    def own(shared: Any, tile: Any) -> Any:
        return store_keys(function(*restore_keys((shared, tile))))

    if len(devices) > 1:
        # Members never meet, so shard_map needs no collectives; automatic sharding would add some.
        split, mesh = PartitionSpec("members"), mesh_of(devices)
        own = jax.shard_map(
            own, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
        )
    options = {"cpu": CPU_COMPILE_FAST if brief else CPU_RUN_FAST, "gpu": GPU_OPTIONS}
    wanted = options.get(devices[0].platform, {}).items()
    return jax.jit(own, compiler_options=dict(o for o in wanted if _is_known(devices[0], *o)))


def traced_here(jitted: Any, arguments: Any, meanwhile: Callable[[], None] | None = None) -> Any:
    """`jitted`, compiled for such `arguments` under this thread's settings, for any thread.

    If it has to be compiled, another thread waits for that while this one calls `meanwhile`.
    """
    kinds = [(np.shape(a), getattr(a, "dtype", type(a))) for a in jax.tree.leaves(arguments)]
    kept, key = vars(jitted).setdefault("compiled", {}), (*kinds, str(jax.config.values))
    if key not in kept:
        with jax.disable_jit(False):
            lowered = jitted.lower(*arguments)
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(lowered.compile).result if meanwhile else lowered.compile
            if meanwhile:
                meanwhile()
            kept[key] = compiling()
    return kept[key]


@functools.cache
def _is_known(device: Any, option: str, value: object) -> bool:
    """XLA's options come and go between releases, and none of ours is essential."""
    try:
        with jax.default_device(device):
            jax.jit(lambda: (), compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
