"""Deal the rows out so that each member holds some back."""

import numpy as np

from jaxnn._engine.programs import round_up
from jaxnn.training.problem import Problem

FEWEST_ROWS_TO_HOLD_OUT = 20
_MOST_NUMBERS_TO_COPY = 2_000_000
_MOST_HELD_OUT = 20_000


def copy_groups(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A number for each of the sorted rows, shared by copies, which count as one heavier row.

    A copy of a training row is no new evidence and no test. But where equal inputs have different
    targets, the repeats are independent observations, and stay apart.
    """
    new_input = np.r_[True, (x[1:] != x[:-1]).any(axis=1)]
    new_target = np.r_[True, (y[1:] != y[:-1]).any(axis=1)]
    inputs = np.cumsum(new_input)
    return np.cumsum(new_input | np.isin(inputs, inputs[new_target & ~new_input])) - 1


def held_out_rows(
    strata: np.ndarray, inputs: int, members: int, random: np.random.Generator
) -> list[np.ndarray]:
    """The rows that each fold holds out, spread evenly over the values of `strata`.

    Small data gets ten folds, or one for each member if that is fewer. Large data gets a single
    fold that all members share, and tiny data none.
    """
    rows = len(strata)
    if rows < FEWEST_ROWS_TO_HOLD_OUT:
        return []
    large = rows * inputs > _MOST_NUMBERS_TO_COPY or rows > 50_000
    count = max(10, rows // _MOST_HELD_OUT) if large else int(np.clip(members, 5, 10))
    # Each run of neighbours goes to different folds, in a random order.
    dealt = random.permuted(np.tile(np.arange(count), (-(-rows // count), 1)), axis=1).ravel()
    fold = np.empty(rows, int)
    fold[np.lexsort((random.random(rows), strata))] = dealt[:rows]
    return [np.flatnonzero(fold == i) for i in range(1 if large else min(count, members))]


def split(whole: Problem, held_out: list[np.ndarray]) -> list[tuple[Problem, Problem | None]]:
    """Each fold's training and validation problems, padded to shapes that similar data shares."""
    if not held_out:
        return [(_subset(whole, np.arange(whole.rows), whole.rows), None)]
    sizes = [len(rows) for rows in held_out]
    return [
        (
            _subset(whole, np.delete(np.arange(whole.rows), rows), whole.rows - min(sizes)),
            _subset(whole, rows, max(sizes)),
        )
        for rows in held_out
    ]


def padded_size(rows: int) -> int:
    """Few rows are padded freely, to spare compiling. With many, the padding would cost more."""
    return round_up(rows, 3 if rows < 4096 else 5)


def _subset(whole: Problem, rows: np.ndarray, most: int) -> Problem:
    padded = np.resize(rows, padded_size(most))
    weight = np.ones(len(padded)) if whole.weight is None else whole.weight[padded].astype(float)
    weight[len(rows) :] = 0
    share = (weight / weight.sum()).astype(whole.x.dtype)
    return whole.replace(x=whole.x[padded], y=whole.y[padded], weight=share)
