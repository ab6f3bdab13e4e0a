"""Values that are wild, and not just the end of a long tail."""

from typing import NamedTuple

import numpy as np

_TAIL = 20  # So many of the largest errors show how heavy their tail is.
_FEWEST_ERRORS, _TINY = 15, 1e-300
_MOST_TOGETHER, _MOST_SHARE = 3, 0.02  # Any more are a part of the data.
_FEATURE_CHANCE, _FEATURE_RATIO = 0.002, 5.0  # A table has many features, and often skewed ones.
_REACH = 4  # The bounds lie so many times as far from the median as any ordinary value does.
_MOST_CODED = 0.1  # A far value in more of the rows is a level of its own.


def standing_alone(
    sizes: np.ndarray, chance: float = 0.01, ratio: float = 3.0, share: float = _MOST_SHARE
) -> np.ndarray:
    """The positions of the one to three errors whose `sizes` lie far beyond all the others.

    In a tail that falls as a power, with sizes s₁ ≥ s₂ ≥ ..., the spacings i·log(sᵢ/sᵢ₊₁) are
    independent and exponential with one mean (Rényi 1953; Hill 1975). So the k spacings below a
    gap, with the sum S, give the chance of a gap g or wider: (1 + g/S)⁻ᵏ. The heavier the tail, the
    wider the gap must be, and it is never under `ratio`. For j errors to stand alone together,
    it must be (j + 1)/2 times as wide, and they may be at most this `share` of all.
    """
    if len(sizes) < _FEWEST_ERRORS:
        return np.zeros(0, int)
    tail = min(_TAIL, len(sizes) // 3)
    order = np.argsort(-sizes)[: _MOST_TOGETHER + tail + 1]
    logs: np.ndarray = np.log(sizes[order].astype(float).clip(_TINY, None))
    gaps = logs[:-1] - logs[1:]
    for count in range(int(np.clip(share * len(sizes), 1, _MOST_TOGETHER)), 0, -1):
        below = np.arange(2, tail + 2) @ gaps[count : count + tail]
        needed = max(np.log(ratio), below * (chance ** (-1 / tail) - 1))
        if gaps[count - 1] > needed * (count + 1) / 2:
            return np.sort(order[:count])
    return np.zeros(0, int)


class FarOut(NamedTuple):
    """Bounds for a column, and the positions of the values beyond them."""

    rows: np.ndarray
    low: float
    high: float

    @property
    def is_slip(self) -> bool:
        """Whether they are too few to learn anything from, as one could from a code."""
        return len(self.rows) <= _MOST_TOGETHER


def far_out(values: np.ndarray, share: float = _MOST_CODED) -> FarOut | None:
    """A column's wild values, if it has any.

    A code such as 9999 may fill this `share` of the rows, and counts once.
    """
    present = values[~np.isnan(values)]
    if len(present) < _FEWEST_ERRORS:
        return None
    centre = float(np.median(present))
    sizes, counts = np.unique(np.abs(present[present != centre] - centre), return_counts=True)
    once = np.cumsum(counts[::-1])[::-1] <= max(1, share * len(present))
    once[:-_MOST_TOGETHER] = False
    if len(sizes) < 2 or not once.any():
        return None
    # A column of few values has a tail that ends abruptly.
    tail = np.repeat(sizes, np.where(once, 1, counts))
    tail = np.r_[np.full(max(0, len(present) - len(tail)), sizes[0]), tail]
    wild = tail[standing_alone(tail, _FEATURE_CHANCE, _FEATURE_RATIO, share)]
    if not wild.size or wild.min() < sizes[once].min():
        return None
    reach = _REACH * float(sizes[sizes < wild.min()].max())
    return FarOut(np.flatnonzero(np.abs(values - centre) > reach), centre - reach, centre + reach)


def without_wild(x: np.ndarray, far: dict[int, FarOut]) -> np.ndarray:
    """The rows `x`, with NaN for what lies beyond the bounds of its column."""
    x = x.copy() if far else x
    for column, (_, low, high) in far.items():
        x[(x[:, column] < low) | (x[:, column] > high), column] = np.nan
    return x
