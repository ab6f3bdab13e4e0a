"""What a study leaves behind: plain facts and numbers, from which all analysis starts."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

MAX_ARMS = 200
MAX_RUNS = 2_000_000
METHOD = 2
"""A study resumes by the method that it began with. Method 1 deals copies out like other rows,
and shows the initializers a network without the last transfer function that its loss applies."""

EPOCHS = "epochs_to_goal"
_SEEDS_AT_ONCE = 50
_CURVE_POINTS = 200


class Metric(NamedTuple):
    """A kind of score. It is printed times `factor`, and its differences have their own unit."""

    label: str
    factor: float = 1.0
    unit: str = ""
    difference_unit: str = ""
    lowest: float = -np.inf


METRICS = {
    "error_rate": Metric("error rate", 100.0, "%", "points", lowest=0),
    "rmse": Metric("RMSE", lowest=0),
    "nrmse": Metric("normalized RMSE", lowest=0),
    "test_loss": Metric("loss"),
    EPOCHS: Metric("epochs to goal", difference_unit="epochs", lowest=0),
}


class RunSet(NamedTuple):
    """What trains in one call and is saved as one file: each arm and rate, on seeds of a split."""

    setting: int
    split: int
    seeds: range


Measurements: TypeAlias = dict[str, np.ndarray]
"""A run set's results by name, each with the leading axes (arms, rates, seeds)."""


@dataclass(frozen=True)
class Facts:
    """All that a report and a folder know about one setting.

    Attributes:
        labels: Its "dataset", "network" and "trainer", for those of which the study has several.
        about: The data, the network, the trainer and the fate of any copies, in words.
        splitting: The splits in words.
        scales: For each arm, its scale if it has one.
        swept: The arms are a ladder of scales.
        rates: The learning rates tried; none if the trainer has no rate to set.
        overlap: n_test/(n - n_test) for splits that share rows, and otherwise 0.
        held_out: There are validation and test rows.
        same_test_rows: The splits hardly differ in their test rows.
        metrics: The scores that each run has.
        metric: The one that decides.
        margin: Differences up to this do not matter. None for the default.
    """

    labels: dict[str, str]
    about: dict[str, str]
    splitting: str
    arms: list[str]
    scales: list[float | None]
    swept: bool
    rates: list[float]
    splits: int
    seeds: int
    epochs: int
    batch_size: int | None
    goal: float | None
    overlap: float
    held_out: bool
    same_test_rows: bool
    metrics: list[str]
    metric: str
    margin: float | None
    level: float

    @property
    def replicate(self) -> str:
        """What is repeated to give the paired differences."""
        return "split" if self.splits > 1 else "seed"

    @property
    def grid(self) -> tuple[int, int]:
        """The numbers of arms and of rates that meet on each seed."""
        return len(self.arms), max(1, len(self.rates))

    @property
    def runs(self) -> int:
        return math.prod(self.grid) * self.splits * self.seeds

    @property
    def seeds_at_once(self) -> int:
        return self.seeds if self.splits > 1 else min(self.seeds, _SEEDS_AT_ONCE)

    def run_sets(self, setting: int) -> list[RunSet]:
        """Its run sets in order, if it has this place in the study."""
        seeds, step = range(self.seeds), self.seeds_at_once
        parts = [seeds[first : first + step] for first in seeds[::step]]
        return [RunSet(setting, split, part) for split in range(self.splits) for part in parts]

    @property
    def curve_epochs(self) -> np.ndarray:
        """The epochs at which the learning curves are kept: all, or in a long budget a sample."""
        spaced = [space(1, self.epochs, _CURVE_POINTS) for space in (np.linspace, np.geomspace)]
        return np.unique(np.round(spaced).astype(int))

    def can_join(self, other: "Facts") -> bool:
        """Whether the two can be different settings of one study."""
        same_factors = self.labels.keys() == other.labels.keys()
        return same_factors and self.labels != other.labels and self.arms == other.arms


def all_run_sets(all_facts: list[Facts]) -> list[RunSet]:
    """The settings take turns, so that a study cut short has some of each."""
    listed = (each for index, facts in enumerate(all_facts) for each in facts.run_sets(index))
    return sorted(listed, key=lambda each: (each.split, each.seeds.start, each.setting))
