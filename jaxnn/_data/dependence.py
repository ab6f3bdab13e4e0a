"""Signs that rows belong together, so that a row held out at random would be too easy a test.

A sign proves nothing: it only calls for a second validation. But holding out a level of a designed
grid, or the end of a table that is sorted by a column, is harder for other reasons, and so those
must give no sign.
"""

import math

import numpy as np

from jaxnn._data.splits import number_rows

FEW_LEVELS = 20  # A column with no more values than this may be a factor of a designed grid.
FEWEST_GROUPS = 10
_MOST_COLUMNS_TRIED, _MOST_PAIRS = 10, 2000
_OFTEN, _OVER_CHANCE = 1 / 3, 5  # How often two columns must be equal in the same pairs of rows.
_IN_BATCHES = 0.8  # The share of the rows that must have an equal.
_LATTICE = 0.06  # Between rounded values a small gap recurs so often; between others, at 0.02.
_UNEVEN = 0.7  # The sizes of batches vary by less than this share of their mean.
_LEAST_AGREEMENT, _STANDARD_ERRORS = 0.1, 3


def equal_inputs(x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Columns that have one value for each batch of rows, and the batch of each row.

    Rounding also makes values equal, but in each column for other rows.
    """
    x = np.nan_to_num(x, nan=np.inf)
    values, counts = zip(*(np.unique(each, return_counts=True) for each in x.T), strict=True)
    levels = np.array(list(map(len, values)))
    chance = np.array([each @ (each - 1) for each in counts]) / (len(x) * (len(x) - 1))
    repeated = np.array(list(map(_mostly_repeated, counts)))
    tried = np.flatnonzero(repeated & (levels >= FEWEST_GROUPS) & (chance < 1 / _OVER_CHANCE))
    for column in tried[np.argsort(-levels[tried], kind="stable")[:_MOST_COLUMNS_TRIED]]:
        first, second = _pairs(x[:, column])
        equal = (x[first] == x[second]).mean(axis=0)
        shared = np.flatnonzero((equal > _OFTEN) & (equal > _OVER_CHANCE * chance))
        # A column in other units is no second witness.
        alone = monotone(x[:, shared][np.argsort(x[:, column])]).all()
        groups = number_rows(x[:, shared])
        if alone and _is_rounded(values[column], counts[column]):
            continue
        if not _mostly_repeated(np.bincount(groups)):
            continue
        # Specimens that are each measured at the same few settings are a design too, unless there
        # are many and they come one after the other.
        first, second = _pairs(groups)
        differing = levels[(x[first] != x[second]).mean(axis=0) > _OFTEN]
        designed = 0 < differing.max(initial=0) <= FEW_LEVELS or _is_grid(levels, len(x))
        in_runs = np.count_nonzero(np.diff(groups)) == groups.max()
        unsorted = not monotone(x[:, shared]).any()
        if not designed or (in_runs and unsorted and levels[column] > FEW_LEVELS):
            return shared, groups
    return None


def neighbours_agree(x: np.ndarray, y: np.ndarray, rows: np.ndarray, misses: np.ndarray) -> bool:
    """Whether the `misses` at the ascending `rows` resemble their neighbours', as in a log.

    In a sorted table they may do so because the key does. So they are measured from their mean
    over each run of rows with an equal key. A counter is no such key, but a clock.
    """
    table = np.column_stack([x, y])
    changes = np.diff(np.nan_to_num(table, nan=np.finfo(float).max / 2), axis=0) != 0
    keys = monotone(table) | (changes.sum(axis=0) <= 2)  # The latter is one level of a category.
    if any(_is_clock(column) for column in x.T[keys[: x.shape[1]]]):
        keys[: x.shape[1]] = False
    runs = np.r_[0, np.cumsum(changes[:, keys].any(axis=1))][rows]
    _, runs, lengths = np.unique(runs, return_inverse=True, return_counts=True)
    misses = _tamed(misses)
    means = np.column_stack([np.bincount(runs, each) / lengths for each in misses.T])
    within = (misses - means[runs])[lengths[runs] > 1]
    if not len(within):
        return False
    if agreement(within) <= max(_LEAST_AGREEMENT, _STANDARD_ERRORS / math.sqrt(len(within))):
        return False
    return not _is_grid(np.array([len(np.unique(column)) for column in x.T]), len(x))


def agreement(misses: np.ndarray) -> float:
    """The correlation of each row of `misses` with the next, over all the outputs."""
    misses = _tamed(misses - misses.mean(axis=0))
    return float(np.sum(misses[1:] * misses[:-1]) / max(np.sum(misses**2), np.finfo(float).tiny))


def monotone(x: np.ndarray) -> np.ndarray:
    """Which columns vary, and never turn back. NaN is passed over."""
    steps = np.diff(np.where(np.isinf(x), np.nan, x), axis=0)
    return (steps > 0).any(axis=0) != (steps < 0).any(axis=0)


def _pairs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some pairs of rows with equal values, whatever the order of the table."""
    order = np.lexsort((np.random.default_rng(0).random(len(values)), values))
    tied = np.flatnonzero(values[order[1:]] == values[order[:-1]])
    tied = tied[:: 1 + len(tied) // _MOST_PAIRS]
    return order[tied], order[tied + 1]


def _mostly_repeated(counts: np.ndarray) -> bool:
    return bool(counts[counts > 1].sum() >= _IN_BATCHES * counts.sum())


def _is_rounded(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether one column's equal values come from a lattice, or from a few favourite values."""
    distinct = distinct[np.isfinite(distinct)]
    gaps = np.diff(distinct)
    least = np.isclose(gaps, np.quantile(gaps, 0.1, method="lower"), rtol=0.1, atol=0)
    on_lattice = not (distinct % 1).any() or least.sum() > 3 + _LATTICE * len(gaps)
    return bool(on_lattice or counts.std() > _UNEVEN * counts.mean())


def _is_grid(levels: np.ndarray, rows: int) -> bool:
    return bool(levels.max() <= FEW_LEVELS or math.prod(levels.tolist()) <= 2 * rows)


def _is_clock(column: np.ndarray) -> bool:
    """Whether it mostly advances by one and the same step."""
    steps = np.abs(np.diff(column))
    return bool(np.mean(np.abs(steps - np.median(steps)) < np.median(steps) / 100) > 0.75)


def _tamed(misses: np.ndarray) -> np.ndarray:
    """Each output's misses within ±1, so that no few rows decide."""
    reach = np.quantile(np.abs(misses), 0.95, axis=0)
    return np.clip(misses / np.where(reach > 0, reach, 1), -1, 1)
