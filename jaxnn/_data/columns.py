"""The columns of a table: what they are called, and how they and labels become numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import finite_array
from jaxnn._data.tables import as_pandas, match_columns

MAX_TEXT_CATEGORIES = 100
MAX_CATEGORIES = 2000
_DATE = r"\s*(?:\d{4}-\d\d(?:-\d\d)?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4})(?:[T ]\d\d?:.*)?\s*"


@dataclass(frozen=True)
class Columns:
    """The columns that a model takes.

    Attributes:
        categories: For each column, None if it is numeric, and otherwise its values. Each of
            those gets a network input that is 1 for it and 0 for the others.
        names: The names by which a data frame's columns are matched; None to go by position.
    """

    categories: tuple[tuple[Any, ...] | None, ...]
    names: tuple[Any, ...] | None = None

    @classmethod
    def numeric(cls, count: int) -> "Columns":
        """So many unnamed numeric columns."""
        return cls((None,) * count)

    @classmethod
    def of(cls, name: str, table: Any) -> "Columns":
        """The columns of training data. A 1-D array is a single column."""
        table = _as_table(name, table)
        if isinstance(table, np.ndarray):
            return cls.numeric(table.shape[1] if table.ndim > 1 else 1)
        categories = tuple(_categories(name, column) for _, column in table.items())
        return cls(
            categories, None if table.attrs.get("unnamed") else tuple(table.columns.tolist())
        )

    @property
    def labels(self) -> list[str]:
        """A name for each column."""
        return [str(name) for name in self.names or (f"x{i}" for i in range(len(self.categories)))]

    @property
    def sources(self) -> np.ndarray:
        """For each network input, the column that it comes from."""
        counts = [1 if values is None else len(values) for values in self.categories]
        return np.repeat(np.arange(len(counts)), counts)

    def encode(self, name: str, table: Any) -> np.ndarray:
        """The table as float64 network inputs: (rows, inputs), or (inputs,) for one bare row."""
        count = len(self.categories)
        if not count:
            if np.ndim(table) != 2 or np.size(table) or not len(table):
                raise ValueError(f"This model has no inputs. Pass np.empty((ticks, 0)) as {name}.")
            return np.empty((len(table), 0))
        table = _as_table(name, table, row_length=count)
        if not isinstance(table, np.ndarray) and not table.attrs.get("unnamed"):
            # A file keeps a name such as an enum as its text.
            found = {_category(column): column for column in table.columns.tolist()}
            names = [found.get(each, each) for each in self.names or ()]
            table = match_columns(name, table, names or None)
        if table.ndim == 1 and count == 1:
            table = table[:, None]
        if table.shape[-1] != count:
            raise ValueError(
                f"{name} has shape {table.shape}, but the model takes rows of {count} columns"
                + (f": {', '.join(self.labels)}." if self.names else ".")
            )
        if isinstance(table, np.ndarray) and not any(self.categories):
            return finite_array(name, table).astype(np.float64, copy=False)
        frame = pd.DataFrame(np.atleast_2d(table)) if isinstance(table, np.ndarray) else table
        pairs = zip(frame.items(), self.categories, strict=True)
        return np.hstack([_encode(name, column, values) for (_, column), values in pairs])


def _as_table(name: str, table: Any, row_length: int | None = None) -> Any:
    """A numeric array if that is what it is, and otherwise a pandas frame."""
    table = as_pandas(table)
    if not isinstance(table, Mapping) and not hasattr(table, "iloc"):
        if (
            hasattr(table, "toarray")
            or np.asarray(table, object if _mixed(table) else None).size == 0
        ):
            finite_array(name, table)
        if not _mixed(table):
            return _checked_rank(name, table if np.ma.is_masked(table) else np.asarray(table))
    if isinstance(table, pd.Series):
        is_row = row_length is not None and row_length > 1
        frame = table.to_frame().T.infer_objects() if is_row else table.to_frame()
        frame.attrs = {
            "unnamed": isinstance(table.index, pd.RangeIndex) if is_row else table.name is None
        }
    elif isinstance(table, pd.DataFrame):
        frame = table
    elif isinstance(table, list) and isinstance(table[0], Mapping):
        frame = pd.DataFrame(table)
    elif isinstance(table, Mapping):
        frame = pd.DataFrame({key: np.atleast_1d(values) for key, values in table.items()})
    else:
        cells = _checked_rank(name, np.asarray(table, object))
        frame = pd.DataFrame(cells[None] if cells.shape == (row_length,) else cells).infer_objects()
        frame.attrs = {"unnamed": True}
    if frame.empty:
        raise ValueError(f"{name} is empty: its shape is {frame.shape}. Pass at least one row.")
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns named {twice!r}. Rename or drop one.")
    return frame


def _mixed(table: Any) -> bool:
    try:
        return np.asarray(table).dtype.kind not in "biuf"
    except ValueError as error:
        raise ValueError("The rows differ in length. Make them all alike.") from error


def _checked_rank(name: str, values: np.ndarray) -> np.ndarray:
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {values.shape}. Pass a table, (rows, columns).")
    return values


def _title(name: str, column: "pd.Series[Any]") -> str:
    label = repr(column.name) if isinstance(column.name, str) else column.name
    return f"Column {label} of {name}"


def _refuse(name: str, column: "pd.Series[Any]", rows: Any, problem: str) -> ValueError:
    row = int(np.argmax(np.asarray(rows)))
    value, label = column.iloc[[row]].tolist()[0], column.index[row]
    index = "" if label == row else f" (index {label})"
    return ValueError(f"{_title(name, column)} holds {value!r} at row {row}{index}{problem}")


def _refuse_gaps(name: str, column: "pd.Series[Any]") -> None:
    missing = column.isna()
    if column.dtype.kind == "O":
        missing |= column.astype(str).str.strip().isin(["", "?"])
    if missing.any():
        raise _refuse(name, column, missing, ", a missing value. Drop such rows or fill them in.")


def _is_number(column: "pd.Series[Any]") -> np.ndarray:
    if column.dtype.kind in "biuf":
        return np.ones(len(column), bool)
    return np.array([isinstance(value, Real | Decimal | np.bool_) for value in column])


def _categories(name: str, column: "pd.Series[Any]") -> tuple[Any, ...] | None:
    _refuse_gaps(name, column)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and _is_number(column).all():
        return None
    if not declared:
        _refuse_other_text(name, column)
    values = sorted(map(_category, column.unique().tolist()), key=str)
    if len(values) > MAX_CATEGORIES:
        raise ValueError(
            f"{_title(name, column)} has {len(values):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Merge the rare ones, or drop it."
        )
    return tuple(values)


def _category(value: Any) -> Any:
    """Categories such as intervals are known by their text, which can be saved."""
    return value if isinstance(value, str | int | float) else str(value)


def _refuse_other_text(name: str, column: "pd.Series[Any]") -> None:
    """Text is a category only if it is not a number, a date or free text."""
    declare = "If its values are categories, declare that with .astype('category')."
    text = column.astype(str)
    dates = text.str.fullmatch(_DATE)
    if column.dtype.kind in "mM" or dates.mean() > 0.5:
        cure = ", a date or a duration. Turn it into numbers, such as seconds since a start."
        raise _refuse(name, column, dates, cure)
    if column.dtype.kind == "c":
        raise _refuse(name, column, [True], ". Split it into its real and imaginary parts.")
    numbers = pd.to_numeric(text.str.replace(r"[,\s%$€£]", "", regex=True), errors="coerce").notna()
    if numbers.mean() > 0.5:
        where = ~_is_number(column) if numbers.all() else ~numbers
        cure = f", but is mostly numbers held as text. Convert it with pd.to_numeric. {declare}"
        raise _refuse(name, column, where, cure)
    if (distinct := text.nunique()) > min(MAX_TEXT_CATEGORIES, max(2, len(text) / 2)):
        cure = f", one of {distinct:,} different values, so it is free text. Drop it. {declare}"
        raise _refuse(name, column, [True], cure)


def _encode(name: str, column: "pd.Series[Any]", categories: tuple[Any, ...] | None) -> np.ndarray:
    _refuse_gaps(name, column)
    if categories is not None:
        codes, found = column.factorize()
        known = {value: index for index, value in enumerate(categories)}
        codes = np.array([known.get(_category(value), -1) for value in found.tolist()])[codes]
        if (codes < 0).any():
            cure = f", which training never saw. It knows {list(categories)}."
            raise _refuse(name, column, codes < 0, cure)
        return (codes[:, None] == np.arange(len(categories))).astype(np.float64)
    if not (numeric := _is_number(column)).all():
        raise _refuse(name, column, ~numeric, ", where a number belongs. Use pd.to_numeric.")
    values = column.to_numpy(np.float64)
    if not np.isfinite(values).all():
        raise _refuse(name, column, ~np.isfinite(values), ". Drop such rows or fill them in.")
    return values[:, None]


def encode_labels(name: str, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of the labels `y`, and each row's place among them."""
    labels = np.asarray(y := as_pandas(y))
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, object)  # NumPy would turn a NaN among strings into "nan".
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not labels.size:
        raise ValueError(
            f"{name} has shape {labels.shape}. Give one label for each row; for one-hot rows, "
            f"{name}.argmax(axis=1)."
        )
    bad = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if bad.any():
        raise ValueError(f"{name} has no label at row {np.argmax(bad)}. Drop such rows.")
    if labels.dtype.kind == "f" and (fractional := labels != labels.round()).any():
        raise ValueError(
            f"{name} holds {labels[fractional][0]} at row {np.argmax(fractional)}, which is "
            "continuous and no class label. Use regression, or pass the labels as text."
        )
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"{name} mixes text and numbers, or holds other labels that cannot be sorted. Make "
            "the labels one type, such as text."
        ) from error
    if len(classes) < 2:
        raise ValueError(f"{name} holds only one class, {classes[0]}. At least two are needed.")
    if classes.dtype.kind in "mM" and isinstance(classes[0].item(), int):
        classes = pd.Index(classes).to_numpy(object)  # NumPy turns nanoseconds into bare numbers.
    return classes, codes
