"""Records cut into pieces of one length, with stretches for each member to hold out.

A simulation runs straight through a held-out stretch, which only leaves the loss. So the error
there is a true free-run error, as far from the last measurement as the piece allows.
"""

import functools
from dataclasses import dataclass

import numpy as np

from jaxnn.identification.lags import Recording
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem

FOLDS = 8
_SHORT = 2500
_SAMPLE_TICKS = 12_000


@dataclass(frozen=True)
class Pieces:
    """Arrays of (pieces, ticks, ...). Each piece begins with `lead` ticks that only set the state.

    Attributes:
        counted: False for the lead and for padding.
        horizon: For a system without input, the ticks after which a free run starts afresh.
        origin: For a sample, each tick's stretch in the whole. A member trains on neither.
    """

    u: np.ndarray
    y: np.ndarray
    counted: np.ndarray
    lead: int
    horizon: int | None
    origin: np.ndarray | None = None

    @classmethod
    def cut(
        cls, records: list[Recording], lead: int, horizon: int | None, longest: int | None
    ) -> "Pieces":
        """Without a `longest` piece no record is cut, as when measurements cannot set the state."""
        lengths = np.array([len(y) - lead for _, y in records])
        most = lengths.max() if longest is None else min(longest, 2 * int(lengths.mean()))
        length = int(np.max(-(-lengths // -(-lengths // most))))
        pieces = []
        for (u, y), count in zip(records, lengths, strict=True):
            for first in range(0, count, length):
                t = first + np.arange(lead + length)
                counted = (t >= first + lead) & (t < len(y))
                pieces.append((u.take(t, 0, mode="clip"), y.take(t, 0, mode="clip"), counted))
        u, y, counted = map(np.stack, zip(*pieces, strict=True))
        return cls(u, y, counted, lead, horizon)

    @functools.cached_property
    def stretch(self) -> np.ndarray:
        """Which of `FOLDS` equal, unbroken stretches each tick lies in; -1 if it does not count.

        Shorter ones would be pinned by their neighbours, and flatter the model.
        """
        before = np.cumsum(self.counted).reshape(self.counted.shape) - 1
        return np.where(self.counted, before * FOLDS // self.counted.sum(), -1)

    @property
    def is_short(self) -> bool:
        """Whether there is so little data that held-out errors are noisy, and training is cheap."""
        return self.stretch.size < _SHORT

    def sample(self) -> "Pieces":
        """Evenly spread pieces, enough to compare networks on."""
        count = min(len(self.y), max(1, round(_SAMPLE_TICKS / self.y.shape[1])))
        kept = ((np.arange(count) + 0.5) * len(self.y) / count).astype(int)
        return Pieces(
            self.u[kept],
            self.y[kept],
            self.counted[kept],
            self.lead,
            self.horizon,
            self.stretch[kept],
        )

    def held_out(self, fold: int, folds: int) -> np.ndarray:
        return self.counted & (self.stretch % folds == fold)

    def problems(
        self, net: Network, kappa: float, fold: int, folds: int, dtype: np.dtype
    ) -> tuple[Problem, Problem]:
        """Training and validation for a `steered` net, pulled by `kappa` towards the measured y."""
        tick = np.arange(self.y.shape[1])
        measured, held = tick < self.lead, self.held_out(fold, folds)
        if self.horizon and not kappa:
            # Without an input to follow, a long free run drifts out of phase however good it is.
            # The runs are timed so that one begins with the held-out stretch.
            begin = np.maximum(self.lead, held.argmax(axis=1))[:, None]
            measured = measured | ((tick - begin) % (self.lead + self.horizon) >= self.horizon)
        pull = np.broadcast_to(np.where(measured, 1.0, kappa), self.stretch.shape)
        x = np.concatenate([self.u, self.y, pull[..., None]], axis=2).astype(dtype)
        counted = self.counted & ~measured

        def problem(mask: np.ndarray) -> Problem:
            weight = (mask / max(1, mask.sum())).astype(dtype)
            # Second-order steps mask the padding themselves.
            return Problem(net, x, self.y.astype(dtype), weight=weight, padded=False)

        reserved = False if self.origin is None or folds != FOLDS else self.origin == fold
        return problem(counted & ~(held | reserved)), problem(counted & held)
