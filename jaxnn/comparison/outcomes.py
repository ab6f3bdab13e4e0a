"""What a study leaves behind: plain facts and numbers, from which all analysis starts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

MAX_ARMS = 200
MAX_RUNS = 2_000_000
METHOD = 2
"""A study resumes by the method that it began with. Method 1 deals copies out like other rows."""

_SEEDS_PER_PIECE = 50
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Design:
    """The facts about one setting.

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
    def runs(self) -> int:
        return len(self.arms) * max(1, len(self.rates)) * self.splits * self.seeds

    @property
    def piece_starts(self) -> range:
        """The first seed of each of a split's pieces."""
        return range(0, self.seeds, self.seeds if self.replicate == "split" else _SEEDS_PER_PIECE)

    def piece(self, setting: int, split: int, first: int) -> "Piece":
        return Piece(setting, split, range(first, min(self.seeds, first + self.piece_starts.step)))

    def pieces(self, setting: int) -> Iterator["Piece"]:
        """Its pieces in order, if it has this place in the study."""
        return (self.piece(setting, s, f) for s in range(self.splits) for f in self.piece_starts)

    @property
    def curve_epochs(self) -> np.ndarray:
        """The epochs at which the learning curves are kept: all, or in a long budget a sample."""
        spaced = [space(1, self.epochs, _CURVE_POINTS) for space in (np.linspace, np.geomspace)]
        return np.unique(np.round(spaced).astype(int))

    def can_join(self, other: "Design") -> bool:
        """Whether the two can be different settings of one study."""
        same_factors = self.labels.keys() == other.labels.keys()
        return same_factors and self.labels != other.labels and self.arms == other.arms


class Piece(NamedTuple):
    """What trains in one call, and is saved as one file: some seeds of one split."""

    setting: int
    split: int
    seeds: range


Outcome: TypeAlias = dict[str, np.ndarray]
"""A piece's results by name, each with the leading axes (arms, rates, seeds)."""


def pieces(designs: list[Design]) -> list[Piece]:
    """All pieces. The settings take turns, so that a study cut short has some of each."""
    listed = (piece for index, design in enumerate(designs) for piece in design.pieces(index))
    return sorted(listed, key=lambda piece: (piece.split, piece.seeds.start, piece.setting))
