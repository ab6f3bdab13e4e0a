"""A table's rows, dealt out so that each member holds some back."""

from dataclasses import dataclass

import numpy as np

from jaxnn._data.layout import Layout
from jaxnn._data.splits import random_folds
from jaxnn._engine.programs import round_up
from jaxnn._engine.variants import PerMember
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._rows import Together
from jaxnn.losses import Loss
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem


@dataclass(frozen=True)
class Folds:
    """Scaled rows, and those that each fold holds out. Member i belongs to fold i, in a cycle.

    Attributes:
        training: The rows that each fold trains on.
        size: The number of rows to which those are padded.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    loss: Loss
    held_out: list[np.ndarray]
    members: int
    training: list[np.ndarray]
    size: int

    @classmethod
    def leaving(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        loss: Loss,
        held_out: list[np.ndarray],
        members: int,
    ) -> "Folds":
        """Folds that each train on all the rows that they do not hold out."""
        every = np.arange(len(x))
        training = [np.delete(every, rows) for rows in held_out] or [every]
        return cls(x, y, weight, loss, held_out, members, training, padded_size(training))

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.x))

    @property
    def validation(self) -> list[np.ndarray]:
        """The rows on which each fold is judged: all of them, if none are held out."""
        return self.held_out or [self.rows]

    @property
    def validation_rows(self) -> np.ndarray:
        return np.concatenate(self.validation)

    def problem(self, net: Network, rows: np.ndarray, size: int) -> Problem:
        layout = Layout.of_rows(rows).padded((size,))
        return layout.problem(net, self.loss, self.x, self.y, self.weight, masked=True)

    def problems(self, net: Network, parts: list[np.ndarray]) -> PerMember[Problem]:
        """A problem for each of the `parts`, in a shape that similar tables share."""
        problems = [self.problem(net, rows, padded_size(parts)) for rows in parts]
        return PerMember(problems, np.arange(self.members) % len(parts))

    def by_row(self, outputs: np.ndarray, parts: list[np.ndarray] | None = None) -> np.ndarray:
        """From the members' outputs on their `parts` or validation rows, the mean for each row."""
        parts = parts or self.validation
        means = [outputs[i :: len(parts), : len(rows)].mean(0) for i, rows in enumerate(parts)]
        return np.concatenate(means, dtype=float)


def held_out_rows(
    strata: np.ndarray,
    inputs: int,
    members: int,
    random: np.random.Generator,
    together: Together | None = None,
) -> list[np.ndarray]:
    """The rows of each fold. Large data gets one that all members share, and tiny data none."""
    rows = len(strata)
    if rows < policy.FEWEST_ROWS_TO_HOLD_OUT:
        return []
    if rows > policy.ONE_FOLD_ROWS or rows * inputs > policy.ONE_FOLD_CELLS:
        count, used = max(policy.MOST_FOLDS, rows // policy.MOST_HELD_OUT), 1
    else:
        count = int(np.clip(members, policy.FEWEST_FOLDS, policy.MOST_FOLDS))
        used = min(count, members)
    if together is None:
        fold = random_folds(strata, count, random)
    elif together.in_time:
        fold = np.searchsorted(np.sort(together.keys), together.keys) * count // rows
        # A lone fold lies in the middle, since the latest rows tell most about those to come.
        fold = (fold + count // 2) % count
    else:
        fold = random_folds(strata, count, random, together.keys)
    return [np.flatnonzero(fold == i) for i in np.unique(fold)[:used]]


def padded_size(parts: list[np.ndarray]) -> int:
    """A number of rows that holds each of the `parts`."""
    rows = max(map(len, parts))
    return round_up(rows, policy.COARSE_BITS if rows < policy.FINE_BITS_ROWS else policy.FINE_BITS)
