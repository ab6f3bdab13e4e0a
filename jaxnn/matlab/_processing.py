"""MATLAB's hidden processing of inputs and outputs, folded into one map per channel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn.matlab._matfile import cells, numbers, struct, text

MAX_ROWS = 1_000_000
_SUPPORTED = ("mapminmax", "mapstd", "removeconstantrows")


@dataclass(frozen=True)
class Processing:
    """The network sees the channels in `keep` of (x - offset)·gain + shift.

    A channel that was removed has no gain, and its constant value as its offset.
    """

    offset: np.ndarray
    gain: np.ndarray
    shift: np.ndarray
    keep: np.ndarray

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def zero(self) -> np.ndarray:
        """What the network sees of x = 0."""
        return (self.shift - self.offset * self.gain)[self.keep]


def read_processing(place: str, owner: Any, processed_size: int, is_output: bool) -> Processing:
    """The processing of an input or output whose size within the network is `processed_size`."""
    steps = _active_steps(place, owner)
    size = _raw_size(owner, steps, processed_size)
    if size > MAX_ROWS:
        raise ValueError(f"{place} has {size:,} rows, and the limit is {MAX_ROWS:,}.")
    offset, gain, shift, keep = np.zeros(size), np.ones(size), np.zeros(size), np.arange(size)
    for name, settings in steps:
        if name == "removeconstantrows":
            kept = numbers(settings, "keep").astype(int) - 1
            removed, keep = np.delete(keep, kept), keep[kept]
            if is_output:
                values = _constants(place, settings, len(removed))
                offset[removed] += (values - shift[removed]) / gain[removed]
            gain[removed] = shift[removed] = 0
        else:
            centre, factor, origin = _affine(place, name, settings, len(keep))
            # The offset moves into the data's units, where subtracting it loses no digits.
            offset[keep] += (centre - shift[keep]) / gain[keep]
            gain[keep] *= factor
            shift[keep] = origin
    if processed_size and len(keep) != processed_size:
        raise ValueError(
            f"{place} has {len(keep)} rows after processing, but the weights have "
            f"{processed_size}. Check that the network runs in MATLAB, and save it again."
        )
    return Processing(offset, gain, shift, keep)


def _active_steps(place: str, owner: Any) -> list[tuple[str, Any]]:
    names, steps = [text(name) for name in cells(owner, "processFcns")], []
    stored = [struct(settings) for settings in cells(owner, "processSettings")]
    for name, settings in zip(names, stored + [None] * len(names), strict=False):
        # MATLAB skips a function that it has marked as changing nothing.
        idle = name == "fixunknowns" and np.size(getattr(settings, "unknown", 1)) == 0
        if idle or numbers(settings, "no_change").any():
            continue
        if name not in _SUPPORTED:
            raise ValueError(
                f"{place} is processed by {name}, and only {', '.join(_SUPPORTED)} can be "
                f"imported. In MATLAB, apply {name} to the data yourself, take it out of "
                f"{place}.processFcns, and train again."
            )
        if settings is None:
            raise ValueError(f"{place} has no settings for {name}. Train the network in MATLAB.")
        steps.append((name, settings))
    return steps


def _raw_size(owner: Any, steps: list[tuple[str, Any]], processed_size: int) -> int:
    first = steps[0][1] if steps else None
    counts = [
        *numbers(first, "xrows"),
        *numbers(owner, "size"),
        max(numbers(first, field).size for field in ("xoffset", "xmin", "xmean")),
        numbers(first, "keep").size + numbers(first, "remove").size,
    ]
    return int(next(filter(None, counts), processed_size))


def _affine(place: str, name: str, settings: Any, size: int) -> tuple[np.ndarray, ...]:
    """The three constants of y = (x - centre)·factor + origin."""

    def get(field: str) -> np.ndarray:
        if len(values := numbers(settings, field)) not in (1, size):
            raise ValueError(
                f"The {name} of {place} has {len(values)} values of {field} for {size} rows. "
                "Train the network in MATLAB, and save it again."
            )
        return values

    origin = get("ymin" if name == "mapminmax" else "ymean")
    with np.errstate(all="ignore"):
        if hasattr(settings, "gain") and hasattr(settings, "xoffset"):
            centre, factor = get("xoffset"), get("gain")
        elif name == "mapminmax":
            centre, factor = get("xmin"), (get("ymax") - origin) / (get("xmax") - get("xmin"))
        else:
            centre, factor = get("xmean"), get("ystd") / get("xstd")
    if (bad := ~np.isfinite(centre + factor) | (factor == 0)).any():
        raise ValueError(
            f"The {name} of {place} has no usable scale for row {np.argmax(bad) + 1}. Load the "
            "network in a current MATLAB, and save it again."
        )
    return centre, factor, origin


def _constants(place: str, settings: Any, count: int) -> np.ndarray:
    for field in ("constants", "value"):
        if len(values := numbers(settings, field)) == count:
            return values
    raise ValueError(f"The removeconstantrows of {place} lacks the values of the removed rows.")
