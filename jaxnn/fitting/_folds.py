"""A table's rows, dealt out so that each member holds some back."""

from dataclasses import dataclass

import numpy as np

from jaxnn._data.layout import Layout
from jaxnn._data.samples import Samples
from jaxnn._data.scaling import standardizer
from jaxnn._data.splits import random_folds
from jaxnn._engine.programs import round_up
from jaxnn._engine.variants import PerMember
from jaxnn._numerics import Key, default_float, numpy_generator
from jaxnn.fitting import _policy as policy
from jaxnn.losses import Loss
from jaxnn.networks.network import Network
from jaxnn.networks.wiring import Rescale
from jaxnn.training.problem import Problem


@dataclass(frozen=True)
class Folds:
    """Scaled rows, and those that each fold holds out. Member i belongs to fold i, in a cycle."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    loss: Loss
    scaling: Rescale
    held_out: list[np.ndarray]
    members: int

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.x))

    @property
    def training(self) -> list[np.ndarray]:
        """The rows that each fold trains on."""
        return [np.delete(self.rows, rows) for rows in self.held_out] or [self.rows]

    @property
    def validation(self) -> list[np.ndarray]:
        """The rows on which each fold is judged: all of them, if none are held out."""
        return self.held_out or [self.rows]

    @property
    def validation_rows(self) -> np.ndarray:
        return np.concatenate(self.validation)

    def problems(self, net: Network, parts: list[np.ndarray]) -> PerMember[Problem]:
        """A problem for each of the `parts`, in a shape that similar tables share."""
        layouts = (Layout.of_rows(rows).padded((padded_size(parts),)) for rows in parts)
        data = self.x, self.y, self.weight
        problems = [each.problem(net, self.loss, *data, masked=True) for each in layouts]
        return PerMember(problems, np.arange(self.members) % len(parts))

    def by_row(self, outputs: np.ndarray) -> np.ndarray:
        """From the members' outputs on their validation rows, the mean for each such row."""
        parts = self.validation
        means = [outputs[i :: len(parts), : len(rows)].mean(0) for i, rows in enumerate(parts)]
        return np.concatenate(means, dtype=float)


def deal(samples: Samples, targets: np.ndarray, loss: Loss, members: int, key: Key) -> Folds:
    """Standardize the inputs, and choose the rows that so many members hold out."""
    scaling = standardizer(samples.x, samples.weight)
    x, y = (values.astype(default_float()) for values in (scaling.on_host(samples.x), targets))
    held_out = held_out_rows(samples.y[:, 0], x.shape[1], members, numpy_generator(key))
    return Folds(x, y, samples.weight, loss, scaling, held_out, members)


def held_out_rows(
    strata: np.ndarray, inputs: int, members: int, random: np.random.Generator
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
    fold = random_folds(strata, count, random)
    return [np.flatnonzero(fold == i) for i in range(used)]


def padded_size(parts: list[np.ndarray]) -> int:
    """A number of rows that holds each of the `parts`."""
    rows = max(map(len, parts))
    return round_up(rows, policy.COARSE_BITS if rows < policy.FINE_BITS_ROWS else policy.FINE_BITS)
