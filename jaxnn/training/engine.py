"""Which compiler runs the training."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple

_forced = ContextVar("xla_is_forced", default=False)


class Engine(NamedTuple):
    """What ran the training, and why.

    Attributes:
        name: "lanes" for native code with a member in each vector lane, or else "xla".
        reason: A phrase for people, whose wording may change.
    """

    name: Literal["lanes", "xla"]
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


@contextlib.contextmanager
def force_xla() -> Iterator[None]:
    """Inside this block, all training in this thread runs under XLA, and none in lanes.

    Examples:
        >>> with jaxnn.force_xla():
        ...     runs = jaxnn.train_many(jaxnn.mlp([2, 4, 1]), *jaxnn.tasks.xor())
        >>> print(runs.engine)
        xla: force_xla() asked for it
    """
    before = _forced.set(True)
    try:
        yield
    finally:
        _forced.reset(before)


def xla_is_forced() -> bool:
    return _forced.get()
