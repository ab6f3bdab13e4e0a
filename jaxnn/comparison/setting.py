"""One data set, network and trainer, and the training job that each split makes of them."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxnn._checks import narrowed
from jaxnn._data.scaling import standardizer
from jaxnn._numerics import default_float
from jaxnn.comparison.data import Data
from jaxnn.comparison.splits import Split, Splits
from jaxnn.comparison.targets import class_scaling, output_reach, target_scaling
from jaxnn.losses import Loss
from jaxnn.networks.network import Network
from jaxnn.networks.wiring import Rescale
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Trainer


class Layout(NamedTuple):
    """Which sample lies at each place of a problem, (rows,) or (records, T), and if it counts."""

    samples: np.ndarray
    counts: np.ndarray

    @property
    def counted(self) -> np.ndarray:
        return self.samples[self.counts]


class Fold(NamedTuple):
    """A split, ready to train on and to score.

    Attributes:
        job: The training and validation data, scaled by the training rows.
        test: The test data, scaled likewise.
        train_y: The training targets, unscaled.
        test_y: The test targets that count, unscaled.
        scaling: From the targets' units to the network's.
    """

    job: Job
    test: Problem
    train_y: np.ndarray
    test_y: np.ndarray
    scaling: Rescale


@dataclass(frozen=True, eq=False)
class Setting:
    """Everything but the initializer. Within a setting, the arms are compared.

    Attributes:
        net: The network; under cross-entropy, without its final squashing.
        rates: The learning rates to try; none if the trainer has no rate to set.
        stopping: The `epochs`, `patience` and `goal` of every job.
        own_metric: The caller's function of (true, predicted), if any.
    """

    data: Data
    splits: Splits
    net: Network
    loss: Loss
    trainer: Trainer
    rates: tuple[float, ...]
    seeds: int
    batch_size: int | str | None
    stopping: dict[str, Any]
    warmup: int
    truncate: int | None
    standardize: bool
    own_metric: Any

    @property
    def targets(self) -> np.ndarray:
        """One output may stand for two classes."""
        return self.data.y[:, -self.net.out_size :]

    @functools.cached_property
    def rows_per_step(self) -> int | None:
        """The batch size. "auto" is a power of two from 16 to 256, for 8 or more steps an epoch."""
        rows = self._shapes[0][0][0]
        size = self.batch_size
        if isinstance(size, str):
            size = min(256, max(16, 1 << max(0, rows.bit_length() - 4)))
        return None if size is None or size >= rows else size

    def fold(self, index: int) -> Fold:
        """The job and the test data of one split. All splits have equal shapes."""
        split = self.splits.each[index]
        train, validation, test = (
            _padded(self._layout(split, part), shape)
            for part, (shape, _) in zip(split, self._shapes, strict=True)
        )
        x, y = self.data.x, self.targets
        if self.standardize and x.size:
            x = standardizer(x[train.counted]).on_host(x)
        scaling = self._target_scaling(y[train.counted])
        inputs = narrowed("x", x, default_float()) if x.size else x.astype(default_float())
        targets = narrowed("y", scaling.on_host(y), default_float())

        def problem(layout: Layout, part: int) -> Problem:
            samples, counts = layout
            masked = self._shapes[part][1]
            weight = (counts / counts.sum()).astype(default_float()) if masked else None
            truncate = self.truncate if part == 0 else None
            return Problem(
                self.net, inputs[samples], targets[samples], self.loss, weight, truncate=truncate
            )

        held_out = problem(validation, 1) if self.splits.held_out else None
        job = Job(
            problem(train, 0), batch_size=self.rows_per_step, validation=held_out, **self.stopping
        )
        return Fold(job, problem(test, 2), y[train.counted], y[test.counted], scaling)

    def _target_scaling(self, y: np.ndarray) -> Rescale:
        if self.data.classifying and not self.loss.classifies:
            return class_scaling(self.net.out_size, self._reach)
        if self.data.classifying or not self.standardize:
            return Rescale(np.zeros(self.net.out_size))
        return target_scaling(y, self._reach)

    @functools.cached_property
    def _reach(self) -> tuple[float, float]:
        return output_reach(self.net)

    @functools.cached_property
    def _shapes(self) -> list[tuple[tuple[int, ...], bool]]:
        """For each part, the shape that holds it in every split, and whether that takes a mask."""
        found = []
        for name, parts in zip(Split._fields, zip(*self.splits.each, strict=True), strict=True):
            layouts = map(self._layout, self.splits.each, parts)
            shapes, sizes = zip(*((c.shape, c.sum()) for _, c in layouts), strict=True)
            if len(parts[0]) and not min(sizes):
                raise ValueError(f"warmup={self.warmup} leaves no {name} ticks. Lower it.")
            shape = tuple(map(max, zip(*shapes, strict=True)))
            found.append((shape, bool(min(sizes) < np.prod(shape))))
        return found

    def _layout(self, split: Split, part: np.ndarray) -> Layout:
        bounds = self.data.bounds
        if not len(part) or (bounds is None and not self.net.is_dynamic and not self.warmup):
            return Layout(part, np.ones(len(part), bool))
        if bounds is None:
            # A later stretch is simulated from the first training tick, which sets its state.
            start, first, stop = np.minimum(split.train[:1], part[:1]), part[:1], part[-1:] + 1
        else:
            start, first, stop = bounds[part], bounds[part], bounds[part + 1]
        ticks = start[:, None] + np.arange((stop - start).max())
        counts = (ticks >= np.maximum(first, start + self.warmup)[:, None]) & (
            ticks < stop[:, None]
        )
        if self.net.is_dynamic:
            return Layout(np.minimum(ticks, stop[:, None] - 1), counts)
        return Layout(ticks[counts], counts[counts])


def _padded(layout: Layout, shape: tuple[int, ...]) -> Layout:
    if layout.samples.shape == shape:
        return layout
    extra = [(0, full - have) for full, have in zip(shape, layout.samples.shape, strict=True)]
    return Layout(np.pad(layout.samples, extra, "edge"), np.pad(layout.counts, extra))
