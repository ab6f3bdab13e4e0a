"""A study's data: from raw features and labels to checked numbers."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from jaxnn._checks import choose, finite_array
from jaxnn._data.columns import Columns, encode_labels
from jaxnn._data.tables import require_aligned


@dataclass(frozen=True)
class Options:
    """The arguments of `compare_initializers` that may differ from one data set to the next."""

    loss: Any
    metric: Any
    margin: Any
    splits: Any
    groups: Any
    split_by: Any
    seeds: Any
    epochs: Any
    batch_size: Any
    patience: Any
    goal: Any
    warmup: Any
    truncate: Any
    standardize: Any


class Dataset:
    """One of several data sets in a study: `Dataset(x, labels, loss="cross_entropy")`.

    Args:
        x: Features.
        y: Targets or labels.
        **options: Arguments of `compare_initializers` that hold for this data set alone: `loss`,
            `metric`, `margin`, `splits`, `groups`, `split_by`, `seeds`, `epochs`, `batch_size`,
            `patience`, `goal`, `warmup`, `truncate` and `standardize`.
    """

    def __init__(self, x: Any, y: Any, **options: Any) -> None:
        for name in options:
            choose("option of a Dataset", name, dict.fromkeys(f.name for f in fields(Options)))
        self.x, self.y, self.options = x, y, options


@dataclass(frozen=True, eq=False)
class Data:
    """Unscaled samples in float64. Records lie end to end.

    Attributes:
        x: (samples, inputs).
        y: (samples, outputs). Classes have a column each, which holds 0 or 1.
        classes: The label of each column of `y`, if every sample has exactly one class.
        classifying: Whether `y` holds classes. Without `classes`, a sample may have several.
        bounds: Where each record starts, and the last one ends. None for a single table.
    """

    x: np.ndarray
    y: np.ndarray
    classes: np.ndarray | None
    classifying: bool
    bounds: np.ndarray | None

    @property
    def unit(self) -> str:
        """What a split deals out."""
        return "rows" if self.bounds is None else "records"

    @property
    def units(self) -> int:
        """How many things a split deals out: records if there are several, and else rows."""
        return len(self.y) if self.bounds is None else len(self.bounds) - 1

    @property
    def strata(self) -> np.ndarray:
        """For each unit, the class that splits keep in proportion."""
        if self.classes is None:
            return np.zeros(self.units, int)
        totals = self.y if self.bounds is None else np.add.reduceat(self.y, self.bounds[:-1])
        return totals.argmax(axis=1)


def encode(x: Any, y: Any, *, classifying: bool, records: bool) -> Data:
    """Check and encode one table, or with `records` a list of them."""
    require_aligned({"x": x, "y": y})
    bounds = None
    if records:
        x, y, bounds = _joined(x, y)
    targets, classes = _classes(y) if classifying else (_numbers(y), None)
    inputs = np.zeros((len(targets), 0)) if x is None else Columns.of("x", x).encode("x", x)
    if len(inputs) != len(targets):
        raise ValueError(
            f"x has {len(inputs)} rows but y has {len(targets)}. Give one target for each row."
        )
    if (targets == targets[0]).all():
        raise ValueError("y is the same in every row, so there is nothing to learn. Check it.")
    return Data(inputs, targets, classes, classifying, bounds)


def _joined(x: Any, y: Any) -> tuple[Any, Any, np.ndarray]:
    import pandas as pd

    if x is not None and len(x) != len(y):
        raise ValueError(f"x has {len(x)} records but y has {len(y)}. Give y for each record.")
    for index, targets in enumerate(y):
        if not np.ndim(targets) or not len(targets):
            raise ValueError(f"y[{index}] is {targets!r}. Give a target for each of its ticks.")
        if x is not None:
            require_aligned({f"x[{index}]": x[index], f"y[{index}]": targets})
        if x is not None and len(x[index]) != len(targets):
            raise ValueError(
                f"x[{index}] has {len(x[index])} ticks but y[{index}] has {len(targets)}. Give "
                "one target for each tick."
            )

    def join(name: str, records: Any) -> Any:
        tables = [pd.DataFrame(r if hasattr(r, "columns") else np.asarray(r)) for r in records]
        for index, table in enumerate(tables):
            if set(table.columns) != set(tables[0].columns):
                raise ValueError(f"{name}[{index}] and {name}[0] differ in columns. Match them.")
            if not (numeric := table.select_dtypes("number")).empty:
                finite_array(f"{name}[{index}]", numeric)
        return pd.concat(tables)

    bounds = np.cumsum([0, *map(len, y)])
    return None if x is None else join("x", x), join("y", y), bounds


def _numbers(y: Any) -> np.ndarray:
    if np.size(y) and isinstance(np.asarray(y, object).flat[0], str):
        raise ValueError("y holds text. If these are class labels, pass loss='cross_entropy'.")
    values = finite_array("y", y).astype(np.float64)
    if values.ndim not in (1, 2):
        raise ValueError(f"y has shape {values.shape}. Pass (rows,) or (rows, outputs).")
    return values.reshape(len(values), -1)


def _classes(y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        values = _numbers(y)
        if (bad := ((values < 0) | (values > 1)).any(axis=1)).any():
            raise ValueError(
                f"y holds {values[bad][0]} at row {np.argmax(bad)}. Give one column of labels, "
                "or a column of 0 and 1 for each class."
            )
        one_each = np.allclose(values.sum(axis=1), 1, atol=1e-3)
        return values, np.arange(values.shape[1]) if one_each else None
    classes, codes = encode_labels("y", y)
    if len(classes) > max(2, len(codes) / 2):
        raise ValueError(
            f"y has {len(classes):,} different labels in {len(codes):,} rows. If it is a "
            "quantity and not a class, pass loss='mse'."
        )
    return (np.reshape(codes, (-1, 1)) == np.arange(len(classes))).astype(float), np.array(classes)
