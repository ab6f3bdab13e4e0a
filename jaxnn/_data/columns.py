"""The columns of a table: what they are called, and how they become numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import finite_array, warn_caller
from jaxnn._data.categories import find_level, level_of_each, plain
from jaxnn._data.cells import Column, as_numbers, first_of, is_missing, kind_of, title
from jaxnn._data.dates import DATE_INPUTS, as_dates, as_text, clock_seconds, date_inputs, zone_of
from jaxnn._data.frames import as_table
from jaxnn._data.tables import match_columns

MAX_CATEGORIES = 2000


@dataclass(frozen=True)
class Columns:
    """The columns that a model takes. The later attributes know them by their positions.

    Attributes:
        categories: For each column, its levels, or None if it has none. Each level gets an input
            that is 1 for it and 0 for the others.
        names: The names by which a data frame's columns are matched; None to go by position.
        gaps: The columns that may have missing cells. All their inputs are NaN there.
        empty: Those of them that are never read, because training saw no value in them.
        dates: (column, time zone) for each column of dates.
        spellings: (column, spelling, level) for each other way in which training saw a level.
    """

    categories: tuple[tuple[Any, ...] | None, ...]
    names: tuple[Any, ...] | None = None
    gaps: tuple[int, ...] = ()
    empty: tuple[int, ...] = ()
    dates: tuple[tuple[int, str | None], ...] = ()
    spellings: tuple[tuple[int, Any, Any], ...] = ()

    @classmethod
    def numeric(cls, count: int) -> "Columns":
        """So many unnamed numeric columns."""
        return cls((None,) * count)

    @classmethod
    def of(
        cls, name: str, table: Any, counted: np.ndarray | None = None, fold_case: bool = False
    ) -> "Columns":
        """The columns of training data. A 1-D array is a single column.

        Args:
            name: What errors call the table.
            table: The table.
            counted: Which rows will be trained on, if missing cells are allowed at all.
            fold_case: A rare spelling joins the level from which it differs only by case.
        """
        table = as_table(name, table)
        if isinstance(table, np.ndarray):
            missing = np.isnan(finite_array(name, table, counted is not None))
            missing = missing.reshape(len(table), -1)
        else:
            missing = np.column_stack([is_missing(column) for _, column in table.items()])
        seen = ~missing if counted is None else ~missing & counted[:, None]
        gaps, empty = (
            () if counted is None else tuple(np.flatnonzero(each).tolist())
            for each in (missing.any(axis=0) | ~seen.any(axis=0), ~seen.any(axis=0))
        )
        categories: list[tuple[Any, ...] | None] = [None] * missing.shape[1]
        if isinstance(table, np.ndarray):
            return cls(tuple(categories), None, gaps, empty)

        dates, spellings = [], []
        for index, (_, column) in enumerate(table.items()):
            kind = kind_of(name, column) if seen[:, index].any() else None
            if kind == "date":
                dates.append((index, zone_of(as_dates(name, column))))
            elif kind == "category":
                levels = level_of_each(column[seen[:, index]], fold_case)
                categories[index] = _sorted_levels(title(name, column), set(levels.values()))
                others = sorted((pair for pair in levels.items() if pair[0] != pair[1]), key=str)
                spellings += [(index, *pair) for pair in others]
        names = None if table.attrs.get("unnamed") else tuple(table.columns.tolist())
        return cls(tuple(categories), names, gaps, empty, tuple(dates), tuple(spellings))

    @property
    def labels(self) -> list[str]:
        """A name for each column."""
        return [str(name) for name in self.names or (f"x{i}" for i in range(len(self.categories)))]

    def listed(self, columns: Iterable[int], most: int = 3) -> str:
        """The names of these columns, for a sentence."""
        labels = self.labels
        names = [repr(labels[column]) for column in dict.fromkeys(columns)]
        return ", ".join(names[:most]) + (f" and {len(names) - most} more" * (len(names) > most))

    def shown(self, index: int, value: float) -> str:
        """A value of the input with this `index`, which is an amount, as the caller knows it."""
        return as_text(value) if self.sources[index] in dict(self.dates) else f"{value:.6g}"

    @property
    def all_numbers(self) -> bool:
        """Whether each column is one input, as it stands."""
        return not any(self.categories) and not self.dates

    @property
    def sources(self) -> np.ndarray:
        """For each input, the column that it comes from."""
        counts = np.array([len(levels or [None]) for levels in self.categories], int)
        counts[[column for column, _ in self.dates]] = DATE_INPUTS
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def amounts(self) -> np.ndarray:
        """Which inputs have a unit of their own: numbers and times, but no levels or phases."""
        sources = self.sources
        categorical = np.array([levels is not None for levels in self.categories], bool)
        return ~categorical[sources] & (np.diff(sources, prepend=-1) > 0)

    def known_spellings(self, column: int) -> dict[Any, Any]:
        """The level for each value that training saw in a categorical column."""
        others = {spelling: level for index, spelling, level in self.spellings if index == column}
        return {level: level for level in self.categories[column] or ()} | others

    def encode(self, name: str, table: Any, average: Any = 0.0) -> np.ndarray:
        """The table as float64 inputs: (rows, inputs), or (inputs,) for one bare row.

        An unseen category gets a warning, and its part of the `average` row of inputs.
        """
        remarks: list[str] = []
        inputs = self.read(name, table, average, remarks)
        for remark in remarks:
            warn_caller(remark)
        return inputs

    def read(self, name: str, table: Any, average: Any, remarks: list[str]) -> np.ndarray:
        """`encode`, with the warnings added to `remarks`."""
        if not self.categories:
            if np.ndim(table) != 2 or np.size(table) or not len(table):
                raise ValueError(f"This model has no inputs. Pass np.empty((ticks, 0)) as {name}.")
            return np.empty((len(table), 0))
        table = self._matched(name, table)
        if isinstance(table, np.ndarray) and self.all_numbers:
            values = finite_array(name, table, bool(self.gaps)).astype(np.float64, copy=False)
            if not self.gaps or not np.delete(np.isnan(values), self.gaps, axis=-1).any():
                return values
        frame = pd.DataFrame(np.atleast_2d(table)) if isinstance(table, np.ndarray) else table
        sources = self.sources
        inputs = np.tile(np.broadcast_to(np.asarray(average, float), len(sources)), (len(frame), 1))
        for index, (_, column) in enumerate(frame.items()):
            first, end = np.searchsorted(sources, [index, index + 1])
            remarks += self._fill(inputs[:, first:end], name, index, column)
        return inputs

    def _matched(self, name: str, table: Any) -> Any:
        """An array or a frame of these columns, in their order."""
        count = len(self.categories)
        table = as_table(name, table, row_length=count)
        if not isinstance(table, np.ndarray) and not table.attrs.get("unnamed") and self.names:
            # A file keeps a name such as an enum as its text.
            found = {plain(column): column for column in table.columns.tolist()}
            names = [found.get(each, each) for each in self.names]
            if absent := [names[index] for index in self.empty if names[index] not in table]:
                table = table.reindex(columns=[*table.columns, *absent])
            table = match_columns(name, table, names)
        if table.ndim == 1 and count == 1:
            table = table[:, None]
        if table.shape[-1] != count:
            raise ValueError(
                f"{name} has shape {table.shape}, but the model takes rows of {count} columns"
                + (f": {', '.join(self.labels)}." if self.names else ".")
            )
        return table

    def _fill(self, inputs: np.ndarray, name: str, index: int, column: Column) -> Iterator[str]:
        """Write one column's `inputs`, and yield what the caller should know of them."""
        missing, zones = is_missing(column) | (index in self.empty), dict(self.dates)
        if missing.any() and index not in self.gaps:
            raise ValueError(
                f"{first_of(name, column, missing)}, a missing value. Drop such rows or fill them "
                "in. Only fits take gaps, and their models only in the columns that had some."
            )
        if missing.all():
            pass
        elif index in zones:
            inputs[:] = date_inputs(clock_seconds(as_dates(name, column), zones[index]))
        elif levels := self.categories[index]:
            yield from _one_hot(inputs, name, column, missing, levels, self.known_spellings(index))
        else:
            inputs[:, 0] = as_numbers(name, column)
        inputs[missing] = np.nan


def _sorted_levels(what: str, levels: set[Any]) -> tuple[Any, ...]:
    if len(levels) > MAX_CATEGORIES:
        raise ValueError(
            f"{what} has {len(levels):,} categories, and the limit is {MAX_CATEGORIES:,}. Merge "
            "the rare ones, or drop it."
        )
    return tuple(sorted(levels, key=str))


def _one_hot(
    inputs: np.ndarray,
    name: str,
    column: Column,
    missing: np.ndarray,
    levels: tuple[Any, ...],
    known: dict[Any, Any],
) -> Iterator[str]:
    """Write the rows whose level is known, and yield a remark on any value that is new."""
    codes, values = column.factorize()
    codes = np.where(missing, -1, codes)
    found = [find_level(plain(value), known) for value in values.tolist()]
    place = {level: index for index, level in enumerate(levels)}
    # A missing cell has the code -1, and so takes the last entry.
    places = np.array([*(place.get(level, -1) for level, _ in found), -1])[codes]
    rows = np.flatnonzero(places >= 0)
    inputs[rows] = 0
    inputs[rows, places[rows]] = 1
    for code in np.flatnonzero([folded for _, folded in found]):
        yield f"{first_of(name, column, codes == code)}, which is read as {found[code][0]!r}."
    if (unseen := (places < 0) & (codes >= 0)).any():
        new = values[np.unique(codes[unseen])].tolist()
        others = f", nor {', '.join(map(repr, new[1:6]))}{', ...' * (len(new) > 6)}" * (
            len(new) > 1
        )
        yield (
            f"{first_of(name, column, unseen)}, which training never saw{others}. The average "
            f"level stands in, in {unseen.sum():,} of {len(column):,} rows."
        )
