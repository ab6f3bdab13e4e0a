"""The progress bar of long work."""

from typing import Any

import jax

QUIET_SECONDS = 2


def progress_bar(total: int, unit: str, show: bool) -> Any:
    """A tqdm bar that appears after a while, and only in the first of several processes."""
    from tqdm.auto import tqdm

    hidden = not show or jax.process_index() > 0
    return tqdm(
        total=total,
        unit=unit,
        unit_scale=total > 9999,
        delay=QUIET_SECONDS,
        leave=False,
        disable=hidden,
    )
