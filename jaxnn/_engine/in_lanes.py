"""Training in lanes: the engine's only use of `jaxnn._lanes`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxnn._engine import hosts
from jaxnn._engine.chunk import Chunk, advance_members
from jaxnn._engine.compiler import OnTile, own_settings
from jaxnn._engine.devices import TRACING_FOR_LANES, local_devices
from jaxnn._engine.programs import program
from jaxnn._engine.stored_keys import restore_keys, store_keys
from jaxnn._engine.tiles import Tiling, cores
from jaxnn._lanes.graph import Unsupported
from jaxnn._lanes.kernel import Kernel, any_member
from jaxnn._lanes.targets import Target, available_targets
from jaxnn._numerics import ceil_div

__all__ = ["LaneTiling", "available_targets"]

_CALLS_FOR_A_THREAD = 4  # So that a thread which is held up delays little.
_MOST_VECTORS = 32


@dataclass(frozen=True)
class LaneTiling(Tiling):
    """Tiles of whole vectors, which one `kernel` takes whatever their number."""

    kernel: Any = None

    @classmethod
    @own_settings()
    def compile(cls, shared: Any, members: Any, target: Target) -> "LaneTiling | str":
        """Tiles of one vector for `advance_members`, or else what stands in the way."""
        kinds: list[Hashable] = [
            (np.shape(a), getattr(a, "dtype", type(a))) for a in jax.tree.leaves(shared)
        ]
        kinds += [(a.shape[1:], a.dtype) for a in jax.tree.leaves(members)]
        structure = jax.tree.structure((shared, members))
        slot = program(_slot, target, structure, tuple(kinds), str(jax.config.values))
        if not slot:
            slot.append(_compiled(shared, members, target))
        if isinstance(kernel := slot[0], str):
            return kernel
        return cls(kernel.lanes, cores(), local_devices()[:1], kernel=kernel)

    def resized(self, count: int) -> "LaneTiling":
        """For so many members."""
        vectors = ceil_div(ceil_div(count, hosts.host_count(count)), self.kernel.lanes)
        at_once = min(ceil_div(vectors, _CALLS_FOR_A_THREAD * self.threads), _MOST_VECTORS)
        return replace(self, size=at_once * self.kernel.lanes)

    def holds(self, members: int) -> bool:
        return False

    def share(self, tree: Any) -> Any:
        return tree

    def _filled(self, tile: np.ndarray) -> np.ndarray:
        return tile

    def _for_threads(self, compiled: Any, arguments: Any) -> Any:
        return compiled

    def _program(self, function: OnTile, shared: Any, members: Any) -> Any:
        return self.kernel


def _slot(*identity: Hashable) -> list[Kernel | str]:
    return []


def _compiled(shared: Any, members: Any, target: Target) -> Kernel | str:
    def advance_member(shared: Any, member: Any) -> Chunk:
        return store_keys(advance_members(restore_keys(shared), restore_keys(member), any_member))

    before = TRACING_FOR_LANES.set(True)
    try:
        return Kernel(advance_member, shared, members, target)
    except Unsupported as obstacle:
        return str(obstacle)
    finally:
        TRACING_FOR_LANES.reset(before)
