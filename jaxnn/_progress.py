"""Long work: its progress bar, and what Ctrl-C leaves of it."""

import warnings
from collections.abc import Iterable
from typing import Any, TypeVar

from jaxnn._engine import hosts

QUIET_SECONDS = 2

T = TypeVar("T")


def progress_bar(total: int, unit: str, show: bool) -> Any:
    """A tqdm bar that appears after a while, and only in the first of several processes."""
    from tqdm.auto import tqdm

    return tqdm(
        total=total,
        unit=unit,
        unit_scale=total > 9999,
        delay=QUIET_SECONDS,
        leave=False,
        disable=not (show and hosts.is_first()),
    )


def until_ctrl_c(results: Iterable[T], work: str, stacklevel: int = 3) -> list[T]:
    """All the `results`, or with a warning those that came before Ctrl-C, if any did."""
    done: list[T] = []
    try:
        for result in results:
            done.append(result)
    except KeyboardInterrupt:
        if not done:
            raise
        warnings.warn(
            f"{work} was interrupted. The result holds what was done.", stacklevel=stacklevel
        )
    return done
