"""The progress bar of long work."""

from typing import Any

from jaxnn import hosts

QUIET_SECONDS = 2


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
