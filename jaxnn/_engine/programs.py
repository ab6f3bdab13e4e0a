"""Compiled programs, of which only the most recently used are kept.

JAX keeps thousands for as long as their function lives, at megabytes each. So each gets a
function of its own, and dropping that frees the program.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, ParamSpec, TypeVar

import jax
import numpy as np

from jaxnn._numerics import ceil_div

MOST_PROGRAMS = 192
_PART_SIZES = (1, 64, 256)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@functools.lru_cache(maxsize=MOST_PROGRAMS)
def program(build: Callable[..., Any], *identity: Hashable) -> Any:
    """`build(*identity)`, a jitted function that nothing else holds on to."""
    return build(*identity)


def jit_per_network(
    function: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """Like `jax.jit(function, static_argnums=0)`."""

    def build(net: Any) -> Any:
        return jax.jit(functools.partial(function, net))

    @functools.wraps(function)
    def call(net: Any, /, *arguments: Any) -> Result:
        return program(build, net)(*arguments)

    return call  # type: ignore[return-value]


def to_device(tree: Result) -> Result:
    """`jax.device_put`, but several times as quick for a few small arrays."""
    shapes = tuple(map(np.shape, jax.tree.leaves(tree)))
    return program(_identity, shapes)(tree)


def _identity(shapes: Hashable) -> Any:
    return jax.jit(lambda tree: tree)


def round_up(size: int, bits: int = 3) -> int:
    """To a few significant bits, so that work of similar size shares one compiled program."""
    unit = 1 << max(0, size.bit_length() - bits)
    return ceil_div(size, unit) * unit


def map_rows(
    function: Callable[[np.ndarray], Any], rows: np.ndarray, most: int = 512
) -> np.ndarray:
    """`function(rows)` in float64, in few shapes and bounded memory. It treats each row alone."""
    size = max(1, min(most, next((size for size in _PART_SIZES if size >= len(rows)), most)))
    parts = [rows[first : first + size] for first in range(0, len(rows), size)]
    if short := size - len(parts[-1]):
        parts[-1] = np.concatenate([parts[-1], np.zeros((short, *rows.shape[1:]), rows.dtype)])
    return np.concatenate([function(part) for part in parts], dtype=np.float64)[: len(rows)]
