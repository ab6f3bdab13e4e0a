"""Values that are wild, and not just the end of a long tail."""

import numpy as np

_TAIL = 20  # So many of the largest errors show how heavy their tail is.
_FEWEST_ERRORS = 15
_MOST_TOGETHER, _MOST_SHARE = 3, 0.01  # Any more are a part of the data.
_LEAST_RATIO = 3.0


def standing_alone(sizes: np.ndarray, chance: float = 0.005) -> np.ndarray:
    """The positions of the one to three errors whose `sizes` lie far beyond all the others.

    In a tail that falls as a power, with sizes s₁ ≥ s₂ ≥ ..., the spacings i·log(sᵢ/sᵢ₊₁) are
    independent and exponential with one mean (Rényi 1953; Hill 1975). So the k spacings below a
    gap, with the sum S, give the chance of a gap g or wider: (1 + g/S)⁻ᵏ. The heavier the tail, the
    wider the gap must be. For j errors to stand alone together, it must be j times as wide.
    """
    if len(sizes) < _FEWEST_ERRORS:
        return np.zeros(0, int)
    tail = min(_TAIL, len(sizes) // 3)
    order = np.argsort(-sizes)[: _MOST_TOGETHER + tail + 1]
    gaps = -np.diff(np.log(np.maximum(sizes[order], np.finfo(float).tiny)))
    for count in range(int(np.clip(_MOST_SHARE * len(sizes), 1, _MOST_TOGETHER)), 0, -1):
        below = np.arange(1, tail + 1) @ gaps[count : count + tail]
        needed = max(np.log(_LEAST_RATIO), below * (chance ** (-1 / tail) - 1))
        if gaps[count - 1] > count * needed:
            return np.sort(order[:count])
    return np.zeros(0, int)
