"""The one reader of the caller's data: `read_samples`.

| For | Pass |
|---|---|
| A fit or a study | `categories=True`, and `labels=True` for classes |
| Any network that may have a state | `records=True` |
| A network or model that exists | `columns=`, and `output_columns=` if those are fixed too |
| System identification | `read_signals` in `signals.py` |
| Inputs alone | `y=None, output_columns=Columns.numeric(0)` |

Its parts also serve alone: `numeric_rows` reads one signal, and `Columns.encode` the rows to
predict for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import finite_array
from jaxnn._data.cells import as_numbers, mostly_numbers
from jaxnn._data.columns import Columns
from jaxnn._data.dates import index_seconds
from jaxnn._data.frames import as_table
from jaxnn._data.labels import encode_labels, label_slips
from jaxnn._data.records import holds_records, named_records
from jaxnn._data.tables import (
    Records,
    Table,
    as_pandas,
    column_names,
    match_columns,
    require_aligned,
)


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked, unscaled numbers. A sample is one row, or one time step; records lie end to end.

    Attributes:
        x: (samples, inputs), with categories one-hot. It may be the caller's own array.
        y: (samples, outputs). With `classes`, one column of integer places among them.
        weight: (samples,); ones if none were given.
        bounds: Where each record starts, and the last one ends. None for one table or record.
        columns: The columns of `x`, as they were given.
        output_columns: Those of `y`.
        flat: Whether `y` came without an axis for the outputs.
        classes: The sorted labels, if `y` held labels.
        groups: The caller's groups, for the splitter to check.
        times: For a table to be fitted that has dates in its index, each row's as seconds.
        names: What errors call `x` and `y`.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    bounds: np.ndarray | None
    columns: Columns
    output_columns: Columns
    flat: bool
    classes: np.ndarray | None
    groups: Table | None
    times: np.ndarray | None
    names: tuple[str, str]

    @property
    def record_bounds(self) -> np.ndarray:
        """`bounds`, with a single table as one record."""
        return np.array([0, len(self.y)]) if self.bounds is None else self.bounds

    def by_record(self, values: np.ndarray) -> list[np.ndarray]:
        """`values`, one for each sample, cut into the records."""
        return np.split(values, self.record_bounds[1:-1])


def read_samples(
    x: Records | None,
    y: Records | None,
    sample_weight: Records | None = None,
    groups: Table | None = None,
    *,
    columns: Columns | None = None,
    output_columns: Columns | None = None,
    categories: bool = False,
    labels: bool = False,
    records: bool = False,
    in_time: bool = False,
    gaps: bool = False,
    repair: bool = False,
    names: tuple[str, str] = ("x", "y"),
    widen: bool = True,
) -> Samples:
    """Check the data, pair its rows, and turn it into numbers.

    Args:
        x: The inputs; None for no inputs.
        y: The targets.
        sample_weight: A weight for each row, or for each time step of each record.
        groups: Which rows or records belong together. Only their index is checked here.
        columns: The columns that `x` must have. By default they are found from it.
        output_columns: Likewise for `y`.
        categories: Text and declared categories in `x` become one-hot. Otherwise all is numbers.
        labels: A single column of `y` holds class labels. Several are still read as numbers.
        records: The data may be several records; see `holds_records`.
        in_time: The rows are ticks, and errors call them so.
        gaps: Missing values become NaN, and missing labels -1. Otherwise they are refused.
        repair: Fold the case of rare spellings, and read the labels "" and "?" as missing.
        names: What errors call `x` and `y`.
        widen: Give float64. Otherwise narrower floats stay as they are, which spares a copy.
    """
    x_name, y_name = names
    for name, data, known in [(x_name, x, columns or _NONE), (y_name, y, output_columns)]:
        if data is None and known != _NONE:
            raise ValueError(f"{name} is None. Pass its values, with a row for each sample.")
    signals = {name: data for name, data in zip(names, (x, y), strict=True) if data is not None}
    first = output_columns if x is None else columns
    several = records and holds_records(signals, None if first is None else len(first.categories))
    given = signals if sample_weight is None else signals | {"sample_weight": sample_weight}
    parts: dict[str, dict[str, Any]] = {
        name: named_records(name, data) if several else {name: data} for name, data in given.items()
    }
    _require_as_many("records", {name: len(each) for name, each in parts.items()})
    if not all(parts.values()):
        raise ValueError(f"{next(iter(parts))} is empty. Pass at least one record.")
    for record in zip(*(each.items() for each in parts.values()), strict=True):
        require_aligned(dict(record) if several else dict(record, groups=groups))

    inputs = targets = classes = None
    if y is not None and labels and _is_one_column(parts[y_name]):
        classes, codes = encode_labels(
            y_name, joined := _joined(y_name, parts[y_name]), gaps, repair
        )
        slips = label_slips(joined) if repair and classes.dtype.kind in "OU" else {}
        output_columns = Columns((None,), spellings=tuple((0, *each) for each in slips.items()))
        targets = _cut(codes[:, None], parts[y_name])
    elif y is not None:
        if categories:
            parts[y_name] = {
                name: parsed_targets(name, data) for name, data in parts[y_name].items()
            }
        targets, output_columns = _numeric_records(parts[y_name], output_columns, gaps)
    if x is not None and (categories or (columns and not columns.all_numbers)):
        table, counted = _joined(x_name, parts[x_name]), None
        if gaps and targets:
            table, counted = as_table(x_name, table), has_target(targets[y_name], classes)
            _require_as_many("rows", {x_name: len(table), y_name: len(counted)})
        columns = columns or Columns.of(x_name, table, counted, repair)
        inputs = _cut(np.atleast_2d(columns.read(x_name, table, 0.0, [])), parts[x_name])
    elif x is not None:
        inputs, columns = _numeric_records(parts[x_name], columns, gaps)

    read = [each for each in (inputs, targets) if each is not None]
    unit = "ticks" if several or in_time else "rows"
    for record in zip(*(each.items() for each in read), strict=True):
        _require_as_many(unit, {name: len(values) for name, values in record})
    lengths = [len(values) for values in read[0].values()]
    weights = parts["sample_weight"].values() if "sample_weight" in parts else [None] * len(lengths)

    def end_to_end(arrays: dict[str, np.ndarray] | None) -> np.ndarray:
        listed = list(arrays.values()) if arrays else [np.zeros((sum(lengths), 0))]
        values = np.concatenate(listed) if len(listed) > 1 else listed[0]
        return (
            values.astype(np.float64, copy=False) if widen and values.dtype.kind == "f" else values
        )

    return Samples(
        x=end_to_end(inputs),
        y=end_to_end(targets),
        weight=np.concatenate(list(map(sample_weights, weights, lengths))),
        bounds=np.cumsum([0, *lengths]) if several else None,
        columns=columns or _NONE,
        output_columns=output_columns or _NONE,
        flat=y is not None and np.ndim(next(iter(parts[y_name].values()))) == 1,
        classes=classes,
        groups=as_pandas(groups),
        times=index_seconds(x, y) if categories and gaps else None,
        names=names,
    )


def numeric_rows(
    name: str,
    data: Any,
    columns: Columns | None = None,
    gaps: bool = False,
) -> np.ndarray:
    """One table or record of numbers as floats, (rows, columns). A 1-D array is one column."""
    values = finite_array(name, match_columns(name, data, columns.names if columns else None), gaps)
    rows = values[:, None] if values.ndim == 1 else values
    if columns is not None:
        require_width(name, values.shape, len(columns.categories))
    elif rows.ndim != 2:
        raise ValueError(f"{name} has shape {values.shape}. Pass (rows,) or (rows, columns).")
    return rows


def has_target(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Which rows of `Samples.y` are complete."""
    return np.asarray((~np.isnan(y) if classes is None else y >= 0).all(axis=1))


def require_width(name: str, shape: tuple[int, ...], width: int, cure: str = "") -> None:
    """Refuse data of this `shape` unless it is rows of `width` numbers."""
    if shape[1:] == (width,) or (len(shape) == 1 and width == 1):
        return
    if len(shape) == 2 and shape[0] == width:
        cure = "Transpose it."
    raise ValueError(
        f"{name} has shape {shape}, but rows of {width} are needed. "
        + (cure or f"Give a row for each sample or tick, (rows, {width}), or change the network.")
    )


def sample_weights(weights: Table | None, rows: int) -> np.ndarray:
    """The caller's `sample_weight` for so many rows, checked; ones for None."""
    if weights is None:
        return np.ones(rows)
    values = finite_array("sample_weight", weights).astype(float)
    if values.shape != (rows,):
        raise ValueError(f"sample_weight has shape {values.shape}. Give one per row: ({rows},).")
    if (values < 0).any():
        raise ValueError(f"sample_weight is negative at row {np.argmax(values < 0)}. Use 0 there.")
    return values


_NONE = Columns.numeric(0)


def _require_as_many(unit: str, counts: dict[str, int]) -> None:
    cures = {
        "rows": "Give one target for each row.",
        "ticks": "Row t of each must be the same moment; do not shift or trim one of them.",
        "records": "Give each for every record, and join a record's channels with np.column_stack.",
    }
    (first, count), *others = counts.items()
    for name, other in others:
        if other != count:
            raise ValueError(f"{first} has {count} {unit} but {name} has {other}. {cures[unit]}")


def _numeric_records(
    records: dict[str, Any], columns: Columns | None, gaps: bool
) -> tuple[dict[str, np.ndarray], Columns]:
    """The first record names the columns, unless they have names, and the rest must match it."""
    (first, data), *others = records.items()
    read = {first: numeric_rows(first, data, columns, gaps)}
    names = (columns and columns.names) or column_names(data)
    columns = Columns((None,) * read[first].shape[1], tuple(names) if names else None)
    read |= {name: numeric_rows(name, data, columns, gaps) for name, data in others}
    return read, columns


def _is_one_column(records: dict[str, Any]) -> bool:
    shape = np.shape(next(iter(records.values())))
    return len(shape) != 2 or shape[1] == 1


def parsed_targets(name: str, y: Any) -> Any:
    """Targets that are numbers held as text, as numbers. One "?" in a file makes them so."""
    table = as_table(name, y)
    if isinstance(table, np.ndarray) or all(kind.kind != "O" for kind in table.dtypes):
        return y
    columns = [column for _, column in table.items()]
    for column in columns:
        column.attrs = {"alone": len(columns) == 1}
        if column.dtype.kind == "O" and not mostly_numbers(column):
            raise ValueError(
                f"{name} holds text, such as {column.iloc[0]!r} at row 0. If these are class "
                "labels, pass loss='cross_entropy' to a study, or use fit_classifier."
            )
    values = np.column_stack([as_numbers(name, column) for column in columns])
    if names := column_names(y):
        return pd.DataFrame(values, columns=names)
    return values[:, 0] if np.ndim(y) == 1 else values


def _joined(name: str, records: dict[str, Any]) -> Any:
    """The records as one table, since their categories are found from all of them."""
    if name in records:
        return records[name]
    tables: list[pd.DataFrame] = []
    for place, data in records.items():
        if not np.ndim(data) or not len(data):
            raise ValueError(f"{place} is {data!r}. Give a value for each of its ticks.")
        table = pd.DataFrame(as_pandas(data) if hasattr(data, "columns") else np.asarray(data))
        if tables and set(table.columns) != set(tables[0].columns):
            raise ValueError(f"{place} and {name}[0] differ in columns. Match them.")
        if not (numeric := table.select_dtypes("number")).empty:
            finite_array(place, numeric)
        tables.append(table)
    # Records that hold different categories would lose the declaration.
    declared = tables[0].select_dtypes("category").columns
    return pd.concat(tables).astype(dict.fromkeys(declared, "category"))


def _cut(values: np.ndarray, records: dict[str, Any]) -> dict[str, np.ndarray]:
    """Undo `_joined`."""
    ends = np.cumsum([len(data) for data in list(records.values())[:-1]], dtype=int)
    return dict(zip(records, np.split(values, ends), strict=True))
