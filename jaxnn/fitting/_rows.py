"""The rows that a fit learns from, and which of them belong together."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jaxnn._checks import choose
from jaxnn._data.dependence import monotone
from jaxnn._data.outliers import FarOut, far_out
from jaxnn._data.samples import Samples, has_target
from jaxnn._data.splits import merge_copies, number_groups
from jaxnn.fitting import _policy as policy


class Together(NamedTuple):
    """Rows that validation keeps on one side.

    Attributes:
        keys: A group, or with `in_time` a time, for each of the caller's rows.
        reason: How that was known, in words.
    """

    keys: np.ndarray
    in_time: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of the caller's `samples`, with copies merged.

    Attributes:
        places: Their positions among the samples, in an order that depends only on their values.
        weight: That of each one and its copies.
        together: None if they are held out one by one.
        far: The inputs that have wild values, and where these lie among the samples.
        gappy: Which inputs have gaps. Setting a row aside later does not change the network.
    """

    samples: Samples
    places: np.ndarray
    weight: np.ndarray
    together: Together | None
    far: dict[int, FarOut]
    gappy: np.ndarray

    @classmethod
    def of(cls, samples: Samples, split_by: str | None, repair: bool) -> "Rows":
        """Those that have a target and a weight, and under `repair` no lone wild input."""
        if not samples.x.size:
            raise ValueError("x is None. Pass a table, (rows, columns).")
        for output in np.flatnonzero(np.isnan(samples.y).all(axis=0)).tolist()[:1]:
            name = (
                samples.output_columns.listed([output]) if samples.output_columns.names else output
            )
            what = "y" if samples.flat else f"Column {name} of y"
            raise ValueError(f"{what} has no values. Fill some in, or leave it out.")
        places = np.flatnonzero((samples.weight > 0) & has_target(samples.y, samples.classes))
        if places.size < 2:
            raise ValueError(
                "Fitting needs two rows with a target and a sample weight above zero, got "
                f"{places.size} sample."
            )
        far = {}
        for index in np.flatnonzero(samples.columns.amounts).tolist() if repair else []:
            if found := far_out(samples.x[places, index]):
                far[index] = found._replace(rows=places[found.rows])
        # Its true value is unknown, so even within bounds such a row would teach a falsehood.
        slips = [row for found in far.values() if found.is_slip for row in found.rows]
        if len(set(slips)) <= policy.MOST_SLIPS * len(places):
            places = np.setdiff1d(places, slips)
        together = _as_told(samples, places, split_by)
        missing = np.isnan(x := samples.x[places])
        x[missing] = np.inf  # Unlike NaN, it equals itself.
        x = np.column_stack([x, together.keys[places]]) if together else x
        kept, weight = merge_copies(x, samples.y[places], samples.weight[places])
        return cls(samples, places[kept], weight, together, far, missing.any(axis=0))

    def __len__(self) -> int:
        return len(self.places)

    @property
    def x(self) -> np.ndarray:
        return self.samples.x[self.places]

    @property
    def y(self) -> np.ndarray:
        return self.samples.y[self.places]

    def without(self, rows: np.ndarray) -> Self:
        places, weight = np.delete(self.places, rows), np.delete(self.weight, rows)
        return replace(self, places=places, weight=weight)


def in_time(samples: Samples) -> Together:
    """The order of the index or of a column if that holds dates, and otherwise that of the rows."""
    if samples.times is not None:
        return Together(samples.times, True, "by the index")
    columns, times = samples.columns, {}
    for column, _ in columns.dates:
        seconds = samples.x[:, np.searchsorted(columns.sources, column)]
        if not np.isnan(seconds).all():
            times[column] = np.nan_to_num(seconds, nan=np.nanmin(seconds))
    if times:
        # A row is made at its latest date, such as a visit and not a birth. Order says it better.
        column = max(times, key=lambda c: (monotone(times[c][:, None])[0], np.median(times[c])))
        return Together(times[column], True, f"by {columns.listed([column])}")
    return in_order(samples)


def in_order(samples: Samples) -> Together:
    return Together(np.arange(len(samples.x)), True, "in the table's order")


def can_hold_out(together: Together, places: np.ndarray) -> bool:
    """Whether the rows at `places` can be parted so that both sides have enough of them."""
    _, counts = np.unique(together.keys[places], return_counts=True)
    enough = len(counts) >= policy.FEWEST_KEYS[together.in_time]
    return bool(enough and counts.max() <= policy.LARGEST_GROUP * len(places))


def _as_told(samples: Samples, places: np.ndarray, split_by: str | None) -> Together | None:
    by_time = split_by is not None and choose("split_by", split_by, {"time": True, "random": False})
    if samples.groups is None and not by_time:
        return None
    if samples.groups is None:
        together, name, unit = in_time(samples), "split_by='time'", "times"
    elif split_by is not None:
        raise ValueError("groups and split_by are two ways to hold rows out. Pass one.")
    else:
        numbers = number_groups(samples.groups, len(samples.x))
        together, name, unit = Together(numbers, False, "as given"), "groups", "groups"
    if not can_hold_out(together, places):
        _, counts = np.unique(together.keys[places], return_counts=True)
        raise ValueError(
            f"{name} needs at least {policy.FEWEST_KEYS[by_time]} different {unit}, none with over "
            f"{policy.LARGEST_GROUP:.0%} of the rows. There are {len(counts)}, and one has "
            f"{counts.max():,} of {len(places):,} rows. Pass split_by='random' instead."
        )
    return together
