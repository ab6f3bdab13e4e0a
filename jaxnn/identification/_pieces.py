"""Records cut into pieces of one length, with stretches for each member to hold out.

A simulation runs straight through a held-out stretch, which only leaves the loss. So the error
there is a true free-run error, as far from the last measurement as the piece allows.
It runs through lost outputs in the same way.
"""

import functools
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._data.layout import Layout
from jaxnn._data.signals import bridged, measured_in_a_row
from jaxnn._data.splits import time_folds
from jaxnn._numerics import default_float, even_size
from jaxnn.identification import _policy as policy
from jaxnn.identification._recorded import Record
from jaxnn.losses import mse
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem


def _mse_of_measured(a: Array, t: Array) -> Array:
    return jnp.mean(jnp.where(jnp.isnan(t), 0, t - a) ** 2)


def _root_of_measured(a: Array, t: Array) -> Array:
    return jnp.diag(~jnp.isnan(t)).astype(a.dtype) * (2 / len(a)) ** 0.5


_MEASURED_MSE = replace(mse, per_example=_mse_of_measured, curvature_root=_root_of_measured)


def _clean_start(in_a_row: np.ndarray) -> int:
    """The most measured ticks in a row that enough ticks follow."""
    count = len(in_a_row)
    enough = max(int(policy.CLEAN_SHARE * count), min(policy.CLEAN_STARTS, count // 2))
    return int(max(np.sort(in_a_row)[-1 - enough], in_a_row.any()))


@dataclass(frozen=True)
class Pieces:
    """Arrays of (pieces, ticks, ...). Each piece begins with `lead` ticks that only set the state.

    Attributes:
        y: NaN where an output is lost.
        guessed: `y` with guesses there, which may set a state but are never targets.
        ready: Where a free run may start, since the ticks before are measured.
        counted: False until the first of those, for padding, and where all outputs are lost.
        horizon: For a system without input, the ticks after which a free run starts afresh.
        origin: For a sample, each tick's stretch in the whole, which a member holds out too.
    """

    u: np.ndarray
    y: np.ndarray
    guessed: np.ndarray
    ready: np.ndarray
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
        ticks, inside = Layout.of_stretches(first - lead, stop, first)
        u, y = (np.concatenate(signal)[ticks] for signal in zip(*records, strict=True))
        guessed = np.concatenate([bridged(y) for _, y in records])[ticks]
        in_a_row = np.concatenate([measured_in_a_row(y) for _, y in records])[ticks - 1]
        ready = inside & (in_a_row >= min(lead, _clean_start(in_a_row[inside])))
        waited = np.arange(ready.shape[1]) >= lead + policy.LONGEST_WAIT
        measured = inside & ~np.isnan(y).all(axis=2)
        counted = measured & np.logical_or.accumulate(ready | waited, axis=1)
        kept = counted.any(axis=1)
        return cls(u[kept], y[kept], guessed[kept], ready[kept], counted[kept], lead, horizon)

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
        u, y, guessed, ready, counted = (
            a[kept] for a in (self.u, self.y, self.guessed, self.ready, self.counted)
        )
        return Pieces(u, y, guessed, ready, counted, self.lead, self.horizon, self.stretch[kept])

    def held_out(self, fold: int, fold_count: int) -> np.ndarray:
        return self.counted & (self.stretch % fold_count == fold)

    def problems(
        self, net: Network, kappa: float, folds: np.ndarray, fold_count: int
    ) -> list[tuple[Problem, Problem]]:
        """Each fold's training and validation, for a `steered` net pulled by `kappa` towards y."""
        dtype, tick = default_float(), np.arange(self.y.shape[1])
        fed = np.where((tick < self.lead)[:, None], self.guessed, self.y)
        setting = ~np.logical_or.accumulate(self.counted, axis=1)
        last_ready = np.maximum.accumulate(np.where(self.ready, tick, -1), axis=1)
        loss = _MEASURED_MSE if np.isnan(self.y).any() else mse

        def inputs(measured: np.ndarray) -> np.ndarray:
            pull = np.broadcast_to(np.where(measured, 1.0, kappa), self.counted.shape)
            return np.concatenate([self.u, fed, pull[..., None]], axis=2, dtype=dtype)

        def problem(x: np.ndarray, mask: np.ndarray) -> Problem:
            weight = (mask / max(1, mask.sum())).astype(dtype)
            # Second-order steps mask the padding themselves.
            return Problem(net, x, y, loss, weight=weight, padded=False)

        measured = setting
        x, y, pairs = inputs(measured), self.y.astype(dtype), []
        for fold in folds:
            held = self.held_out(fold, fold_count)
            if self.horizon:  # Free runs are timed so that one begins with the held-out stretch.
                begin = np.maximum(self.lead, held.argmax(axis=1))[:, None]
                phase = (tick - begin) % (self.lead + self.horizon)
                # After a lost output, a run gives up to half its length for a clean start.
                waiting = (last_ready < tick - phase) & (2 * phase < self.horizon)
                afresh = (phase >= self.horizon) | waiting
                measured = setting | (afresh & (kappa == 0))
                x = inputs(measured)
            counted = self.counted & ~measured
            reserved = self.origin == fold if fold_count == policy.FOLDS else False
            pairs.append((problem(x, counted & ~(held | reserved)), problem(x, counted & held)))
        return pairs
