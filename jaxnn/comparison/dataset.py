"""A study's data sets: as the caller gives them, and as checked numbers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from jaxnn._checks import choose
from jaxnn._data import Records, Table
from jaxnn._data.columns import Columns
from jaxnn._data.samples import read_samples
from jaxnn.losses import LossLike, as_loss


class Splitter(Protocol):
    """A cross-validator of scikit-learn."""

    def split(self, x: Any, y: Any, groups: Any, /) -> Iterable[Iterable[ArrayLike]]: ...


class Options(TypedDict, total=False):
    """The arguments of `compare_initializers` that may differ from one data set to the next."""

    loss: LossLike
    metric: str | Callable[[np.ndarray, np.ndarray], float] | None
    margin: float | None
    splits: int | Iterable[Iterable[ArrayLike]] | Splitter | None
    groups: Table | None
    split_by: Literal["time"] | None
    seeds: int | None
    epochs: int
    batch_size: int | Literal["auto"] | None
    patience: int | None
    goal: float | None
    warmup: int
    truncate: int | None
    standardize: bool


class Dataset:
    """One of several data sets in a study: `Dataset(x, labels, loss="cross_entropy")`.

    Args:
        x: Features.
        y: Targets or labels.
        **options: Arguments of `compare_initializers` that hold for this data set alone: `loss`,
            `metric`, `margin`, `splits`, `groups`, `split_by`, `seeds`, `epochs`, `batch_size`,
            `patience`, `goal`, `warmup`, `truncate` and `standardize`.
    """

    def __init__(self, x: Records | None, y: Records, **options: Unpack[Options]) -> None:
        for name in options:
            choose("option of a Dataset", name, Options.__annotations__)
        self.x, self.y, self.options = x, y, options


Datasets: TypeAlias = Mapping[str, Dataset | tuple[Records | None, Records]]


def datasets_of(x: Any, y: Records | None) -> dict[str | None, Dataset]:
    """The data sets by name. A single one has the name None."""
    if y is not None:
        return {None: Dataset(x, y)}
    if isinstance(x, Mapping) and x:
        found: dict[str | None, Dataset] = {
            str(name): Dataset(*each) if isinstance(each, tuple) and len(each) == 2 else each
            for name, each in x.items()
        }
        if all(isinstance(each, Dataset) for each in found.values()):
            return found
    raise TypeError(
        "y is missing. Pass x and y, or for several data sets one dict such as "
        "{'yacht': (x, y), 'iris': jaxnn.Dataset(x, labels, loss='cross_entropy')}."
    )


@dataclass(frozen=True, eq=False)
class StudyData:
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


def read_dataset(dataset: Dataset, options: Options, records: bool, one_channel: bool) -> StudyData:
    """With `records` it may be several, and with `one_channel` these may lack their last axis."""
    classifying = as_loss(options["loss"]).classifies or options["metric"] == "error_rate"
    known = Columns.numeric(1) if one_channel else None
    samples = read_samples(
        dataset.x,
        dataset.y,
        groups=options["groups"],
        columns=None if dataset.x is None else known,
        output_columns=known if dataset.x is None else None,
        categories=True,
        labels=classifying,
        records=records,
    )
    y, classes = samples.y, samples.classes
    if (y == y[0]).all():
        raise ValueError("y is the same in every row, so there is nothing to learn. Check it.")
    if classes is not None:
        if len(classes) > max(2, len(y) / 2):
            raise ValueError(
                f"y has {len(classes):,} different labels in {len(y):,} rows. If it is a "
                "quantity and not a class, pass loss='mse'."
            )
        y = (y == np.arange(len(classes))).astype(float)
    elif classifying:
        if (bad := ((y < 0) | (y > 1)).any(axis=1)).any():
            raise ValueError(
                f"y holds {y[bad][0]} at row {np.argmax(bad)}. Give one column of labels, or a "
                "column of 0 and 1 for each class."
            )
        classes = np.arange(y.shape[1]) if np.allclose(y.sum(axis=1), 1, atol=1e-3) else None
    # A copy, so that the caller's later changes do not reach a replay.
    return StudyData(samples.x.copy(), y.copy(), classes, classifying, samples.bounds)
