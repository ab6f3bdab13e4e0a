"""Choose the delays, the size and the penalty by free-run error on held-out stretches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxnn.identification.closing import GRADUALLY, Stages, close_loop
from jaxnn.identification.corrections import Correction
from jaxnn.identification.lags import Lags, Record
from jaxnn.identification.pieces import Pieces
from jaxnn.networks.protocol import Network
from jaxnn.numerics import Params

PENALTIES = (0.1, 3.0, 100.0)
SEARCH_TICKS = 12_000
_USUAL_HIDDEN = 8
_STEP_WORK = 2e8  # weights² x ticks: above this, fewer folds are tried

Start = Callable[[int], Params]
"""Draws the stacked starting parameters of so many members."""


@dataclass(frozen=True)
class Trial:
    """The best penalty for one network, and its root mean square free-run error."""

    error: float
    penalty: float


def try_penalties(
    net: Network, start: Start, pieces: Pieces, penalties: tuple[float, ...], stages: Stages
) -> Trial:
    """Train `net` with each penalty on the same folds."""
    tried = 4 if net.parameter_count**2 * pieces.stretch.size < _STEP_WORK else 2
    each = np.repeat(penalties, tried)
    folds = np.tile(np.arange(tried), len(penalties))
    errors = close_loop(net, start(len(each)), pieces, each, folds, 4, stages).errors
    # Judged by ratios, one unlucky member does not outweigh the rest, as it will not in a median.
    typical = np.exp(np.log(np.clip(errors, 1e-300, 1e3)).reshape(-1, tried).mean(axis=1) / 2)
    return Trial(float(typical.min()), penalties[int(typical.argmin())])


def search_narx(
    records: list[Record],
    pieces: Pieces,
    candidates: list[Lags],
    hidden: int | None,
    penalties: tuple[float, ...],
    random: np.random.Generator,
    report: Callable[[], object],
) -> tuple[Correction, float]:
    """The best delays at the usual size, then the best size for them; and the best penalty."""

    def trial(lags: Lags, hidden: int) -> tuple[Correction, Trial]:
        correction = Correction.of(records, lags, hidden)
        found = try_penalties(
            correction.net, lambda n: correction.start(n, random), pieces, penalties, GRADUALLY
        )
        report()
        return correction, found

    trials = [trial(lags, hidden or _USUAL_HIDDEN) for lags in candidates]
    best = candidates[int(np.argmin([found.error for _, found in trials]))]
    if hidden is None:
        roomy = pieces.stretch.size > 200 * (len(best.inputs) + len(best.feedback))
        trials.append(trial(best, 2 * _USUAL_HIDDEN if roomy else _USUAL_HIDDEN // 2))
    correction, found = min(trials, key=lambda pair: pair[1].error)
    return correction, found.penalty
