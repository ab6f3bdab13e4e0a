"""Choose the delays, the size and the penalty by free-run error on held-out stretches."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxnn.identification.closing import GRADUALLY, Stages, train_in_stages
from jaxnn.identification.corrections import Correction
from jaxnn.identification.lags import Lags, Recording
from jaxnn.identification.pieces import Pieces
from jaxnn.networks.protocol import Network
from jaxnn.numerics import Params

PENALTIES = (0.1, 3.0)
_USUAL_HIDDEN = 8
_FOLDS = 4
_CLOSE_TO_BEST = 2
_CLEAR_WIN = 10
_MOST_FINALISTS = 3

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
    tried = _FOLDS if pieces.is_short else _FOLDS // 2
    each, folds = np.repeat(penalties, tried), np.tile(np.arange(tried), len(penalties))
    errors = train_in_stages(net, start(len(each)), pieces, each, folds, _FOLDS, stages).errors
    # A member that blows up counts as one that answers with the mean, since a median ignores it.
    typical = np.sqrt(np.minimum(errors, 1)).reshape(-1, tried).mean(axis=1)
    # The held-out stretches also stop the training, which flatters large networks on few ticks.
    optimism = 1 + net.parameter_count / pieces.counted.sum()
    return Trial(float(optimism * typical.min()), penalties[int(typical.argmin())])


def finalists(
    records: list[Recording],
    pieces: Pieces,
    candidates: list[Lags],
    neurons: int | None,
    penalties: tuple[float, ...],
    random: np.random.Generator,
    report: Callable[[], object],
) -> list[tuple[Correction, float]]:
    """The best network with its penalty, and those that the held-out error cannot tell from it.

    All delays are tried at the usual size, and the best of them at a second size.
    """
    if len(candidates) == len(penalties) == 1 and neurons:
        return [(Correction.of(records, candidates[0], neurons), penalties[0])]
    trials: list[tuple[Correction, Trial]] = []

    def try_out(lags: Lags, neurons: int, integrating: bool) -> float:
        correction = Correction.of(records, lags, neurons, integrating)
        start = functools.partial(correction.start, random=random)
        trial = try_penalties(correction.net, start, pieces, penalties, GRADUALLY)
        trials.append((correction, trial))
        trials.sort(key=lambda pair: pair[1].error)
        report()
        return trial.error

    size, (first, *others) = neurons or _USUAL_HIDDEN, candidates
    error, integrating = try_out(first, size, False), False
    if trials[0][0].may_integrate:
        # A network that sees the level can memorize the recorded path, which held-out stretches of
        # a repeated path do not reveal. So it has to win clearly.
        free = trials.pop()
        integrating = try_out(first, size, True) < _CLEAR_WIN * error
        trials[:] = trials if integrating else [free]
    for lags in others:
        try_out(lags, size, integrating)
    if neurons is None:
        best = trials[0][0]
        roomy = pieces.stretch.size > 200 * len(best.whitening)
        try_out(best.lags, 2 * _USUAL_HIDDEN if roomy else _USUAL_HIDDEN // 2, integrating)
    limit, most = _CLOSE_TO_BEST * trials[0][1].error, _MOST_FINALISTS if pieces.is_short else 1
    return [
        (correction, trial.penalty) for correction, trial in trials[:most] if trial.error <= limit
    ]
