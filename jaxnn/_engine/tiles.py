"""Run one function over many members, a tile at a time, on all local cores and devices.

One `vmap` over a whole population is slow on a CPU: its arrays fall out of the cache, and its
many small operations use one core. Tiles that fit the cache, run from a thread for each core,
avoid both. On an accelerator the tiles are large, and only keep the work within its memory.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxnn._engine import hosts
from jaxnn._engine.compiler import OnTile, compile_tile, mesh_of, own_settings, traced_here
from jaxnn._engine.devices import chosen_device, local_devices
from jaxnn._engine.programs import program, round_up
from jaxnn._numerics import as_index, ceil_div, default_float, even_size

_Collect: TypeAlias = Callable[[np.ndarray, Any], None]

_CPU_TILE_NUMBERS = 256_000  # In float32, about the size of a core's L2 cache.
_CPU_TILE_MEMBERS = 256
_FEW_MEMBERS = 8
_LARGE_TILE = 256  # Only an accelerator gets more members at once.
_SMALL = 2**19
_ASSUMED_MEMORY = 2**32  # Bytes, on a device that does not tell.
_ROOM_IN_USE, _ROOM_IN_PASSING = 32, 2  # On an accelerator, for gradients and copies.


@dataclass(frozen=True)
class Tiling:
    """How members are dealt out: `size` of them to each call, from `threads` threads.

    Attributes:
        brief: The work is so short that compiling it quickly matters more than running it quickly.
        meanwhile: Other work for the time that compiling takes.
    """

    size: int
    threads: int
    devices: tuple[Any, ...]
    brief: bool = False
    meanwhile: Callable[[], None] | None = None

    @classmethod
    def plan(
        cls, members: int, numbers_each: int, in_passing: int = 0, brief: bool = False
    ) -> "Tiling":
        """Tiles for so many members, each of which has about `numbers_each` numbers in use.

        Those that it needs only `in_passing` must fit the memory, but not the cache.
        """
        members = ceil_div(members, hosts.host_count(members))
        devices = local_devices()[:members]
        if devices[0].platform == "cpu":
            threads = 1 if brief else max(1, cores() // len(devices))
            fitting = min(_CPU_TILE_NUMBERS // numbers_each, _CPU_TILE_MEMBERS)
            largest = 1 << max(0, fitting.bit_length() - 1)
        else:
            memory = (devices[0].memory_stats() or {}).get("bytes_limit") or _ASSUMED_MEMORY
            room = memory // default_float().itemsize
            numbers_each = _ROOM_IN_USE * numbers_each + _ROOM_IN_PASSING * in_passing
            threads, largest = 1, max(1, room // numbers_each)
        size = _tile_size(ceil_div(members, threads * len(devices)), largest)
        return cls(size * len(devices), threads, devices, brief)

    @property
    def speed(self) -> int:
        """Roughly how many CPU cores work on one tile."""
        return len(self.devices) * (1 if self.devices[0].platform == "cpu" else 100)

    def holds(self, members: int) -> bool:
        """Whether so many are one large tile, which can stay on its device between calls."""
        alone = len(self.devices) == jax.process_count() == 1
        return alone and self.size == members > _LARGE_TILE

    @own_settings()
    def share(self, tree: Any) -> Any:
        """Put what all members share on every device."""
        if len(self.devices) == 1:
            # A small array travels more quickly as an argument of each call.
            return jax.tree.map(lambda a: jax.device_put(a) if np.size(a) > _SMALL else a, tree)
        return jax.device_put(tree, NamedSharding(mesh_of(self.devices), PartitionSpec()))

    @own_settings()
    def run(
        self, function: OnTile, shared: Any, members: Any, picked: np.ndarray, collect: _Collect
    ) -> None:
        """Call `function(shared, tile)` on tiles of the `picked` among `members`, a tree of arrays.

        `collect(picked, result)` receives the results. Whatever it records is whole: it runs in a
        worker thread, which Ctrl-C never interrupts, or else it is repeated.
        """
        if hosts.host_count(len(picked)) == 1:
            self._run_here(function, shared, members, picked, collect)
            return
        shares = hosts.shares(picked)
        own = jax.tree.map(lambda leaf: leaf[shares[jax.process_index()]], members)
        everything = hosts.gather(_joined(self._run_here, function, shared, own))
        collect(picked, jax.tree.map(lambda leaf: leaf[: len(picked)], everything))

    @own_settings()
    def call(self, function: OnTile, shared: Any, members: Any) -> Any:
        """`function(shared, members)` for members that it `holds`, left on the device."""
        return self._program(function, shared, members)(shared, members)

    def map(self, function: OnTile, shared: Any, members: Any) -> Any:
        """`function(shared, members)` as NumPy arrays, unless it `holds` the members."""
        if self.holds(_count(members)):
            return self.call(function, shared, members)
        hosts.require_same(_count(members), (shared, members))
        return _joined(self.run, function, self.share(shared), members)

    def _run_here(
        self, function: OnTile, shared: Any, members: Any, picked: np.ndarray, collect: _Collect
    ) -> None:
        compiled, x64 = self._program(function, shared, members), default_float() == np.float64
        chosen = chosen_device()

        def arguments(tile: np.ndarray) -> tuple[Any, Any]:
            full = as_index(self._filled(tile))
            return shared, jax.tree.map(lambda leaf: leaf[full], members)

        def finish(tile: np.ndarray, result: Any) -> None:
            if self.devices[0].platform != "cpu":
                result = jax.device_get(result)  # Starts all the copies before it waits for one.
            collect(tile, jax.tree.map(lambda leaf: np.asarray(leaf)[: len(tile)], result))

        def in_worker(tile: np.ndarray) -> None:
            with (
                own_settings(),
                jax.enable_x64(x64),
                jax.default_device(chosen),
                jax.disable_jit(False),
            ):
                finish(tile, compiled(*arguments(tile)))

        tiles = [picked[first : first + self.size] for first in range(0, len(picked), self.size)]
        if len(tiles) > 1 or self.meanwhile:
            compiled = self._for_threads(compiled, arguments(tiles[0]))
        if len(tiles) == 1:
            result = compiled(*arguments(picked))
            try:
                return finish(picked, result)
            except KeyboardInterrupt:
                finish(picked, result)
                raise
        pool = ThreadPoolExecutor(self.threads)
        try:
            list(pool.map(in_worker, tiles))
        finally:
            pool.shutdown(cancel_futures=True)

    def _filled(self, tile: np.ndarray) -> np.ndarray:
        return tile if len(tile) == self.size else np.resize(tile, self.size)

    def _for_threads(self, compiled: Any, arguments: Any) -> Any:
        """JAX's settings are local to a thread, so only this one may trace the program."""
        return traced_here(compiled, arguments, self.meanwhile)

    def _program(self, function: OnTile, shared: Any, members: Any) -> Any:
        structure = jax.tree.structure((shared, members))
        shapes = tuple(np.shape(leaf) for leaf in jax.tree.leaves(shared))
        return program(
            compile_tile, function, self.devices, self.brief, (self.size, structure, shapes)
        )


def _tile_size(members: int, largest: int) -> int:
    """The tile size in which one thread gets through so many members with few empty places."""
    size = even_size(members, largest)
    if size <= _FEW_MEMBERS:
        return next(s for s in range(size, 0, -1) if 10 * (-members % s) <= members)
    # Small tiles are rounded up, to share programs. In a large one the padding would cost more.
    return round_up(size) if size <= _LARGE_TILE else size


def _joined(run: Any, function: OnTile, shared: Any, members: Any) -> Any:
    """The results of `run` on all the members, in whole arrays."""
    count = _count(members)
    slot: dict[str, Any] = {}

    def collect(picked: np.ndarray, result: Any) -> None:
        if not slot:
            slot.setdefault(
                "whole", jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), a.dtype), result)
            )
        assign(slot["whole"], picked, result)

    run(function, shared, members, np.arange(count), collect)
    return slot["whole"]


def _count(members: Any) -> int:
    return len(jax.tree.leaves(members)[0])


def assign(whole: Any, picked: Any, part: Any) -> None:
    """Write `part` into the `picked` of every array of `whole`."""
    index = as_index(picked)
    for target, source in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
        target[index] = source


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
