"""`fit_dynamics`."""

from typing import Any

import jax
import numpy as np

from jaxnn._checks import positive_number, whole_number
from jaxnn._engine.devices import local_devices, preferring_cpu
from jaxnn._numerics import Key, Params, as_key, numpy_generator
from jaxnn._progress import progress_bar
from jaxnn.identification import search
from jaxnn.identification.closing import GRADUALLY, Members, Stages, train_in_stages
from jaxnn.identification.lags import Lags, candidate_lags
from jaxnn.identification.limits import Limit, find_limits, limited
from jaxnn.identification.pieces import FOLDS, Pieces
from jaxnn.identification.recorded import Recorded, Simulators
from jaxnn.initializers.fixed_scale import uniform
from jaxnn.models.dynamic import DynamicModel
from jaxnn.networks.diagrams import feedback
from jaxnn.networks.dynamics import check_delays
from jaxnn.networks.network import Network, check_network
from jaxnn.networks.recurrent import narx
from jaxnn.networks.steering import memory_length

MAX_LAG = 300
_SHORTEST_HORIZON = 20
_FINAL_STAGE: Stages = ((0.0, 60),)
_LONG = 20_000
_MOST_MEMBERS = 24
_PIECE, _LONG_PIECE = 4096, 32_768


def fit_dynamics(
    u: Any,
    y: Any,
    *,
    max_lag: int = 50,
    input_delays: Any = None,
    feedback_delays: Any = None,
    neurons: int | None = None,
    penalty: float | None = None,
    members: int | None = None,
    limits: bool = True,
    net: Network | None = None,
    key: Key = 0,
    progress: bool = True,
) -> DynamicModel:
    """Fit a simulator to recorded inputs and outputs, sampled evenly.

    NARX networks are trained open loop, and then on their own simulation error. Whatever you do
    not fix is chosen by free-run error on held-out stretches of the records.

    Args:
        u: The inputs, (ticks,) or (ticks, channels); a list of such records; or None to forecast.
        y: The outputs, laid out like `u`. Row t of each is the same moment.
        max_lag: The longest delay to consider, dead time included.
        input_delays: The delays of u, from 0 up.
        feedback_delays: The delays of y, from 1 up.
        neurons: The number of tanh neurons.
        penalty: The precision of the prior on the weights, in units of the mean squared error.
            By default 0.1 and 3 are tried, and on short records 30.
        members: How many networks to take the median of: up to 24, or 4 on long records.
        limits: Keep an output within a hard limit that the records show it pressing against.
        net: A dynamic network of your own to train, from standardized u to standardized y. If it
            has a hidden state, the first `max_lag` ticks of each record only run that state in.
        key: Sets the starting weights.
        progress: Show a progress bar on long work.
    """
    data = Recorded.read(u, y)
    if whole_number("max_lag", max_lag) > MAX_LAG:
        raise ValueError(
            f"max_lag={max_lag} is past the limit of {MAX_LAG}. Resample more coarsely."
        )
    penalty = None if penalty is None else positive_number("penalty", penalty, or_zero=True)
    neurons = None if neurons is None else whole_number("neurons", neurons)
    members = None if members is None else whole_number("members", members)
    random = numpy_generator(key)

    # A fast-sampled system lives in the last digits of its samples. A TPU has no float64.
    with preferring_cpu(), jax.enable_x64(local_devices()[0].platform != "tpu"):
        if net is None:
            candidates = _lags(data, max_lag, input_delays, feedback_delays)
            found = find_limits(data.records, candidates[0]) if limits else ()
            fitted = _fit_narx(data, candidates, neurons, found, penalty, members, random, progress)
        elif any(option is not None for option in (input_delays, feedback_delays, neurons)):
            raise ValueError("net has its own delays and size. Leave those arguments out.")
        else:
            fitted = _fit_own(
                data, check_network("net", net), max_lag, penalty, members, key, progress
            )
        return data.model(fitted)


def _lags(data: Recorded, max_lag: int, input_delays: Any, feedback_delays: Any) -> list[Lags]:
    for name, delays in [("input_delays", input_delays), ("feedback_delays", feedback_delays)]:
        if isinstance(delays, int) and delays > 1:
            raise ValueError(
                f"{name}={delays} is ambiguous. Pass [{delays}] or range(1, {delays + 1})."
            )
    if input_delays is not None and not data.input_size:
        raise ValueError("input_delays needs an input, and u is None.")
    inputs = () if input_delays is None else check_delays("input_delays", input_delays)
    outputs = () if feedback_delays is None else check_delays("feedback_delays", feedback_delays, 1)
    data.require(max(inputs + outputs, default=1))
    if outputs and (inputs or not data.input_size):
        return [Lags(inputs, outputs)]
    found = candidate_lags(data.records, max_lag)
    return list(
        dict.fromkeys(Lags(inputs or each.inputs, outputs or each.feedback) for each in found)
    )


def _pieces(data: Recorded, lead: int, longest: int | None = _PIECE) -> Pieces:
    data.require(lead)
    return Pieces.cut(data.records, lead, None if data.input_size else _SHORTEST_HORIZON, longest)


def _fit_narx(
    data: Recorded,
    candidates: list[Lags],
    neurons: int | None,
    limits: tuple[Limit, ...],
    fixed_penalty: float | None,
    members: int | None,
    random: np.random.Generator,
    progress: bool,
) -> Simulators:
    with progress_bar(len(candidates) + 4, "network", progress) as bar:
        pieces = _pieces(data, Lags.union(candidates).longest)
        penalties = search.penalties_to_try(pieces, fixed_penalty)
        chosen = search.finalists(
            data.records,
            pieces.sample(),
            candidates,
            neurons,
            limits,
            penalties,
            random,
            bar.update,
        )
        chosen = chosen[:members]
        designs = [correction.design for correction, _ in chosen]
        lags, size = (
            Lags.union([each.lags for each in designs]),
            max(each.neurons for each in designs),
        )
        # Pieces of the old shape need no compiling, so they stay unless they waste much data.
        if (pieces.lead - lags.longest) * len(data.records) > data.ticks / 20:
            pieces = _pieces(data, lags.longest)
        count = members or (4 if data.ticks > _LONG else min(FOLDS * len(chosen), _MOST_MEMBERS))
        parts = []
        for (correction, penalty), own in zip(
            chosen, np.array_split(np.arange(count), len(chosen)), strict=True
        ):
            start = correction.start(len(own), random)
            trained = _train_members(correction.net, start, pieces, penalty, own % FOLDS, GRADUALLY)
            if correction.design.integrating:
                # A faint bias is never forgotten, but shows only in a long run.
                long = _pieces(data, pieces.lead, _LONG_PIECE)
                trained = _final_stage(correction.net, trained, long, penalty)
            trained = _unstuck(trained)
            parts.append(trained._replace(params=correction.folded(trained.params, lags, size)))
    sizes = [data.input_size, size, data.output_size]
    net = feedback(
        limited(narx(sizes, lags.inputs, lags.feedback, loop="open", bypass=True), limits)
    )
    trained = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    used = sorted({penalty for _, penalty in chosen})
    return Simulators(net, _sound(trained), pieces, used, lags, limits, designs[0].integrating)


def _fit_own(
    data: Recorded,
    net: Network,
    max_lag: int,
    fixed_penalty: float | None,
    members: int | None,
    key: Key,
    progress: bool,
) -> Simulators:
    if not net.is_dynamic or (net.in_size, net.out_size) != (data.input_size, data.output_size):
        raise ValueError(
            f"net must have a state, take {data.input_size} inputs and give {data.output_size} "
            f"outputs, but it is {net.outline()[0]}. For a table without time, use fit_regressor."
        )
    memory = memory_length(net)
    if memory is None and not data.input_size:
        raise ValueError("With no input, nothing can set a hidden state. Use a narx network.")
    pieces = _pieces(
        data, max_lag if memory is None else memory, None if memory is None else _PIECE
    )
    penalties = search.penalties_to_try(pieces, fixed_penalty)
    stages = ((0.0, 200),) if memory is None else GRADUALLY

    def start(count: int) -> Params:
        # Small weights make most loops stable, so that training starts from a finite error.
        keys = jax.random.split(as_key(key), count)
        return jax.vmap(lambda key: net.init(key, uniform(0.3)))(keys)

    penalty, folds = (
        penalties[0],
        np.arange(members or (4 if data.ticks > _LONG else FOLDS)) % FOLDS,
    )
    with progress_bar(2, "round", progress) as bar:
        if len(penalties) > 1:
            penalty = search.try_penalties(net, start, pieces.sample(), penalties, stages).penalty
        bar.update()
        trained = _train_members(net, start(len(folds)), pieces, penalty, folds, stages)
    return Simulators(net, _sound(_unstuck(trained)), pieces, [penalty], None)


def _train_members(
    net: Network, params: Params, pieces: Pieces, penalty: float, folds: np.ndarray, stages: Stages
) -> Members:
    """Train on a sample of the pieces, and then on them all."""
    penalties = np.full(len(folds), penalty)
    trained = train_in_stages(net, params, pieces.sample(), penalties, folds, FOLDS, stages)
    return _final_stage(net, trained, pieces, penalty)


def _final_stage(net: Network, trained: Members, pieces: Pieces, penalty: float) -> Members:
    penalties = np.full(len(trained.folds), penalty)
    return train_in_stages(
        net, trained.params, pieces, penalties, trained.folds, FOLDS, _FINAL_STAGE
    )


def _unstuck(trained: Members) -> Members:
    """Of members that were trained alike, those that did not stick in a poor minimum."""
    return trained.select(~(trained.misfits > 3 * np.median(trained.misfits)))


def _sound(trained: Members) -> Members:
    """The members that did not blow up. The mean's error is 1."""
    sound = trained.errors <= min(10, 100 * np.median(trained.errors))
    sound &= np.isfinite(trained.misfits)
    if not sound.any():
        raise FloatingPointError(
            "Every network blew up in free run. If the system is unstable, record it under "
            "feedback, or in several short records."
        )
    return trained.select(sound)
