"""Records cut into pieces of one length, with stretches for each member to hold out.

A simulation runs straight through a held-out stretch, which only leaves the loss. So the error
there is a true free-run error, as far from the last measurement as the piece allows.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from jaxnn._data.layout import Layout
from jaxnn._data.splits import time_folds
from jaxnn._numerics import default_float, even_size
from jaxnn.identification import _policy as policy
from jaxnn.identification._recorded import Record
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem


@dataclass(frozen=True)
class Pieces:
    """Arrays of (pieces, ticks, ...). Each piece begins with `lead` ticks that only set the state.

    Attributes:
        counted: False for the lead and for padding.
        horizon: For a system without input, the ticks after which a free run starts afresh.
        origin: For a sample, each tick's stretch in the whole, which a member holds out too.
    """

    u: np.ndarray
    y: np.ndarray
    counted: np.ndarray
    lead: int
    horizon: int | None
    origin: np.ndarray | None = None

    @classmethod
    def cut(
        cls, records: list[Record], lead: int, horizon: int | None, longest: int | None
    ) -> "Pieces":
        """Without a `longest` piece no record is cut, as when measurements cannot set the state."""
        ends = np.cumsum([len(y) for _, y in records])
        lengths = np.diff(ends, prepend=0) - lead
        most = lengths.max() if longest is None else min(longest, 2 * int(lengths.mean()))
        length = max(even_size(each, most) for each in lengths)
        first = np.hstack(
            [np.arange(end - n, end, length) for end, n in zip(ends, lengths, strict=True)]
        )
        stop = np.minimum(first + length, ends[np.searchsorted(ends, first, "right")])
        ticks, counted = Layout.of_stretches(first - lead, stop, first)
        u, y = (np.concatenate(signal)[ticks] for signal in zip(*records, strict=True))
        return cls(u, y, counted, lead, horizon)

    @functools.cached_property
    def stretch(self) -> np.ndarray:
        """Which of the equal, unbroken stretches each tick lies in; -1 if it does not count."""
        return time_folds(self.counted, policy.FOLDS)

    @property
    def is_short(self) -> bool:
        return self.stretch.size < policy.SHORT

    def sample(self) -> "Pieces":
        """Evenly spread pieces, enough to compare networks on."""
        count = min(len(self.y), max(1, round(policy.SAMPLE_TICKS / self.y.shape[1])))
        kept = ((np.arange(count) + 0.5) * len(self.y) / count).astype(int)
        u, y, counted, origin = (a[kept] for a in (self.u, self.y, self.counted, self.stretch))
        return replace(self, u=u, y=y, counted=counted, origin=origin)

    def held_out(self, fold: int, fold_count: int) -> np.ndarray:
        return self.counted & (self.stretch % fold_count == fold)

    def problems(
        self, net: Network, kappa: float, folds: np.ndarray, fold_count: int
    ) -> list[tuple[Problem, Problem]]:
        """Each fold's training and validation, for a `steered` net pulled by `kappa` towards y."""
        dtype, tick = default_float(), np.arange(self.y.shape[1])

        def inputs(measured: np.ndarray) -> np.ndarray:
            pull = np.broadcast_to(np.where(measured, 1.0, kappa), self.counted.shape)
            return np.concatenate([self.u, self.y, pull[..., None]], axis=2, dtype=dtype)

        def problem(x: np.ndarray, mask: np.ndarray) -> Problem:
            weight = (mask / max(1, mask.sum())).astype(dtype)
            # Second-order steps mask the padding themselves.
            return Problem(net, x, y, weight=weight, padded=False)

        measured = tick < self.lead
        x, y, pairs = inputs(measured), self.y.astype(dtype), []
        for fold in folds:
            held = self.held_out(fold, fold_count)
            if self.horizon:  # Free runs are timed so that one begins with the held-out stretch.
                begin = np.maximum(self.lead, held.argmax(axis=1))[:, None]
                afresh = (tick - begin) % (self.lead + self.horizon) >= self.horizon
                measured = (tick < self.lead) | (afresh & (kappa == 0))
                x = inputs(measured)
            counted = self.counted & ~measured
            reserved = self.origin == fold if fold_count == policy.FOLDS else False
            pairs.append((problem(x, counted & ~(held | reserved)), problem(x, counted & held)))
        return pairs
