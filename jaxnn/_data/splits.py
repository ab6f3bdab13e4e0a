"""Which rows are held out, as plain NumPy positions. A "row" may also be a record or a time step.

|              | At random, stratified, by group | In time, unbroken |
|--------------|---------------------------------|-------------------|
| Folds        | `random_folds`                  | `time_folds`      |
| Three parts  | `random_split`                  | `time_splits`     |

A copy of a training row is no test. A fit merges copies first (`merge_copies`); a study, which
reports positions, keeps them together as groups (`copy_groups`).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._data.tables import Table
from jaxnn._numerics import ceil_div

TRAIN, VALIDATION, TEST = range(3)


class Split(NamedTuple):
    """The positions of the rows in each part; of the records, where there are several."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def random_folds(
    strata: np.ndarray, count: int, random: np.random.Generator, groups: np.ndarray | None = None
) -> np.ndarray:
    """The fold of each row, with each of `count` folds spread evenly over the values of `strata`.

    `strata` holds classes or a continuous target. Rows with one number in `groups` share a fold.
    A fit of a table holds out `np.flatnonzero(fold == i)` in its i-th fold.
    """
    strata, group_of = _by_group(strata, groups)
    # Each run of `count` neighbours goes to different folds, in a random order.
    runs = np.tile(np.arange(count), (ceil_div(len(strata), count), 1))
    folds = random.permuted(runs, axis=1).ravel()
    return _deal(folds, strata, random.random(len(strata)))[group_of]


def random_split(
    classes: np.ndarray,
    random: np.random.Generator,
    groups: np.ndarray | None = None,
    pattern: Sequence[int] = (TRAIN, VALIDATION, TRAIN, TEST, TRAIN),
) -> Split:
    """Deal each class out by `pattern`, by default 60/20/20. A group is dealt as one row."""
    classes, group_of = _by_group(classes, groups)
    shuffled_classes = random.permutation(classes.max() + 1)[classes]
    parts = _deal(pattern, shuffled_classes, random.permutation(len(classes)))[group_of]
    return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST)))


def time_folds(counted: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` equal, unbroken stretches each time step lies in; -1 if it is not counted.

    `counted` is a mask of any shape, read in row-major order. A fit of a dynamic system passes
    (records, time steps); for rows in order of time, pass `np.ones(rows, bool)`.
    """
    before = np.cumsum(counted).reshape(counted.shape) - 1
    return np.where(counted, before * count // counted.sum(), -1)


def time_splits(steps: int, count: int) -> list[Split]:
    """Windows that slide from the first half to the last, each cut 60/20/20 in order of time.

    At that length two windows share a fifth of their test steps on average, as two random splits
    do, which is what a study's standard error allows for.
    """
    length = steps if count == 1 else steps // 2
    if count > steps - length + 1:
        raise ValueError(f"{steps} ticks hold fewer than {count} windows. Lower splits.")
    cuts = [round(0.6 * length), round(0.8 * length)]
    starts = np.linspace(0, steps - length, count).round().astype(int)
    return [Split(*np.split(start + np.arange(length), cuts)) for start in starts]


def number_groups(groups: Table, count: int, unit: str = "rows") -> np.ndarray:
    """The caller's `groups=`, checked, as numbers from 0 in order of first appearance."""
    labels = np.asarray(groups, object)
    if labels.shape != (count,):
        raise ValueError(
            f"groups has shape {labels.shape}. Give one for each of the {count} {unit}"
            + (f", such as table[{groups!r}]." if isinstance(groups, str) else ".")
        )
    numbers = pd.factorize(labels)[0]
    if (numbers < 0).any():
        raise ValueError(f"groups is missing at row {np.argmin(numbers)}. Fill it in.")
    return numbers


def merge_copies(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the distinct rows, and the total weight of each one's copies.

    They come in an order that depends only on their values. Where equal inputs have different
    targets, the repeats are independent observations, and stay apart.
    """
    order = np.argsort(_as_bytes(np.column_stack([x, y, weight])), kind="stable")
    x, y = x[order], y[order]
    new_input = np.r_[True, (x[1:] != x[:-1]).any(axis=1)]
    new_target = np.r_[True, (y[1:] != y[:-1]).any(axis=1)]
    inputs = np.cumsum(new_input)
    kept = new_input | np.isin(inputs, inputs[new_target & ~new_input])
    return order[kept], np.bincount(np.cumsum(kept) - 1, weight[order])


def copy_groups(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A group for each row, shared by copies.

    Other rows with their inputs join them: trained on one answer, the other is no fair test.
    """
    rows, inputs = number_rows(np.hstack([x, y])), number_rows(x)
    copied = np.bincount(rows)[rows] > 1
    groups = np.where(np.isin(inputs, inputs[copied]), inputs, len(rows) + rows)
    return np.unique(groups, return_inverse=True)[1]


def number_rows(table: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, shared by equal rows."""
    return np.unique(_as_bytes(table), return_inverse=True)[1]


def _as_bytes(table: np.ndarray) -> np.ndarray:
    """Rows sort much faster by their bytes than column by column. Adding 0 turns -0 into 0."""
    rows = np.ascontiguousarray(table + 0.0)
    return rows.view(f"V{rows[0].nbytes}")[:, 0]


def _by_group(strata: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The stratum of each group, which is that of its first row, and the group of each row."""
    if groups is None:
        return strata, np.arange(len(strata))
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return strata[first], group_of


def _deal(cards: Sequence[int] | np.ndarray, strata: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Line the rows up by stratum, and within one by lot, and hand out the `cards` in turn."""
    dealt = np.empty(len(strata), int)
    dealt[np.lexsort((lots, strata))] = np.resize(cards, len(strata))
    return dealt
