"""Choose the delays, the size and the penalty by free-run error on held-out stretches."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxnn._numerics import Params
from jaxnn.identification import _policy as policy
from jaxnn.identification._closing import Watcher, train_in_stages
from jaxnn.identification._corrections import Correction, Form
from jaxnn.identification._lags import Lags
from jaxnn.identification._limits import Limit
from jaxnn.identification._pieces import Pieces
from jaxnn.identification._recorded import Record
from jaxnn.networks.network import Network
from jaxnn.training._members import Members


class Trial(NamedTuple):
    """A network, its root mean square free-run error, and the penalty that gave it."""

    correction: Correction
    error: float
    penalty: float

    @property
    def form(self) -> Form:
        return self.correction.form


def penalties_to_try(pieces: Pieces, fixed: float | None) -> tuple[float, ...]:
    if fixed is not None:
        return (fixed,)
    return policy.SHORT_PENALTIES if pieces.is_short else policy.PENALTIES


def try_penalties(
    net: Network,
    start: Callable[[int], Params],
    pieces: Pieces,
    penalties: tuple[float, ...],
    stages: policy.Stages,
    watch: Watcher,
) -> tuple[float, float]:
    """The lowest error and its penalty. `start` draws the parameters of so many members."""
    tried = policy.SEARCH_FOLDS if pieces.is_short else policy.SEARCH_FOLDS // 2
    each, folds = np.repeat(penalties, tried), np.tile(np.arange(tried), len(penalties))
    members = Members(net, start(len(each)), {"penalty": each, "fold": folds})
    errors = train_in_stages(members, pieces, stages, watch, policy.SEARCH_FOLDS).labels["error"]
    # A member that blows up counts as one that answers with the mean, since a median ignores it.
    typical = np.sqrt(np.minimum(errors, 1)).reshape(-1, tried).mean(axis=1)
    # The held-out stretches also stop the training, which flatters large networks on few ticks.
    optimism = 1 + net.parameter_count / pieces.counted.sum()
    return float(optimism * typical.min()), penalties[int(typical.argmin())]


def finalists(
    records: list[Record],
    pieces: Pieces,
    candidates: list[Lags],
    neurons: int | None,
    limits: tuple[Limit, ...],
    penalties: tuple[float, ...],
    random: np.random.Generator,
    report: Callable[[], object],
    watcher: Callable[[Correction], Watcher],
) -> list[Trial]:
    """The best network, and those that the held-out error cannot tell from it.

    All delays are tried at the usual size, and the best of them with a linear input and at a
    second size.
    """
    first = Form(candidates[0], neurons or policy.NEURONS, limits)
    if len(candidates) == len(penalties) == 1 and neurons:
        return [Trial(Correction.of(records, first), np.nan, penalties[0])]

    def try_out(form: Form) -> Trial:
        correction = Correction.of(records, form)
        start = functools.partial(correction.start, random=random)
        error, penalty = try_penalties(
            correction.net, start, pieces, penalties, policy.GRADUALLY, watcher(correction)
        )
        report()
        return Trial(correction, error, penalty)

    leader, has_input = try_out(first), bool(first.lags.inputs)
    if leader.correction.may_integrate:
        level_free = try_out(first._replace(integrating=True))
        if level_free.error < policy.INTEGRATING_SLACK * leader.error:
            leader = level_free
        if has_input and leader is level_free:
            linear = try_out(leader.form._replace(linear_input=True))
            if linear.error < policy.LINEAR_INPUT_SLACK * leader.error:
                leader = linear
    trials = [leader, *(try_out(leader.form._replace(lags=lags)) for lags in candidates[1:])]

    def best(count: int) -> list[Trial]:
        return sorted(trials, key=lambda trial: trial.error)[:count]

    if has_input and not leader.form.integrating:
        for trial in best(policy.SHORT_RETRIES if pieces.is_short else 1):
            trials.append(try_out(trial.form._replace(linear_input=True)))
    if neurons is None:
        (trial,) = best(1)
        roomy = pieces.stretch.size > policy.TICKS_PER_TAP * len(trial.correction.to_bypass)
        size = 2 * policy.NEURONS if roomy else policy.NEURONS // 2
        trials.append(try_out(trial.form._replace(neurons=size)))
    if leader.form.integrating:
        bar = leader.error / policy.SIZE_SLACK
        trials = [trial for trial in trials if trial.error < bar] or [leader]
    chosen = best(policy.FINALISTS if pieces.is_short else 1)
    return [trial for trial in chosen if trial.error <= policy.CLOSE_TO_BEST * chosen[0].error]
