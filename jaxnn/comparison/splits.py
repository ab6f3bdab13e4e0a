"""Which rows, or records, are for training, validation and test in each split."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxnn._checks import whole_number
from jaxnn.comparison.copies import FEWEST, copy_codes, repeats_by_nature
from jaxnn.comparison.data import Data

MAX_SPLITS = 10_000
_TRAIN, _VALIDATION, _TEST = range(3)
_DEAL = [_TRAIN, _VALIDATION, _TRAIN, _TEST, _TRAIN]  # 60/20/20 within any five in a row.


class Split(NamedTuple):
    """The positions of the rows in each part; of the records, where there are several."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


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
    data: Data,
    splits: Any,
    groups: Any,
    in_order: bool,
    random: np.random.Generator,
    scatter_copies: bool,
) -> Splits:
    """The caller's own splits, checked, or so many new ones.

    Copies stay together where the dealing is left to this, unless `scatter_copies` is set.
    """
    unit = data.unit
    if groups is not None and (splits is None or in_order):
        raise ValueError("groups needs random splits or your own. Leave it out here.")
    if splits is None:
        every = np.arange(data.units)
        return Splits([Split(every, every[:0], every)], f"no split: all {unit} train and score")
    codes = None if groups is None else _group_codes(groups, data.units, unit)
    copies = None if in_order else copy_codes(data)
    natural = copies is not None and repeats_by_nature(data, copies)
    kept = None if natural or scatter_copies else copies
    made = _make(data, splits, codes, kept, in_order, random)
    if copies is None:
        return made
    if natural:
        fate = (
            f"The data has few distinct {unit} by nature, so copies count as {unit} of their own."
        )
    elif any(
        np.isin(copies[s.test], copies[np.r_[s.train, s.validation]]).any() for s in made.each
    ):
        fate = f"Some test {unit} are copies of training {unit}, which flatters the scores."
    else:
        fate = f"The data has copies among its {unit}. They stay on one side of each split."
    return Splits(made.each, made.description, fate)


def _make(
    data: Data,
    splits: Any,
    codes: np.ndarray | None,
    copies: np.ndarray | None,
    in_order: bool,
    random: np.random.Generator,
) -> Splits:
    unit = data.unit
    if hasattr(splits, "get_n_splits"):
        splits = splits.split(np.zeros(data.units), data.strata, codes)
    if isinstance(splits, Iterable) and not isinstance(splits, str):
        own = [_own(i, s, data, codes, copies, in_order, random) for i, s in enumerate(splits)]
        if not own:
            raise ValueError("splits is empty. Pass at least one (train, test) pair.")
        return Splits(own, f"{len(own)} given split{'s' * (len(own) > 1)} of the {unit}")

    count = whole_number("splits", splits)
    if count > MAX_SPLITS:
        raise ValueError(f"splits={count:,} passes the limit of {MAX_SPLITS:,}. Use fewer.")
    if in_order:
        _need(data.units, 20, unit)
        return Splits(_windows(data.units, count), f"{count} windows split 60/20/20 in time")
    if codes is not None:
        _need(codes.max() + 1, 5, "groups")
        strata, how = np.zeros(codes.max() + 1, int), "by group"
    else:
        _need(data.units, FEWEST[unit], unit)
        strata, how = data.strata, "at random" if unit == "rows" else "by record"
        if copies is not None:
            codes, strata = copies, strata[np.unique(copies, return_index=True)[1]]
        if data.classes is not None and unit == "rows":
            _need_each_class(strata, data.classes)
            how = "stratified"
    dealt = (_deal(strata, _DEAL, random) for _ in range(count))
    roles = (role if codes is None else role[codes] for role in dealt)
    each = [Split(*(np.flatnonzero(role == part) for part in range(3))) for role in roles]
    return Splits(each, f"{count} split{'s' * (count > 1)} 60/20/20 ({how})")


def _deal(strata: np.ndarray, pattern: list[int], random: np.random.Generator) -> np.ndarray:
    """Shuffle within each stratum, and deal like cards. The parts' sizes never vary."""
    place = random.permutation(strata.max() + 1)[strata]
    order = np.lexsort((random.permutation(len(strata)), place))
    roles = np.empty(len(strata), int)
    roles[order] = np.resize(pattern, len(strata))
    return roles


def _windows(units: int, count: int) -> list[Split]:
    """Windows that slide from the first half to the last.

    At that length two windows share a fifth of their test ticks on average, as two random splits
    do, which is what the standard error allows for.
    """
    length = units if count == 1 else units // 2
    if count > units - length + 1:
        raise ValueError(f"{units} ticks hold fewer than {count} windows. Lower splits.")
    cuts = [round(0.6 * length), round(0.8 * length)]
    starts = np.linspace(0, units - length, count).round().astype(int)
    return [Split(*np.split(start + np.arange(length), cuts)) for start in starts]


def _own(
    index: int,
    given: Any,
    data: Data,
    groups: np.ndarray | None,
    copies: np.ndarray | None,
    in_order: bool,
    random: np.random.Generator,
) -> Split:
    name = f"splits[{index}]"
    if not isinstance(given, Iterable) or len(parts := list(given)) not in (2, 3):
        raise ValueError(
            f"{name} must be (train, test) or (train, validation, test), each a list of "
            "positions. Put a single split in a list: splits=[(train, test)]."
        )
    parts = [_positions(name, part, data.units) for part in parts]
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
    if len(parts) == 3:
        return Split(*parts)

    train, test = parts
    owners = copies if groups is None and copies is not None else owners
    _, first, members = np.unique(owners[train], return_index=True, return_inverse=True)
    if len(first) < 2:
        raise ValueError(f"{name} leaves nothing to validate on. Give it more training rows.")
    if in_order:
        held = np.arange(len(train)) >= len(train) * 3 // 4
    else:
        pattern = [_TRAIN, _VALIDATION, _TRAIN, _TRAIN]
        held = _deal(data.strata[train[first]], pattern, random)[members] == _VALIDATION
    return Split(train[~held], train[held], test)


def _positions(name: str, part: Any, units: int) -> np.ndarray:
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


def _group_codes(groups: Any, units: int, unit: str) -> np.ndarray:
    import pandas as pd

    if np.shape(groups) != (units,):
        raise ValueError(
            f"groups has shape {np.shape(groups)}. Give one for each of the {units} {unit}."
        )
    codes = pd.factorize(np.asarray(groups, object))[0]
    if (codes < 0).any():
        raise ValueError(f"groups is missing at row {np.argmin(codes)}. Fill it in.")
    return codes


def _need(have: int, least: int, unit: str) -> None:
    if have < least:
        raise ValueError(
            f"{have} {unit} are too few for training, validation and test: that takes {least}. "
            "Pass your own splits, or splits=None for a task such as XOR that is learned whole."
        )


def _need_each_class(strata: np.ndarray, classes: np.ndarray) -> None:
    counts = np.bincount(strata)
    if (rare := (counts > 0) & (counts < 3)).any():
        raise ValueError(
            f"The class {classes.tolist()[np.argmax(rare)]!r} has only {counts[rare][0]} distinct "
            "row(s), too few for training, validation and test. Merge it with another, or drop it."
        )
