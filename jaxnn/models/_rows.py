"""Call a compiled function on any number of rows, with few shapes and bounded memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

_PART_SIZES = (1, 64, 256)


def map_rows(
    function: Callable[[np.ndarray], Any], rows: np.ndarray, most: int = 512
) -> np.ndarray:
    """`function(rows)` in float64, for a function that treats each row alone."""
    size = max(1, min(most, next((size for size in _PART_SIZES if size >= len(rows)), most)))
    parts = [rows[first : first + size] for first in range(0, len(rows), size)]
    if short := size - len(parts[-1]):
        parts[-1] = np.concatenate([parts[-1], np.zeros((short, *rows.shape[1:]), rows.dtype)])
    return np.concatenate([function(part) for part in parts], dtype=np.float64)[: len(rows)]
