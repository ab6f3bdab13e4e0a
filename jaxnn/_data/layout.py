"""The one pad-and-mask: from the indices of samples to a `Problem` of a given shape.

    Layout.of_rows(index).padded((128,)).problem(net, loss, x, y)
    Layout.of_stretches(starts, stops, first=starts + warmup).problem(net, loss, x, y)

Here `x` and `y` hold all samples, as in `Samples`. Problems that train together need one
structure: pad them to their `common_shape`, and pass `masked=True` if any has padding.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from jaxnn._checks import narrowed
from jaxnn._numerics import default_float
from jaxnn.losses import Loss
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem


class Layout(NamedTuple):
    """Which sample lies at each place of a problem, (rows,) or (records, T), and if it counts."""

    samples: np.ndarray
    counts: np.ndarray

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Layout":
        """These rows, for a network without a state."""
        return cls(rows, np.ones(len(rows), bool))

    @classmethod
    def of_stretches(cls, start: np.ndarray, stop: np.ndarray, first: np.ndarray) -> "Layout":
        """A record for each stretch `start:stop`. Its samples before `first` only set the state."""
        steps = start[:, None] + np.arange((stop - start).max())
        counts = (first[:, None] <= steps) & (steps < stop[:, None])
        return cls(np.minimum(steps, stop[:, None] - 1), counts)

    @property
    def counted(self) -> np.ndarray:
        """The samples that count."""
        return self.samples[self.counts]

    def padded(self, shape: tuple[int, ...]) -> "Layout":
        """This layout, with its last row and last step repeated, uncounted, up to `shape`."""
        extra = [(0, full - have) for full, have in zip(shape, self.samples.shape, strict=True)]
        return Layout(np.pad(self.samples, extra, "edge"), np.pad(self.counts, extra))

    def problem(
        self,
        net: Network,
        loss: Loss,
        x: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray | None = None,
        *,
        masked: bool = False,
        truncate: int | None = None,
        dtype: DTypeLike | None = None,
        names: tuple[str, str] = ("x", "y"),
    ) -> Problem:
        """Copies of the samples, with each one's share of the cost. Some sample must count.

        Args:
            net: The network.
            loss: The loss.
            x: All inputs, (samples, inputs).
            y: All targets, (samples, outputs).
            weight: A weight for each of all samples.
            masked: Write the shares out even if they are equal.
            truncate: As in `Problem`.
            dtype: The floats to round to; by default those of JAX.
            names: What errors call `x` and `y`.
        """
        dtype = default_float() if dtype is None else dtype
        weight = self.counts * (1.0 if weight is None else weight[self.samples])
        equal = not masked and weight.min() == weight.max()
        shares = None if equal else (weight / weight.sum()).astype(dtype)
        # A row that does not count gives way to one that does, since an overflow in it would
        # still reach the gradient.
        counts = weight.reshape(len(weight), -1).any(axis=1)
        samples = self.samples[np.where(counts, np.arange(len(counts)), counts.argmax())]
        low, high = loss.target_range
        outside = np.any((y < low) | (y > high), axis=1, keepdims=True)[self.samples, 0]
        if (bad := outside & (weight > 0)).any():
            row = self.samples[bad].min()
            raise ValueError(
                f"{names[1]} holds {y[row]} at row {row}, but {loss.name} takes targets from "
                f"{low:g} to {high:g}. Correct or drop such rows."
            )
        inputs = narrowed(names[0], x[samples], dtype)
        targets = narrowed(names[1], y[samples], dtype)
        return Problem(net, inputs, targets, loss, shares, truncate=truncate)


def common_shape(layouts: Iterable[Layout]) -> tuple[int, ...]:
    """The smallest shape that holds each of the layouts."""
    return tuple(map(max, zip(*(each.samples.shape for each in layouts), strict=True)))
