"""Share members among the processes that `jax.distributed.initialize` has joined.

Every process makes the same calls, computes its own part, and ends with the whole result.
"""

import zlib
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxnn._numerics import ceil_div


def is_first() -> bool:
    """Whether this is the process that draws progress and writes checkpoints."""
    return jax.process_index() == 0


def host_count(members: int) -> int:
    """Among how many processes so many members are shared. Too few are trained by each alone."""
    return jax.process_count() if members >= jax.process_count() else 1


def shares(rows: np.ndarray) -> np.ndarray:
    """A line of `rows` for each process. Some rows come twice if they do not divide evenly."""
    return np.resize(rows, (jax.process_count(), ceil_div(len(rows), jax.process_count())))


def gather(part: Any) -> Any:
    """Every process's `part`, one after another along the first axis."""
    return process_allgather(part, tiled=True)


def everywhere(flags: list[bool]) -> list[bool]:
    """Which of the `flags` are true in every process."""
    return flags if jax.process_count() == 1 else gather(np.array([flags])).all(axis=0).tolist()


def least(number: int) -> int:
    """The least of every process's `number`, for processes whose cores differ."""
    return number if jax.process_count() == 1 else int(gather(np.array([number], np.int32)).min())


def meet() -> None:
    """Wait until every process has come this far."""
    everywhere([True])


def require_same(members: int, arguments: Any) -> None:
    """Mixing members from processes that were given different data would mean nothing."""
    if host_count(members) == 1:
        return
    checksum = 0
    for leaf in jax.tree.leaves(arguments):
        is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
        values = jax.random.key_data(leaf) if is_key else leaf
        checksum = zlib.crc32(np.asarray(values).tobytes(), checksum)
    if len(set(gather(np.array([checksum], np.uint32)))) > 1:
        raise ValueError(
            "The processes were given different data, keys or settings. After "
            "jax.distributed.initialize, each must make the same calls with the same arguments."
        )
