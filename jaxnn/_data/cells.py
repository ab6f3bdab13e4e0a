"""The cells of one column: which are missing, and whether they are numbers, dates or categories."""

import re
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from jaxnn import _pandas as pd

Column: TypeAlias = "pd.Series[Any]"

MISSING_TEXT = ("", "?")
MAX_TEXT_CATEGORIES = 100
_DATE = r"(?:\d{4}-\d\d(?:-\d\d)?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4})(?:[T ]\d\d?:.*)?"
_WITH_UNIT = r"([$€£] ?)?([-+]?\d(?:[\d.,]| \d)*)( ?[%$€£°A-Za-z/]+)?"
_DECLARE = "If its values are categories, declare that with .astype('category')."


def title(name: str, column: Column) -> str:
    label = repr(column.name) if isinstance(column.name, str) else column.name
    return name if column.attrs.get("alone") else f"Column {label} of {name}"


def first_of(name: str, column: Column, rows: Any) -> str:
    """The start of a sentence about the first of the `rows`, a mask."""
    row = int(np.argmax(np.asarray(rows)))
    value, label = column.iloc[[row]].tolist()[0], column.index[row]
    index = "" if label == row else f" (index {label})"
    return f"{title(name, column)} holds {value!r} at row {row}{index}"


def is_missing(column: Column) -> np.ndarray:
    """NaN, None and their kin, and text that is blank or a question mark."""
    if column.dtype.kind != "O":
        return np.asarray(column.array.isna())
    try:
        codes, values = column.array.factorize()
    except TypeError as error:
        raise ValueError(
            f"Column {column.name!r} holds lists or the like. Give each of their items a column."
        ) from error
    blank = [isinstance(value, str) and value.strip() in MISSING_TEXT for value in values.tolist()]
    return np.array([*blank, True])[codes]  # NaN and its kin have the code -1.


def kind_of(name: str, column: Column) -> Literal["number", "date", "category"]:
    """What a column holds, apart from its missing cells. What is ambiguous is refused."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    if column.dtype.kind == "c":
        cure = "Split it into its real and imaginary parts."
        raise ValueError(f"{first_of(name, column, [True])}. {cure}")
    if column.dtype.kind in "biufm":
        return "number"
    present = ~is_missing(column)
    if _is_number(column)[present].all():
        return "number"
    text = _text(column)
    if text[present].str.fullmatch(_DATE).mean() > 0.5:
        return "date"
    if (codes := text.str.fullmatch(r"0\d+")).any():
        cure = f"which may be a code. {_DECLARE} Otherwise, convert it with pd.to_numeric."
        raise ValueError(f"{first_of(name, column, codes)}, {cure}")
    if mostly_numbers(column):
        return "number"
    if (distinct := text[present].nunique()) > min(MAX_TEXT_CATEGORIES, max(2, len(text) / 2)):
        if text[present].str.fullmatch(_WITH_UNIT).all() and _share_a_unit(text[present]):
            return "number"
        cure = f"one of {distinct:,} different values, so it is free text. Drop it. {_DECLARE}"
        raise ValueError(f"{first_of(name, column, present)}, {cure}")
    return "category"


def mostly_numbers(column: Column) -> bool:
    """Whether most cells that are present look like numbers, as 27,3 and $5 do too."""
    counts = column[~is_missing(column)].value_counts()
    values = counts.index.to_series()
    readable = _without_signs(_text(values)).notna().to_numpy() | _is_number(values)
    return bool(counts.empty or 2 * counts[readable].sum() > counts.sum())


def as_numbers(name: str, column: Column) -> np.ndarray:
    """Floats, with NaN where missing. Durations are seconds, and text must be plain numbers."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        text, plain = _text(column), _is_number(column)
        values = np.full(len(column), np.nan)
        values[plain] = column[plain].to_numpy(np.float64)
        readable = pd.to_numeric(text, errors="coerce").notna().to_numpy() & ~plain
        values[readable] = text[readable].to_numpy(np.float64)  # Exact, unlike to_numeric.
        if (odd := np.isnan(values) & ~is_missing(column)).any():
            cure = _advice(text[odd].iloc[0])
            raise ValueError(f"{first_of(name, column, odd)}, where a number belongs. {cure}")
    if np.isinf(values).any():
        cure = "Correct it, or mark it as missing with NaN."
        raise ValueError(f"{first_of(name, column, np.isinf(values))}. {cure}")
    return values


def _advice(text: str) -> str:
    """How to turn a pandas column with such `text` into numbers. It never drops a sign."""
    if not (found := re.fullmatch(_WITH_UNIT, text)):
        cure = "pd.to_numeric(column, errors='coerce')"
        return f"Correct it, or to read such cells as missing, use {cure}. {_DECLARE}"
    before, number, after = found.groups()
    bare = "column" + "".join(f".str.replace({each!r}, '')" for each in (before, after) if each)
    bare += ".str.replace(' ', '')" * (" " in number)
    if "," not in number:
        return f"In pandas, use {bare}."
    thousands = f"{bare}.str.replace(',', '')"
    if number.rfind(".") > number.rfind(","):
        return f"In pandas, use {thousands}."
    bare += ".str.replace('.', '')" * ("." in number)
    return (
        f"For a decimal comma, read the file with decimal=',', or in pandas use {bare}.str.replace"
        f"(',', '.'). For a comma between thousands, use {thousands}."
    )


def _share_a_unit(text: Column) -> bool:
    return text.str.extract(_WITH_UNIT)[2].nunique() == 1


def _text(column: Column) -> Column:
    return (
        column.astype(object)
        .where(column.notna(), "")
        .astype(str)
        .str.strip()
        .str.replace("−", "-")
    )


def _without_signs(text: Column) -> Column:
    return pd.to_numeric(text.str.replace(r"[,\s%$€£]", "", regex=True), errors="coerce")


def _is_number(column: Column) -> np.ndarray:
    codes, values = column.array.factorize()
    numbers = [isinstance(value, Real | Decimal | np.bool_) for value in values.tolist()]
    return np.array([*numbers, False])[codes]
