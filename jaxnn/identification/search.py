"""Choose the delays, the size and the penalty by free-run error on held-out stretches."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxnn._numerics import Params
from jaxnn.identification.closing import GRADUALLY, Stages, train_in_stages
from jaxnn.identification.corrections import Correction, Design
from jaxnn.identification.lags import Lags, Recording
from jaxnn.identification.limits import Limit
from jaxnn.identification.pieces import Pieces
from jaxnn.networks.network import Network

_USUAL_HIDDEN = 8
_FOLDS = 4
_CLOSE_TO_BEST = 2
_MOST_FINALISTS = 6
# How many times worse a simpler form may be, on a plant that may integrate.
_INTEGRATING_SLACK, _LINEAR_INPUT_SLACK, _SIZE_SLACK = 10, 5, 5

Start = Callable[[int], Params]
"""Draws the stacked starting parameters of so many members."""


@dataclass(frozen=True)
class Trial:
    """The best penalty for one network, and its root mean square free-run error."""

    error: float
    penalty: float


@dataclass(frozen=True)
class _Entry:
    correction: Correction
    trial: Trial

    @property
    def design(self) -> Design:
        return self.correction.design


def penalties_to_try(pieces: Pieces, fixed: float | None) -> tuple[float, ...]:
    if fixed is not None:
        return (fixed,)
    return (0.1, 3.0, 30.0) if pieces.is_short else (0.1, 3.0)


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
    limits: tuple[Limit, ...],
    penalties: tuple[float, ...],
    random: np.random.Generator,
    report: Callable[[], object],
) -> list[tuple[Correction, float]]:
    """The best network with its penalty, and those that the held-out error cannot tell from it.

    All delays are tried at the usual size, and the best of them with a linear input and at a
    second size. On short records the errors are noisy, and several networks beat the winner.
    """
    first = Design(candidates[0], neurons or _USUAL_HIDDEN, limits)
    if len(candidates) == len(penalties) == 1 and neurons:
        return [(Correction.of(records, first), penalties[0])]

    def try_out(design: Design) -> _Entry:
        correction = Correction.of(records, design)
        start = functools.partial(correction.start, random=random)
        trial = try_penalties(correction.net, start, pieces, penalties, GRADUALLY)
        report()
        return _Entry(correction, trial)

    leader, has_input = try_out(first), bool(first.lags.inputs)
    if leader.correction.may_integrate:
        # Such a plant is recorded under feedback, often along a repeated path. A network can
        # memorize that path and the controller, which held-out stretches do not reveal.
        level_free = try_out(first._replace(integrating=True))
        if level_free.trial.error < _INTEGRATING_SLACK * leader.trial.error:
            leader = level_free
        if has_input and leader is level_free:
            linear = try_out(leader.design._replace(linear_input=True))
            if linear.trial.error < _LINEAR_INPUT_SLACK * leader.trial.error:
                leader = linear
    entries = [leader, *(try_out(leader.design._replace(lags=lags)) for lags in candidates[1:])]

    def best(count: int) -> list[_Entry]:
        return sorted(entries, key=lambda entry: entry.trial.error)[:count]

    if has_input and not leader.design.integrating:
        for entry in best(2 if pieces.is_short else 1):
            entries.append(try_out(entry.design._replace(linear_input=True)))
    if neurons is None:
        (entry,) = best(1)
        roomy = pieces.stretch.size > 200 * len(entry.correction.to_bypass)
        size = 2 * _USUAL_HIDDEN if roomy else _USUAL_HIDDEN // 2
        entries.append(try_out(entry.design._replace(neurons=size)))
    if leader.design.integrating:
        # Each further tap is another way to learn the controller, and strays on other inputs.
        bar = leader.trial.error / _SIZE_SLACK
        entries = [entry for entry in entries if entry.trial.error < bar] or [leader]
    chosen = best(_MOST_FINALISTS if pieces.is_short else 1)
    limit = _CLOSE_TO_BEST * chosen[0].trial.error
    return [(each.correction, each.trial.penalty) for each in chosen if each.trial.error <= limit]
