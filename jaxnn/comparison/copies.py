"""Which rows, or records, are copies. A copy of a training row is no test."""

import itertools
import math

import numpy as np

from jaxnn.comparison.data import Data

FEWEST = {"rows": 10, "records": 5}
"""How many it takes for training, validation and test."""

_FEW_LEVELS = 20


def copy_codes(data: Data) -> np.ndarray | None:
    """A number for each row or record, shared by copies. None if there are no copies."""
    whole = np.hstack([data.x, data.y]) + 0.0  # Adding 0 turns -0 into 0.
    if data.bounds is not None:
        known: dict[bytes, int] = {}
        records = (whole[start:stop].tobytes() for start, stop in itertools.pairwise(data.bounds))
        codes = np.array([known.setdefault(record, len(known)) for record in records])
        return codes if len(known) < len(codes) else None
    rows = _row_codes(whole)
    if not data.x.size or not (copied := np.bincount(rows)[rows] > 1).any():
        return None
    # Their inputs' other rows go with them: trained on one answer, the other is no fair test.
    inputs = _row_codes(data.x + 0.0)
    owners = np.where(np.isin(inputs, inputs[copied]), inputs, len(rows) + rows)
    return np.unique(owners, return_inverse=True)[1]


def repeats_by_nature(data: Data, codes: np.ndarray) -> bool:
    """Whether new rows would be copies too, as with XOR, a designed grid or a few categories."""
    if codes.max() + 1 < FEWEST[data.unit]:
        return True
    if data.bounds is not None:
        return False
    levels: list[int] = []
    taken = None  # The rows that have a 1 in the current run of one-hot columns.
    for column in data.x.T:
        values = np.unique(column)
        ones = column == 1 if np.array_equal(values, [0, 1]) else None
        if ones is not None and taken is not None and not (ones & taken).any():
            taken = taken | ones
            levels[-1] += not taken.all()
        elif len(values) <= _FEW_LEVELS:
            taken = ones
            levels.append(len(values))
        else:
            return False
    return math.prod(levels) <= len(data.x)


def _row_codes(table: np.ndarray) -> np.ndarray:
    # Sorting by the rows' bytes is much faster than sorting column by column.
    rows = np.ascontiguousarray(table).view(f"V{max(1, table[0].nbytes)}")
    return np.unique(rows.ravel(), return_inverse=True)[1]
