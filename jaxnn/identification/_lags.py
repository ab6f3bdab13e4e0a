"""Which past samples matter: a few candidate sets of delays, from quick polynomial regressions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from jaxnn.identification import _policy as policy
from jaxnn.identification._recorded import Record


@dataclass(frozen=True)
class Lags:
    """The delays of a NARX network's taps."""

    inputs: tuple[int, ...]
    feedback: tuple[int, ...]

    @property
    def longest(self) -> int:
        return max(self.inputs + self.feedback)

    @classmethod
    def union(cls, several: list["Lags"]) -> "Lags":
        inputs, feedback = zip(*((each.inputs, each.feedback) for each in several), strict=True)
        return cls(*(tuple(sorted(set().union(*delays))) for delays in (inputs, feedback)))

    def regression(self, records: list[Record]) -> tuple[np.ndarray, np.ndarray]:
        """The taps, in the network's order, and the outputs, for a bounded sample of the ticks.

        Ticks that involve a lost output are left out, as far as enough others remain.
        """
        every = 1 + sum(len(y) for _, y in records) // policy.REGRESSION_ROWS
        taps, targets, lost = [], [], []
        for u, y in records:
            count = max(0, len(y) - self.longest)
            # Evenly spaced ticks could all meet the same phase of a periodic signal.
            t = self.longest + np.random.default_rng(0).permutation(count)[::every]
            lost.append(np.stack([np.isnan(y[t - d]) for d in (0, *self.feedback)], axis=1))
            y = _last_measured(y)
            taps.append(
                np.hstack([u[t - d] for d in self.inputs] + [y[t - d] for d in self.feedback])
            )
            targets.append(y[t])
        kept = self._best_measured(np.concatenate(lost), taps[0].shape[1])
        return np.concatenate(taps)[kept], np.concatenate(targets)[kept]

    def _best_measured(self, lost: np.ndarray, taps: int) -> np.ndarray:
        """Which rows to fit. `lost` is (rows, the target and then each delay, outputs)."""
        rows = ~lost[:, 0].any(axis=1)
        if rows.sum() < policy.FEWEST_TICKS:  # The outputs are seldom measured together.
            rows = ~lost[:, 0].all(axis=1)
        # The latest outputs tell most, so a guess at one of them does most harm.
        harm = lost[:, 1:].sum(axis=2) @ (1 / np.array(self.feedback))
        enough = min(policy.ROWS_PER_TAP * taps, rows.sum() // 2)
        return rows & (harm <= np.sort(harm[rows])[: enough + 1].max(initial=0))


def _last_measured(y: np.ndarray) -> np.ndarray:
    """Each lost output as the one before it. Interpolating would let the target into its taps."""
    ticks = np.where(np.isnan(y), 0, np.arange(len(y))[:, None])
    return np.nan_to_num(np.take_along_axis(y, np.maximum.accumulate(ticks), axis=0))


class _Regressions:
    """Bayesian information criteria of one-step regressions on any subset of the taps."""

    def __init__(self, records: list[Record], longest: int) -> None:
        self.inputs, self.outputs = (signal.shape[1] for signal in records[0])
        every = Lags(tuple(range(longest + 1)), tuple(range(1, longest + 1)))
        taps, y = every.regression(records)
        self.rows, self.taps = taps.shape
        # One QR factor stands for all the rows, and keeps nearly equal taps apart.
        table = np.hstack([taps, taps**2, taps**3, np.ones((len(y), 1)), y])
        self.factor = np.asarray(np.linalg.qr(table, mode="r"))
        self.first_output = self.inputs * (longest + 1)

    def u(self, delay: int, channel: int) -> int:
        return delay * self.inputs + channel

    def y(self, delays: range) -> list[int]:
        return [
            self.first_output + (d - 1) * self.outputs + c
            for d in delays
            for c in range(self.outputs)
        ]

    def criteria(self, fixed: list[int], groups: list[list[int]]) -> np.ndarray:
        """With the `fixed` columns and the first group, the first two groups, and so on."""
        columns = [3 * self.taps, *fixed, *(column for group in groups for column in group)]
        q, _ = np.linalg.qr(self.factor[:, columns])
        y = self.factor[:, -self.outputs :]
        along = q.T @ y
        # A fit on the first k columns misses what lies along the later ones, and outside them all.
        missed = np.cumsum(np.vstack([np.sum((y - q @ along) ** 2, 0), along[::-1] ** 2]), 0)[::-1]
        counts = 1 + len(fixed) + np.cumsum([len(group) for group in groups])
        misfit = np.log(missed[np.minimum(counts, len(along))] / self.rows + 1e-20).sum(axis=1)
        values = self.rows * misfit + self.outputs * counts * np.log(self.rows)
        return np.where(policy.ROWS_PER_TERM * counts > self.rows, np.inf, values)

    def greedy(self) -> list[int]:
        """Add whichever tap, square or cube helps most, while the criterion falls."""
        x, y = self.factor[:, : 3 * self.taps + 1].copy(), self.factor[:, -self.outputs :].copy()
        floor, best = 1e-20 * self.rows, 3 * self.taps
        chosen: list[int] = []
        while len(chosen) < policy.SPARSE_TERMS:
            direction = x[:, [best]] / np.linalg.norm(x[:, best])
            x, y = (each - direction @ (direction.T @ each) for each in (x, y))
            explained = (x.T @ y) ** 2 / (np.sum(x**2, axis=0)[:, None] + floor)
            best = int(np.argmax(np.sum(explained / (np.sum(y**2, axis=0) + floor), axis=1)))
            without, with_best = self.criteria(chosen, [[], [best]])
            if with_best >= without:
                break
            chosen.append(best)
        return sorted({column % self.taps for column in chosen})


def candidate_lags(records: list[Record], max_lag: int) -> list[Lags]:
    """Low orders after the dead time, the longest useful window, and a sparse choice."""
    lengths = [len(y) for _, y in records]
    longest = max(1, min(max_lag, sum(lengths) // policy.TICKS_PER_LAG, max(lengths) // 2))
    usable = policy.USABLE_SHARE * sum(lengths)
    while longest > 1 and sum(max(0, length - longest) for length in lengths) < usable:
        longest -= 1
    fits = _Regressions(records, longest)
    channels = range(fits.inputs)
    sparse = fits.greedy()
    sparse_inputs = {column // fits.inputs for column in sparse if column < fits.first_output}
    sparse_feedback = {
        1 + (c - fits.first_output) // fits.outputs for c in sparse if c >= fits.first_output
    }

    first, last, order = [0] * fits.inputs, longest, min(longest, policy.FIRST_ORDER)

    def inputs(delays: Iterable[int], among: Iterable[int] = channels) -> list[int]:
        return [fits.u(d, c) for d in delays for c in among if d >= first[c]]

    # In turn: where the response ends, each input's dead time, and the order of the feedback.
    for _ in range(policy.DEAD_TIME_ROUNDS):
        outputs, start = fits.y(range(1, order + 1)), max(first, default=0)
        ends = [inputs([d]) for d in range(start, longest + 1)]
        last = start + int(fits.criteria(outputs + inputs(range(start)), ends).argmin())
        for c in channels:
            others = inputs(range(last + 1), [other for other in channels if other != c])
            starts = [[fits.u(d, c)] for d in range(last, -1, -1)]
            first[c] = last - int(fits.criteria(outputs + others, starts).argmin())
        orders = [fits.y(range(d, d + 1)) for d in range(1, longest + 1)]
        order = 1 + int(fits.criteria(inputs(range(last + 1)), orders).argmin())

    def lags(inputs: set[int], feedback: set[int]) -> Lags:
        kept = sorted({min(delay, longest) for delay in inputs} or {0}) if fits.inputs else []
        return Lags(tuple(kept), tuple(sorted({min(delay, longest) for delay in feedback} or {1})))

    def after_dead_time(n: int) -> set[int]:
        # A response that starts faintly is found late, so begin one tick earlier.
        return {delay for dead in first for delay in range(max(0, dead - 1), max(1, dead) + n)}

    found = [lags(after_dead_time(n), set(range(1, n + 1))) for n in policy.LOW_ORDERS]
    window = set(range(min(first, default=0), last + 1))
    if len(window) > policy.WIDE_WINDOW:
        order = min(order, policy.WIDE_WINDOW_ORDER)
    found.append(lags(window | after_dead_time(2), set(range(1, order + 1))))
    found.append(lags(sparse_inputs, sparse_feedback))
    taps = {
        each: len(each.inputs) * fits.inputs + len(each.feedback) * fits.outputs for each in found
    }
    return [each for each in taps if taps[each] <= policy.MOST_TAPS] or found[:1]
