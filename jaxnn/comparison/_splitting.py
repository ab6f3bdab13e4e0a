"""A study's splits: the caller's own, checked, or new ones that keep groups and copies together."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxnn._checks import whole_number
from jaxnn._data import splits as splitter
from jaxnn._data.dependence import FEW_LEVELS
from jaxnn._data.splits import TRAIN, VALIDATION, Split
from jaxnn.comparison.dataset import Options, StudyData

MAX_SPLITS = 10_000
_FEWEST = {"rows": 10, "records": 5, "groups": 5, "ticks": 20}  # For all three parts.


@dataclass(frozen=True, eq=False)
class Splits:
    """All the splits of one data set, and in words how they were made and treat copies."""

    each: list[Split]
    description: str
    copies: str = ""

    @property
    def held_out(self) -> bool:
        return len(self.each[0].validation) > 0

    @property
    def overlap(self) -> float:
        """Nadeau and Bengio's n_test/(n - n_test), or 0 if no two splits share a row."""
        uses = np.bincount(np.concatenate([part for split in self.each for part in split]))
        if len(self.each) == 1 or uses.max() == 1:
            return 0.0
        ratios = [len(s.test) / (len(s.train) + len(s.validation)) for s in self.each]
        return float(np.mean(ratios))

    @property
    def reuse_test_rows(self) -> bool:
        """Whether the test rows are so alike that the splits say little about other rows."""
        uses = np.bincount(np.concatenate([split.test for split in self.each]))
        others = (uses @ uses / uses.sum() - 1) / max(1, len(self.each) - 1)
        return self.held_out and (len(self.each) == 1 or bool(others > 0.6))


def make_splits(
    data: StudyData, options: Options, in_order: bool, random: np.random.Generator, method: int
) -> Splits:
    """Copies stay together wherever the dealing is left to this, except by `method` 1."""
    wanted, unit = options["splits"], data.unit
    if options["groups"] is not None and (wanted is None or in_order):
        raise ValueError("groups needs random splits or your own. Leave it out here.")
    if wanted is None:
        every = np.arange(data.units)
        return Splits([Split(every, every[:0], every)], f"no split: all {unit} train and score")
    groups = options["groups"]
    groups = None if groups is None else splitter.number_groups(groups, data.units, unit)
    copies = None if in_order else _copies(data)
    natural = copies is not None and _repeats_by_nature(data, copies)
    together = groups if groups is not None or natural or method == 1 else copies

    if hasattr(wanted, "split") and not isinstance(wanted, str):
        wanted = wanted.split(np.zeros(data.units), data.strata, groups)
    if isinstance(wanted, Iterable) and not isinstance(wanted, str):
        given = (_checked(f"splits[{i}]", s, data, groups, in_order) for i, s in enumerate(wanted))
        each = [
            _with_validation(f"splits[{i}]", parts, data, together, in_order, random)
            for i, parts in enumerate(given)
        ]
        if not each:
            raise ValueError("splits is empty. Pass at least one (train, test) pair.")
        how = f"given split{'s' * (len(each) > 1)} of the {unit}"
    elif (count := whole_number("splits", wanted)) > MAX_SPLITS:
        raise ValueError(f"splits={count:,} passes the limit of {MAX_SPLITS:,}. Use fewer.")
    elif in_order:
        _need(data.units, unit, _FEWEST["ticks"])
        each, how = splitter.time_splits(data.units, count), "windows split 60/20/20 in time"
    else:
        strata, how = _strata(data, groups, together)
        each = [splitter.random_split(strata, random, together) for _ in range(count)]
        how = f"split{'s' * (count > 1)} 60/20/20 ({how})"

    if copies is None:
        fate = ""
    elif natural:
        fate = (
            f"The data has few distinct {unit} by nature, so copies count as {unit} of their own."
        )
    elif any(np.isin(copies[s.test], copies[np.r_[s.train, s.validation]]).any() for s in each):
        fate = f"Some test {unit} are copies of training {unit}, which flatters the scores."
    else:
        fate = f"The data has copies among its {unit}. They stay on one side of each split."
    return Splits(each, f"{len(each)} {how}", fate)


def _strata(
    data: StudyData, groups: np.ndarray | None, together: np.ndarray | None
) -> tuple[np.ndarray, str]:
    """What random splits keep in proportion, if there is enough of each, and that in words."""
    if groups is not None:
        _need(groups.max() + 1, "groups", _FEWEST["groups"])
        return np.zeros(data.units, int), "by group"
    _need(data.units, data.unit, _FEWEST[data.unit])
    if data.classes is None or data.unit == "records":
        return data.strata, "at random" if data.unit == "rows" else "by record"
    distinct = slice(None) if together is None else np.unique(together, return_index=True)[1]
    counts = np.bincount(data.strata[distinct])
    if (rare := (counts > 0) & (counts < 3)).any():
        raise ValueError(
            f"The class {data.classes.tolist()[np.argmax(rare)]!r} has only {counts[rare][0]} "
            "distinct row(s), too few for training, validation and test. Merge it with another, "
            "or drop it."
        )
    return data.strata, "stratified"


def _need(have: int, unit: str, least: int) -> None:
    if have < least:
        raise ValueError(
            f"{have} {unit} are too few for training, validation and test: that takes {least}. "
            "Pass your own splits, or splits=None for a task such as XOR that is learned whole."
        )


def _checked(
    name: str,
    given: Iterable[ArrayLike],
    data: StudyData,
    groups: np.ndarray | None,
    in_order: bool,
) -> list[np.ndarray]:
    """The two or three parts of one of the caller's splits."""
    if not isinstance(given, Iterable) or len(listed := list(given)) not in (2, 3):
        raise ValueError(
            f"{name} must be (train, test) or (train, validation, test), each a list of "
            "positions. Put a single split in a list: splits=[(train, test)]."
        )
    parts = [_positions(name, part, data.units) for part in listed]
    owners = np.arange(data.units) if groups is None else groups
    counts = np.bincount(np.concatenate([np.unique(owners[part]) for part in parts]))
    if counts.max() > 1:
        row = np.argmax(owners == counts.argmax())
        raise ValueError(
            f"{name} puts {'the group of ' * (groups is not None)}row {row} in two of its "
            "parts. Keep training, validation and test apart."
        )
    if in_order and any((np.diff(part) != 1).any() for part in parts):
        raise ValueError(f"{name} scatters the ticks of a sequence. Make each part one stretch.")
    return parts


def _positions(name: str, part: ArrayLike, units: int) -> np.ndarray:
    values = np.asarray(part)
    if values.dtype == bool and values.shape == (units,):
        values = np.flatnonzero(values)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iu":
        raise ValueError(f"Each part of {name} must list whole positions, and at least one.")
    if (outside := (values < 0) | (values >= units)).any():
        raise ValueError(
            f"{name} holds {values[outside][0]}, but positions run from 0 to {units - 1}. Give "
            "positions, and not index labels."
        )
    return np.sort(values).astype(np.int64)


def _with_validation(
    name: str,
    parts: list[np.ndarray],
    data: StudyData,
    together: np.ndarray | None,
    in_order: bool,
    random: np.random.Generator,
) -> Split:
    """Where the caller gave no validation part, a quarter of the training part becomes one."""
    if len(parts) == 3:
        return Split(*parts)
    train, test = parts
    owners = train if together is None else together[train]
    if (owners == owners[0]).all():
        raise ValueError(f"{name} leaves nothing to validate on. Give it more training rows.")
    if in_order:
        return Split(train[: len(train) * 3 // 4], train[len(train) * 3 // 4 :], test)
    pattern = TRAIN, VALIDATION, TRAIN, TRAIN
    inner = splitter.random_split(data.strata[train], random, owners, pattern)
    return Split(train[inner.train], train[inner.validation], test)


def _copies(data: StudyData) -> np.ndarray | None:
    """A number for each row or record, shared by copies. None if there are no copies."""
    if data.bounds is not None:
        known: dict[bytes, int] = {}
        records = np.split(np.hstack([data.x, data.y]) + 0.0, data.bounds[1:-1])  # -0 becomes 0.
        numbers = np.array([known.setdefault(record.tobytes(), len(known)) for record in records])
    else:
        numbers = splitter.copy_groups(data.x, data.y) if data.x.size else np.arange(data.units)
    return numbers if numbers.max() + 1 < data.units else None


def _repeats_by_nature(data: StudyData, copies: np.ndarray) -> bool:
    """Whether new rows would be copies too, as with XOR, a designed grid or a few categories."""
    if copies.max() + 1 < _FEWEST[data.unit]:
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
        elif len(values) <= FEW_LEVELS:
            taken = ones
            levels.append(len(values))
        else:
            return False
    return math.prod(levels) <= len(data.x)
